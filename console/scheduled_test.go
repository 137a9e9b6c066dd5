package console

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

func TestScheduledMessagesAreShown(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Key: "k"})
	if strings.Contains(strings.ToLower(r.get("topics")+r.get("topic?name=t")+r.get("topic.json?name=t")), "scheduled") {
		t.Error("a topic without scheduled messages is shown with some")
	}
	topic := streambed.Topic[string, string]{Name: "t"}
	now := r.clock.Now()
	expect.OK(t, r.db.Update(t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(
			topic.Schedule(tx, "<long>", now.Add(time.Minute), note{Value: "longer than the limit"}),
			topic.Schedule(tx, "first", now.Add(time.Hour), note{}),
			topic.Schedule(tx, "second", now.Add(2*time.Hour), note{}))
	}))
	expect.OK(t, r.db.ConfigureTopic(t.Context(), "t", func(c *streambed.TopicConfig) { c.MaxRecordBytes = 10 }))
	r.clock.Advance(time.Minute)

	r.get("topics", "2 scheduled", "1 blocked")
	r.get("records?topic=t", "2 scheduled")
	r.get("topic?name=t", "<dt>Waiting<dd>2", "2026-01-01 01:00:00.000", "<dt>Blocked<dd>1", "&lt;long&gt;", "over the limit of 10")
	r.get("topics.json", `"scheduled":{"waiting":2,"nextMillis":1767229200000,"overdueMillis":0,"blocked":1,"fault":`)
	r.get("metrics",
		"streambed_scheduled_messages{topic=\"t\"} 2\n",
		"streambed_scheduled_blocked_messages{topic=\"t\"} 1\n",
		"streambed_scheduled_overdue_seconds{topic=\"t\"} 0\n",
		"streambed_scheduled_next_timestamp_seconds{topic=\"t\"} 1.7672292e+09\n")
}
