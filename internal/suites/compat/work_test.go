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

// work runs the group of chores until it has been given a value. A handler fails as the value says.
func (db database) work(until string, fails map[string]error) (calls []string) {
	ctx, stop := context.WithCancel(db.t.Context())
	defer stop()
	err := consumer.Work(ctx, db.DB, chores, "butler", func(ctx context.Context, _ *streambed.Tx, r streambed.Record[string, string]) error {
		calls = append(calls, fmt.Sprint(r.Value, " from offset ", r.Offset, " at attempt ", consumer.Attempt(ctx)))
		if r.Value == until {
			stop()
		}
		return fails[r.Value]
	}, &consumer.WorkOptions{Concurrency: 1})
	expect.Error(db.t, err, context.Canceled)
	return calls
}

// writeWork leaves a group with a dead letter, a record that is due again an hour after the copy, two
// that wait behind it, and later ones that are done.
func (db database) writeWork() {
	db.send(chores, "a=dies b=fails b=queued c=done")
	fails := map[string]error{
		"dies":  consumer.Permanent(errors.New("it is broken")),
		"fails": consumer.RetryAt(copiedAt.Add(time.Hour), nil),
	}
	db.work("done", fails)
	db.send(chores, "b=spilled c=last")
	db.work("last", fails)
}

// resumeWork returns the calls that finish the group's records, and then its dead letter.
func (db database) resumeWork() []string {
	calls := db.work("spilled", nil)
	count, err := db.Redrive(db.t.Context(), "butler")
	expect.OK(db.t, err)
	return slices.Concat(calls, []string{fmt.Sprint(count, " redriven")}, db.work("dies", nil))
}
