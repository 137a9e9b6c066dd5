package console

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps"
)

// An exposition is Prometheus' text format, which wants each metric's samples together.
type exposition struct {
	order    []string
	families map[string]*bytes.Buffer
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// add adds a sample, with pairs of label names and values. A name that ends in
// _total is a counter's.
func add[N int | int64 | float64](e *exposition, name, help string, value N, labels ...string) {
	name = "streambed_" + name
	out := e.families[name]
	if out == nil {
		kind := "gauge"
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		out = bytes.NewBufferString(fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind))
		e.order = append(e.order, name)
		e.families[name] = out
	}
	fmt.Fprintf(out, "%s%s %v\n", name, labelSet(labels), value)
}

func labelSet(labels []string) string {
	if len(labels) == 0 {
		return ""
	}
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscaper.Replace(strings.ToValidUTF8(labels[i+1], "\uFFFD"))+`"`)
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func one(is bool) int {
	if is {
		return 1
	}
	return 0
}

// metrics does not count as a visit: Prometheus keeps its own history.
func (c *console) metrics(w http.ResponseWriter, r *request) error {
	stats, err := c.db.Stats()
	if err != nil {
		return err
	}
	applications, err := apps.List(r.Context(), c.engine)
	if err != nil {
		return err
	}
	e := &exposition{families: map[string]*bytes.Buffer{}}
	e.database(stats)
	for _, t := range stats.Topics {
		e.topic(t)
	}
	for _, h := range stats.Holders {
		e.holder(h, c.now())
	}
	for _, g := range stats.Groups {
		e.group(g)
	}
	for _, a := range applications {
		e.app(a)
	}
	var body []byte
	for _, name := range e.order {
		body = append(body, e.families[name].Bytes()...)
	}
	send(w, r, http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", body)
	return nil
}

func (e *exposition) database(s streambed.Stats) {
	add(e, "disk_bytes", "Size of all the database's files.", s.DiskBytes)
	add(e, "failed", "1 if a fault makes the database refuse writes.", one(s.Err != nil))
	add(e, "commits_total", "Commits since the database was opened.", s.Commits)

	const name = "streambed_commit_duration_seconds"
	l := s.CommitLatency
	e.order, e.families[name] = append(e.order, name), bytes.NewBufferString(fmt.Sprintf(
		"# HELP %[1]s Time until a commit is visible, since the database was opened.\n# TYPE %[1]s summary\n"+
			"%[1]s{quantile=\"0.5\"} %[2]v\n%[1]s{quantile=\"0.99\"} %[3]v\n%[1]s{quantile=\"1\"} %[4]v\n%[1]s_sum %[5]v\n%[1]s_count %[6]v\n",
		name, l.Median.Seconds(), l.P99.Seconds(), l.Max.Seconds(), l.Mean.Seconds()*float64(s.Commits), s.Commits))
}

func (e *exposition) topic(t streambed.TopicStats) {
	var written int64
	for p, info := range t.Partitions {
		at := []string{"topic", t.Name, "partition", strconv.Itoa(p)}
		add(e, "partition_start_offset", "Oldest offset that can be read.", info.Start, at...)
		add(e, "partition_end_offset", "Offset that the next record gets.", info.End, at...)
		add(e, "partition_bytes", "Size of the partition's records as stored.", info.Bytes, at...)
		written += info.End
	}
	add(e, "topic_written_records_total", "Records ever written to the topic.", written, "topic", t.Name)
	add(e, "topic_removed_records_total", "Records cleaned, trimmed or erased.", t.Cleaner.RemovedRecords, "topic", t.Name)
	add(e, "topic_removed_bytes_total", "Bytes cleaned, trimmed or erased.", t.Cleaner.RemovedBytes, "topic", t.Name)
	add(e, "topic_mirror", "1 if the topic is a standby's copy of another.", one(t.Mirror), "topic", t.Name)
	add(e, "topic_dirty_offsets", "Offsets that compaction has yet to cover.", t.Cleaner.DirtyOffsets, "topic", t.Name)
	add(e, "topic_cleaning_failed", "1 if background work on the topic is failing.", one(t.Cleaner.Err != nil), "topic", t.Name)
}

func (e *exposition) holder(h streambed.Holder, now time.Time) {
	var age time.Duration
	if !h.Since.IsZero() {
		age = max(now.Sub(h.Since), 0)
	}
	at := []string{"topic", h.Topic, "holder", h.Name, "kind", h.Kind}
	add(e, "holder_offsets", "Offsets that compaction leaves until the holder has read them, or is removed with 'streambed group delete --force'.",
		h.Offsets, at...)
	add(e, "holder_bytes", "Estimated size of the held records as stored.", h.Bytes, at...)
	add(e, "holder_age_seconds", "Time since the oldest held record arrived.", age.Seconds(), at...)
	add(e, "holder_running", "1 if the holder is running.", one(h.Running), at...)
}

func (e *exposition) group(g streambed.GroupInfo) {
	add(e, "group_members", "Consumers that share the group.", len(g.Members), "group", g.Name)
	for _, p := range g.Partitions {
		at := []string{"group", g.Name, "topic", p.Topic, "partition", strconv.Itoa(p.Partition)}
		add(e, "group_lag_offsets", "Offsets that the group has yet to commit.", p.Lag, at...)
		if p.Committed >= 0 {
			add(e, "group_committed_offset", "Next offset that the group reads.", p.Committed, at...)
		}
	}
}

func (e *exposition) app(a apps.App) {
	add(e, "app_running", "1 if the application is running.", one(a.Running), "app", a.Name)
	add(e, "app_lag_offsets", "Offsets that the application has yet to process and commit.", a.Lag, "app", a.Name)
	for _, step := range a.Steps {
		if c := step.Counters; c != nil {
			at := []string{"app", a.Name, "step", strconv.Itoa(step.ID), "name", step.Name}
			add(e, "step_in_records_total", "Records into the step since the application started.", c.In, at...)
			add(e, "step_out_records_total", "Records out of the step.", c.Out, at...)
			add(e, "step_dropped_records_total", "Records that the step had no use for.", c.Dropped, at...)
			add(e, "step_late_records_total", "Records that came after their windows had closed.", c.Late, at...)
			add(e, "step_failures_total", "Failures of the step.", c.Failed, at...)
		}
	}
}
