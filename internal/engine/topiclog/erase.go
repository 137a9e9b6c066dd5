package topiclog

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// An Erasure says which records to remove from a topic. It can be carried out again, and
// then reads only what has been written since.
type Erasure struct {
	// Matches picks them. It is asked only about records that have a key.
	Matches func(*log.Record) bool
	// Keys, if it is not nil, has all the keys that those records can have, so that an index can find them.
	Keys [][]byte

	done []int64 // by partition, the offset up to which the records are gone
}

func (e *Erasure) keeps(r *log.Record) bool { return r.Key == nil || !e.Matches(r) }

// Erase removes those of an erasure's records that are visible when it is called, oldest
// first. The files keep them until the store has scrubbed the ErasedRanges.
func (t *Topic) Erase(ctx context.Context, e *Erasure) (total Removed, _ error) {
	erase := func(partition int, within offsetRange) error {
		removed, err := t.Rewrite(ctx, Rewrite{Partition: partition, From: within.from, To: within.to, Keep: e.keeps})
		total.Records += removed.Records
		total.Bytes += removed.Bytes
		return err
	}
	if e.Keys != nil && t.indexed() {
		err := t.eraseIndexed(ctx, e.Keys, erase)
		return total, err
	}
	for partition, bounds := range t.log.AllBounds(t)[0] {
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
// can have been. They tell next to nothing about its keys, so they may be stored.
func (t *Topic) ErasedRanges(e *Erasure) [][2][]byte {
	batches, index := keyspace.Batches.Topic(t.id), keyspace.KeyIndex.Topic(t.id)
	bodies := prefixRange(keyspace.Bodies.Topic(t.id))
	if !t.indexed() {
		return [][2][]byte{bodies, prefixRange(batches)}
	}
	whole := [][2][]byte{bodies, prefixRange(batches), prefixRange(index)}
	if e.Keys == nil {
		return whole
	}
	ranges := [][2][]byte{bodies}
	for _, key := range e.Keys {
		p, err := t.partitionOfKey(key)
		if err != nil {
			return whole
		}
		ranges = append(ranges, prefixRange(keyspace.Batches.Partition(t.id, p.index)), prefixRange(append(keyspace.KeyIndex.Topic(t.id), hashKey(key)[0])))
	}
	return ranges
}

// Records this close share a visit, which spares commits and rewrites.
const nearOffsets = 1024

// eraseIndexed calls erase for the places that the index has for some keys, and removes the keys' trim marks.
func (t *Topic) eraseIndexed(ctx context.Context, keys [][]byte, erase func(partition int, _ offsetRange) error) error {
	places := map[int][]offsetRange{}
	for _, key := range keys {
		err := t.visitIndexed(key, func(partition int, place offsetRange) error {
			places[partition] = append(places[partition], place)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(places)) {
		for _, place := range joinNear(places[partition]) {
			if err := erase(partition, place); err != nil {
				return err
			}
		}
	}
	for _, key := range keys {
		if err := t.eraseTrimMark(ctx, hashKey(key)); err != nil {
			return err
		}
	}
	return nil
}

// joinNear sorts some ranges, and makes one of those that are close.
func joinNear(ranges []offsetRange) (joined []offsetRange) {
	slices.SortFunc(ranges, func(a, b offsetRange) int { return cmp.Compare(a.from, b.from) })
	for _, r := range ranges {
		if last := len(joined) - 1; last >= 0 && r.from-joined[last].to < nearOffsets {
			joined[last].to = max(joined[last].to, r.to)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

// visitIndexed visits the places that the index has for key.
func (t *Topic) visitIndexed(key []byte, visit func(partition int, _ offsetRange) error) error {
	p, err := t.partitionOfKey(key)
	if err != nil {
		return err
	}
	hash := hashKey(key)
	end := t.log.AllBounds(t)[0][p.index].End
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
