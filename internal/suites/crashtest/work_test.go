package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/streambedtest"
)

var (
	chores       = topic{Name: "chores", Config: config{Partitions: 3}}
	choresDone   = topic{Name: "chores-done"}
	choreLetters = topic{Name: "butler-dead-letters"}
)

const choreAttempts = 3

// drawChores returns records whose values end with how many of their attempts fail. One key has
// more than a worker keeps in memory.
func drawChores(random *rand.Rand) (all []message) {
	for i := range 400 {
		key, failures := "long", 0
		if i%4 == 0 {
			key = fmt.Sprint("k", random.IntN(8))
		}
		if random.IntN(6) == 0 {
			failures = random.IntN(choreAttempts + 1)
		}
		all = append(all, message{Key: key, Value: fmt.Sprint(i, " fails ", failures)})
	}
	return all
}

func failuresOf(value string) int { return int(value[len(value)-1] - '0') }

// doChores works until every chore is done or dead. A chore that is done tells at which attempt.
func doChores(ctx context.Context, db *streambed.DB, total, concurrency int) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		for _, err := range db.Follow(working, streambed.Seq{}, choresDone.Name, choreLetters.Name) {
			total--
			if err != nil || total == 0 {
				return
			}
		}
	}()
	err := consumer.Work(working, db, chores, "butler", func(ctx context.Context, tx *streambed.Tx, r streambed.Record[string, string]) error {
		err := choresDone.Append(tx, r.Key, fmt.Sprint(r.Value, " at attempt ", consumer.Attempt(ctx)))
		if consumer.Attempt(ctx) <= failuresOf(r.Value) {
			return errors.New("not yet")
		}
		return err
	}, &consumer.WorkOptions{Concurrency: concurrency, MaxAttempts: choreAttempts, Backoff: func(int) time.Duration { return 0 }})
	if errors.Is(err, context.Canceled) {
		return ctx.Err()
	}
	return err
}

// checkChores requires that each key's outcomes are those of its first chores, once each and in order,
// and that the group has exactly the others left. It returns how many those are.
func checkChores(t *testing.T, disk *disktest.Disk, all []message) (left int) {
	db := openAt(t, disk.Crash(0, 0), streambedtest.NewClock(twinsClock))
	want := map[string][]string{}
	for _, m := range all {
		outcome := fmt.Sprint(choresDone.Name, " ", m.Value, " at attempt ", failuresOf(m.Value)+1)
		if failuresOf(m.Value) == choreAttempts {
			outcome = choreLetters.Name + " " + m.Value
		}
		want[m.Key] = append(want[m.Key], outcome)
	}
	left = len(all)
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		if key := string(r.Key); r.Topic != chores.Name {
			next := strings.Join(want[key][:min(len(want[key]), 1)], "")
			expect.Equal(t, r.Topic+" "+string(r.Value), next, "the next outcome of", key)
			want[key] = want[key][1:]
			left--
		}
	}
	if info, err := db.DescribeGroup("butler"); !errors.Is(err, streambed.ErrNotFound) {
		expect.OK(t, err)
		expect.Equal(t, info.Work.Waiting+info.Work.Retrying, int64(left), "the chores that are left")
	}
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))
	return left
}

// Each chain cuts the power under a worker again and again, until its records are done.
func TestPowerCutsUnderAWorker(t *testing.T) {
	for seed, cuts := *firstSeed, 0; cuts <= *crashes/4; seed++ {
		t.Log("seed", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		all := drawChores(random)
		disk := disktest.New()
		db := openAt(t, disk, streambedtest.NewClock(twinsClock))
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) (err error) {
			for _, m := range all {
				err = errors.Join(err, chores.Append(tx, m.Key, m.Value))
			}
			return err
		}))
		expect.OK(t, db.Close())
		for left := len(all); left > 0; cuts++ {
			concurrency := pick(random, 1, 4, 32)
			var cut bool
			disk, cut = cutWork(t, disk, streambedtest.NewClock(twinsClock), random.IntN(120), random, func(ctx context.Context, db *streambed.DB) error {
				return doChores(ctx, db, len(all), concurrency)
			})
			left = checkChores(t, disk, all)
			if !cut {
				expect.Equal(t, left, 0, "the chores left without a cut")
			}
		}
	}
}

// redriveChores calls a redrive off, makes another, and gives the handler a few of the letters. Unless
// there is only one, the first fails and is left retrying.
func redriveChores(ctx context.Context, db *streambed.DB) error {
	if err := db.ResetGroup(ctx, "butler", chores.Name, streambed.Latest()); err != nil {
		return err
	}
	count, err := db.Redrive(ctx, "butler")
	if err != nil {
		return err
	}
	calls := int64(0)
	return workUntil(ctx, db, min(count, 4), func(tx *streambed.Tx, key string) error {
		calls++
		if calls == 1 && count > 1 {
			return errors.New("not yet")
		}
		return choresDone.Append(tx, key, "done")
	})
}

// workUntil stops the worker in the last of so many attempts. All must be first attempts.
func workUntil(ctx context.Context, db *streambed.DB, calls int64, handle func(tx *streambed.Tx, key string) error) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	err := consumer.Work(working, db, chores, "butler", func(ctx context.Context, tx *streambed.Tx, r streambed.Record[string, string]) error {
		if consumer.Attempt(ctx) != 1 {
			return fmt.Errorf("%s has not got all its attempts: %w", r.Key, streambed.ErrCorrupt) // which ends Work
		}
		calls--
		if calls == 0 {
			stop()
		}
		return handle(tx, r.Key)
	}, &consumer.WorkOptions{Concurrency: 1})
	if errors.Is(err, context.Canceled) {
		return ctx.Err()
	}
	return err
}

// Wherever the power is cut, each letter is either handled once, or still in the group's figures.
func TestPowerCutsInARedrive(t *testing.T) {
	const total = 24
	random := rand.New(rand.NewPCG(*firstSeed, 0))
	disk := disktest.New()
	db := openAt(t, disk, streambedtest.NewClock(twinsClock))
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) (err error) {
		for i := range total {
			err = errors.Join(err, chores.Append(tx, fmt.Sprint(i), "dies"))
		}
		return errors.Join(err, chores.Append(tx, "last", "stops the worker"))
	}))
	expect.OK(t, workUntil(t.Context(), db, total+1, func(tx *streambed.Tx, key string) error {
		if key == "last" {
			return choresDone.Append(tx, key, "done")
		}
		return consumer.Permanent(errors.New("it is broken"))
	}))
	expect.OK(t, db.Close())
	for left := int64(total); left > 0; {
		disk, _ = cutWork(t, disk, streambedtest.NewClock(twinsClock), random.IntN(24), random, redriveChores)
		db := openAt(t, disk.Crash(0, 0), streambedtest.NewClock(twinsClock))
		done := map[string]bool{}
		for r, err := range choresDone.ScanAll(t.Context(), db) {
			expect.OK(t, err)
			expect.Equal(t, done[r.Key], false, "whether it was done before:", r.Key)
			done[r.Key] = true
		}
		info, err := db.DescribeGroup("butler")
		expect.OK(t, errors.Join(err, db.Verify(t.Context()), db.Close()))
		left = info.Work.Waiting + info.Work.Retrying + info.Work.Dead
		expect.Equal(t, left, int64(total+1-len(done)), "the letters that are left")
	}
}
