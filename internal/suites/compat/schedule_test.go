package compat_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/partition"
)

var reminders = topic{Name: "reminders", Config: config{Partitions: 2}}

// writeSchedule leaves a message that is blocked once a minute has passed, some that come due
// within a day of the copy, and one that is due much later.
func (db database) writeSchedule() {
	full := message{Key: "ada", Value: "v", Time: time.UnixMilli(5), Headers: []streambed.Header{{Key: "h"}}, To: partition.At(1)}
	err := db.Update(db.t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(
			reminders.Schedule(tx, "blocked", db.clock.Now().Add(time.Minute), message{Key: "bob", Value: "over the limit"}),
			reminders.Schedule(tx, "second", copiedAt.Add(2*time.Hour), message{Key: "ada", Tombstone: true}),
			reminders.Schedule(tx, "first", copiedAt.Add(time.Hour), full),
			reminders.Schedule(tx, "distant", copiedAt.AddDate(1, 0, 0), message{NoKey: true}))
	})
	expect.OK(db.t, err)
	expect.OK(db.t, db.ConfigureTopic(db.t.Context(), reminders.Name, func(c *config) { c.MaxRecordBytes = 10 }))
}

// scheduledText has no line for a topic without scheduled messages.
func scheduledText(info streambed.TopicStats) []string {
	s := info.Scheduled
	if s.Waiting+s.Blocked == 0 {
		return nil
	}
	return []string{fmt.Sprintf("topic %s has %d scheduled from %s, and %d blocked", info.Name, s.Waiting, s.Next.Format(time.RFC3339), s.Blocked)}
}

// resumeSchedule lets the blocked message in, and takes the distant one back.
func (db database) resumeSchedule() {
	ctx := db.t.Context()
	expect.OK(db.t, db.ConfigureTopic(ctx, reminders.Name, func(c *config) { c.MaxRecordBytes = 0 }))
	expect.OK(db.t, db.Update(ctx, func(tx *streambed.Tx) error { return reminders.Unschedule(tx, "distant") }))
	_, err := access.Engine(db.DB).Scheduler().CatchUp(ctx)
	expect.OK(db.t, err)
}
