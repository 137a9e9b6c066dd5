package streams_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams"
)

const firstKafka, secondKafka testdb.Transaction = 1, 2

// inBubble runs a test on a database whose clock moves only when all else waits.
func inBubble(t *testing.T, test func(t *testing.T, db *streambed.DB)) {
	synctest.Test(t, func(t *testing.T) {
		db := testdb.On(t, disktest.New())
		for _, name := range []string{input.Name, lookup.Name} {
			expect.OK(t, db.CreateTopic(t.Context(), name, streambed.TopicConfig{Partitions: 1}))
		}
		test(t, db)
	})
}

// feedIn writes a script as part of a Kafka transaction.
func feedIn(t *testing.T, db *streambed.DB, id testdb.Transaction, to streambed.Topic[string, string], records string) {
	t.Helper()
	for _, m := range script(records) {
		entry := log.Entry{Key: []byte(m.Key), Time: m.Time.UnixMilli()}
		if !m.Tombstone {
			entry.Value = []byte(m.Value)
		}
		_, err := id.Write(db, to.Name, 0, entry)
		expect.OK(t, err)
	}
}

// expectHeld lets an hour pass, in which the application must not catch up.
func expectHeld(t *testing.T, app *streams.App) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	expect.Error(t, app.CatchUp(ctx), context.DeadlineExceeded)
}

func TestTimeStandsStillBeforeAnOpenTransaction(t *testing.T) {
	inBubble(t, func(t *testing.T, db *streambed.DB) {
		topology, _ := finalCounts()
		opts := &streams.Options{AdvanceIdleAfter: time.Second}
		feed(t, db, input, "a=x@1")
		app := caughtUp(t, db, topology, opts)
		feedIn(t, db, firstKafka, input, "a=x@2")
		feedIn(t, db, secondKafka, input, "a=aborted@500")
		feed(t, db, input, "a=x@3")
		expectHeld(t, app)
		expect.OK(t, app.Close())
		app = start(t, db, topology, opts)
		expect.OK(t, firstKafka.Commit(db))
		expectHeld(t, app)
		expect.Equal(t, written(t, db, totals), "")
		expect.OK(t, secondKafka.Abort(db))
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, written(t, db, totals), "a[0,10)=3@3")
	})
}

func TestAWallTimerWaitsForTheTransactionsThatBeganBeforeIt(t *testing.T) {
	inBubble(t, func(t *testing.T, db *streambed.DB) {
		feed(t, db, input, "early=946684801000 cancelled=946684803000") // 1 s and 3 s from now
		time.Sleep(2 * time.Second)
		feedIn(t, db, firstKafka, input, "cancelled=-")
		app := start(t, db, alarms(streams.WallTime), nil)
		expectHeld(t, app)
		expect.Equal(t, len(scan(t, db, output)), 1, "the timers that were due before the transaction")
		expect.OK(t, firstKafka.Commit(db))
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, len(scan(t, db, output)), 1, "all timers")
	})
}

func TestCatchUpWaitsForNoTransactionThatBeginsLater(t *testing.T) {
	inBubble(t, func(t *testing.T, db *streambed.DB) {
		topology := streams.New("app")
		streams.From(topology, input).To(output)
		app := caughtUp(t, db, topology, nil)
		feedIn(t, db, firstKafka, input, "a=1")
		done := make(chan error)
		go func() { done <- app.CatchUp(t.Context()) }()
		synctest.Wait()
		feedIn(t, db, secondKafka, input, "a=2")
		expect.OK(t, firstKafka.Commit(db))
		expect.OK(t, <-done)
		expect.Equal(t, written(t, db, output), "a=1")
	})
}

func TestAGlobalTableIsReadFirstThoughTheStreamIsHeld(t *testing.T) {
	inBubble(t, func(t *testing.T, db *streambed.DB) {
		topology := streams.New("app")
		streams.JoinTable(streams.From(topology, input), streams.GlobalTable(topology, lookup), pair).To(output)
		feed(t, db, input, "a=1")
		feedIn(t, db, firstKafka, input, "a=2")
		feed(t, db, lookup, "a=row")
		app := start(t, db, topology, nil)
		expectHeld(t, app)
		expect.OK(t, firstKafka.Commit(db))
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, written(t, db, output), "a=1+row a=2+row")
	})
}

func TestABackfillWaitsForATransactionInItsHistory(t *testing.T) {
	inBubble(t, func(t *testing.T, db *streambed.DB) {
		topology := streams.New("app")
		in := streams.From(topology, input)
		in.To(output)
		feedIn(t, db, firstKafka, lookup, "a=row")
		feed(t, db, input, "a=1")
		runToEnd(t, db, topology, nil)

		joined := streams.JoinTable(in, streams.Table(topology, lookup), pair).ToTable("joined")
		app := start(t, db, topology, nil)
		expectHeld(t, app)
		expect.OK(t, input.Erase(t.Context(), db, "z")) // which pauses the waiting backfill
		expect.OK(t, firstKafka.Commit(db))
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, app, joined), "a=1+row")
	})
}

func TestNoRecordMeetsAGlobalTableThatATransactionHoldsUp(t *testing.T) {
	inBubble(t, func(t *testing.T, db *streambed.DB) {
		topology := streams.New("app")
		streams.JoinTable(streams.From(topology, input), streams.GlobalTable(topology, lookup), pair).To(output)
		feed(t, db, input, "a=1")
		feedIn(t, db, firstKafka, lookup, "b=aborted")
		feed(t, db, lookup, "a=row")
		app := start(t, db, topology, nil)
		expectHeld(t, app)
		expect.OK(t, input.Erase(t.Context(), db, "z")) // which pauses the waiting application
		synctest.Wait()
		feedIn(t, db, secondKafka, lookup, "c=later") // It began after the start, and stays open.
		expect.OK(t, firstKafka.Abort(db))
		expect.OK(t, app.WaitFor(t.Context(), input.Name, streambed.Position{}))
		expect.Equal(t, written(t, db, output), "a=1+row")
	})
}

func TestReadingAheadShowsNoPartOfAHeldCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, db *streambed.DB) {
		topology := streams.New("app")
		global := streams.GlobalTable(topology, lookup)
		table := streams.Table(topology, input)
		feedIn(t, db, firstKafka, input, "b=aborted")
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			return errors.Join(lookup.Append(tx, "a", "debit"), input.Append(tx, "a", "credit"))
		}))
		app := start(t, db, topology, nil)
		expectHeld(t, app)
		expect.Equal(t, rows(t, app, global)+rows(t, app, table), "")
		expect.OK(t, firstKafka.Abort(db))
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, app, global)+" "+rows(t, app, table), "a=debit a=credit")
	})
}
