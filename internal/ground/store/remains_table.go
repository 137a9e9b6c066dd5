package store

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/block/blockkind"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
)

// Pebble names a missing table only in the text of an error.
var missingTable = regexp.MustCompile(`file (\d+) \(type sstable\) unknown`)

// listedTables returns the parts of each table file that the manifest has as live.
func (r *Remains) listedTables() (map[string][]keyRange, error) {
	const maxMissing = 64 // each costs a reading of the manifest
	var missing []string
	for {
		var levels [][]pebble.SSTableInfo
		_, err := withoutWALs(r.store, missing, func(db *pebble.DB) (err error) {
			if levels, err = db.SSTables(); err != nil {
				return r.store.openError(err)
			}
			return nil
		})
		if err == nil {
			return liveParts(slices.Concat(levels...)), nil
		}
		number := missingTable.FindStringSubmatch(err.Error())
		if number == nil || len(missing) == maxMissing {
			return nil, err
		}
		missing = append(missing, number[1]+tableSuffix)
	}
}

func liveParts(tables []pebble.SSTableInfo) map[string][]keyRange {
	parts := map[string][]keyRange{}
	for _, t := range tables {
		name := t.BackingSSTNum.String() + tableSuffix
		parts[name] = append(parts[name], boundsOf(t))
	}
	return parts
}

func boundsOf(t pebble.SSTableInfo) keyRange {
	bounds := keyRange{bytes.Clone(t.Smallest.UserKey), bytes.Clone(t.Largest.UserKey)}
	if !t.Largest.IsExclusiveSentinel() {
		bounds.upper = successor(bounds.upper)
	}
	return bounds
}

// addTable reads a table through, and adds a run for each stretch between damaged
// blocks. Live is the parts of it that count, or nil if that is not known, which
// puts all that it holds in doubt.
func (r *Remains) addTable(ctx context.Context, name string, live []keyRange) error {
	known := live != nil
	if !known {
		live = []keyRange{allKeys}
	}
	table, err := openTable(ctx, r.store, name)
	if err != nil {
		r.damaged(name, err, live...)
		return ctx.Err()
	}
	defer table.Close() //nolint:errcheck // it was only read

	runs, deletions := len(r.runs), len(r.deletions)
	for _, part := range live {
		found, err := rangeDeletions(ctx, table, part)
		r.deletions = append(r.deletions, found...)
		if err != nil {
			r.damaged(name, err, part)
		}
		addStretches(ctx, r, name, table, part)
	}
	if !known {
		for _, run := range r.runs[runs:] {
			r.doubts = append(r.doubts, run.keyRange)
		}
		for _, d := range r.deletions[deletions:] {
			r.doubts = append(r.doubts, d.keyRange)
		}
	}
	return ctx.Err()
}

// rangeDeletions returns those of a table that fall in a part of it, up to any error.
func rangeDeletions(ctx context.Context, table *sstable.Reader, part keyRange) (found []deletion, _ error) {
	err := eachRangeDeletion(ctx, table, func(span *sstable.Span) error {
		if keys := (keyRange{bytes.Clone(span.Start), bytes.Clone(span.End)}); keys.overlaps(part) {
			found = append(found, deletion{keys.within(part), span.LargestSeqNum()})
		}
		return nil
	})
	return found, err
}

