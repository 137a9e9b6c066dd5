package store

import (
	"context"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// firstIngest is the id of a store's first ingest. Ids rise from there.
const firstIngest = 1

// ingests keeps track of the open ingests, so that none is left behind as an orphan.
//
// Each commit that takes or deletes an ingest also stores the next id, and the ids that are still
// open. So after a crash, the orphans are the bodies with one of those ids or a later one.
//
// No deletion may cover an ingest that is still being written. Pebble would then flush before
// it adds the table, and all commits would wait for that.
type ingests struct {
	stagingPaths chan string // those that are not in use
	adding       sync.Mutex  // the lock of addTable

	mu struct {
		sync.Mutex
		next   uint64 // zero until StartIngests has succeeded
		open   map[uint64]*Ingest
		groups map[uint64]bool // those that may have bodies which a commit has taken
	}
}

func newIngests(dir *datadir.Dir) *ingests {
	all := &ingests{stagingPaths: make(chan string, maxIngests)}
	for i := range maxIngests {
		all.stagingPaths <- dir.Join(stagingName(i + 1))
	}
	return all
}

// begin gives an ingest its id, and reports whether it may be written.
func (all *ingests) begin(in *Ingest) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.mu.next == 0 {
		return false
	}
	in.last.Ingest = all.mu.next
	all.mu.open[all.mu.next] = in
	all.mu.next++
	return true
}

func (all *ingests) take(w *Writer, in *Ingest) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.mu.open, in.last.Ingest)
	all.mu.groups[in.last.Group] = true
	all.saveLocked(w)
}

// saveLocked deletes the abandoned ingests, and stores which are still open.
func (all *ingests) saveLocked(w *Writer) {
	stored := binary.BigEndian.AppendUint64(nil, all.mu.next)
	for _, id := range slices.Sorted(maps.Keys(all.mu.open)) {
		if in := all.mu.open[id]; in.abandoned {
			w.DeleteRange(ingestKey(in.last.Group, id), ingestKey(in.last.Group, id+1))
			delete(all.mu.open, id)
		} else {
			stored = binary.BigEndian.AppendUint64(stored, id)
		}
	}
	w.Set(rawfile.OpenIngestsKey, stored)
}

// ingestKey returns the key of an ingest's first body.
func ingestKey(group, id uint64) []byte { return Body{Group: group, Ingest: id}.Key() }

// DeleteBodiesOf removes all of a group's bodies that commits have taken.
func (s *Store) DeleteBodiesOf(w *Writer, group uint64) {
	all := s.ingests
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.mu.next == 0 {
		w.DeleteRange(ingestKey(group, 0), ingestKey(group, math.MaxUint64))
		return
	}
	if !all.mu.groups[group] {
		return
	}
	delete(all.mu.groups, group)
	from := uint64(firstIngest)
	for _, to := range append(slices.Sorted(maps.Keys(all.mu.open)), all.mu.next) {
		if from < to {
			w.DeleteRange(ingestKey(group, from), ingestKey(group, to))
		}
		from = to + 1
	}
	all.saveLocked(w)
}

// Discard has the bodies deleted soon, unless a commit has taken them. No commit may take them afterwards.
func (in *Ingest) Discard() {
	s := in.store
	s.ingests.mu.Lock()
	in.abandoned = true
	isOpen := s.ingests.mu.open[in.last.Ingest] != nil
	s.ingests.mu.Unlock()
	if !isOpen || s.calls.enter() != nil {
		return
	}
	go func() {
		defer s.calls.leave()
		_ = s.deleteOrphans(context.Background()) // what is left goes with the next ingest, Scrub or Open
	}()
}

// deleteOrphans makes a commit if any ingest is abandoned.
func (s *Store) deleteOrphans(ctx context.Context) error {
	all := s.ingests
	if !all.anyAbandoned() {
		return nil
	}
	c, err := s.submit(ctx, []Op{Funcs{
		OnCheck: func(w *Writer) error {
			w.Frees()
			w.Unprompted()
			return nil
		},
		OnApply: func(w *Writer) {
			all.mu.Lock()
			defer all.mu.Unlock()
			all.saveLocked(w)
		},
	}})
	if err != nil {
		return err
	}
	return c.Wait()
}

func (all *ingests) anyAbandoned() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, in := range all.mu.open {
		if in.abandoned {
			return true
		}
	}
	return false
}

// StartIngests deletes the orphans that a crash has left, and lets Ingest work. Call it once,
// after SetFirstOp. If damage keeps it from finding them, all commits go through the WAL.
func (s *Store) StartIngests() {
	if !s.opts.ReadOnly && s.findOrphans() == nil {
		_ = s.deleteOrphans(context.Background()) // as in Discard
	}
}

// findOrphans reads only the first body of each group and of each orphan.
func (s *Store) findOrphans() error {
	stored, err := s.readOpenIngests(s)
	if err != nil {
		return err
	}
	it, err := s.Iter(rawfile.Bodies.Lower, rawfile.Bodies.Upper)
	if err != nil {
		return err
	}
	next := stored.next
	orphans := map[uint64]*Ingest{}
	groups := map[uint64]bool{}
	for it.First() {
		body, ok := rawfile.ParseBody(it.Key())
		if !ok {
			it.SetBounds(rawfile.Successor(it.Key()), rawfile.Bodies.Upper)
			continue
		}
		groups[body.Group] = true
		if stored.has(body.Ingest) {
			orphans[body.Ingest] = &Ingest{store: s, last: body, abandoned: true}
			next = max(next, body.Ingest+1)
		}
		it.SetBounds(ingestKey(body.Group, stored.firstAfter(body.Ingest)), rawfile.Bodies.Upper)
	}
	if err := it.Close(); err != nil {
		return err
	}
	all := s.ingests
	all.mu.Lock()
	defer all.mu.Unlock()
	all.mu.next = next
	all.mu.open = orphans
	all.mu.groups = groups
	return nil
}

// openIngests is the ids that no commit has taken or deleted: those in a list, and all from next on.
type openIngests struct {
	next uint64
	ids  []uint64 // in order
}

func (s *Store) readOpenIngests(src Source) (openIngests, error) {
	value, found, err := Get(src, rawfile.OpenIngestsKey)
	if err != nil || !found {
		return openIngests{next: firstIngest}, err
	}
	if len(value) == 0 || len(value)%8 != 0 {
		return openIngests{}, errs.New(errs.Corrupt, "%s: the list of open ingests is damaged; %s", s.dir.Path, WayOut)
	}
	open := openIngests{next: binary.BigEndian.Uint64(value)}
	for id := range slices.Chunk(value[8:], 8) {
		open.ids = append(open.ids, binary.BigEndian.Uint64(id))
	}
	return open, nil
}

func (o openIngests) has(id uint64) bool { return id >= o.next || slices.Contains(o.ids, id) }

func (o openIngests) firstAfter(id uint64) uint64 {
	for _, open := range o.ids {
		if open > id {
			return open
		}
	}
	return max(o.next, id+1)
}
