package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// Scrub returns once no file has a key or a value that was deleted from the ranges or overwritten
// in them, nor anything that DeleteRange has removed anywhere. Of bulk keys it removes only the
// values. It waits for the snapshots that could still read any of that.
func (s *Store) Scrub(ctx context.Context, ranges ...[2][]byte) error {
	return s.longCall(ctx, func(ctx context.Context) error {
		if err := cmp.Or(s.checkWritable(), s.checkNotFull()); err != nil {
			return err
		}
		if err := s.deleteOrphans(ctx); err != nil {
			return err
		}
		var keys []rawfile.KeyRange
		for _, r := range ranges {
			keys = append(keys, rawfile.KeyRange{Lower: r[0], Upper: r[1]})
		}
		if err := s.scrubTables(ctx, keys); err != nil {
			return err
		}
		// Scrubbing the tables may have written a deleted key to the WAL once more.
		if err := s.scrubWALs(ctx); err != nil {
			return err
		}
		if err := s.scrubManifests(ctx); err != nil {
			return err
		}
		if err := s.awaitDeadFiles(ctx); err != nil {
			return err
		}
		s.fs.syncDir()
		return cmp.Or(s.Err(), s.checkNotFull())
	})
}

// scrubWALs removes every WAL that exists when it is called.
func (s *Store) scrubWALs(ctx context.Context) error {
	s.fs.wals.forbidReuse()
	if err := s.flushInBackground(ctx); err != nil {
		return err
	}
	return s.fitSpareSpace(ctx)
}

// scrubTables compacts the ranges until their tables are clean.
//
// Compacting a range does not rewrite a table that is in the last level already, or that can be
// moved there. Such a table may hold old versions that a snapshot kept, and deletions, which name
// their keys. So one of its keys is written again, and the next pass compacts that into it.
func (s *Store) scrubTables(ctx context.Context, ranges []rawfile.KeyRange) error {
	for isFirst := true; isFirst || len(ranges) > 0; isFirst = false {
		if err := s.flushInBackground(ctx); err != nil {
			return err
		}
		pass, err := beginScrubPass(s, ranges, isFirst)
		if err != nil {
			return err
		}
		if err := s.awaitSnapshots(ctx); err != nil {
			return err
		}
		for _, r := range pass.ranges {
			if err := s.compact(ctx, r.Lower, r.Upper); err != nil {
				return err
			}
		}
		keys, err := keysOfUncleanTables(s, pass)
		if err != nil {
			return err
		}
		ranges = nil
		for _, key := range keys {
			ranges = append(ranges, rawfile.OnlyKey(key))
			if err := s.Commit(ctx, s.rewrite(key)); err != nil {
				return err
			}
		}
	}
	return nil
}

// A scrubPass is one round of scrubTables.
type scrubPass struct {
	ranges []rawfile.KeyRange
	// newest is the sequence number of the latest write before the pass. Later ones are not its concern.
	newest  uint64
	isFirst bool
}

// beginScrubPass follows a flush. The first pass takes in every range that has been deleted.
func beginScrubPass(s *Store, ranges []rawfile.KeyRange, isFirst bool) (pass scrubPass, err error) {
	pass = scrubPass{ranges: ranges, isFirst: isFirst}
	err = eachTable(s, func(table pebble.SSTableInfo) error {
		pass.newest = max(pass.newest, uint64(table.LargestSeqNum))
		if !isFirst || table.Properties.NumRangeDeletions == 0 {
			return nil
		}
		return rawfile.WithTable(s.fs, s.dir.Join(rawfile.TableName(table)), func(reader *sstable.Reader) error {
			deletions, err := rawfile.RangeDeletions(context.Background(), reader, rawfile.AllKeys)
			for _, d := range deletions {
				pass.ranges = append(pass.ranges, d.KeyRange)
			}
			return err
		})
	})
	return pass, err
}

// keysOfUncleanTables returns a key of each table that a pass has left something in.
func keysOfUncleanTables(s *Store, pass scrubPass) (keys [][]byte, err error) {
	err = eachTable(s, func(table pebble.SSTableInfo) error {
		bounds := rawfile.TableBounds(table)
		inRanges := slices.ContainsFunc(pass.ranges, bounds.Overlaps)
		// A virtual table is a part of a file, whose other parts may have anything.
		if pass.isFirst && (table.Virtual || inRanges && table.Properties.SnapshotPinnedKeys > 0) {
			keys = append(keys, bounds.Lower)
			return nil
		}
		if !inRanges || table.Properties.NumDeletions == 0 {
			return nil
		}
		return rawfile.WithTable(s.fs, s.dir.Join(rawfile.TableName(table)), func(reader *sstable.Reader) error {
			key, err := firstDeletedKey(s, reader, bounds, pass)
			if key != nil {
				keys = append(keys, key)
			}
			return err
		})
	})
	return keys, err
}

