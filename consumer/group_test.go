package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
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

func TestHandOverRepeatsOnlyTheRecordsInHand(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		a := newConsumer(t, db, events(2), auto())
		write(t, db, 1, "x")
		wantPoll(t, a, "x")
		write(t, db, 0, "a")
		write(t, db, 1, "y")
		wantPoll(t, a, "a y")

		b := newConsumer(t, db, events(2), auto())
		wantAssigned(t, a, 0)
		wantAssigned(t, b, 1)
		wantCommitted(t, db, uncommitted, 1)
		wantPoll(t, b, "y")
		wantNothing(t, b)

		waiting := blockedPoll(t.Context(), t, a)
		expect.OK(t, b.Close())
		write(t, db, 1, "z")
		expect.Equal(t, <-waiting, polled{values: "z"})
	})
}

func TestFormerOwnerIsRefused(t *testing.T) {
	db := streambedtest.Open(t)
	a := newConsumer(t, db, events(2), manual())
	write(t, db, 0, "a")
	write(t, db, 1, "x")
	wantPoll(t, a, "a x")
	b := newConsumer(t, db, events(2), manual())
	write(t, db, 1, "y z")
	wantPoll(t, b, "x y z")
	expect.OK(t, b.Commit(t.Context()))

	inTx := func(through ...streambed.Position) error {
		return db.Update(t.Context(), func(tx *streambed.Tx) error {
			return errors.Join(a.CommitIn(tx, through...), results.Append(tx, "k", "v"))
		})
	}
	expect.Error(t, a.Commit(t.Context(), at(1, 0)), consumer.ErrNotOwner, "events/1")
	expect.Error(t, <-a.CommitAsync(t.Context(), at(1, 0)), consumer.ErrNotOwner)
	expect.Error(t, inTx(at(1, 0)), consumer.ErrNotOwner)
	expect.Error(t, inTx(), consumer.ErrNotOwner)
	expect.Error(t, a.Pause(1), consumer.ErrNotOwner)
	expect.Error(t, b.Commit(t.Context(), at(0, 0)), consumer.ErrNotOwner)
	wantCommitted(t, db, uncommitted, 3)
	expect.Error(t, a.Commit(t.Context()), consumer.ErrNotOwner)
	wantCommitted(t, db, uncommitted, 3) // the transaction that handled "a" failed

	expect.OK(t, b.Close()) // getting the partition back does not revive the old records
	expect.Error(t, inTx(at(1, 0)), consumer.ErrNotOwner)
	wantResults(t, db, 0)
}

func TestCommitCoversThePartitionsThatWereKept(t *testing.T) {
	db := streambedtest.Open(t)
	a := newConsumer(t, db, events(2), manual())
	write(t, db, 0, "a")
	write(t, db, 1, "x")
	wantPoll(t, a, "a x")
	newConsumer(t, db, events(2), manual())
	expect.Error(t, a.Commit(t.Context()), consumer.ErrNotOwner)
	wantCommitted(t, db, 1, uncommitted)
}

func TestRebalanceDuringATransactionRefusesIt(t *testing.T) {
	db := streambedtest.Open(t)
	a := newConsumer(t, db, events(2), manual())
	write(t, db, 1, "x")
	wantPoll(t, a, "x")
	expect.Error(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		expect.OK(t, a.CommitIn(tx))
		return newConsumer(t, db, events(2), manual()).Close()
	}), consumer.ErrNotOwner)
	wantPoll(t, a, "x")
}

func TestNewOwnerWaitsForACommitInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.Healthy(t, store.Options{FS: disk})
		a := newConsumer(t, db, events(2), manual())
		write(t, db, 1, "x")
		wantPoll(t, a, "x")
		write(t, db, 0, "a")
		write(t, db, 1, "y")

		hold := disk.HoldSyncs()
		defer hold.Release()
		committed := a.CommitAsync(t.Context())
		joined := make(chan *textConsumer, 1)
		go func() { joined <- newConsumer(t, db, events(2), manual()) }()
		synctest.Wait()
		expect.Equal(t, len(joined)+len(committed), 0)
		wantPoll(t, a, "a") // what it keeps does not pause
		hold.Release()
		expect.OK(t, <-committed)
		wantPoll(t, <-joined, "y")
	})
}

