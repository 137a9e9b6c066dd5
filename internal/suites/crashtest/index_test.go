package crashtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var shelves = streambed.Topic[string, string]{Name: "shelves", Config: streambed.TopicConfig{Partitions: 1}}

// A watchedShelves is a table with an index, and a watcher who outlives the power cuts, as a browser would.
type watchedShelves struct {
	t        *testing.T
	where    string
	random   *rand.Rand
	topology *streams.Topology
	table    streams.KTable[string, string]
	index    streams.KIndex[string, string, string]

	copied map[string]string
	cursor string
	// refused counts the cursors from history that was lost, and resumed those that were taken after a cut.
	refused, resumed int
}

func newWatchedShelves(t *testing.T, seed uint64) *watchedShelves {
	s := &watchedShelves{t: t, where: fmt.Sprint("seed ", seed), random: rand.New(rand.NewPCG(seed, 0)), copied: map[string]string{}}
	s.topology = streams.New("warehouse")
	s.table = streams.Table(s.topology, shelves)
	s.index = streams.Index(s.table, "by-shelf", func(_, shelf string) string { return shelf })
	return s
}

func (s *watchedShelves) write(db *streambed.DB) error {
	messages := make([]streambed.Message[string, string], 1+s.random.IntN(8))
	for i := range messages {
		messages[i].Key, messages[i].Value = fmt.Sprint(s.random.IntN(20)), pick(s.random, "top", "middle", "bottom")
		messages[i].Tombstone = s.random.IntN(4) == 0
	}
	return testdb.TryWrite(s.t, db, shelves, messages...)
}

// model returns the rows that the topic's records make.
func (s *watchedShelves) model(db *streambed.DB) map[string]string {
	rows := map[string]string{}
	for r, err := range shelves.ScanAll(s.t.Context(), db) {
		expect.OK(s.t, err)
		rows[r.Key] = r.Value
		if r.Tombstone {
			delete(rows, r.Key)
		}
	}
	return rows
}

// indexed returns the rows that the index finds, which must be the table's at any instant.
func (s *watchedShelves) indexed(app *streams.App) (rows map[string]string) {
	expect.OK(s.t, app.View(func(v *streams.View) error {
		all, allErr := testdb.Collect(s.table.All(v))
		found, foundErr := testdb.Collect(streams.Scan(v, s.index, streams.Query[string]{}))
		rows = map[string]string{}
		for _, row := range found {
			rows[row.Key] = row.Value
		}
		expect.Equal(s.t, len(found), len(all), s.where, "rows in the index")
		expect.Equal(s.t, slices.ContainsFunc(all, func(r streams.Row[string, string]) bool { return rows[r.Key] != r.Value }), false, s.where)
		return errors.Join(allErr, foundErr)
	}))
	return rows
}

// follow takes changes until the copy is as wanted, or it has taken so many.
func (s *watchedShelves) follow(ctx context.Context, app *streams.App, want map[string]string, limit int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a change that is missed would be awaited for ever
	defer cancel()
	for limit > 0 && !maps.Equal(s.copied, want) {
		for change, err := range streams.Watch(ctx, app, s.table, streams.Query[string]{After: s.cursor}) {
			if errors.Is(err, streams.ErrCursor) {
				s.copied, s.cursor = map[string]string{}, ""
				s.refused++
				break
			}
			if err != nil {
				return fmt.Errorf("%s: the copy is %v, and the table %v: %w", s.where, s.copied, want, err)
			}
			s.copied[change.Key], s.cursor = change.Value, change.Cursor
			if change.Deleted {
				delete(s.copied, change.Key)
			}
			limit--
			if limit == 0 || maps.Equal(s.copied, want) {
				break
			}
		}
	}
	return nil
}

// live goes on for a little while after ctx has ended, so the watcher also sees what the power cut has lost.
func (s *watchedShelves) live(ctx context.Context, db *streambed.DB) error {
	app, err := streams.Start(ctx, db, s.topology, &streams.Options{MaxRoundRecords: pick(s.random, 1, 3, 0), CacheBytes: pick[int64](s.random, 512, 0)})
	if err != nil {
		return err
	}
	s.indexed(app)
	for step := 0; step < 4 && ctx.Err() == nil; step++ {
		hadCursor, refused := s.cursor != "", s.refused
		if err := errors.Join(s.write(db), app.CatchUp(pick(s.random, ctx, s.t.Context()))); err != nil {
			return err
		}
		want := s.model(db)
		expect.Equal(s.t, s.indexed(app), want, s.where)
		if err := s.follow(s.t.Context(), app, want, pick(s.random, 2, 1000)); err != nil {
			return err
		}
		if step == 0 && hadCursor && refused == s.refused {
			s.resumed++
		}
	}
	return nil
}

func TestPowerCutsUnderAnIndexAndAWatcher(t *testing.T) {
	cuts, refused, resumed := 0, 0, 0
	for seed := *firstSeed; cuts < *crashes || refused == 0 || resumed == 0; seed++ {
		if cuts > 1000+*crashes {
			t.Fatalf("after %d power cuts, %d cursors were refused and %d resumed", cuts, refused, resumed)
		}
		s, disk := newWatchedShelves(t, seed), disktest.New()
		for range 6 {
			disk, _ = cutWork(t, disk, streambedtest.NewClock(twinsClock), s.random.IntN(30), s.random, s.live)
			cuts++
		}
		db := openAt(t, disk, streambedtest.NewClock(twinsClock))
		expect.OK(t, errors.Join(s.live(t.Context(), db), db.Verify(t.Context()), db.Close()))
		refused, resumed = refused+s.refused, resumed+s.resumed
	}
	t.Logf("%d power cuts; %d cursors were refused, and %d resumed", cuts, refused, resumed)
}
