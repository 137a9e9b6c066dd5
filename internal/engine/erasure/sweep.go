package erasure

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// One commit of a sweep deletes up to this many entries, or about this many bytes of their keys.
const sweepEntries, sweepBytes = 4096, 4 << 20

// Why a store is stale or not wholly reached.
const (
	notRetracted  = "it still has what was made of the key's rows, which only a running application can retract"
	lostJoinRows  = "it has lost rows that its other side would still give it, until that side changes them"
	lostCogrouped = "its row is gone, with what the other streams of its cogroup had added to it"
	stillReferred = "rows of its other side refer to the key"
)

// sweepApplication removes the key from the stores of an application that is halted.
func (j *job) sweepApplication(ctx context.Context, app *application) error {
	if err := j.dropMigrations(ctx, app); err != nil {
		return err
	}
	retraction := j.held[app.name]
	var rows, unretracted int64
	for name, removed := range retraction.Removed {
		j.report.removed(app.place(name), removed)
		rows += removed
	}
	for _, target := range app.targets {
		entry := app.catalog.Stores[target.store]
		s := &sweep{job: j, app: app, entry: entry, finder: newFinder(target, entry), foreignKeys: map[string]bool{}}
		s.retracted = retraction.Done && !entry.Detached
		s.spared = s.retracted && (retraction.Spared[target.store] || retraction.Spared[entry.Indexes])
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("%w (while erasing from %s)", err, app.place(target.store))
		}
		if s.retracted {
			j.report.removed(app.place(target.store), retraction.Removed[entry.Indexes])
		} else {
			unretracted += s.rows
		}
	}
	for _, name := range app.retractable {
		s := app.catalog.Stores[name]
		followsSweep := slices.ContainsFunc(app.targets, func(t storeTarget) bool { return t.store == s.Indexes })
		if !followsSweep && (s.Detached && rows+unretracted > 0 || !retraction.Done && unretracted > 0) {
			j.report.leftStale(app.place(name), notRetracted)
		}
	}
	return nil
}

// A sweep removes a key from one store.
type sweep struct {
	*job
	app    *application
	entry  layout.Store
	finder *finder
	// retracted says that the store has followed a retraction, and spared that what it still has of the key is right.
	retracted, spared bool

	rows int64 // how many it has removed
	// foreignKeys has the stored forms of the key that rows of a join refer to.
	foreignKeys map[string]bool
}

func (s *sweep) run(ctx context.Context) (err error) {
	name := s.finder.store
	for _, prefix := range s.app.prefixes(name) {
		if s.finder.side == layout.ForeignSide {
			err = s.sweepReferrers(ctx, prefix)
		} else if s.spared {
			err = s.eraseDeletedChanges(ctx, prefix)
		} else {
			err = s.sweepStore(ctx, prefix)
		}
		if err != nil {
			return err
		}
	}
	if s.finder.side != layout.ForeignSide {
		if err := s.moveFillCursors(ctx); err != nil {
			return err
		}
	}
	keepsOneSide := s.entry.Join == layout.OuterJoin || s.entry.Join == layout.LeftJoin
	isOtherSide := s.entry.Kind == layout.KindTableJoin || s.finder.side == layout.ForeignSide
	if s.rows > 0 && keepsOneSide && isOtherSide && !s.retracted {
		s.report.leftStale(s.app.place(name), lostJoinRows)
	}
	if s.app.joinsOthersIn(name) && s.rows+s.held[s.app.name].Removed[name] > 0 {
		s.report.leftStale(s.app.place(name), lostCogrouped)
	}
	if len(s.foreignKeys) > 0 {
		s.report.missed(s.app.place(name), stillReferred)
	}
	if t := s.app.changelog(s.log, name); t != nil {
		return s.eraseChangelog(ctx, t)
	}
	return nil
}

// sweepStore goes through the parts that the store has entries in, so that it cannot pass one over unawares.
func (s *sweep) sweepStore(ctx context.Context, prefix []byte) error {
	watched, err := s.watchedRows(prefix)
	if err != nil {
		return err
	}
	if err := s.eraseChanges(ctx, prefix, watched); err != nil {
		return err
	}
	for from := prefix; ; {
		var partPrefix []byte
		err := store.Scan(s.store, from, store.After(prefix), func(key, _ []byte) error {
			partPrefix = bytes.Clone(key[:min(len(key), len(prefix)+1)])
			return store.Stop
		})
		if err != nil {
			return err
		}
		if partPrefix == nil {
			return s.eraseChanges(ctx, prefix, watched) // a watcher may have begun meanwhile
		}
		if err := s.sweepPart(ctx, partPrefix); err != nil {
			return err
		}
		from = store.After(partPrefix)
	}
}

func (s *sweep) sweepPart(ctx context.Context, prefix []byte) error {
	number := prefix[len(prefix)-1]
	part, err := s.entry.ReadPart(number)
	if err != nil {
		return errs.New(errs.Format, "%w; reset the application", err)
	}
	if !part.HasKeys() {
		return nil
	}
	owns := func(entry, value []byte) bool { return s.finder.owns(part, entry, value) }
	return inBatches(s.store, prefix, s.finder.ranges(part.Range), owns, func(entries [][]byte) error {
		return s.delete(ctx, prefix, entries)
	})
}

