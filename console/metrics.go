package console

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/streams"
)

// metrics answers a scrape. It starts no sampling, as Prometheus keeps its own history.
func (c *console) metrics(w http.ResponseWriter, r *request) error {
	stats, err := c.service.Stats(r.Context())
	if err != nil {
		return err
	}
	applications, err := c.service.Applications(r.Context())
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(collector{stats: stats, applications: applications, now: c.now()}); err != nil {
		return err
	}
	if r.Method != http.MethodHead {
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r.Request)
	}
	return nil
}

// A collector gives the figures of one scrape to Prometheus's client.
type collector struct {
	stats        streambed.Stats
	applications []admin.Application
	now          time.Time
}

// Describe describes nothing, which lets Collect send any metric.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect sends every metric.
func (c collector) Collect(out chan<- prometheus.Metric) {
	collectDatabase(out, c.stats)
	collectTransactions(out, c.stats)
	for _, t := range c.stats.Topics {
		collectTopic(out, t)
		collectScheduled(out, t)
	}
	for _, h := range c.stats.Holders {
		collectHolder(out, h, c.now)
	}
	for _, g := range c.stats.Groups {
		collectGroup(out, g)
		collectWork(out, g)
	}
	for _, a := range c.applications {
		collectApplication(out, a)
	}
}

