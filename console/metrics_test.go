package console

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
)

// counters returns the counters and sums of a scrape by name, each added up over its labels.
func (r *rig) counters() map[string]float64 {
	r.t.Helper()
	families, err := new(expfmt.TextParser).TextToMetricFamilies(strings.NewReader(r.get("metrics")))
	expect.OK(r.t, err)
	counters := map[string]float64{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			counters[name] += m.GetCounter().GetValue() + m.GetSummary().GetSampleSum()
		}
	}
	return counters
}

func TestMetrics(t *testing.T) {
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Compact: true})
	r.furnish()
	body := r.get("metrics",
		"# TYPE streambed_topic_written_records_total counter\nstreambed_topic_written_records_total{topic=\"t\"} 3\n",
		"# TYPE streambed_group_lag_offsets gauge\n",
		"# TYPE streambed_commit_duration_seconds summary\n",
		`streambed_group_lag_offsets{group="<blink a=\"b\">'&\\",partition="0",topic="t"} 2`,
		`streambed_group_members{group="two\nlines"} 0`,
		`streambed_step_out_records_total{app="counter",name="from t",step="0"} 3`)
	for name := range strings.FieldsSeq(`disk_bytes failed commits_total commit_duration_seconds
		topic_written_records_total topic_removed_records_total topic_removed_bytes_total topic_mirror topic_dirty_offsets
		topic_cleaning_failed partition_start_offset partition_end_offset partition_bytes
		holder_offsets holder_bytes holder_age_seconds holder_running
		group_members group_lag_offsets group_lost_offsets group_committed_offset app_running app_lag_offsets
		step_in_records_total step_out_records_total step_dropped_records_total step_late_records_total step_failures_total
		step_overtaken_records_total step_watermark_timestamp_seconds step_held_by_partition`) {
		if !strings.Contains(body, "# TYPE streambed_"+name+" ") {
			t.Errorf("%s is missing", name)
		}
	}
}

// A sum that is worked out from the mean falls when quick commits round the mean down.
func TestTheSumOfCommitDurationsNeverFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		slow, err := access.Engine(r.db).Store().Submit(t.Context(), store.Funcs{})
		expect.OK(t, err)
		<-time.After(time.Second)
		expect.OK(t, slow.Wait())
		for range 10 {
			r.write("t", note{}) // takes no time on this clock
			expect.Equal(t, r.counters()["streambed_commit_duration_seconds"], 1)
		}
	})
}

func TestRemovedBytesDoNotFallWhenARewriteStoresMore(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Key: "erased"}, note{Key: "kept", Value: strings.Repeat("x", 10_000)})
	expect.OK(t, r.db.ConfigureTopic(t.Context(), "t", func(c *streambed.TopicConfig) { c.Compression = streambed.Uncompressed }))
	expect.OK(t, streambed.Topic[string, string]{Name: "t"}.Erase(t.Context(), r.db, "erased"))
	counters := r.counters()
	expect.Equal(t, counters["streambed_topic_removed_records_total"], 1)
	expect.Equal(t, counters["streambed_topic_removed_bytes_total"], 0)
}
