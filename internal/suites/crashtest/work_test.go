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
