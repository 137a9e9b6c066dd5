package main

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
)

// A Notice is mail for an account's owner. It is written in its event's commit,
// so there is never one without the other.
type Notice struct {
	To   string `json:"to"`
	Text string `json:"text"`
}

// A DeadLetter is a notice that could not be delivered.
type DeadLetter struct {
	Notice Notice `json:"notice"`
	Reason string `json:"reason"`
}

var (
	outbox      = streambed.Topic[string, Notice]{Name: "outbox"}
	deadLetters = streambed.Topic[string, DeadLetter]{Name: "dead-letters", Config: streambed.TopicConfig{Partitions: 1}}
)

const deliveryAttempts = 3

// A Courier empties the outbox. Delivery happens outside the database, so a crash
// may repeat one. A dead letter commits with the courier's offset: exactly once.
type Courier struct {
	DB      *streambed.DB
	Deliver func(context.Context, Notice) error
	// Pause is the time between attempts at one notice.
	Pause time.Duration
}

// Run delivers notices, in order, until ctx ends or the database fails.
func (c Courier) Run(ctx context.Context) error {
	notices, err := consumer.New(c.DB, outbox, &consumer.Options{Group: "courier", ManualCommit: true, MaxPollRecords: 20})
	if err != nil {
		return err
	}
	defer notices.Close()
	for {
		records, err := notices.Poll(ctx)
		if err != nil {
			return err
		}
		for _, record := range records {
			failure := c.attempt(ctx, record.Value)
			// If ctx has ended Update writes nothing, so stopping makes no dead letter.
			err := c.DB.Update(ctx, func(tx *streambed.Tx) error {
				if err := notices.CommitIn(tx, record.Position); err != nil || failure == nil {
					return err
				}
				return deadLetters.Append(tx, record.Key, DeadLetter{record.Value, failure.Error()})
			})
			if err != nil {
				return err
			}
		}
	}
}

func (c Courier) attempt(ctx context.Context, n Notice) error {
	for attempt := 1; ; attempt++ {
		if err := c.Deliver(ctx, n); err == nil || ctx.Err() != nil || attempt == deliveryAttempts {
			return err
		}
		select {
		case <-time.After(c.Pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