func eachRangeDeletion(ctx context.Context, table *sstable.Reader, visit func(*sstable.Span) error) error {
	it, err := table.NewRawRangeDelIter(ctx, sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if it == nil || err != nil {
		return err
	}
	defer it.Close()
	span, err := it.First()
	for ; span != nil; span, err = it.Next() {
		if err := visit(span); err != nil {
			return err
		}
	}
	return err
}

func addStretches(ctx context.Context, r *Remains, name string, table *sstable.Reader, rest keyRange) {
	var blockEnds [][]byte
	for reported := false; rest.has(rest.lower) && ctx.Err() == nil; reported = true {
		sound, err := soundStretch(table, rest)
		if sound.upper != nil {
			r.runs = append(r.runs, run{sound, func(wanted keyRange) iter.Seq2[entry, error] {
				return r.store.stretchEntries(ctx, name, wanted, sound.upper[:len(sound.upper)-1])
			}})
			rest.lower = sound.upper
		}
		if err == nil {
			return
		}
		if !reported {
			r.damaged(name, err)
			blockEnds = indexKeys(ctx, table)
		}
		// Go on after the block that would have had the next key.
		for len(blockEnds) > 0 && bytes.Compare(blockEnds[0], rest.lower) < 0 {
			blockEnds = blockEnds[1:]
		}
		lost := rest
		if len(blockEnds) > 0 {
			lost = rest.within(keyRange{rest.lower, successor(blockEnds[0])})
		}
		r.doubts = append(r.doubts, lost)
		rest.lower = lost.upper
	}
}

// soundStretch returns the range of the keys that can be read before the first
// error. It is the zero range if there are none.
func soundStretch(table *sstable.Reader, keys keyRange) (sound keyRange, _ error) {
	for e, err := range tableEntries(table, keys) {
		if err != nil {
			return sound, err
		}
		if sound.upper == nil {
			sound.lower = bytes.Clone(e.key)
		}
		sound.upper = append(append(sound.upper[:0], e.key...), 0)
	}
	return sound, nil
}

// stretchEntries ends with the key last, without touching the block behind it.
func (s *Store) stretchEntries(ctx context.Context, name string, wanted keyRange, last []byte) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		table, err := openTable(ctx, s, name)
		if err != nil {
			yield(entry{}, s.readError(err))
			return
		}
		defer table.Close() //nolint:errcheck // it was only read
		for e, err := range tableEntries(table, wanted) {
			if !yield(e, s.readError(err)) || bytes.Equal(e.key, last) {
				return
			}
		}
	}
}

// tableEntries yields the latest entry of each key in a range.
func tableEntries(table *sstable.Reader, keys keyRange) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		it, err := table.NewIter(sstable.NoTransforms, keys.lower, keys.upper, sstable.AssertNoBlobHandles)
		if err != nil {
			yield(entry{}, err)
			return
		}
		defer it.Close() //nolint:errcheck // Error has told
		var before []byte
		for kv := it.SeekGE(keys.lower, 0); kv != nil; kv = it.Next() {
			if bytes.Equal(kv.K.UserKey, before) {
				continue
			}
			before = append(before[:0], kv.K.UserKey...)
			value, _, err := kv.Value(nil)
			if !yield(entry{kv.K.UserKey, value, kv.SeqNum(), !isSet(kv.Kind())}, err) || err != nil {
				return
			}
		}
		if err := it.Error(); err != nil {
			yield(entry{}, err)
		}
	}
}

// indexKeys returns, for each block that the index still tells of, a key that is no
// smaller than any in the block and smaller than those after it.
func indexKeys(ctx context.Context, table *sstable.Reader) (keys [][]byte) {
	layout, err := table.Layout()
	if err != nil {
		return nil
	}
	for _, handle := range layout.Index {
		noMetadata := func(*block.Metadata, []byte) error { return nil }
		buffer, err := table.BlockReader().Read(ctx, block.NoReadEnv, nil, handle, blockkind.SSTableIndex, noMetadata)
		if err != nil {
			continue
		}
		var it colblk.IndexIter
		for ok := it.Init(table.Comparer, buffer.BlockData(), sstable.NoTransforms) == nil && it.First(); ok; ok = it.Next() {
			keys = append(keys, bytes.Clone(it.Separator()))
		}
		buffer.Release()
	}
	return keys
}

// openTable opens a table file outside Pebble and its cache.
func openTable(ctx context.Context, s *Store, name string) (*sstable.Reader, error) {
	f, err := s.guard.Open(s.guard.PathJoin(s.dir, name))
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	var defaults pebble.Options
	defaults.EnsureDefaults()
	table, err := sstable.NewReader(ctx, readable, defaults.MakeReaderOptions())
	if err != nil {
		return nil, errors.Join(err, readable.Close())
	}
	return table, nil
}

// withTable calls use with a table file that is open outside Pebble and its cache.
func withTable(s *Store, name string, use func(*sstable.Reader) error) error {
	table, err := openTable(context.Background(), s, name)
	if err != nil {
		return err
	}
	return errors.Join(use(table), table.Close())
}
