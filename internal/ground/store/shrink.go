package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// Shrinking replaces a table with a copy that lacks the values which were deleted since it
// was written. A compaction writes all its new tables before it removes any old one, but
// shrinking needs space only for what is left of one table. The copy keeps the table's name,
// its deletions and the sequence numbers. So the store reads the same with either, and a crash
// may come at any point. The manifest keeps the old size and bounds until Pebble next compacts
// the table.

// shrinkingFile has the copy while it is written. Pebble removes a file of this name when it opens.
const shrinkingFile = "temporary.000000.dbtmp"

// A shrinkJob is the work on one table.
type shrinkJob struct {
	table     *datadir.Table
	deletions []rawfile.Deletion // those that may remove its entries, sorted
	liveBytes int64              // about the size of the copy
}

// shrinkTables shrinks the tables where that gains enough. No Pebble that is still open may
// have read them, and the deletions in the WALs must be durable.
func (s *Store) shrinkTables(inv *datadir.Inventory) error {
	jobs, err := s.planShrinking(inv)
	if err != nil {
		return err
	}
	// The smallest copies come first, so that each frees space for the next.
	slices.SortFunc(jobs, func(a, b *shrinkJob) int { return cmp.Compare(a.liveBytes, b.liveBytes) })
	for _, job := range jobs {
		err := s.replaceTable(job)
		if datadir.IsNoSpace(err) && s.fs.space.watched {
			break
		}
		if err := ignoreDamage(err); err != nil {
			return err
		}
	}
	s.budget.canShrink.Store(false)
	return nil
}

