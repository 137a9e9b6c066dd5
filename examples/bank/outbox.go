package main

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/consumer"
)

// A Notice is mail for an account's owner. It is written in its event's commit,
// so there is never one without the other.
type Notice struct {
	To   string `json:"to"`
	Text string `json:"text"`
}

var (
	outbox = streambed.Topic[string, Notice]{Name: "outbox"}
	// deadLetters has the notices that could not be decoded or delivered.
	deadLetters = streambed.Topic[string, []byte]{Name: "courier-dead-letters"}
)

// RunCourier delivers each account's notices in order, until ctx ends or the database fails.
// Delivery happens outside the database, so a crash may repeat one.
func RunCourier(ctx context.Context, db *streambed.DB, deliver func(context.Context, Notice) error) error {
	handle := func(ctx context.Context, _ *streambed.Tx, r streambed.Record[string, Notice]) error {
		return deliver(ctx, r.Value)
	}
	return consumer.Work(ctx, db, outbox, "courier", handle, &consumer.WorkOptions{MaxAttempts: 3})
}

// A DeadLetter is a notice that the courier gave up on.
type DeadLetter struct {
	Notice Notice `json:"notice,omitzero"`
	// Raw is the stored value, in place of a Notice that could not be decoded.
	Raw    []byte `json:"raw,omitempty"`
	Reason string `json:"reason"`
}

func deadLetterOf(r streambed.Record[string, []byte]) DeadLetter {
	reason := streambed.Carrier(&r.Headers).Get("streambed.error")
	notice, err := codec.Msgpack[Notice]().Decode(r.Value)
	if err != nil {
		return DeadLetter{Raw: r.Value, Reason: reason}
	}
	return DeadLetter{Notice: notice, Reason: reason}
}