func TestIdleMemberIsEvictedAndRejoins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := streambedtest.NewClock(time.Unix(0, 0))
		db := streambedtest.Open(t, streambedtest.WithClock(clock))
		opts := &consumer.Options{Group: "g", MaxPollInterval: time.Minute, MaxPollRecords: 1}
		slow := newConsumer(t, db, events(2), opts)
		write(t, db, 0, "a b")
		clock.Advance(time.Hour)
		wantAssigned(t, slow, 0, 1) // alone, it is in nobody's way
		wantPoll(t, slow, "a")

		other := newConsumer(t, db, events(2), opts)
		waiting := blockedPoll(t.Context(), t, other)
		clock.Advance(30 * time.Second)
		wantPoll(t, slow, "b")
		clock.Advance(59 * time.Second)
		wantAssigned(t, slow, 0)
		clock.Advance(time.Second)
		expect.Equal(t, <-waiting, polled{values: "b"})
		expect.Equal(t, describe(t, db).Members, []string{"consumer-2"})
		expect.Error(t, slow.Commit(t.Context()), consumer.ErrNotOwner)
		wantAssigned(t, slow)

		write(t, db, 1, "x")
		wantPoll(t, slow, "x")
		wantAssigned(t, other, 0)
	})
}

func TestAddedPartitionsAreSharedAndReadFromTheirBeginning(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		opts := &consumer.Options{Group: "g", Start: streambed.Latest()}
		a := newConsumer(t, db, events(1), opts)
		b := newConsumer(t, db, events(1), opts)
		alone := newConsumer(t, db, events(1), &consumer.Options{Start: streambed.Latest()})
		waiting := blockedPoll(t.Context(), t, b)
		expect.OK(t, db.AddPartitions(t.Context(), "events", 2))
		write(t, db, 1, "x")
		expect.Equal(t, <-waiting, polled{values: "x"})
		wantAssigned(t, a, 0)
		wantPoll(t, alone, "x")

		expect.OK(t, errors.Join(b.Commit(t.Context()), a.Close(), b.Close(), db.AddPartitions(t.Context(), "events", 3)))
		write(t, db, 2, "y")
		wantPoll(t, newConsumer(t, db, events(1), opts), "y")
	})
}

func TestHooks(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		var a *textConsumer
		var calls []string
		opts := manual()
		opts.OnAssigned = func(topic string, partitions []int) {
			calls = append(calls, fmt.Sprint("+", topic, partitions))
			expect.OK(t, a.Seek(t.Context(), streambed.AtOffset(1), partitions...))
		}
		opts.OnRevoked = func(topic string, partitions []int) {
			calls = append(calls, fmt.Sprint("-", topic, partitions, a.Commit(t.Context()) == nil))
		}
		a = newConsumer(t, db, events(2), opts)
		write(t, db, 0, "a b")
		write(t, db, 1, "x y")
		expect.Equal(t, calls, nil)
		wantPoll(t, a, "b y")
		b := newConsumer(t, db, events(2), manual())
		wantNothing(t, a)
		expect.OK(t, b.Close())
		wantPoll(t, a, "y")
		expect.OK(t, a.Close())
		expect.Equal(t, calls, []string{"+events[0 1]", "-events[1] false", "+events[1]", "-events[0 1] true"})
		wantCommitted(t, db, 2, 2)
	})
}

func TestHooksMayClose(t *testing.T) {
	db := streambedtest.Open(t)
	var c *textConsumer
	calls := 0
	closeIt := func(string, []int) { calls++; expect.OK(t, c.Close()) }
	c = newConsumer(t, db, events(1), &consumer.Options{Group: "g", OnAssigned: closeIt, OnRevoked: closeIt})
	expect.Error(t, pollOnce(t.Context(), c).err, streambed.ErrClosed)
	expect.Equal(t, calls, 2)
}