func (s *Store) planShrinking(inv *datadir.Inventory) (jobs []*shrinkJob, _ error) {
	const minGainBytes = 8 << 10
	// On a disk with space, do only what is quick and gains much.
	readBudget := int64(256 << 20)
	minGainDivisor := int64(4) // a table must lose a quarter of its size
	if s.fs.freeBytes() < 1<<30 {
		readBudget = 8 << 30
		minGainDivisor = 64
	}
	deletions, err := s.deletionsInWALs(inv.WALs)
	if err != nil {
		return nil, err
	}
	inTables, err := s.deletionsInTables(inv.Tables, readBudget)
	if err != nil {
		return nil, err
	}
	deletions = append(deletions, inTables...)
	rawfile.SortDeletions(deletions)

	for i := range inv.Tables {
		t := &inv.Tables[i]
		job := newShrinkJob(t, deletions)
		switch {
		case len(job.deletions) == 0:
			continue
		case job.allDeleted():
			job.liveBytes = 0
		case readBudget > 0:
			readBudget -= t.Bytes
			if err := ignoreDamage(s.estimateLiveBytes(job)); err != nil {
				return nil, err
			}
		}
		if gain := t.Bytes - job.liveBytes; gain >= max(t.Bytes/minGainDivisor, minGainBytes) {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// ignoreDamage drops the error for a damaged table. That table stays as it is, and whoever needs it reports it.
func ignoreDamage(err error) error {
	if datadir.IsSystemError(err) {
		return err
	}
	return nil
}

// deletionsInWALs returns the deletions that can free much space: those of ranges and of bulk keys.
func (s *Store) deletionsInWALs(wals []datadir.WAL) (deletions []rawfile.Deletion, _ error) {
	visit := func(_ uint64, batch []byte) bool {
		entries, ranges, _ := rawfile.DecodeBatch(batch) // Pebble has replayed it without an error
		for _, d := range ranges {
			deletions = append(deletions, rawfile.Deletion{KeyRange: d.Clone(), SeqNum: d.SeqNum})
		}
		for _, e := range entries {
			deletions = s.appendBulkDeletion(deletions, e)
		}
		return true
	}
	for _, w := range wals {
		if w.Bytes == 0 {
			continue
		}
		reader := rawfile.WALReader{Visit: visit}
		if err := reader.ReadFile(s.dir.FS, s.dir.Join(w.Name)); err != nil {
			return nil, err
		}
	}
	return deletions, nil
}

// deletionsInTables is deletionsInWALs for tables. Finding the deletions of single keys takes
// a reading of the whole table, so it looks for those only until readBudget bytes are read.
func (s *Store) deletionsInTables(tables []datadir.Table, readBudget int64) (deletions []rawfile.Deletion, _ error) {
	bulk := rawfile.KeyRange{Lower: s.opts.Bulk.Prefix, Upper: After(s.opts.Bulk.Prefix)}
	for _, t := range tables {
		err := rawfile.WithTable(s.dir.FS, s.dir.Join(t.Name), func(reader *sstable.Reader) error {
			ranges, err := rawfile.RangeDeletions(context.Background(), reader, t.Keys)
			deletions = append(deletions, ranges...)
			if err != nil || !t.Keys.Overlaps(bulk) && !t.Keys.Overlaps(rawfile.Bodies) || readBudget < 0 {
				return err
			}
			properties, err := reader.ReadPropertiesBlock(context.Background(), nil)
			if err != nil || properties.NumPointDeletions() == 0 {
				return err
			}
			readBudget -= t.Bytes
			for e, err := range rawfile.Entries(reader, t.Keys) {
				if err != nil {
					return err
				}
				deletions = s.appendBulkDeletion(deletions, e)
			}
			return nil
		})
		if err := ignoreDamage(err); err != nil {
			return nil, err
		}
	}
	return deletions, nil
}

// appendBulkDeletion appends e if it deletes a bulk key or a body.
func (s *Store) appendBulkDeletion(deletions []rawfile.Deletion, e rawfile.Entry) []rawfile.Deletion {
	if !e.Deleted || !s.opts.Bulk.holdsBulkData(e.Key) {
		return deletions
	}
	return append(deletions, rawfile.Deletion{KeyRange: rawfile.OnlyKey(e.Key), SeqNum: e.SeqNum})
}

func newShrinkJob(t *datadir.Table, sorted []rawfile.Deletion) *shrinkJob {
	job := &shrinkJob{table: t, liveBytes: t.Bytes}
	for _, d := range sorted {
		if bytes.Compare(d.Lower, t.Keys.Upper) >= 0 {
			break
		}
		if d.SeqNum > t.Oldest && d.Overlaps(t.Keys) {
			job.deletions = append(job.deletions, d)
		}
	}
	return job
}

// allDeleted reports whether one deletion removes the whole table, which then need not be read.
func (job *shrinkJob) allDeleted() bool {
	return slices.ContainsFunc(job.deletions, func(d rawfile.Deletion) bool {
		return d.SeqNum > job.table.Newest && d.Contains(job.table.Keys)
	})
}

// eachLiveEntry calls keep with each entry of the table that no deletion removes.
func eachLiveEntry(job *shrinkJob, reader *sstable.Reader, keep func(key sstable.InternalKey, value []byte) error) error {
	if job.allDeleted() {
		return nil
	}
	it, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return err
	}
	defer it.Close() //nolint:errcheck // it returns the same as Error
	filter := rawfile.NewDeletionFilter(job.deletions)
	for kv := it.First(); kv != nil; kv = it.Next() {
		if filter.IsDeleted(kv.K.UserKey, kv.SeqNum()) {
			continue
		}
		value, _, err := kv.Value(nil)
		if err != nil {
			return err
		}
		if err := keep(kv.K, value); err != nil {
			return err
		}
	}
	return it.Error()
}

// estimateLiveBytes reads the table to set job.liveBytes.
func (s *Store) estimateLiveBytes(job *shrinkJob) error {
	return rawfile.WithTable(s.dir.FS, s.dir.Join(job.table.Name), func(reader *sstable.Reader) error {
		properties, err := reader.ReadPropertiesBlock(context.Background(), nil)
		if err != nil {
			return err
		}
		live := 0
		err = eachLiveEntry(job, reader, func(key sstable.InternalKey, value []byte) error {
			live += key.Size() + len(value)
			return nil
		})
		if all := properties.RawKeySize + properties.RawValueSize; err == nil && all > 0 {
			job.liveBytes = int64(float64(job.table.Bytes) * float64(live) / float64(all))
		}
		return err
	})
}

// replaceTable puts the smaller copy in the place of the table, or changes nothing.
func (s *Store) replaceTable(job *shrinkJob) error {
	p := s.fs
	needed := job.liveBytes + job.liveBytes/16 + minFreeBytes
	if lacking := needed - p.freeBytes(); lacking > 0 && p.space.watched {
		p.resizeReserve(max(p.space.reserve.size.Load()-lacking, 0))
	}
	disk := s.dir.FS
	path := s.dir.Join(job.table.Name)
	temporary := s.dir.Join(shrinkingFile)
	var size int64
	err := rawfile.WithTable(disk, path, func(reader *sstable.Reader) (err error) {
		size, err = writeShrunk(s, job, reader, temporary)
		return err
	})
	if err == nil {
		err = disk.Rename(temporary, path)
	}
	if err != nil {
		_ = disk.Remove(temporary) // it may not have been created
		return err
	}
	job.table.Bytes = size
	return s.dir.Sync()
}

// writeShrunk writes the smaller copy to path, and syncs it.
func writeShrunk(s *Store, job *shrinkJob, reader *sstable.Reader, path string) (size int64, _ error) {
	format, err := reader.TableFormat()
	if err != nil {
		return 0, err
	}
	properties, err := reader.ReadPropertiesBlock(context.Background(), nil)
	if err != nil {
		return 0, err
	}
	f, err := s.dir.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return 0, err
	}
	options := pebbleOptions(s)
	options.EnsureDefaults()
	options.BlockPropertyCollectors = append(options.BlockPropertyCollectors, func() pebble.BlockPropertyCollector {
		return sstable.NewBlockIntervalCollector(job.table.ShrunkProperty(), noIntervals{}, nil)
	})
	writer := sstable.NewRawWriter(objstorageprovider.NewFileWritable(f), options.MakeWriterOptions(0, format))
	// Scrub reads these properties, to find the old versions that a snapshot kept.
	writer.SetSnapshotPinnedProperties(properties.SnapshotPinnedKeys, properties.SnapshotPinnedKeySize, properties.SnapshotPinnedValueSize)
	err = eachLiveEntry(job, reader, func(key sstable.InternalKey, value []byte) error { return writer.Add(key, value, false) })
	if err == nil {
		err = rawfile.EachRangeDeletion(context.Background(), reader, func(span *sstable.Span) error {
			return writer.EncodeSpan(span.Clone())
		})
	}
	if err = errors.Join(err, writer.Close()); err != nil {
		return 0, err
	}
	written, err := writer.Metadata()
	if err != nil {
		return 0, err
	}
	return int64(written.Size), nil
}

// noIntervals collects nothing. It is the least that Pebble needs to give a table a property.
type noIntervals struct{}

func (noIntervals) MapPointKey(sstable.InternalKey, []byte) (none sstable.BlockInterval, _ error) {
	return none, nil
}

func (noIntervals) MapRangeKeys(sstable.Span) (none sstable.BlockInterval, _ error) { return none, nil }
