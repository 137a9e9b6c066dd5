package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pruning replaces a table with a copy that lacks the values which were since deleted. A
// compaction writes all its tables before it removes any, but pruning needs room only for
// what is left of one. The copy keeps the table's name, its deletions and the sequence
// numbers, so the store reads the same with either, and a crash may come at any point.
// The manifest keeps the old size and bounds until Pebble next compacts the table.

// pruningFile is a name that Pebble removes when it opens.
const pruningFile = "temporary.000000.dbtmp"

// A pruning is the work on one table.
type pruning struct {
	*table
	deletions []deletion // that may cover its entries, in the order of their first keys
	liveBytes int64
}

// prune shrinks the surveyed tables. No Pebble may have read them and still be open, and
// the deletions in the WALs must be durable.
func (s *Store) prune(v *survey) error {
	// On a disk with room, only do what is quick and gains much.
	readBytes, leastGain := int64(256<<20), int64(4)
	if s.guard.freeBytes() < 1<<30 {
		readBytes = 8 << 30
		leastGain = 64
	}
	deletions, err := s.gatherDeletions(v, readBytes)
	if err != nil {
		return err
	}
	var work []*pruning
	for i := range v.tables {
		p := newPruning(&v.tables[i], deletions)
		if len(p.deletions) == 0 {
			continue
		}
		if p.allDeleted() {
			p.liveBytes = 0
		} else if readBytes > 0 {
			readBytes -= p.bytes
			if err := unlessDamaged(s.measureLive(p)); err != nil {
				return err
			}
		}
		const leastGainBytes = 8 << 10
		if p.bytes-p.liveBytes >= max(p.bytes/leastGain, leastGainBytes) {
			work = append(work, p)
		}
	}
	// Each makes room for the next.
	slices.SortFunc(work, func(a, b *pruning) int { return cmp.Compare(a.liveBytes, b.liveBytes) })
	for _, p := range work {
		if err := s.replaceTable(p); isNoSpace(err) && s.guard.space.measured {
			break
		} else if err := unlessDamaged(err); err != nil {
			return err
		}
	}
	s.room.unpruned.Store(false)
	return nil
}

// unlessDamaged leaves a damaged table as it is, to be reported by whoever needs it.
func unlessDamaged(err error) error {
	if refusedBySystem(err) {
		return err
	}
	return nil
}

// gatherDeletions returns the deletions of ranges and of batches, in the order of their first keys.
func (s *Store) gatherDeletions(v *survey, readBytes int64) (deletions []deletion, err error) {
	for _, w := range v.wals {
		if w.bytes == 0 {
			continue
		}
		reader := walReader{visit: func(_ uint64, batch []byte) bool {
			entries, ranges, _ := decodeBatch(batch, nil, nil) // Pebble has replayed it
			for _, d := range ranges {
				deletions = append(deletions, deletion{keyRange{bytes.Clone(d.lower), bytes.Clone(d.upper)}, d.seq})
			}
			for _, e := range entries {
				deletions = s.appendIfDeletesBulk(deletions, e)
			}
			return true
		}}
		if err := reader.readFile(s.guard.FS, w.path); err != nil {
			return nil, err
		}
	}
	for _, t := range v.tables {
		err := withTable(s, t.name, func(reader *sstable.Reader) error {
			ranges, err := rangeDeletions(context.Background(), reader, t.keyRange)
			deletions = append(deletions, ranges...)
			properties, propertiesErr := reader.ReadPropertiesBlock(context.Background(), nil)
			bulk := keyRange{s.opts.Bulk.Prefix, After(s.opts.Bulk.Prefix)}
			err = cmp.Or(err, propertiesErr)
			if err != nil || properties.NumPointDeletions() == 0 || !t.overlaps(bulk) || readBytes < 0 {
				return err
			}
			readBytes -= t.bytes
			for e, err := range tableEntries(reader, bulk) {
				if err != nil {
					return err
				}
				deletions = s.appendIfDeletesBulk(deletions, e)
			}
			return nil
		})
		if err := unlessDamaged(err); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(deletions, func(a, b deletion) int { return bytes.Compare(a.lower, b.lower) })
	return deletions, nil
}

func (s *Store) appendIfDeletesBulk(deletions []deletion, e entry) []deletion {
	if !e.deleted || !s.opts.Bulk.has(e.key) {
		return deletions
	}
	upper := successor(e.key)
	return append(deletions, deletion{keyRange{upper[:len(e.key)], upper}, e.seq})
}

func newPruning(t *table, deletions []deletion) *pruning {
	p := &pruning{table: t, liveBytes: t.bytes}
	for _, d := range deletions {
		if bytes.Compare(d.lower, t.upper) >= 0 {
			break
		}
		if d.seq > t.oldest && d.overlaps(t.keyRange) {
			p.deletions = append(p.deletions, d)
		}
	}
	return p
}

// allDeleted reports whether one deletion covers the whole table, which then need not be read.
func (p *pruning) allDeleted() bool {
	return slices.ContainsFunc(p.deletions, func(d deletion) bool {
		return d.seq > p.newest && bytes.Compare(d.lower, p.lower) <= 0 && bytes.Compare(p.upper, d.upper) <= 0
	})
}

// survivors calls keep with each entry of the table that no deletion covers.
func (p *pruning) survivors(reader *sstable.Reader, keep func(key sstable.InternalKey, value []byte) error) error {
	if p.allDeleted() {
		return nil
	}
	it, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return err
	}
	defer it.Close() //nolint:errcheck // Error has told
	var covering []deletion
	ahead := p.deletions
	for kv := it.First(); kv != nil; kv = it.Next() {
		key := kv.K.UserKey
		seq := kv.SeqNum()
		for len(ahead) > 0 && bytes.Compare(ahead[0].lower, key) <= 0 {
			covering = append(covering, ahead[0])
			ahead = ahead[1:]
		}
		covering = slices.DeleteFunc(covering, func(d deletion) bool { return !d.has(key) })
		if slices.ContainsFunc(covering, func(d deletion) bool { return d.seq > seq }) {
			continue
		}
		value, _, err := kv.Value(nil)
		if err == nil {
			err = keep(kv.K, value)
		}
		if err != nil {
			return err
		}
	}
	return it.Error()
}

