package consumer_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

var (
	results   = textTopic{Name: "results"}
	errFailed = errors.New("failed")
)

func wantResults(t *testing.T, db *streambed.DB, count int64) {
	t.Helper()
	info, err := db.DescribeTopic(results.Name)
	expect.OK(t, err)
	expect.Equal(t, info.Partitions[0].End, count)
}

// process commits through together with a result, unless outcome is an error.
func process(t *testing.T, db *streambed.DB, c *textConsumer, outcome error, through ...streambed.Position) {
	t.Helper()
	expect.Error(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(c.CommitIn(tx, through...), results.Append(tx, "k", "v"), outcome)
	}), outcome)
}

func TestFailedTransactionIsPolledOrTriedAgain(t *testing.T) {
	clock := streambedtest.NewClock(time.Unix(0, 0))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	c := newConsumer(t, db, events(2), auto())
	write(t, db, 0, "a b c")
	write(t, db, 1, "x")
	wantPoll(t, c, "a b c x")
	process(t, db, c, nil, at(0, 0))
	process(t, db, c, errFailed, at(0, 1))
	wantOffsets(t, c, 0, 1, 1)
	clock.Advance(time.Minute)
	wantPoll(t, c, "b c x")
	wantCommitted(t, db, 1, uncommitted)

	process(t, db, c, errFailed, at(0, 1))
	process(t, db, c, nil, at(0, 1))
	wantPoll(t, c, "c x")
	process(t, db, c, errFailed)
	expect.Error(t, pollOnce(cancelled(), c).err, cancelled().Err())
	expect.OK(t, c.Close())
	wantCommitted(t, db, 2, uncommitted)
	wantResults(t, db, 2)
}

func TestPollDuringATransactionDoesNotCommitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		c := newConsumer(t, db, events(1), &consumer.Options{Group: "g", AutoCommitEvery: time.Second})
		write(t, db, 0, "a")
		wantPoll(t, c, "a")
		var waiting <-chan polled
		expect.Error(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			expect.OK(t, c.CommitIn(tx))
			waiting = blockedPoll(t.Context(), t, c)
			<-time.After(time.Minute) // of the bubble's clock
			return errFailed
		}), errFailed)
		expect.Equal(t, <-waiting, polled{values: "a"})
		wantCommitted(t, db, uncommitted)
	})
}

func TestOlderTransactionDoesNotOvertakeANewerCommit(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(1), manual())
	write(t, db, 0, "a b c")
	wantPoll(t, c, "a b c")
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(c.CommitIn(tx), c.Seek(t.Context(), streambed.AtOffset(1)), c.Commit(t.Context()))
	}))
	wantCommitted(t, db, 1)
}

func TestCommitInRefuses(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(1), auto())
	expect.Error(t, c.CommitIn(nil), streambed.ErrInvalid)
	commit := func(tx *streambed.Tx) error { return c.CommitIn(tx) }
	expect.Error(t, streambedtest.Open(t).Update(t.Context(), commit), streambed.ErrInvalid, "different databases")
	c = newConsumer(t, db, events(1), nil)
	expect.Error(t, db.Update(t.Context(), commit), streambed.ErrInvalid, "Options.Group")
}

func TestNoCommitPassesOverAFailedTransaction(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(2), manual())
	write(t, db, 0, "a b c")
	write(t, db, 1, "x")
	wantPoll(t, c, "a b c x")
	process(t, db, c, errFailed, at(0, 0))

	for range 2 {
		err := db.Update(t.Context(), func(tx *streambed.Tx) error { return c.CommitIn(tx, at(0, 1)) })
		expect.Error(t, err, streambed.ErrInvalid, "offset 0 failed")
	}
	expect.OK(t, c.Commit(t.Context())) // as a hook or a deferred call would
	wantCommitted(t, db, uncommitted, uncommitted)

	process(t, db, c, nil, at(1, 0))
	process(t, db, c, nil, at(0, 0))
	process(t, db, c, nil, at(0, 1))
	wantCommitted(t, db, 2, 1)
	wantPoll(t, c, "c")
}

// An overtaken context calls first when a commit looks at it, on its way to the store.
type overtaken struct {
	context.Context
	first func()
}

func (o overtaken) Err() error { o.first(); return o.Context.Err() }

// ErrNotOwner would tell the caller to poll again.
func TestCommitThatCloseOvertakesSaysClosed(t *testing.T) {
	db := streambedtest.Open(t)
	write(t, db, 0, "a b")
	expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.AtOffset(1)))
	for _, commit := range []func(c *textConsumer) error{
		func(c *textConsumer) error {
			return c.Commit(overtaken{t.Context(), func() { expect.OK(t, c.Close()) }})
		},
		func(c *textConsumer) error {
			return db.Update(t.Context(), func(tx *streambed.Tx) error { return errors.Join(c.CommitIn(tx), c.Close()) })
		},
	} {
		c := newConsumer(t, db, events(1), manual())
		wantPoll(t, c, "b")
		expect.Error(t, commit(c), streambed.ErrClosed, "events/0")
		wantCommitted(t, db, 1)
	}
}
