package topiclog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// A topic with IndexKeys has an empty entry for each record with a key, written
// and removed in the record's own commit. The entry holds a hash of the key, so
// that it has a fixed size. The partition is not stored: it is always the one that
// Kafka's hash gives.
type keyHash [16]byte

func hashKey(key []byte) keyHash {
	sum := sha256.Sum256(key)
	return keyHash(sum[:])
}

func (t *Topic) indexKey(hash keyHash, offset int64) []byte {
	return binary.BigEndian.AppendUint64(append(keyspace.KeyIndex.Topic(t.id), hash[:]...), uint64(offset))
}

// indexedOffset undoes indexKey.
func (t *Topic) indexedOffset(entry []byte) (int64, error) {
	if len(entry) != 1+8+len(keyHash{})+8 {
		return 0, t.damagedIndex()
	}
	return lastOffset(entry), nil
}

func (t *Topic) damagedIndex() error {
	return errs.New(errs.Corrupt, "topic %s: its index of keys is damaged", t.name)
}

// partitionOfKey returns the partition of an indexed key.
func (t *Topic) partitionOfKey(key []byte) (*partitionLog, error) {
	if !t.visible.Load().Config.IndexKeys {
		return nil, errs.New(errs.Invalid,
			"topic %s has no index of its keys; create it with TopicConfig.IndexKeys, or scan it", t.name)
	}
	return t.partition(partition.Hash(key, t.Partitions()))
}

// lastIndexed returns the offset of the key's last record before end, or -1.
func (t *Topic) lastIndexed(hash keyHash, end int64) (int64, error) {
	it, err := t.log.store.Iter(t.indexKey(hash, 0), t.indexKey(hash, end))
	if err != nil {
		return 0, err
	}
	offset := int64(-1)
	if it.Last() {
		offset, err = t.indexedOffset(it.Key())
	}
	return offset, cmp.Or(it.Close(), err)
}

// Expect returns the op that refuses its commit unless the key's latest record,
// among all commits accepted before, is at offset version-1. Version 0 expects none. A
// key that Trim has left no record of is also at the version of its last, which a snapshot has.
func (t *Topic) Expect(key []byte, version int64) (store.Op, error) {
	if _, err := t.partitionOfKey(key); err != nil {
		return nil, err
	}
	hash := hashKey(key)
	return store.Funcs{OnCheck: func(*store.Writer) error {
		last, err := t.lastIndexed(hash, math.MaxInt64)
		if err := errors.Join(t.Err(), err); err != nil || last+1 == version {
			return err
		}
		if last < 0 {
			mark, err := t.trimMark(hash)
			if err != nil || mark == version {
				return err
			}
		}
		return errs.New(errs.Conflict, "topic %s: the key is at version %d, not the expected %d; read it again and retry",
			t.name, last+1, version)
	}}, nil
}

// A keyReader fetches the records that a key's index entries point to.
type keyReader struct {
	Reader
	key  []byte
	hash keyHash
	// end is the partition's visible end when edits had the value seen. Compaction
	// may since have removed records before end in favour of one after it.
	end  int64
	seen uint64
}

func (t *Topic) newKeyReader(key []byte) (*keyReader, error) {
	p, err := t.partitionOfKey(key)
	if err != nil {
		return nil, err
	}
	r := &keyReader{Reader: Reader{partition: p}, key: key, hash: hashKey(key)}
	return r, r.refresh()
}

func (r *keyReader) refresh() error {
	r.seen = r.partition.edits.Load()
	bounds, err := r.partition.topic.Bounds(r.partition.index)
	r.end = bounds.End
	return err
}

// stale reports whether a record past end may have replaced one before it.
func (r *keyReader) stale() bool {
	bounds, err := r.partition.topic.Bounds(r.partition.index)
	return err != nil || r.seen != r.partition.edits.Load() && bounds.End != r.end
}

