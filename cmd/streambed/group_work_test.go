package main

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
)

func init() { fixtures["worked"] = buildWorked }

// buildWorked leaves the work group mailer stopped, with two dead letters, and one record that it has yet to do.
func buildWorked(ctx context.Context, db *streambed.DB) error {
	type mail = streambed.Message[string, string]
	mails := streambed.Topic[string, string]{Name: "mails", Config: streambed.TopicConfig{RetainFor: 24 * time.Hour}}
	err := writeMessages(ctx, db, mails, mail{Key: "ada", Value: "one"}, mail{Key: "ada", Value: "two"}, mail{Key: "ada", Value: "stop"})
	if err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	err = consumer.Work(working, db, mails, "mailer", func(ctx context.Context, _ *streambed.Tx, r streambed.Record[string, string]) error {
		if r.Value != "stop" {
			return consumer.Permanent(errors.New("no such address"))
		}
		stop()
		<-ctx.Done()
		return ctx.Err()
	}, nil)
	if !errors.Is(err, context.Canceled) {
		return err
	}
	return db.ResetGroup(ctx, "readers", mails.Name, streambed.Earliest())
}
