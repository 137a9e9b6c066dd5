package consumer_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

func TestCurrentAndCommittedOffsets(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(2), &consumer.Options{Group: "g", ManualCommit: true})
	write(t, db, 0, "a b c")
	write(t, db, 1, "x")
	wantOffsets(t, c, 0, 0, uncommitted)
	wantPoll(t, c, "a b c x")
	wantOffsets(t, c, 0, 3, uncommitted)

	expect.Error(t, c.Commit(cancelled()), context.Canceled)
	for _, bad := range []streambed.Position{at(0, 3), at(0, -1), at(2, 0), at(-1, 0)} {
		expect.Error(t, c.Commit(t.Context(), at(1, 0), bad), streambed.ErrInvalid)
	}
	expect.OK(t, c.Commit(t.Context(), at(0, 1), at(0, 0)))
	wantOffsets(t, c, 0, 3, 2)
	wantOffsets(t, c, 1, 1, uncommitted)
	expect.OK(t, c.Commit(t.Context(), at(0, 0)))
	wantOffsets(t, c, 0, 3, 2)
	expect.OK(t, c.Commit(t.Context()))
	wantOffsets(t, c, 0, 3, 3)
	wantOffsets(t, c, 1, 1, 1)

	expect.Error(t, newConsumer(t, db, events(2), nil).Commit(t.Context()), streambed.ErrInvalid, "Options.Group")
}

func TestGroupResumesAfterReopening(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	write(t, db, 0, "a b c d e")
	manual := consumer.Options{Group: "manual", ManualCommit: true, MaxPollRecords: 2}
	auto := consumer.Options{Group: "auto", MaxPollRecords: 2}
	for _, opts := range []consumer.Options{manual, auto} {
		c := newConsumer(t, db, events(1), &opts)
		wantPoll(t, c, "a b")
		expect.OK(t, c.Commit(t.Context(), at(0, 0)))
		wantPoll(t, c, "c d")
	}
	expect.OK(t, db.Close())

	db, err = streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	wantPoll(t, newConsumer(t, db, events(1), &manual), "b c")
	wantPoll(t, newConsumer(t, db, events(1), &auto), "c d")
	wantPoll(t, newConsumer(t, db, events(1), &consumer.Options{Group: "new"}), "a b c d e")
}

func TestAutoCommitNeverCoversTheRecordsInHand(t *testing.T) {
	clock := streambedtest.NewClock(time.Unix(0, 0))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	opts := &consumer.Options{Group: "g", MaxPollRecords: 2}
	c := newConsumer(t, db, events(1), opts)
	write(t, db, 0, "a b c d e f g")
	wantPoll(t, c, "a b")
	clock.Advance(time.Hour)
	wantOffsets(t, c, 0, 2, uncommitted)
	wantPoll(t, c, "c d")
	wantOffsets(t, c, 0, 4, 2)
	wantPoll(t, c, "e f")
	wantOffsets(t, c, 0, 6, 2) // the next commit is not due
	expect.OK(t, c.Seek(t.Context(), streambed.AtOffset(7), 0))
	expect.OK(t, c.Close())
	wantPoll(t, newConsumer(t, db, events(1), opts), "e f")
}

func TestWaitingPollCommitsOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := streambedtest.NewClock(time.Unix(0, 0))
		db := streambedtest.Open(t, streambedtest.WithClock(clock))
		c := newConsumer(t, db, events(1), &consumer.Options{Group: "g"})
		write(t, db, 0, "a")
		wantPoll(t, c, "a")
		clock.Advance(4 * time.Second)
		blockedPoll(t.Context(), t, c)
		wantOffsets(t, c, 0, 1, uncommitted)
		clock.Advance(time.Second)
		synctest.Wait()
		wantOffsets(t, c, 0, 1, 1)
	})
}

func TestWaitingPollDoesNotCommitAnothersRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		opts := &consumer.Options{Group: "g"}
		c := newConsumer(t, db, events(1), opts)
		blockedPoll(t.Context(), t, c)
		blockedPoll(t.Context(), t, c)
		write(t, db, 0, "a")
		synctest.Wait()
		expect.OK(t, c.Close())
		wantOffsets(t, newConsumer(t, db, events(1), opts), 0, 0, uncommitted)
	})
}

func TestSeekStaysInsideThePartition(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(1), nil)
	write(t, db, 0, "a b")
	for _, bad := range []streambed.Position{at(0, -1), at(0, 3), at(1, 0)} {
		expect.Error(t, c.Seek(t.Context(), streambed.AtOffset(bad.Offset), bad.Partition), streambed.ErrInvalid)
	}
	wantPoll(t, c, "a b")
	expect.OK(t, c.Seek(t.Context(), streambed.AtOffset(1), 0))
	wantPoll(t, c, "b")
}

func TestRecreatedTopicStartsAfresh(t *testing.T) {
	db := streambedtest.Open(t)
	opts := &consumer.Options{Group: "g"}
	c := newConsumer(t, db, events(1), opts)
	write(t, db, 0, "old")
	wantPoll(t, c, "old")
	expect.OK(t, c.Commit(t.Context()))
	expect.OK(t, db.DeleteTopic(t.Context(), "events"))
	write(t, db, 0, "a b")
	expect.Error(t, pollOnce(t.Context(), c).err, streambed.ErrNotFound, "deleted")
	expect.Error(t, c.Commit(t.Context()), streambed.ErrNotFound)
	expect.OK(t, c.Close())
	wantPoll(t, newConsumer(t, db, events(1), opts), "a b")
}