// delete deletes some entries of a part, in one commit with some other ops.
func (s *sweep) delete(ctx context.Context, partPrefix []byte, entries [][]byte, with ...store.Op) error {
	keys := make([][]byte, len(entries))
	for i, entry := range entries {
		keys[i] = slices.Concat(partPrefix, entry)
	}
	if err := s.store.Commit(ctx, append(with, deletion(keys))...); err != nil {
		return err
	}
	if partPrefix[len(partPrefix)-1] == layout.PartRows {
		s.rows += int64(len(keys))
	}
	s.report.removed(s.app.place(s.finder.store), int64(len(keys)))
	return nil
}

// inBatches calls use with the entries in some ranges that match, a commit's worth at a time.
func inBatches(src store.Source, prefix []byte, ranges []layout.KeyRange, match func(entry, value []byte) bool, use func([][]byte) error) error {
	var entries [][]byte
	size := 0
	isFull := func() bool { return len(entries) == sweepEntries || size >= sweepBytes }
	collect := func(entry, value []byte) bool {
		if match(entry, value) {
			entries = append(entries, bytes.Clone(entry))
			size += len(entry)
		}
		return !isFull()
	}
	for _, within := range ranges {
		for {
			if err := within.Scan(src, prefix, collect); err != nil {
				return err
			}
			if !isFull() {
				break
			}
			if err := use(entries); err != nil {
				return err
			}
			within = within.After(entries[len(entries)-1])
			entries, size = nil, 0
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return use(entries)
}

// watchedRows returns the ranges of the key's rows, present or deleted, if the store is watched.
func (s *sweep) watchedRows(prefix []byte) (ranges []layout.KeyRange, _ error) {
	all, err := layout.AllChanges(s.store, prefix)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	if s.finder.stored != nil {
		return s.finder.ranges(func(stored []byte) layout.KeyRange { return layout.RowsOf(stored, s.entry.KeyWindows) }), nil
	}
	found := map[string]bool{}
	note := func(row []byte) bool {
		if inner, err := layout.Unwrap(row, s.entry.KeyWindows); err == nil && s.finder.matches(inner) {
			found[string(inner)] = true
		}
		return true
	}
	err = layout.KeyRange{}.Scan(s.store, append(slices.Clip(prefix), layout.PartRows), func(row, _ []byte) bool { return note(row) })
	for i := 0; i < len(all) && err == nil; i++ {
		err = all[i].Since(s.store, 0, func(_ int64, row []byte) bool { return note(row) })
	}
	for _, inner := range slices.Sorted(maps.Keys(found)) {
		ranges = append(ranges, layout.RowsOf([]byte(inner), s.entry.KeyWindows))
	}
	return ranges, err
}

func (s *sweep) eraseChanges(ctx context.Context, prefix []byte, ranges []layout.KeyRange) error {
	for _, rows := range ranges {
		if err := s.store.Commit(ctx, layout.EraseChanges(s.store, prefix, rows)); err != nil {
			return err
		}
	}
	return nil
}

// eraseDeletedChanges is for a store that is spared for the sake of some keys. It has no rows of the others.
func (s *sweep) eraseDeletedChanges(ctx context.Context, prefix []byte) error {
	watched, err := s.watchedRows(prefix)
	var deleted []layout.KeyRange
	for i := 0; i < len(watched) && err == nil; i++ {
		hasRows := false
		err = watched[i].Scan(s.store, append(slices.Clip(prefix), layout.PartRows), func(_, _ []byte) bool {
			hasRows = true
			return false
		})
		if !hasRows {
			deleted = append(deleted, watched[i])
		}
	}
	if err != nil {
		return err
	}
	return s.eraseChanges(ctx, prefix, deleted)
}

// sweepReferrers is for the right side of a join by foreign key. Unless a retraction has seen to
// them, it deletes the rows that have been joined with the key's. What they refer to is the left side's to keep.
func (s *sweep) sweepReferrers(ctx context.Context, prefix []byte) error {
	within := s.finder.ranges(func(stored []byte) layout.KeyRange { return layout.RowsOf(stored, s.entry.ForeignKeyWindows+1) })
	refers := func(entry, _ []byte) bool {
		inner, err := layout.Unwrap(entry, s.entry.ForeignKeyWindows+1)
		return err == nil && s.finder.matches(inner)
	}
	return inBatches(s.store, append(slices.Clip(prefix), layout.PartLeft), within, refers, func(entries [][]byte) error {
		var rows [][]byte
		for _, entry := range entries {
			foreign, row, _ := layout.CutKey(entry) // refers has cut it before
			s.foreignKeys[string(foreign)] = true
			rows = append(rows, row)
		}
		if s.retracted {
			return nil
		}
		return s.deleteRows(ctx, prefix, rows)
	})
}

// deleteRows deletes those of some rows that exist, with their entries in indexes.
func (s *sweep) deleteRows(ctx context.Context, prefix []byte, rows [][]byte) error {
	rowsPrefix := append(slices.Clip(prefix), layout.PartRows)
	var existing [][]byte
	err := store.GetEach(s.store, rowsPrefix, rows, func(i int, _ []byte) bool {
		existing = append(existing, rows[i])
		return true
	})
	if err != nil || len(existing) == 0 {
		return err
	}
	// One row is enough to have every watcher start afresh.
	ops := []store.Op{layout.EraseChanges(s.store, prefix, layout.OnlyKey(existing[0]))}
	isCopy := !bytes.Equal(prefix, s.app.prefixes(s.finder.store)[0])
	for name, index := range s.app.catalog.Stores {
		if index.Indexes != s.finder.store || isCopy {
			continue
		}
		for _, row := range existing {
			ops = append(ops, layout.EraseFromIndex(s.store, s.app.prefixes(name)[0], layout.OnlyKey(row)))
		}
	}
	return s.delete(ctx, rowsPrefix, existing, ops...)
}