func TestSeveralTopics(t *testing.T) {
	db := streambedtest.Open(t)
	both, err := consumer.Subscribe(db, []textTopic{events(2), results}, manual())
	expect.OK(t, err)
	one := newConsumer(t, db, events(2), manual())
	write(t, db, 0, "a")
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return results.Append(tx, "k", "r") }))
	records, err := both.Poll(t.Context())
	expect.OK(t, err)
	expect.Equal(t, []string{records[0].Topic, records[1].Topic}, []string{"events", "results"})
	wantAssigned(t, both.Topic("results"), 0)
	wantAssigned(t, one, 1)

	expect.Error(t, both.Commit(t.Context(), at(0, 0)), streambed.ErrInvalid, "Consumer.Topic")
	expect.Error(t, both.Pause(0), streambed.ErrInvalid, "Consumer.Topic")
	expect.Error(t, both.Topic("other").Pause(), streambed.ErrInvalid, "other", "events, results")
	expect.OK(t, both.Topic("results").Commit(t.Context()))
	wantCommitted(t, db, uncommitted, uncommitted, 1)
	expect.OK(t, both.Commit(t.Context()))
	wantCommitted(t, db, 1, uncommitted, 1)

	for _, topics := range [][]textTopic{nil, {results, results}} {
		_, err = consumer.Subscribe(db, topics, nil)
		expect.Error(t, err, streambed.ErrInvalid)
	}
}

func TestPartitionsByHand(t *testing.T) {
	clock := streambedtest.NewClock(time.Unix(0, 0))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	rest := newConsumer(t, db, events(3), auto())
	write(t, db, 0, "a")
	write(t, db, 2, "x")
	wantPoll(t, newConsumer(t, db, events(3), &consumer.Options{Partitions: []int{2, 1}}), "x")

	opts := &consumer.Options{Group: "g", Partitions: []int{2}}
	c := newConsumer(t, db, events(3), opts)
	wantAssigned(t, rest, 0, 1)
	_, err := consumer.New(db, events(3), opts)
	expect.Error(t, err, streambed.ErrInUse, "events/2")
	_, err = consumer.New(db, events(3), &consumer.Options{Partitions: []int{3}})
	expect.Error(t, err, streambed.ErrInvalid, "no partition 3")

	clock.Advance(time.Hour)
	wantAssigned(t, c, 2)
	wantPoll(t, c, "x")
	expect.OK(t, errors.Join(c.Commit(t.Context()), c.Close()))
	write(t, db, 2, "y")
	wantPoll(t, newConsumer(t, db, events(3), opts), "y")
}

func TestExactlyOnceWhileMembersComeAndGo(t *testing.T) {
	const partitions, rounds = 6, 20
	db := testdb.Healthy(t, store.Options{FS: disktest.New()})
	expect.OK(t, db.CreateTopic(t.Context(), "events", events(partitions).Config))
	for i := range partitions * rounds {
		write(t, db, i%partitions, fmt.Sprint(i))
	}
	ctx, done := context.WithCancel(t.Context())
	defer done()
	work := func(c *textConsumer) {
		records, err := c.Poll(ctx)
		for i := 0; i < len(records) && err == nil; i++ {
			err = db.Update(ctx, func(tx *streambed.Tx) error {
				return errors.Join(c.CommitIn(tx, records[i].Position), results.Append(tx, "k", records[i].Value))
			})
		}
		if err != nil && !errors.Is(err, consumer.ErrNotOwner) && !errors.Is(err, context.Canceled) {
			t.Error(err)
			done()
		}
		if describe(t, db).Lag() == 0 {
			done()
		}
	}
	var wg sync.WaitGroup
	for polls := range 4 {
		wg.Go(func() {
			for ctx.Err() == nil {
				c := newConsumer(t, db, events(partitions), &consumer.Options{Group: "g", MaxPollRecords: 3})
				for range polls + 1 {
					work(c)
				}
				expect.OK(t, c.Close())
			}
		})
	}
	wg.Wait()
	seen := map[string]bool{}
	for r, err := range results.Scan(t.Context(), db, at(0, 0)) {
		expect.OK(t, err)
		seen[r.Value] = true
	}
	expect.Equal(t, len(seen), partitions*rounds)
	wantResults(t, db, partitions*rounds)
}

func TestAGroupBehindATrimIsDescribedWithWhatItLost(t *testing.T) {
	db := streambedtest.Open(t)
	write(t, db, 0, "a b c d e")
	expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.AtOffset(1)))
	expect.OK(t, db.Trim(t.Context(), "events", at(0, 3)))
	expect.Equal(t, describe(t, db).Partitions, []streambed.GroupPartition{{Topic: "events", Committed: 1, End: 5, Lag: 2, Lost: 2}})
}
