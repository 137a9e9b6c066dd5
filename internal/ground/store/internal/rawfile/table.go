package rawfile

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// TableSuffix ends the name of a table's file.
const TableSuffix = ".sst"

// IsTable reports whether a name or path is that of a table.
func IsTable(name string) bool { return strings.HasSuffix(name, TableSuffix) }

// TableName returns the name of the file that holds a table.
func TableName(t pebble.SSTableInfo) string { return t.BackingSSTNum.String() + TableSuffix }

// TableBounds returns the range of a table's keys.
func TableBounds(t pebble.SSTableInfo) KeyRange {
	bounds := KeyRange{t.Smallest.UserKey, t.Largest.UserKey}.Clone()
	if !t.Largest.IsExclusiveSentinel() {
		bounds.Upper = Successor(bounds.Upper)
	}
	return bounds
}

// OpenTable opens a table's file. Reading it does not go through Pebble's cache.
func OpenTable(ctx context.Context, disk vfs.FS, path string) (*sstable.Reader, error) {
	f, err := disk.Open(path)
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

// WithTable opens a table's file, calls use, and closes it.
func WithTable(disk vfs.FS, path string, use func(*sstable.Reader) error) error {
	table, err := OpenTable(context.Background(), disk, path)
	if err != nil {
		return err
	}
	return errors.Join(use(table), table.Close())
}

// Entries yields the latest entry of each key in a range. Each is valid until the next.
func Entries(table *sstable.Reader, keys KeyRange) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		it, err := table.NewIter(sstable.NoTransforms, keys.Lower, keys.Upper, sstable.AssertNoBlobHandles)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		defer it.Close() //nolint:errcheck // it returns the same as Error
		var previous []byte
		for kv := it.SeekGE(keys.Lower, 0); kv != nil; kv = it.Next() {
			if bytes.Equal(kv.K.UserKey, previous) {
				continue
			}
			previous = append(previous[:0], kv.K.UserKey...)
			value, _, err := kv.Value(nil)
			entry := Entry{Key: kv.K.UserKey, Value: value, SeqNum: kv.SeqNum(), Deleted: !isSet(kv.Kind())}
			if !yield(entry, err) || err != nil {
				return
			}
		}
		if err := it.Error(); err != nil {
			yield(Entry{}, err)
		}
	}
}

// RangeDeletions returns the parts of a table's range deletions that fall within keys. After
// an error it returns those that it had read.
func RangeDeletions(ctx context.Context, table *sstable.Reader, keys KeyRange) (found []Deletion, _ error) {
	err := EachRangeDeletion(ctx, table, func(span *sstable.Span) error {
		deleted := KeyRange{span.Start, span.End}
		if deleted.Overlaps(keys) {
			found = append(found, Deletion{deleted.Intersect(keys).Clone(), span.LargestSeqNum()})
		}
		return nil
	})
	return found, err
}

// EachRangeDeletion calls visit with a table's range deletions in Pebble's form, until it returns an error.
func EachRangeDeletion(ctx context.Context, table *sstable.Reader, visit func(*sstable.Span) error) error {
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
