package damaged

import (
	"bytes"
	"context"
	"iter"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/block/blockkind"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"

	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// Pebble names a missing table only in the text of an error.
var missingTable = regexp.MustCompile(`file (\d+) \(type sstable\) unknown`)

// listedTables returns, for each table's file, the parts of it that the manifest lists.
func listedTables(dir *datadir.Dir) (map[string][]rawfile.KeyRange, error) {
	const maxMissing = 64 // each costs a reading of the manifest
	var missing []string
	for {
		parts := map[string][]rawfile.KeyRange{}
		_, err := datadir.ViewTables(dir, missing, func(db *pebble.DB) error {
			levels, err := db.SSTables()
			if err != nil {
				return dir.OpenError(err)
			}
			for _, t := range slices.Concat(levels...) {
				name := rawfile.TableName(t)
				parts[name] = append(parts[name], rawfile.TableBounds(t))
			}
			return nil
		})
		if err == nil {
			return parts, nil
		}
		number := missingTable.FindStringSubmatch(err.Error())
		if number == nil || len(missing) == maxMissing {
			return nil, err
		}
		missing = append(missing, number[1]+rawfile.TableSuffix)
	}
}

// addTable reads the given parts of a table through, and adds what is intact.
func (r *Reader) addTable(ctx context.Context, name string, parts []rawfile.KeyRange) error {
	table, err := rawfile.OpenTable(ctx, r.dir.FS, r.dir.Join(name))
	if err != nil {
		r.reportFile(name, err, parts...)
		return ctx.Err()
	}
	defer table.Close() //nolint:errcheck // it was only read

	for _, part := range parts {
		deletions, err := rawfile.RangeDeletions(ctx, table, part)
		r.deletions = append(r.deletions, deletions...)
		if err != nil {
			r.reportFile(name, err, part)
		}
		addIntactRanges(ctx, r, name, table, part)
	}
	return ctx.Err()
}

// addUnlistedTable adds a table that may be out of date, so all that it holds is suspect.
func (r *Reader) addUnlistedTable(ctx context.Context, name string) error {
	firstSource := len(r.sources)
	firstDeletion := len(r.deletions)
	err := r.addTable(ctx, name, []rawfile.KeyRange{rawfile.AllKeys})
	for _, s := range r.sources[firstSource:] {
		r.suspect = append(r.suspect, s.keys)
	}
	for _, d := range r.deletions[firstDeletion:] {
		r.suspect = append(r.suspect, d.KeyRange)
	}
	return err
}

// addIntactRanges adds a source for each range of keys between a table's damaged blocks.
func addIntactRanges(ctx context.Context, r *Reader, name string, table *sstable.Reader, rest rawfile.KeyRange) {
	var blockEnds [][]byte
	reported := false
	for !rest.IsEmpty() && ctx.Err() == nil {
		intact, err := intactPrefix(table, rest)
		if !intact.IsEmpty() {
			r.sources = append(r.sources, sourceInTable(ctx, r.dir, name, intact))
			rest.Lower = intact.Upper
		}
		if err == nil {
			return
		}
		if !reported {
			reported = true
			r.reportFile(name, err)
			blockEnds = indexKeys(ctx, table)
		}
		// Go on after the block that would have had the next key.
		for len(blockEnds) > 0 && bytes.Compare(blockEnds[0], rest.Lower) < 0 {
			blockEnds = blockEnds[1:]
		}
		lost := rest
		if len(blockEnds) > 0 {
			lost = rest.Intersect(rawfile.KeyRange{Lower: rest.Lower, Upper: rawfile.Successor(blockEnds[0])})
		}
		r.suspect = append(r.suspect, lost)
		rest.Lower = lost.Upper
	}
}

// intactPrefix returns the range of those keys that can be read before the first error.
// Its Upper is the Successor of the last one.
func intactPrefix(table *sstable.Reader, keys rawfile.KeyRange) (intact rawfile.KeyRange, _ error) {
	for e, err := range rawfile.Entries(table, keys) {
		if err != nil {
			return intact, err
		}
		if intact.Upper == nil {
			intact.Lower = bytes.Clone(e.Key)
		}
		intact.Upper = append(append(intact.Upper[:0], e.Key...), 0)
	}
	return intact, nil
}

// sourceInTable returns the source for a result of intactPrefix. It stops at the last
// key, since a look for the next one would meet the damaged block.
func sourceInTable(ctx context.Context, dir *datadir.Dir, name string, intact rawfile.KeyRange) source {
	last := intact.Upper[:len(intact.Upper)-1]
	return source{intact, func(wanted rawfile.KeyRange) iter.Seq2[rawfile.Entry, error] {
		return func(yield func(rawfile.Entry, error) bool) {
			table, err := rawfile.OpenTable(ctx, dir.FS, dir.Join(name))
			if err != nil {
				yield(rawfile.Entry{}, dir.ReadError(err))
				return
			}
			defer table.Close() //nolint:errcheck // it was only read
			for e, err := range rawfile.Entries(table, wanted) {
				if !yield(e, dir.ReadError(err)) || bytes.Equal(e.Key, last) {
					return
				}
			}
		}
	}}
}

// indexKeys returns a key for each block that the table's index still lists. That key is no
// smaller than any in the block, and smaller than those after it.
func indexKeys(ctx context.Context, table *sstable.Reader) (keys [][]byte) {
	layout, err := table.Layout()
	if err != nil {
		return nil
	}
	noMetadata := func(*block.Metadata, []byte) error { return nil }
	for _, handle := range layout.Index {
		buffer, err := table.BlockReader().Read(ctx, block.NoReadEnv, nil, handle, blockkind.SSTableIndex, noMetadata)
		if err != nil {
			continue
		}
		var it colblk.IndexIter
		if it.Init(table.Comparer, buffer.BlockData(), sstable.NoTransforms) == nil {
			for ok := it.First(); ok; ok = it.Next() {
				keys = append(keys, bytes.Clone(it.Separator()))
			}
		}
		buffer.Release()
	}
	return keys
}