// firstDeletedKey returns a key in the pass's ranges that a table has an old deletion of, or nil.
func firstDeletedKey(s *Store, table *sstable.Reader, bounds rawfile.KeyRange, pass scrubPass) ([]byte, error) {
	for _, r := range pass.ranges {
		if !r.Overlaps(bounds) || s.opts.Bulk.holdsBulkData(r.Lower) {
			continue
		}
		deletions, err := rawfile.RangeDeletions(context.Background(), table, r)
		if err != nil {
			return nil, err
		}
		for _, d := range deletions {
			if uint64(d.SeqNum) <= pass.newest {
				return d.Lower, nil
			}
		}
		for e, err := range rawfile.Entries(table, r) {
			if err != nil {
				return nil, err
			}
			if e.Deleted && uint64(e.SeqNum) <= pass.newest {
				return bytes.Clone(e.Key), nil
			}
		}
	}
	return nil, nil
}

// eachTable visits the store's tables. If a compaction removes one before it is read, it
// goes on with those that have come since.
func eachTable(s *Store, visit func(pebble.SSTableInfo) error) error {
	visited := map[uint64]bool{}
	for missedOne := true; missedOne; {
		missedOne = false
		levels, err := dbOf(s).SSTables(pebble.WithProperties())
		if err != nil {
			return s.dir.ReadError(err)
		}
		for _, table := range slices.Concat(levels...) {
			if visited[uint64(table.FileNum)] {
				continue
			}
			visited[uint64(table.FileNum)] = true
			err := visit(table)
			if errors.Is(err, fs.ErrNotExist) && !s.isLive(rawfile.TableName(table)) {
				missedOne = true
			} else if err != nil {
				return verifyError(s.dir.Join(rawfile.TableName(table)), err)
			}
		}
	}
	return nil
}

func (s *Store) isLive(table string) bool {
	live, err := s.liveTables()
	return err != nil || live[table]
}

// rewrite returns the op that writes a key again as it is.
func (s *Store) rewrite(key []byte) Op {
	var value []byte
	var exists bool
	return Funcs{
		OnCheck: func(*Writer) (err error) {
			value, exists, err = Get(unjoined{s}, key)
			return err
		},
		OnApply: func(w *Writer) {
			if exists {
				w.Set(key, value)
			} else {
				w.Delete(key)
			}
		},
	}
}

// Scrubbing reports whether a call of Scrub is waiting for snapshots to close.
func (s *Store) Scrubbing() bool { return s.waitingScrubs.Load() > 0 }

func (s *Store) awaitSnapshots(ctx context.Context) error {
	s.waitingScrubs.Add(1)
	defer s.waitingScrubs.Add(-1)
	for snapshot := range maps.Collect(s.snapshots.Range) {
		err := pollUntil(ctx, func() (bool, error) {
			_, open := s.snapshots.Load(snapshot)
			return !open, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitDeadFiles waits until each table and WAL that is on disk now is either in use
// or gone. Pebble removes a table when the last iterator that could read it closes.
func (s *Store) awaitDeadFiles(ctx context.Context) error {
	waiting, err := s.deadFiles()
	if err != nil || len(waiting) == 0 {
		return err
	}
	return pollUntil(ctx, func() (bool, error) {
		dead, err := s.deadFiles()
		waiting = slices.DeleteFunc(waiting, func(name string) bool { return !slices.Contains(dead, name) })
		return len(waiting) == 0, err
	})
}

// deadFiles returns the names of the store's tables and WALs that are out of use and still on the disk.
func (s *Store) deadFiles() (dead []string, _ error) {
	live, err := s.liveTables()
	if err = cmp.Or(err, s.checkNotFull()); err != nil {
		return nil, err
	}
	names, listErr := s.fs.List(s.dir.Path)
	foreign, foreignErr := s.dir.FindForeignFiles(names, live)
	if err := errors.Join(listErr, foreignErr, s.fs.retryRemovals()); err != nil {
		return nil, fmt.Errorf("streambed: removing old files from %s: %w", s.dir.Path, err)
	}
	for _, name := range names {
		deadTable := rawfile.IsTable(name) && !live[name]
		deadWAL := rawfile.IsWAL(name) && !s.fs.wals.has(s.dir.Join(name))
		if (deadTable || deadWAL) && foreign[name] == nil {
			dead = append(dead, name)
		}
	}
	return dead, nil
}