// measureLive estimates the size of the pruned table.
func (s *Store) measureLive(p *pruning) error {
	return withTable(s, p.name, func(reader *sstable.Reader) error {
		properties, err := reader.ReadPropertiesBlock(context.Background(), nil)
		if err != nil {
			return err
		}
		live := 0
		err = p.survivors(reader, func(key sstable.InternalKey, value []byte) error {
			live += key.Size() + len(value)
			return nil
		})
		if all := properties.RawKeySize + properties.RawValueSize; err == nil && all > 0 {
			p.liveBytes = int64(float64(p.bytes) * float64(live) / float64(all))
		}
		return err
	})
}

// replaceTable puts the pruned table in the place of the old one, or changes nothing.
func (s *Store) replaceTable(p *pruning) error {
	g := s.guard
	if short := p.liveBytes + p.liveBytes/16 + slackBytes - g.freeBytes(); short > 0 && g.space.measured {
		g.resizeReserve(max(g.space.reserve.size.Load()-short, 0))
	}
	temporary := g.PathJoin(s.dir, pruningFile)
	var size int64
	err := withTable(s, p.name, func(reader *sstable.Reader) (err error) {
		size, err = writePruned(s, p, reader, temporary)
		return err
	})
	if err == nil {
		err = g.FS.Rename(temporary, g.PathJoin(s.dir, p.name))
	}
	if err != nil {
		_ = g.FS.Remove(temporary) // if it is there
		return err
	}
	p.bytes = size
	return syncDir(g.FS, s.dir)
}

func writePruned(s *Store, p *pruning, reader *sstable.Reader, path string) (size int64, _ error) {
	format, formatErr := reader.TableFormat()
	properties, err := reader.ReadPropertiesBlock(context.Background(), nil)
	if err = cmp.Or(formatErr, err); err != nil {
		return 0, err
	}
	f, err := s.guard.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return 0, err
	}
	options := pebbleOptions(s, false)
	options.EnsureDefaults()
	options.BlockPropertyCollectors = append(options.BlockPropertyCollectors, func() pebble.BlockPropertyCollector {
		return sstable.NewBlockIntervalCollector(prunedProperty(*p.table), noIntervals{}, nil)
	})
	writer := sstable.NewRawWriter(objstorageprovider.NewFileWritable(f), options.MakeWriterOptions(0, format))
	// Scrub looks for these, to find the old versions that a snapshot kept.
	writer.SetSnapshotPinnedProperties(properties.SnapshotPinnedKeys, properties.SnapshotPinnedKeySize, properties.SnapshotPinnedValueSize)
	err = p.survivors(reader, func(key sstable.InternalKey, value []byte) error { return writer.Add(key, value, false) })
	if err == nil {
		err = eachRangeDeletion(context.Background(), reader, func(span *sstable.Span) error { return writer.EncodeSpan(span.Clone()) })
	}
	if err = errors.Join(err, writer.Close()); err != nil { // which syncs the file
		return 0, err
	}
	written, err := writer.Metadata()
	if err != nil {
		return 0, err
	}
	return int64(written.Size), nil
}

// prunedProperty is the name of a property that tells a pruned table from a stranger
// that has taken its place.
func prunedProperty(t table) string {
	return fmt.Sprintf("%s pruned from %d bytes", t.name, t.listedBytes)
}

// noIntervals is the least that Pebble needs to give a table a property.
type noIntervals struct{}

func (noIntervals) MapPointKey(sstable.InternalKey, []byte) (none sstable.BlockInterval, _ error) {
	return none, nil
}

func (noIntervals) MapRangeKeys(sstable.Span) (none sstable.BlockInterval, _ error) { return none, nil }

// checkPruned returns an error unless the file is a pruned copy of the table.
func (s *Store) checkPruned(t table) error {
	return withTable(s, t.name, func(reader *sstable.Reader) error {
		if _, ok := reader.UserProperties[prunedProperty(t)]; !ok {
			return errors.New("it is another table")
		}
		return nil
	})
}
