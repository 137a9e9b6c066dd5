package main

import (
	"context"
	"errors"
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

// A DeadLetter is a notice that could not be decoded or delivered.
type DeadLetter struct {
	Notice Notice `json:"notice,omitzero"`
	// Raw is the stored value, in place of a Notice that could not be decoded.
	Raw    []byte `json:"raw,omitempty"`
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
		if bad, ok := errors.AsType[*streambed.DecodeError](err); ok {
			// Skip moves only this consumer, so a crash before the commit loses nothing.
			if err = notices.Skip(bad); err == nil {
				err = c.finish(ctx, notices, bad.Position(), string(bad.Key), &DeadLetter{Raw: bad.Value, Reason: bad.Error()})
			}
		}
		if err != nil {
			return err
		}
		for _, record := range records {
			var letter *DeadLetter
			if failure := c.attempt(ctx, record.Value); failure != nil {
				letter = &DeadLetter{Notice: record.Value, Reason: failure.Error()}
			}
			if err := c.finish(ctx, notices, record.Position, record.Key, letter); err != nil {
				return err
			}
		}
	}
}

// finish commits a notice's position, together with its dead letter if it has one.
// If ctx has ended it writes nothing, so stopping makes no dead letter.
func (c Courier) finish(ctx context.Context, notices *consumer.Consumer[string, Notice],
	position streambed.Position, key string, letter *DeadLetter,
) error {
	return c.DB.Update(ctx, func(tx *streambed.Tx) error {
		if err := notices.CommitIn(tx, position); err != nil || letter == nil {
			return err
		}
		return deadLetters.Append(tx, key, *letter)
	})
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
