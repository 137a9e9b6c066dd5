package consumer_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

func TestPollGetsNothingBeforeItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.Healthy(t, store.Options{FS: disk})
		early := newConsumer(t, db, events(1), nil)
		late := newConsumer(t, db, events(1), nil)
		write(t, db, 0, "old")
		wantPoll(t, early, "old")
		waiting := blockedPoll(t.Context(), t, early)

		hold := disk.HoldSyncs()
		defer hold.Release()
		committed := make(chan error, 1)
		go func() {
			committed <- db.Update(t.Context(), func(tx *streambed.Tx) error { return events(1).Append(tx, "k", "new") })
		}()
		<-hold.Waiting()
		wantPoll(t, late, "old") // though the store already shows the new batch
		wantNothing(t, late)
		synctest.Wait()
		expect.Equal(t, len(waiting)+len(committed), 0)

		hold.Release()
		expect.OK(t, <-committed)
		expect.Equal(t, <-waiting, polled{values: "new"})
		wantPoll(t, late, "new")
	})
}

func TestAGroupThatBeganAtTheEndAndReadNothingMissesNothing(t *testing.T) {
	for _, manualCommit := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			disk := disktest.New()
			db := testdb.Healthy(t, store.Options{FS: disk})
			expect.OK(t, db.CreateTopic(t.Context(), "events", streambed.TopicConfig{Partitions: 2}))
			write(t, db, 0, "before")
			opts := &consumer.Options{Group: "g", Start: streambed.Latest(), ManualCommit: manualCommit}
			c := newConsumer(t, db, events(2), opts)
			crashed := testdb.Healthy(t, store.Options{FS: disk.Crash(0, 0)})
			expect.OK(t, c.Close())
			for _, db := range []*streambed.DB{db, crashed} {
				write(t, db, 0, "a")
				write(t, db, 1, "x")
				wantPoll(t, newConsumer(t, db, events(2), opts), "a x")
			}
		})
	}
}

func TestStartingFromTheEarliestRacesWithTrims(t *testing.T) {
	const records = 500
	ctx := t.Context()
	db := streambedtest.Open(t)
	expect.OK(t, db.CreateTopic(ctx, "events", streambed.TopicConfig{}))
	send(t, db, make([]message, records)...)
	for offset := range int64(records) {
		var racers errgroup.Group
		racers.Go(func() error { return db.Trim(ctx, "events", at(0, offset)) })
		racers.Go(func() error { return firstPoll(t, db, "") })
		racers.Go(func() error { return firstPoll(t, db, fmt.Sprint("group-", offset)) })
		racers.Go(func() error {
			for _, err := range events(1).Scan(ctx, db, streambed.Position{}) {
				return err
			}
			return errors.New("the scan found nothing")
		})
		expect.OK(t, racers.Wait())
	}
}

func firstPoll(t *testing.T, db *streambed.DB, group string) error {
	c, err := consumer.New(db, events(1), &consumer.Options{Group: group, MaxPollRecords: 1})
	if err != nil {
		return err
	}
	_, err = c.Poll(t.Context())
	return errors.Join(err, c.Close())
}
