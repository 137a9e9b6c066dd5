package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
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

// A change on a free directory opens it twice, and refuses to go on if another process wrote in between.
func TestAppendingOverdueMessagesIsNotTakenForAnotherProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db, err := streambed.Open(dir, &streambed.Options{Clock: streambedtest.NewClock(mayDay)})
	expect.OK(t, err)
	expect.OK(t, closeAfter(db, db.Update(t.Context(), func(tx *streambed.Tx) error {
		return textTopic("t").Schedule(tx, "id", mayDay.Add(time.Hour), textMessage{Value: "due"})
	})))
	stateIn := func(open opener, use func(*streambed.DB)) command.State {
		db, err := open(dir)
		expect.OK(t, err)
		use(db)
		state, err := command.StateOf(db)
		expect.OK(t, closeAfter(db, err))
		return state
	}

	checked := stateIn(openReadOnly, func(*streambed.DB) {})
	reopened := stateIn(reopen, func(db *streambed.DB) {
		_, err := access.Engine(db).Scheduler().CatchUp(t.Context())
		expect.OK(t, err)
		testdb.ExpectValues(t, db, "t", "due")
	})
	expect.Equal(t, reopened.Equal(checked), true)
	expect.Equal(t, stateIn(openReadOnly, func(*streambed.DB) {}).Equal(checked), false)
}
