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

const combinedApp = "combined"

// startCombined runs joins of streams, deduplications, windowed cogroups, calendar windows and a store whose rows expire.
func startCombined(ctx context.Context, db *streambed.DB, opts streams.Options) (_ *twin, err error) {
	const size, grace = 20 * time.Second, 5 * time.Second
	a := &twin{keys: codec.String(), topology: streams.New(combinedApp)}
	clicks := streams.From(a.topology, a.topic("clicks"))
	views := streams.From(a.topology, a.topic("views"))
	hopping := streams.Hopping(size, size/2, grace)
	// A day there begins at the input's second 60.
	days := streams.Calendar(streams.Day, time.FixedZone("", -int((10*time.Hour+time.Minute).Seconds())), grace)

	pair := func(w textWindow, left string, _ bool, right string, _ bool) string { return both(w.Key, left, right) }
	emit(a, "in-window", streams.OuterJoinInWindow(clicks, views, "in-window", hopping, pair, streams.Changelog()))
	emit(a, "in-day", streams.OuterJoinInWindow(clicks, views, "in-day", days, pair))
	emit(a, "first", streams.Deduplicate(clicks, "first", size, streams.Changelog()))
	emit(a, "once", streams.DeduplicateBy(clicks, "once", streambed.Forever, func(_, value string) string { return value }))

	add := func(_ textWindow, value, all string) string { return all + value }
	for i, windows := range []streams.Windows{hopping, days, streams.Sliding(size, grace)} {
		all := streams.Cogroup(streams.Window(clicks.GroupByKey(), windows), add).With(streams.Cogroup(streams.Window(views.GroupByKey(), windows), add))
		name := fmt.Sprint("cogroup-", i)
		emit(a, name, all.Aggregate(name).Final())
	}

	carts := streams.NewKeyValueStore[string, string](a.topology, "carts", streams.ExpireAfter(streams.StreamTime, size), streams.Changelog())
	list(a, "carts", carts.All)
	emit(a, "cart", streams.Process(clicks, "shop", func(c *textScope, r streambed.Record[string, string]) error {
		cart, _, err := carts.Get(c, r.Key)
		c.Forward(r.Key, cart)
		return errors.Join(err, carts.Put(c, r.Key, cart+r.Value))
	}, streams.Uses(carts)))

	// The results of the hot key are only counted, to keep the commits small.
	hot := streams.JoinStreams(streams.From(a.topology, a.topic("many")), views, "hot", streams.Unbounded(), both)
	byView := streams.GroupBy(hot, func(_, pair string) string { return pair[strings.Index(pair, "+"):] })
	list(a, "hot", streams.MapTableValues(byView.Count("hot-counts"), func(_ string, n int64) string { return fmt.Sprint(n) }).All)

	a.App, err = streams.Start(ctx, db, a.topology, &opts)
	return a, err
}

// withCombinedInput returns a disk that has unread input. Its first record has more partners than one unit of work joins.
func withCombinedInput(t *testing.T, random *rand.Rand) *disktest.Disk {
	lines := []string{"views hot=v@0"}
	for second := 1; second < 100; second += random.IntN(8) {
		at := max(second-pick(random, 0, 0, 0, 2, 40), 0)
		lines = append(lines, fmt.Sprintf("%s k%d=%d;@%d", pick(random, "clicks", "clicks", "views"), random.IntN(4), random.IntN(9), at))
	}
	disk := disktest.New()
	db := openAt(t, disk, streambedtest.NewClock(twinsClock))
	a, err := startCombined(t.Context(), db, streams.Options{})
	expect.OK(t, err)
	expect.OK(t, errors.Join(a.play(t.Context(), db, "many"+strings.Repeat(" hot=m@0", 8000)), a.Close()))
	for _, line := range lines {
		expect.OK(t, a.write(t.Context(), db, line))
	}
	expect.OK(t, db.Close())
	return disk
}

func finishCombined(ctx context.Context, db *streambed.DB, opts streams.Options) (*twin, error) {
	a, err := startCombined(ctx, db, opts)
	if err != nil {
		return nil, err
	}
	return a, a.AdvanceTo(ctx, atSecond(110))
}

// combinedOutcome returns the results, the rows, and all that the stores hold under a key.
func combinedOutcome(t *testing.T, disk *disktest.Disk) []string {
	db := openAt(t, disk, streambedtest.NewClock(twinsClock))
	a, err := finishCombined(t.Context(), db, streams.Options{})
	expect.OK(t, err)
	lines := slices.Concat(a.rows(t), a.sortedResults(t, db))
	catalog := catalogOf(t, db, combinedApp)
	for name, s := range catalog.Stores {
		prefix := layout.StorePrefix(catalog.ID, s.ID)
		expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), prefix, func(key, value []byte) error {
			if key = key[len(prefix):]; len(key) > 1 {
				lines = append(lines, fmt.Sprintf("entry of %s %x %x", name, key, value))
			}
			return nil
		}))
	}
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))
	return lines
}

// isAmidHotKey reports whether the last commit left a record with partners still to be joined.
func isAmidHotKey(t *testing.T, db *streambed.DB) (found bool) {
	catalog := catalogOf(t, db, combinedApp)
	prefix := append(layout.StorePrefix(catalog.ID, catalog.Stores["hot"].ID), layout.PartUnfinished)
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), prefix, func(_, _ []byte) error {
		found = true
		return store.Stop
	}))
	return found
}

// Each chain cuts the power again and again over one input, which must give what it gives without that.
func TestPowerCutsInJoinsDeduplicationsCogroupsAndExpiry(t *testing.T) {
	cuts, amidHotKey := 0, 0
	for seed := *firstSeed; cuts < *crashes/4 || amidHotKey == 0; seed++ {
		if cuts > 1000+*crashes {
			t.Fatalf("none of %d power cuts came among the hot key's results", cuts)
		}
		random := rand.New(rand.NewPCG(seed, 0))
		disk := withCombinedInput(t, random)
		want := combinedOutcome(t, disk.Crash(0, 100))
		for _, kind := range []string{"in-window ", "in-day ", "first ", "once ", "cogroup-1 ", "cogroup-2 ", "cart ", "row of hot +v 8000"} {
			if !slices.ContainsFunc(want, func(line string) bool { return strings.HasPrefix(line, kind) }) {
				t.Fatalf("seed %d: no line begins with %q", seed, kind)
			}
		}
		// The first lives are the shortest, since the hot key comes first.
		for life, cut := 0, true; cut; life++ {
			cuts++
			disk, cut = cutWork(t, disk, streambedtest.NewClock(twinsClock), random.IntN(4+2*life), random, func(ctx context.Context, db *streambed.DB) error {
				if isAmidHotKey(t, db) {
					amidHotKey++
				}
				_, err := finishCombined(ctx, db, streams.Options{CacheBytes: pick[int64](random, 128, 4096)})
				return err
			})
		}
		expectLines(t, combinedOutcome(t, disk), want, fmt.Sprint("seed ", seed))
	}
	t.Logf("%d power cuts, %d of them among the hot key's results", cuts, amidHotKey)
}