// fetch returns the record at offset, or nil if it has just been removed. It
// decompresses a batch once for all the records that are fetched from it.
func (r *keyReader) fetch(offset int64) (*log.Record, error) {
	if r.ahead != nil && offset >= r.next {
		r.next = offset
		r.ahead.peeked = false
	} else {
		r.MoveTo(offset)
	}
	record, err := r.Next(offset + 1)
	if record != nil && !bytes.Equal(record.Key, r.key) {
		return nil, r.partition.topic.damagedIndex()
	}
	return record, err
}

// History calls visit with the key's records that are left from offset on, in order,
// until it returns false. It holds nothing in the store while visit runs.
func (t *Topic) History(ctx context.Context, key []byte, offset int64, visit func(r *log.Record) bool) error {
	return t.history(ctx, key, offset, false, visit)
}

// HistoryAfter is History for a caller who has all of the key's records up to a version,
// and needs the rest. It fails if some of them were trimmed, or a tombstone has expired.
func (t *Topic) HistoryAfter(ctx context.Context, key []byte, version int64, visit func(r *log.Record) bool) error {
	return t.history(ctx, key, version, true, visit)
}

func (t *Topic) history(ctx context.Context, key []byte, offset int64, whole bool, visit func(*log.Record) bool) error {
	const pageEntries = 256
	r, err := t.newKeyReader(key)
	if err != nil {
		return err
	}
	defer r.release()
	// holding is the version of the value that the caller has, or zero.
	var holding int64
	if whole {
		holding = offset
	}
	// promised says that the page before saw an entry at offset.
	for visited, promised := false, false; ; {
		page, err := r.page(offset, pageEntries+1)
		if err == nil && whole {
			err = r.checkTrimmed(offset)
		}
		if err != nil {
			return err
		}
		// Retention that overtakes the loop must not leave a silent hole, whether
		// it takes index entries between two pages or records within one.
		if err := r.partition.checkPresent(offset); err != nil && visited && (promised || len(page) > 0) {
			return err
		}
		next := max(r.end, offset)
		promised = len(page) > pageEntries
		if promised {
			next = page[pageEntries]
			page = page[:pageEntries]
		}
		for _, at := range page {
			record, err := r.fetch(at)
			if err != nil && (whole || visited || !errors.Is(err, errs.Trimmed)) {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if record == nil {
				continue
			}
			visited = true
			holding = 0
			if record.Value != nil {
				holding = record.Offset + 1
			}
			if !visit(record) {
				return nil
			}
		}
		offset = next
		if promised {
			continue
		}
		if !r.stale() {
			return r.checkDeleted(holding)
		}
		if err := r.refresh(); err != nil {
			return err
		}
	}
}

// page returns the offsets of the key's first records from an offset on, up to limit of them.
func (r *keyReader) page(from int64, limit int) (offsets []int64, _ error) {
	t := r.partition.topic
	err := store.Scan(t.log.store, t.indexKey(r.hash, from), t.indexKey(r.hash, max(r.end, from)), func(key, _ []byte) error {
		at, err := t.indexedOffset(key)
		offsets = append(offsets, at)
		if err == nil && len(offsets) == limit {
			return store.Stop
		}
		return err
	})
	return offsets, err
}

// Latest calls visit with the key's latest record, if it has one.
func (t *Topic) Latest(ctx context.Context, key []byte, visit func(r *log.Record)) error {
	r, err := t.newKeyReader(key)
	if err != nil {
		return err
	}
	defer r.release()
	for ctx.Err() == nil {
		offset, err := t.lastIndexed(r.hash, r.end)
		if err != nil {
			return err
		}
		if offset >= 0 {
			record, err := r.fetch(offset)
			if err != nil && !errors.Is(err, errs.Trimmed) {
				return err
			}
			if record != nil {
				visit(record)
				return nil
			}
		}
		if !r.stale() {
			return nil
		}
		if err := r.refresh(); err != nil {
			return err
		}
	}
	return ctx.Err()
}
