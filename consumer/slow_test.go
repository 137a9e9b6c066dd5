package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

type slowGroup struct {
	members, partitions, records int
	each, first                  time.Duration // the time for a record, and for the first of partition 0 if it differs
	commit                       string
	opts                         consumer.Options

	within  time.Duration
	repeats int
}

func TestAGroupOfSlowMembersMakesProgress(t *testing.T) {
	const each = 400 * time.Millisecond
	full := consumer.Options{MaxPollRecords: 1000}
	for name, g := range map[string]slowGroup{
		"automatic commits":     {2, 2, 4000, each, 0, "", consumer.Options{}, 14 * time.Minute, 0},
		"Commit":                {2, 4, 4000, each, 0, "Commit", consumer.Options{ManualCommit: true}, 14 * time.Minute, 0},
		"CommitIn":              {2, 2, 4000, each, 0, "CommitIn", full, 14 * time.Minute, 0},
		"full polls":            {2, 2, 4000, each, 0, "", full, 14 * time.Minute, 0},
		"full polls and Commit": {2, 2, 4000, each, 0, "Commit", full, 14 * time.Minute, 0},
		"a member with no work": {3, 2, 4000, each, 0, "", consumer.Options{}, 14 * time.Minute, 0},
		"one long record":       {2, 2, 4000, each, 7 * time.Minute, "", consumer.Options{}, 36 * time.Minute, 1400},
		"only long records":     {2, 1, 5, 7 * time.Minute, 0, "CommitIn", consumer.Options{}, 41 * time.Minute, 1},
	} {
		for _, together := range []bool{true, false} {
			if together || g.members == 2 { // an idle member cannot tell that a first full poll is slow
				t.Run(name, func(t *testing.T) {
					bubble(t, func(t *testing.T, db *streambed.DB) { g.run(t, db, together, together) })
				})
			}
		}
	}
}

// The first member's poll has 500 records of the partition that the second then takes from it.
func TestAJoinRepeatsOnlyTheRecordsInHandOfThePartitionThatMoves(t *testing.T) {
	for _, commit := range []string{"", "Commit", "CommitIn"} {
		g := slowGroup{2, 2, 4000, 400 * time.Millisecond, 0, commit, consumer.Options{}, 17 * time.Minute, 500}
		bubble(t, func(t *testing.T, db *streambed.DB) { g.run(t, db, false, true) })
	}
}

// run starts the members ten seconds apart. Unless they join together, the first polls alone.
// Unless the records are interleaved, they are written one partition after the other.
func (g slowGroup) run(t *testing.T, db *streambed.DB, together, interleaved bool) {
	expect.OK(t, db.CreateTopic(t.Context(), "events", events(g.partitions).Config))
	messages := make([]message, g.records)
	for i := range messages {
		messages[i].To = partition.At(i * g.partitions / g.records)
		if interleaved {
			messages[i].To = partition.At(i % g.partitions)
		}
	}
	send(t, db, messages...)

	ctx, cancel := context.WithTimeout(t.Context(), g.within)
	defer cancel()
	var calls atomic.Int64
	var wg sync.WaitGroup
	g.opts.Group = "g"
	members := make([]*textConsumer, g.members)
	for i := 0; i < len(members) && together; i++ {
		members[i] = newConsumer(t, db, events(g.partitions), &g.opts)
	}
	for _, c := range members {
		if !together {
			c = newConsumer(t, db, events(g.partitions), &g.opts)
		}
		wg.Go(func() {
			for ctx.Err() == nil {
				if err := g.work(ctx, db, c, &calls); err != nil && ctx.Err() == nil && !errors.Is(err, consumer.ErrNotOwner) {
					t.Error(err)
					return
				}
			}
		})
		<-time.After(10 * time.Second) // of the bubble's clock
	}
	wg.Wait()
	lag := describe(t, db).Lag()
	repeats := int(calls.Load()) - g.records
	if lag > 0 || repeats > g.repeats {
		t.Errorf("after %v the lag is %d, and %d records came again", g.within, lag, repeats)
	}
}

func (g slowGroup) work(ctx context.Context, db *streambed.DB, c *textConsumer, calls *atomic.Int64) error {
	records, err := c.Poll(ctx)
	for i := 0; i < len(records) && err == nil; i++ {
		calls.Add(1)
		if records[i].Position == at(0, 0) {
			<-time.After(g.first)
		}
		<-time.After(g.each)
		if g.commit == "CommitIn" {
			err = db.Update(ctx, func(tx *streambed.Tx) error { return c.CommitIn(tx, records[i].Position) })
		}
	}
	if err == nil && g.commit == "Commit" {
		err = c.Commit(ctx)
	}
	return err
}

func TestAStuckMemberLosesItsPartitionsAndIsLogged(t *testing.T) {
	for _, otherIsBusy := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var logged bytes.Buffer
			db := testdb.Healthy(t, store.Options{FS: disktest.New(), Logger: slog.New(slog.NewTextHandler(&logged, nil))})
			stuck := newConsumer(t, db, events(2), &consumer.Options{Group: "g", Name: "stuck", ManualCommit: true})
			other := newConsumer(t, db, events(2), auto())
			write(t, db, 0, "a b")
			wantPoll(t, stuck, "a b")
			began := time.Now()
			for otherIsBusy && time.Since(began) < 5*time.Minute {
				expect.OK(t, stuck.Commit(t.Context(), at(0, 0))) // only the first is progress
				write(t, db, 1, "x")
				wantPoll(t, other, "x")
				<-time.After(time.Minute)
			}
			expect.Equal(t, strings.HasSuffix(pollOnce(t.Context(), other).values, "b"), true)
			expect.Equal(t, time.Since(began), 5*time.Minute)
			synctest.Wait()
			if text := logged.String(); !strings.Contains(text, "member=stuck") || !strings.Contains(text, "group=g") {
				t.Errorf("the log is %q", text)
			}
		})
	}
}

// Every pass over all members or all partitions allocates, so the bytes count the work.
func TestMembersCostInProportionToTheirNumber(t *testing.T) {
	work := func(n int) uint64 {
		db := streambedtest.Open(t)
		expect.OK(t, db.CreateTopic(t.Context(), "events", events(n).Config))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		members := make([]*textConsumer, n)
		for i := range members {
			members[i] = newConsumer(t, db, events(n), auto())
		}
		for _, c := range members {
			assigned, err := c.Assigned()
			expect.OK(t, err)
			expect.Equal(t, len(assigned), 1)
		}
		for _, c := range members {
			expect.OK(t, c.Close())
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	few := work(200)
	many := work(600)
	if many > 5*few {
		t.Errorf("200 members allocated %d bytes, and 600 allocated %d", few, many)
	}
}
