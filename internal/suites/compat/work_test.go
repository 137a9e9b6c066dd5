package compat_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

var chores = topic{Name: "chores"}

// work runs the group of chores until it has been given a value.
func (db database) work(until string, handle func(tx *streambed.Tx, value string) error) (calls []string) {
	ctx, stop := context.WithCancel(db.t.Context())
	defer stop()
	err := consumer.Work(ctx, db.DB, chores, "butler", func(ctx context.Context, tx *streambed.Tx, r streambed.Record[string, string]) error {
		calls = append(calls, fmt.Sprint(r.Value, " from offset ", r.Offset, " at attempt ", consumer.Attempt(ctx)))
		if r.Value == until {
			stop()
		}
		return handle(tx, r.Value)
	}, &consumer.WorkOptions{Concurrency: 1})
	expect.Error(db.t, err, context.Canceled)
	return calls
}

// writeWork leaves a group with a dead letter, a record that is due again an hour after the copy, two
// that wait behind it, and later ones that are done.
func (db database) writeWork() {
	db.send(chores, "a=dies b=fails b=queued c=adds")
	db.work("last", func(tx *streambed.Tx, value string) error {
		switch value {
		case "dies":
			return consumer.Permanent(errors.New("it is broken"))
		case "fails":
			return consumer.RetryAt(copiedAt.Add(time.Hour), nil)
		case "adds": // when the key is waiting already
			return errors.Join(chores.Append(tx, "b", "spilled"), chores.Append(tx, "c", "last"))
		}
		return nil
	})
}

// resumeWork returns the calls that finish the group's records, and then its dead letter.
func (db database) resumeWork() []string {
	succeed := func(*streambed.Tx, string) error { return nil }
	calls := db.work("spilled", succeed)
	count, err := db.Redrive(db.t.Context(), "butler")
	expect.OK(db.t, err)
	return slices.Concat(calls, []string{fmt.Sprint(count, " redriven")}, db.work("dies", succeed))
}
