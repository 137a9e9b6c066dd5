package consumer_test

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

func TestBufferedCrashLeavesNoOffsetPastTheEnd(t *testing.T) {
	disk := disktest.New()
	db := testdb.Healthy(t, store.Options{FS: disk, SyncEvery: time.Hour})
	c := newConsumer(t, db, events(1), manual())
	for round := range 200 {
		write(t, db, 0, "a b")
		wantPoll(t, c, "a b")
		expect.OK(t, c.Commit(t.Context()))
		if round == 0 {
			expect.OK(t, db.Sync())
		}
	}
	for _, keep := range []int{0, 100} {
		after := testdb.Healthy(t, store.Options{FS: disk.Crash(1, keep)})
		p := describe(t, after).Partitions[0]
		if p.Committed < 2 || p.Committed > p.End {
			t.Fatalf("offset %d is committed, want 2 to %d", p.Committed, p.End)
		}
		write(t, after, 0, "new")
		records, err := newConsumer(t, after, events(1), manual()).Poll(t.Context())
		expect.OK(t, err)
		expect.Equal(t, records[len(records)-1].Value, "new")
	}
}

func TestWhatComesAgainAfterACrash(t *testing.T) {
	for want, atMostOnce := range map[string]bool{"c d": false, "e": true} {
		disk := disktest.New()
		clock := streambedtest.NewClock(time.Unix(0, 0))
		db := testdb.Healthy(t, store.Options{FS: disk, Clock: clock})
		opts := &consumer.Options{Group: "g", MaxPollRecords: 2, AtMostOnce: atMostOnce}
		c := newConsumer(t, db, events(1), opts)
		write(t, db, 0, "a b c d e")
		for _, values := range []string{"a b", "c d"} {
			wantPoll(t, c, values)
			clock.Advance(time.Minute)
		}
		wantPoll(t, newConsumer(t, testdb.Healthy(t, store.Options{FS: disk.Crash(0, 0)}), events(1), opts), want)
	}
}

func TestAsyncCommitsKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.Healthy(t, store.Options{FS: disk})
		c := newConsumer(t, db, events(1), manual())
		write(t, db, 0, "a b c")
		wantPoll(t, c, "a b c")
		hold := disk.HoldSyncs()
		defer hold.Release()
		newer := c.CommitAsync(t.Context(), at(0, 2))
		older := c.CommitAsync(t.Context(), at(0, 0))
		synctest.Wait()
		expect.Equal(t, len(newer)+len(older), 0)
		wantCommitted(t, db, uncommitted)
		hold.Release()
		expect.OK(t, c.Close())
		wantCommitted(t, db, 3)
		expect.OK(t, errors.Join(<-newer, <-older))
	})
}

func TestReadOnlyDatabaseResumesButCommitsNothing(t *testing.T) {
	disk := disktest.New()
	db := testdb.Healthy(t, store.Options{FS: disk})
	write(t, db, 0, "a b c")
	expect.OK(t, errors.Join(db.ResetGroup(t.Context(), "g", "events", streambed.AtOffset(1)), db.Close()))

	db = testdb.Healthy(t, store.Options{FS: disk, ReadOnly: true})
	c := newConsumer(t, db, events(1), &consumer.Options{Group: "g", MaxPollRecords: 1, AutoCommitEvery: 1})
	wantPoll(t, c, "b")
	wantPoll(t, c, "c")
	expect.Error(t, c.Commit(t.Context()), streambed.ErrReadOnly, "group g")
	expect.Error(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return c.CommitIn(tx) }), streambed.ErrReadOnly)
	expect.OK(t, c.Close())
	_, err := consumer.New(db, events(1), &consumer.Options{Group: "g", AtMostOnce: true})
	expect.Error(t, err, streambed.ErrReadOnly)
	expect.Error(t, db.DeleteGroup(t.Context(), "g"), streambed.ErrReadOnly)
	wantCommitted(t, db, 1)
}

func TestAWaitForATopicSurvivesACrash(t *testing.T) {
	disk := disktest.New()
	opts := &consumer.Options{Group: "g", Start: streambed.Latest()}
	newConsumer(t, testdb.Healthy(t, store.Options{FS: disk}), events(0), opts)
	for range 2 { // before and after the group has seen the topic
		disk = disk.Crash(0, 0)
		db := testdb.Healthy(t, store.Options{FS: disk})
		write(t, db, 0, "a")
		wantOffsets(t, newConsumer(t, db, events(0), opts), 0, 0, 0)
	}
}

func TestARebalanceThatAFullDiskRefusedIsMadeLater(t *testing.T) {
	disk := disktest.New()
	disk.SetCapacity(1 << 30)
	db := testdb.Healthy(t, store.Options{FS: disk})
	stays := newConsumer(t, db, events(2), auto())
	leaves := newConsumer(t, db, events(2), auto())
	write(t, db, 1, "x")
	disk.SetCapacity(disk.Used())
	var err error
	for err == nil {
		err = db.Update(t.Context(), func(tx *streambed.Tx) error { return results.Append(tx, "k", "v") })
	}
	expect.Error(t, leaves.Close(), syscall.ENOSPC)
	disk.SetCapacity(1 << 30)
	wantAssigned(t, stays, 0, 1)
	wantPoll(t, stays, "x")
}
