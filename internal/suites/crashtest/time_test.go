package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A rehearsal is what a script gives when nothing goes wrong.
type rehearsal struct {
	script []scene
	// watermarks has those of all steps, by how many scenes have been played.
	watermarks [][]string
	// totals are the numbers of clicks that whole commits add up to.
	totals  []int
	outcome []string
}

func rehearse(t *testing.T, script []scene) rehearsal {
	r := rehearsal{script: script, totals: []int{0}}
	clock := streambedtest.NewClock(twinsClock)
	db := openAt(t, disktest.New(), clock)
	a, err := startTimed(t.Context(), db, streams.Options{})
	expect.OK(t, err)
	for i := 0; ; i++ {
		expect.OK(t, a.CatchUp(t.Context()))
		r.watermarks = append(r.watermarks, a.watermarks())
		if i == len(script) {
			break
		}
		expect.OK(t, a.perform(t.Context(), db, clock, script[i]))
		r.totals = append(r.totals, r.totals[i]+strings.Count(script[i].lines, "clicks"))
	}
	r.outcome = slices.Concat(a.rows(t), a.written(t, db))
	expect.OK(t, db.Close())
	return r
}

func (a *timed) watermarks() (lines []string) {
	for _, step := range a.Stats().Steps {
		lines = append(lines, fmt.Sprint(step.Name, " ", step.Watermark.Unix()))
	}
	return lines
}

// written returns the results and the dead letters.
func (a *timed) written(t *testing.T, db *streambed.DB) []string {
	lines := a.sortedResults(t, db)
	for r, err := range (testdb.RawTopic{Name: timedApp + "-dead-letters"}).ScanAll(t.Context(), db) {
		expect.OK(t, err)
		lines = append(lines, fmt.Sprintf("dead letter %q %q %d %q", r.Key, r.Value, r.Time.Unix(), r.Headers))
	}
	return lines
}

// resume checks what the application finds at its start, and plays the rest of the script until ctx ends.
func (r rehearsal) resume(ctx context.Context, t *testing.T, db *streambed.DB, clock *streambedtest.Clock, opts streams.Options, where string) (*timed, error) {
	a, err := startTimed(ctx, db, opts)
	if err != nil {
		return nil, err
	}
	total := 0
	for row, err := range a.counts.All(a.App) {
		expect.OK(t, err)
		total += int(row.Value)
	}
	if !slices.Contains(r.totals, total) {
		t.Fatalf("%s: a query found %d clicks, which is a part of a commit", where, total)
	}
	played, err := a.played(db)
	if err := errors.Join(err, a.CatchUp(ctx)); err != nil {
		return nil, err
	}
	// A scene that moves time may have done so before the power was cut.
	if played == len(r.script) || r.script[played].lines != "" {
		expect.Equal(t, a.watermarks(), r.watermarks[played], where)
	}
	for _, s := range r.script[played:] {
		if err := a.perform(ctx, db, clock, s); err != nil {
			return nil, err
		}
	}
	return a, a.CatchUp(ctx)
}

// ending returns where the application's last round ended: 0 between commits, 1 inside one or
// inside what that made due, and 2 inside what a record made due ahead of itself.
func ending(t *testing.T, db *streambed.DB) (where int64) {
	key := append(layout.StorePrefix(catalogOf(t, db, timedApp).ID, 0), layout.PartProgress)
	stored, ok, err := access.Engine(db).Store().Get(key)
	if ok {
		_, err = layout.CutInts(stored[len(stored)-8:], &where)
	}
	expect.OK(t, err)
	return where
}

// Each chain cuts the power again and again in one script, which must give what it gives without that.
func TestPowerCutsWhileTimePasses(t *testing.T) {
	cuts, endings := 0, map[int64]int{}
	for seed := *firstSeed; cuts < *crashes || len(endings) < 3; seed++ {
		if cuts > 1000+*crashes {
			t.Fatalf("the last rounds before %d power cuts ended only at %v", cuts, endings)
		}
		random := rand.New(rand.NewPCG(seed, 0))
		r := rehearse(t, drawScript(random))
		where := fmt.Sprint("seed ", seed)
		disk, now := disktest.New(), twinsClock
		for cut := true; cut; cuts++ {
			opts := streams.Options{MaxRoundRecords: pick(random, 1, 3, 0), CacheBytes: pick[int64](random, 128, 128, 4096, 0)}
			clock := streambedtest.NewClock(now)
			disk, cut = cutWork(t, disk, clock, random.IntN(60), random, func(ctx context.Context, db *streambed.DB) error {
				endings[ending(t, db)]++
				_, err := r.resume(ctx, t, db, clock, opts, where)
				return err
			})
			now = clock.Now()
		}
		clock := streambedtest.NewClock(now)
		db := openAt(t, disk, clock)
		a, err := r.resume(t.Context(), t, db, clock, streams.Options{}, where)
		expect.OK(t, err)
		expectLines(t, slices.Concat(a.rows(t), a.written(t, db)), r.outcome, where)
		expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))
	}
	t.Logf("%d power cuts, after rounds that ended at %v", cuts, endings)
}

func TestAScriptGivesEveryKindOfResult(t *testing.T) {
	outcome := rehearse(t, drawScript(rand.New(rand.NewPCG(1, 0)))).outcome
	for _, kind := range []string{"final ", "late ", "sorted ", "priced ", "pairs ", "timer ", "relayed ", "sums ", "dead letter "} {
		if !slices.ContainsFunc(outcome, func(line string) bool { return strings.HasPrefix(line, kind) }) {
			t.Errorf("no line begins with %q", kind)
		}
	}
}
