package main

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/typed/access"
)

func init() { fixtures["scheduled"] = buildScheduled }

// buildScheduled leaves two messages that wait, and one that is blocked.
func buildScheduled(ctx context.Context, db *streambed.DB) error {
	type message = streambed.Message[string, string]
	reminders := streambed.Topic[string, string]{Name: "reminders"}
	due := time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	err := db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(
			reminders.Schedule(tx, "first", due, message{Key: "ada"}),
			reminders.Schedule(tx, "second", due.Add(time.Hour), message{Key: "bob"}),
			reminders.Schedule(tx, "long", mayDay, message{Key: "cy", Value: "longer than the limit"}),
			db.ConfigureTopic(ctx, reminders.Name, func(c *streambed.TopicConfig) { c.MaxRecordBytes = 10 }))
	})
	if err == nil {
		_, err = access.Engine(db).Scheduler().CatchUp(ctx)
	}
	return err
}
