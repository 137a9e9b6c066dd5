package topiclog

import (
	"bytes"
	"context"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// An Erasure says which records to remove from a topic. It can be carried out again, and
// then reads only what has been written since.
type Erasure struct {
	// Key, if it is not nil, is the key of those records.
	Key []byte
	// Matches picks them otherwise. It is asked only about records that have a key.
	Matches func(*log.Record) bool

	done []int64 // by partition, the offset up to which the records are gone
}

func (e *Erasure) keeps(r *log.Record) bool {
	if e.Key == nil {
		return r.Key == nil || !e.Matches(r)
	}
	return r.Key == nil || !bytes.Equal(r.Key, e.Key)
}

// Erase removes those of an erasure's records that are visible when it is called, oldest
// first. The files keep them until the store has scrubbed the ErasedRanges.
func (t *Topic) Erase(ctx context.Context, e *Erasure) (total Removed, _ error) {
	erase := func(partition int, within offsetRange) error {
		removed, err := t.Rewrite(ctx, Rewrite{Partition: partition, From: within.from, To: within.to, Keep: e.keeps})
		total.Records += removed.Records
		total.Bytes += removed.Bytes
		return err
	}
	if e.Key != nil && t.indexed() {
		if err := t.visitIndexed(e.Key, erase); err != nil {
			return total, err
		}
		return total, t.eraseTrimMark(ctx, hashKey(e.Key))
	}
	for partition, bounds := range t.log.Cut(t)[0] {
		if partition == len(e.done) {
			e.done = append(e.done, 0)
		}
		if err := erase(partition, offsetRange{e.done[partition], bounds.End}); err != nil {
			return total, err
		}
		e.done[partition] = bounds.End
	}
	return total, nil
}

// ErasedRanges returns the store's keys under which an erasure's records and their index entries
// can have been. They tell next to nothing about its key, so they may be stored.
func (t *Topic) ErasedRanges(e *Erasure) [][2][]byte {
	batches, index := keyspace.Batches.Topic(t.id), keyspace.KeyIndex.Topic(t.id)
	if !t.indexed() {
		return [][2][]byte{prefixRange(batches)}
	}
	if p, err := t.partitionOfKey(e.Key); e.Key != nil && err == nil {
		batches = keyspace.Batches.Partition(t.id, p.index)
		index = append(index, hashKey(e.Key)[0])
	}
	return [][2][]byte{prefixRange(batches), prefixRange(index)}
}

// visitIndexed visits the places that the index has for key.
func (t *Topic) visitIndexed(key []byte, visit func(partition int, _ offsetRange) error) error {
	// Records this close share a visit, which spares commits and rewrites.
	const nearOffsets = 1024
	p, err := t.partitionOfKey(key)
	if err != nil {
		return err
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
			return err
		}
		if !found {
			break
		}
	}
	return t.Err()
}

func prefixRange(prefix []byte) [2][]byte { return [2][]byte{prefix, store.After(prefix)} }
