package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

const summariesApp = "summaries"

// startSummaries starts an application whose stores have summaries, members, numbered sets and sweeps.
func startSummaries(ctx context.Context, db *streambed.DB, opts streams.Options) (_ *timed, err error) {
	a := &timed{twin: twin{keys: codec.String(), topology: streams.New(summariesApp)}}
	for _, name := range []string{"rows", "clicks", "scenes"} {
		err := db.CreateTopic(ctx, a.topic(name).Name, config{Partitions: 1})
		if err != nil && !errors.Is(err, streambed.ErrTopicExists) {
			return nil, err
		}
	}
	itself := func(value string) string { return value }
	weight := func(value string) float64 { return float64(value[len(value)-1]) / 10 }

	rows := streams.GroupTableBy(streams.Table(a.topology, a.topic("rows")), func(_, value string) string { return value[:1] })
	showSpelled(a, "sum", streams.Sum(rows, "sum", weight))
	showSpelled(a, "top", streams.TopN(rows, "top", 2, itself, streams.Changelog()))
	showSpelled(a, "distinct", streams.CountDistinct(rows, "distinct", itself))

	sessions := streams.Sessions(streams.From(a.topology, a.topic("clicks")).GroupByKey(), 4*time.Second, 10*time.Second)
	emit(&a.twin, "final", showSpelled(a, "visitors", streams.CountDistinct(sessions, "visitors", itself, streams.RetainFor(0))).Final())
	showSpelled(a, "ties", streams.MaxByWithTies(sessions, "ties", 5, weight, streams.RetainFor(0)))
	a.App, err = streams.Start(ctx, db, a.topology, &opts)
	return a, err
}

func showSpelled[K, V any](a *timed, name string, table streams.KTable[K, V]) streams.KTable[K, string] {
	return show(&a.twin, name, streams.MapTableValues(table, func(_ K, value V) string { return fmt.Sprint(value) }))
}

// drawSummaries has rows that change and go, and sessions that merge, and are too large to be swept at once.
func drawSummaries(random *rand.Rand) (script []scene) {
	for n := range 6 {
		var lines strings.Builder
		for range 10 {
			fmt.Fprintf(&lines, "rows k%d=%s@0\n", random.IntN(12), pick(random, "", "a1", "a2", "a3", "a7", "b1", "b5"))
		}
		start := 1000 + n/2*100
		for i := range 30 {
			second := start + pick(random, 0, 8)
			if n%2 == 1 && i > 20 {
				second = start + 4
			}
			fmt.Fprintf(&lines, "clicks k=%d@%d\n", random.IntN(200), second)
		}
		script = append(script, scene{lines: lines.String()})
	}
	return append(script, scene{advanceTo: 5000})
}

// playSummaries plays what is left of a script.
func playSummaries(ctx context.Context, db *streambed.DB, script []scene, opts streams.Options) (*timed, error) {
	a, err := startSummaries(ctx, db, opts)
	if err != nil {
		return nil, err
	}
	played, err := a.played(db)
	for _, s := range script[played:] {
		if err == nil {
			err = errors.Join(a.perform(ctx, db, nil, s), a.CatchUp(ctx))
		}
	}
	return a, errors.Join(err, a.CatchUp(ctx))
}

// summariesOutcome returns the rows, the results and all that is kept beside the rows, once the script has ended.
func summariesOutcome(t *testing.T, disk *disktest.Disk, script []scene) []string {
	db := openAt(t, disk, streambedtest.NewClock(twinsClock))
	a, err := playSummaries(t.Context(), db, script, streams.Options{})
	expect.OK(t, err)
	lines := slices.Concat(a.rows(t), a.sortedResults(t, db))
	catalog := catalogOf(t, db, summariesApp)
	for name, s := range catalog.Stores {
		for _, part := range []byte{layout.PartSummaries, layout.PartMembers, layout.PartSweep, layout.PartSetNumber} {
			prefix := append(layout.StorePrefix(catalog.ID, s.ID), part)
			expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), prefix, func(key, value []byte) error {
				lines = append(lines, fmt.Sprintf("entry of %s %d %q %q", name, part, key[len(prefix):], value))
				return nil
			}))
		}
	}
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))
	return lines
}

// Each chain cuts the power again and again in one script, which must give what it gives without that.
func TestPowerCutsInSummaries(t *testing.T) {
	for seed, cuts := *firstSeed, 0; cuts <= *crashes/4; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		script := drawSummaries(random)
		want := summariesOutcome(t, disktest.New(), script)
		for _, kind := range []string{"final ", "top ", "entry of sum 16 ", "entry of distinct 17 "} {
			if !slices.ContainsFunc(want, func(line string) bool { return strings.HasPrefix(line, kind) }) {
				t.Errorf("no line begins with %q", kind)
			}
		}
		disk := disktest.New()
		for cut := true; cut; cuts++ {
			opts := streams.Options{MaxRoundRecords: pick(random, 5, 0), CacheBytes: pick[int64](random, 2048, 8192, 0)}
			disk, cut = cutWork(t, disk, streambedtest.NewClock(twinsClock), random.IntN(40), random, func(ctx context.Context, db *streambed.DB) error {
				_, err := playSummaries(ctx, db, script, opts)
				return err
			})
		}
		expectLines(t, summariesOutcome(t, disk, script), want, fmt.Sprint("seed ", seed))
	}
}
