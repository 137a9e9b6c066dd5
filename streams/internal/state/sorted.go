package state

import (
	"bytes"
	"iter"
	"strings"

	"github.com/RaduBerinde/btreemap"

	"github.com/streambed/streambed/streams/internal/flow"
)

// Sorted is a part whose keys are scanned in order. It caches only what is not
// yet written. A scan sees the keys of one shard, so keys that are scanned
// together must have the same Hash.
type Sorted struct {
	prefix []byte
	shards []*sortedShard
}

type sortedShard struct {
	changes changes
	bytes   int64
	scans   *cursor
	finds   *cursor
}

// changes is a *btreemap.BTreeMap, with its type out of sight of the packages that
// declare topologies, which would each compile all of it.
type changes interface {
	Get(key string) (string, change, bool)
	ReplaceOrInsert(key string, c change) (string, change, bool)
	Delete(key string) (string, change, bool)
	Ascend(btreemap.LowerBound[string], btreemap.UpperBound[string]) iter.Seq2[string, change]
	Clear(reuse bool)
}

type change struct {
	value []byte // nil deletes
	fresh bool   // the store has nothing under the key
}

// Sorted returns the given part of s as sorted bytes.
//
//go:noinline
func (s *Store) Sorted(part byte) *Sorted {
	sorted := &Sorted{prefix: s.partPrefix(part)}
	for range s.set.shards {
		sorted.shards = append(sorted.shards, &sortedShard{
			changes: btreemap.New[string, change](16, strings.Compare),
			scans:   s.set.newCursor(sorted.prefix), finds: s.set.newCursor(sorted.prefix),
		})
	}
	s.set.parts = append(s.set.parts, sorted)
	return sorted
}

func (s *Sorted) shard(key Key) *sortedShard { return s.shards[flow.Shard(key.Hash, len(s.shards))] }

// Get returns key's value, valid until the next call.
func (s *Sorted) Get(key Key) ([]byte, bool) {
	shard := s.shard(key)
	if _, c, ok := shard.changes.Get(string(key.Bytes)); ok {
		return c.value, c.value != nil
	}
	return shard.finds.find(key.Bytes)
}

// Put sets key's value, and keeps the slice. Nil stands for an empty value.
func (s *Sorted) Put(key Key, value []byte) { s.shard(key).put(key, value, false) }

// Insert is Put for a key that is known to be absent. If the key is deleted in
// the same round, the store never hears of it.
func (s *Sorted) Insert(key Key, value []byte) { s.shard(key).put(key, value, true) }

func (s *sortedShard) put(key Key, value []byte, absent bool) {
	const entryBytes = 80
	if value == nil {
		value = []byte{}
	}
	k := string(key.Bytes)
	if _, old, replaced := s.changes.ReplaceOrInsert(k, change{value, absent}); replaced && old.fresh != absent {
		s.changes.ReplaceOrInsert(k, change{value, old.fresh})
	}
	s.bytes += int64(entryBytes + len(k) + cap(value))
}

// Delete removes key.
func (s *Sorted) Delete(key Key) {
	shard, k := s.shard(key), string(key.Bytes)
	if _, old, _ := shard.changes.ReplaceOrInsert(k, change{}); old.fresh {
		shard.changes.Delete(k)
	}
	shard.bytes += int64(len(k))
}

// Scan visits the keys from lower up to, but not including, upper, until visit
// returns false; nil means no upper bound. The slices are valid during the call,
// which must not change or scan s.
func (s *Sorted) Scan(lower Key, upper []byte, visit func(key, value []byte) bool) {
	shard := s.shard(lower)
	from, to := bounds(s.prefix, lower.Bytes, upper)
	if bytes.Compare(from, to) >= 0 || !shard.scans.open() {
		return
	}
	it := shard.scans.iter
	it.SetBounds(from, to)
	stop := btreemap.Max[string]()
	if upper != nil {
		stop = btreemap.LT(string(upper))
	}
	valid := it.First()
	defer func() { shard.scans.set.fail(it.Err()) }()
	for key, c := range shard.changes.Ascend(btreemap.GE(string(lower.Bytes)), stop) {
		for ; valid && string(it.Key()[len(s.prefix):]) <= key; valid = it.Next() {
			if stored := it.Key()[len(s.prefix):]; string(stored) != key && !visit(stored, it.Value()) {
				return
			}
		}
		if c.value != nil && !visit([]byte(key), c.value) {
			return
		}
	}
	for valid && visit(it.Key()[len(s.prefix):], it.Value()) {
		valid = it.Next()
	}
}

func (s *Sorted) sizes() (cached, dirty int64) {
	for _, shard := range s.shards {
		dirty += shard.bytes
	}
	return dirty, dirty
}

func (s *Sorted) flush(w *Writes) {
	for _, shard := range s.shards {
		for key, c := range shard.changes.Ascend(btreemap.Min[string](), btreemap.Max[string]()) {
			w.Put(s.prefix, key, c.value)
		}
		shard.changes.Clear(true)
		shard.bytes = 0
	}
}

func (*Sorted) evict(float64) {}
