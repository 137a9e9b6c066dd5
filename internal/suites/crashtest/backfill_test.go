package crashtest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// declareLater adds stores that replay history, below steps that keep time, and others that are filled from rows.
func declareLater(a *timed) {
	trail := a.finals.GroupByKey().Reduce("finals-trail", concat, streams.Changelog())
	list(&a.twin, "finals-trail", trail.All)
	trail.ToStream().To(a.topic("later"))
	list(&a.twin, "priced-windows", streams.Window(a.priced.GroupByKey(), streams.Tumbling(time.Minute, time.Hour)).Reduce("priced-windows", concat).All)
	list(&a.twin, "scenes", streams.Table(a.topology, a.topic("scenes")).All)

	parity := streams.GroupTableBy(a.counts, func(_ string, n int64) int64 { return n % 2 })
	sums := streams.Sum(parity, "parities", func(n int64) int64 { return n })
	list(&a.twin, "parities", streams.MapTableValues(sums, func(_, n int64) string { return fmt.Sprint(n) }).All)
	byLength := streams.Index(trail, "by-length", func(_, value string) int { return len(value) })
	list(&a.twin, "by-length", func(from streams.State) iter.Seq2[streams.Row[string, string], error] {
		return streams.Scan(from, byLength, streams.Query[int]{})
	})
}

// playLater plays what is left of a script, without waiting for the backfills.
func playLater(ctx context.Context, db *streambed.DB, clock *streambedtest.Clock, script []scene, opts streams.Options,
	more ...func(*timed),
) (*timed, error) {
	a, err := startTimed(ctx, db, opts, more...)
	if err != nil {
		return nil, err
	}
	played, err := a.played(db)
	for _, s := range script[played:] {
		if err == nil {
			err = a.perform(ctx, db, clock, s)
		}
	}
	return a, errors.Join(err, a.CatchUp(ctx))
}

// laterOutcome returns the rows and the results once a script has ended, and the records of the later version's topic.
func laterOutcome(t *testing.T, disk *disktest.Disk, now time.Time, script []scene, more ...func(*timed)) (lines, later []string, _ time.Time) {
	clock := streambedtest.NewClock(now)
	db := openAt(t, disk, clock)
	a, err := playLater(t.Context(), db, clock, script, streams.Options{}, more...)
	expect.OK(t, err)
	lines = slices.Concat(a.rows(t), a.written(t, db))
	if len(more) > 0 {
		for r, err := range a.topic("later").ScanAll(t.Context(), db) {
			expect.OK(t, err)
			later = append(later, r.Key+" "+r.Value)
		}
	}
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))
	return lines, later, clock.Now()
}

// Each chain upgrades an application in the middle of a script, and then cuts the power again and again. That must give what
// the later version gives alone, but for its output from before the upgrade.
func TestPowerCutsInBackfills(t *testing.T) {
	cuts, caught := 0, map[string]bool{}
	for seed := *firstSeed; cuts < *crashes/2 || len(caught) < 3; seed++ {
		if cuts > 1000+*crashes {
			t.Fatalf("%d power cuts covered only %v", cuts, caught)
		}
		random := rand.New(rand.NewPCG(seed, 0))
		script, where := drawScript(random), fmt.Sprint("seed ", seed)
		// A replay has records on time that these would make late.
		script = append(slices.DeleteFunc(slices.Clone(script), func(s scene) bool { return s.lines == "" }), script[len(script)-1])
		before := script[:len(script)/2+random.IntN(len(script)/3)]
		_, skipped, _ := laterOutcome(t, disktest.New(), twinsClock, before, declareLater)
		want, wantLater, _ := laterOutcome(t, disktest.New(), twinsClock, script, declareLater)
		wantLater = slices.DeleteFunc(wantLater, func(line string) bool { return slices.Contains(skipped, line) })
		if len(skipped) > 0 && len(wantLater) > 0 {
			caught["outputs before and after"] = true
		}

		disk := disktest.New()
		_, _, now := laterOutcome(t, disk, twinsClock, before)
		for cut := true; cut; cuts++ {
			opts := streams.Options{MaxRoundRecords: pick(random, 1, 3, 0), CacheBytes: pick[int64](random, 128, 4096, 0)}
			clock := streambedtest.NewClock(now)
			disk, cut = cutWork(t, disk, clock, random.IntN(30), random, func(ctx context.Context, db *streambed.DB) error {
				if c := catalogOf(t, db, timedApp); c.Replay.ID != 0 {
					caught["a replay"] = true
				} else if c.Stores["by-length"].Backfilling {
					caught["filling from rows"] = true
				}
				_, err := playLater(ctx, db, clock, script, opts, declareLater)
				return err
			})
			now = clock.Now()
		}
		got, gotLater, _ := laterOutcome(t, disk, now, script, declareLater)
		expectLines(t, got, want, where)
		expectLines(t, gotLater, wantLater, where)
	}
}
