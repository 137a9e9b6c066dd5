package topiclog

import (
	"bytes"
	"context"
	"math"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Erase removes every record of key that is visible when it is called, oldest
// first, and returns once no file of the database holds them.
func (t *Topic) Erase(ctx context.Context, key []byte) (Removed, error) {
	var total Removed
	erase := func(partition int, within offsetRange) error {
		removed, err := t.Rewrite(ctx, Rewrite{
			Partition: partition, From: within.from, To: within.to,
			Keep: func(r *log.Record) bool { return r.Key == nil || !bytes.Equal(r.Key, key) },
		})
		total.Records += removed.Records
		total.Bytes += removed.Bytes
		return err
	}
	find := t.visitAll
	if t.indexed() {
		find = t.visitIndexed
	}
	ranges, err := find(key, erase)
	if err == nil && t.indexed() {
		err = t.eraseTrimMark(ctx, hashKey(key))
	}
	if err != nil {
		return total, err
	}
	// Even if nothing was found: the files may still have what was compacted or
	// trimmed away, or what an Erase that was cut short removed.
	return total, t.log.store.Scrub(ctx, ranges...)
}

// visitAll visits all of the topic, and returns the keys that it is stored under.
func (t *Topic) visitAll(_ []byte, visit func(partition int, _ offsetRange) error) ([][2][]byte, error) {
	for partition, bounds := range t.log.Cut(t)[0] {
		if err := visit(partition, offsetRange{bounds.Start, bounds.End}); err != nil {
			return nil, err
		}
	}
	return [][2][]byte{prefixRange(keyspace.Batches.Topic(t.id))}, nil
}

// visitIndexed is visitAll for only the places that the index has for key.
func (t *Topic) visitIndexed(key []byte, visit func(partition int, _ offsetRange) error) ([][2][]byte, error) {
	// Records this close share a visit, which spares commits and rewrites.
	const nearOffsets = 1024
	p, err := t.partitionOfKey(key)
	if err != nil {
		return nil, err
	}
	hash := hashKey(key)
	end := t.log.Cut(t)[0][p.index].End
	for next := (offsetRange{}); next.to < end; {
		from, found := next.to, false
		err := store.Scan(t.log.store, t.indexKey(hash, from), t.indexKey(hash, end), func(key, _ []byte) error {
			switch offset := lastOffset(key); {
			case !found:
				next = offsetRange{offset, offset + 1}
				found = true
			case offset-next.to < nearOffsets && offset-next.from < 64*nearOffsets:
				next.to = offset + 1
			default:
				return store.Stop
			}
			return nil
		})
		if err == nil && found {
			err = visit(p.index, next)
		}
		if err != nil {
			return nil, err
		}
		if !found {
			break
		}
	}
	return [][2][]byte{
		prefixRange(keyspace.Batches.Partition(t.id, p.index)),
		{t.trimMarkKey(hash), t.indexKey(hash, math.MaxInt64)},
	}, t.Err()
}

func prefixRange(prefix []byte) [2][]byte { return [2][]byte{prefix, store.After(prefix)} }