// metric returns a counter if the name ends in _total, and otherwise a gauge.
func metric[N int | int64 | float64](name, help string, value N, labels prometheus.Labels) prometheus.Metric {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	desc := prometheus.NewDesc("streambed_"+name, help, nil, labels)
	m, err := prometheus.NewConstMetric(desc, kind, float64(value))
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func collectDatabase(out chan<- prometheus.Metric, s streambed.Stats) {
	out <- metric("disk_bytes", "Size of all the database's files.", s.DiskBytes, nil)
	out <- metric("failed", "1 if a fault makes the database refuse writes.", oneIf(s.Err != nil), nil)
	out <- metric("commits_total", "Commits since the database was opened.", s.Commits, nil)

	latency := s.CommitLatency
	quantiles := map[float64]float64{0.5: latency.Median.Seconds(), 0.99: latency.P99.Seconds(), 1: latency.Max.Seconds()}
	desc := prometheus.NewDesc("streambed_commit_duration_seconds", "Time until a commit is visible, since the database was opened.", nil, nil)
	out <- prometheus.MustNewConstSummary(desc, uint64(s.Commits), latency.Total.Seconds(), quantiles) // only bad labels make it panic
}

func collectTopic(out chan<- prometheus.Metric, t streambed.TopicStats) {
	var written int64
	for number, p := range t.Partitions {
		labels := prometheus.Labels{"topic": t.Name, "partition": strconv.Itoa(number)}
		out <- metric("partition_start_offset", "Oldest offset that can be read.", p.Start, labels)
		out <- metric("partition_end_offset", "Offset that the next record gets.", p.End, labels)
		out <- metric("partition_bytes", "Size of the partition's records as stored.", p.Bytes, labels)
		written += p.End
	}
	labels := prometheus.Labels{"topic": t.Name}
	out <- metric("topic_written_records_total", "Records ever written to the topic.", written, labels)
	out <- metric("topic_removed_records_total", "Records cleaned, trimmed or erased.", t.Cleaner.RemovedRecords, labels)
	out <- metric("topic_removed_bytes_total", "Bytes cleaned, trimmed or erased.", t.Cleaner.RemovedBytes, labels)
	out <- metric("topic_mirror", "1 if the topic is a pulled copy of another.", oneIf(t.Mirror), labels)
	out <- metric("topic_dirty_offsets", "Offsets that compaction has yet to cover.", t.Cleaner.DirtyOffsets, labels)
	out <- metric("topic_cleaning_failed", "1 if background work on the topic is failing.", oneIf(t.Cleaner.Err != nil), labels)
}

func collectScheduled(out chan<- prometheus.Metric, t streambed.TopicStats) {
	s := t.Scheduled
	labels := prometheus.Labels{"topic": t.Name}
	out <- metric("scheduled_messages", "Messages that wait to be appended to the topic.", s.Waiting, labels)
	out <- metric("scheduled_blocked_messages", "Messages that came due, and that the topic refuses.", s.Blocked, labels)
	out <- metric("scheduled_overdue_seconds", "Time since the first waiting message was due.", s.Overdue.Seconds(), labels)
	if !s.Next.IsZero() {
		seconds := float64(s.Next.UnixMilli()) / 1000
		out <- metric("scheduled_next_timestamp_seconds", "Unix time at which the first waiting message is due.", seconds, labels)
	}
}

func collectHolder(out chan<- prometheus.Metric, h streambed.Holder, now time.Time) {
	var age time.Duration
	if !h.Since.IsZero() {
		age = max(now.Sub(h.Since), 0)
	}
	labels := prometheus.Labels{"topic": h.Topic, "holder": h.Name, "kind": h.Kind}
	out <- metric("holder_offsets",
		"Offsets that compaction leaves until the holder has read them, or is removed with 'streambed group delete --force'.", h.Offsets, labels)
	out <- metric("holder_bytes", "Estimated size of the held records as stored.", h.Bytes, labels)
	out <- metric("holder_age_seconds", "Time since the oldest held record arrived.", age.Seconds(), labels)
	out <- metric("holder_running", "1 if the holder is running.", oneIf(h.Running), labels)
}

func collectGroup(out chan<- prometheus.Metric, g streambed.GroupInfo) {
	out <- metric("group_members", "Consumers that share the group.", len(g.Members), prometheus.Labels{"group": g.Name})
	for _, p := range g.Partitions {
		labels := prometheus.Labels{"group": g.Name, "topic": p.Topic, "partition": strconv.Itoa(p.Partition)}
		out <- metric("group_lag_offsets", "Offsets that the group has yet to commit.", p.Lag, labels)
		out <- metric("group_lost_offsets", "Offsets that were removed before the group had committed them.", p.Lost, labels)
		if p.Committed >= 0 {
			out <- metric("group_committed_offset", "Next offset that the group reads.", p.Committed, labels)
		}
	}
}

func collectApplication(out chan<- prometheus.Metric, a admin.Application) {
	labels := prometheus.Labels{"app": a.Name}
	out <- metric("app_running", "1 if the application is running.", oneIf(a.Running), labels)
	out <- metric("app_lag_offsets", "Offsets that the application has yet to process and commit.", a.Lag, labels)
	for _, store := range a.Stores {
		if b := store.Backfill; b != nil {
			labels := prometheus.Labels{"app": a.Name, "store": store.Name}
			out <- metric("backfill_done", "Offsets or rows that a store which is being built from history has had.", b.Done, labels)
			out <- metric("backfill_size", "Offsets or rows that it needs in all, or 0 until that is known.", b.Total, labels)
		}
	}
	for _, step := range a.Steps {
		counters := step.Counters
		if counters == nil {
			continue
		}
		labels := prometheus.Labels{"app": a.Name, "step": strconv.Itoa(step.ID), "name": step.Name}
		out <- metric("step_in_records_total", "Records into the step since the application started.", counters.In, labels)
		out <- metric("step_out_records_total", "Records out of the step.", counters.Out, labels)
		out <- metric("step_dropped_records_total", "Records that the step had no use for.", counters.Dropped, labels)
		out <- metric("step_late_records_total", "Records that came after their windows had closed.", counters.Late, labels)
		out <- metric("step_failures_total", "Failures of the step.", counters.Failed, labels)
		out <- metric("step_overtaken_records_total", "Records that came after the watermark had gone on without their partition.",
			counters.Overtaken, labels)
		collectWatermark(out, counters, labels)
	}
}

// collectWatermark gives the partition as a value. As a label it would begin a new series at almost every scrape.
func collectWatermark(out chan<- prometheus.Metric, s *streams.StepStats, labels prometheus.Labels) {
	if !s.Watermark.IsZero() {
		seconds := float64(s.Watermark.UnixMilli()) / 1000
		out <- metric("step_watermark_timestamp_seconds", "Unix time up to which the step takes its input as complete.", seconds, labels)
	}
	if s.HeldByTopic != "" {
		labels = maps.Clone(labels)
		labels["topic"] = s.HeldByTopic
		out <- metric("step_held_by_partition", "Number of the topic's partition that keeps the step's watermark from rising.",
			s.HeldByPartition, labels)
	}
}
