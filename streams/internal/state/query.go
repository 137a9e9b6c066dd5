package state

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
)

// These bound what is read at a time.
const (
	firstBatchRows = 16
	BatchRows      = 256
	BatchBytes     = 1 << 20
)

// An Ordered is a part's keys and values, wherever they are read from.
type Ordered interface {
	// Get returns a value that belongs to the caller.
	Get(key []byte) (value []byte, ok bool, _ error)
	// scan is layout.KeyRange.Scan. Only a Committed can be read in reverse.
	scan(keys layout.KeyRange, visit func(key, value []byte) bool) error
}

// Committed is a part as a snapshot holds it. It does not touch the cache, so it is
// safe beside everything else.
type Committed struct {
	src    store.Source
	prefix []byte
}

// In returns a part of the store as src holds it.
func (s *Store) In(src store.Source, part byte) Committed { return Committed{src, s.partPrefix(part)} }

// Get implements Ordered.
func (c Committed) Get(key []byte) ([]byte, bool, error) {
	return store.Get(c.src, join(c.prefix, key))
}

// GetEach is store.GetEach.
func (c Committed) GetEach(keys [][]byte, visit func(index int, value []byte) bool) error {
	return store.GetEach(c.src, c.prefix, keys, visit)
}

func (c Committed) scan(keys layout.KeyRange, visit func(key, value []byte) bool) error {
	return keys.Scan(c.src, c.prefix, visit)
}

type current struct{ sorted *Sorted }

// Current returns the keys with the round's changes.
func (s *Sorted) Current() Ordered { return current{s} }

func (c current) Get(key []byte) ([]byte, bool, error) {
	value, ok := c.sorted.Get(key)
	return bytes.Clone(value), ok, nil
}

func (c current) scan(keys layout.KeyRange, visit func(key, value []byte) bool) error {
	c.sorted.Scan(keys.Lower, keys.Upper, visit)
	return nil
}

// An Entry is a key of a part and its value, which belong to whoever has it.
type Entry struct{ Key, Value []byte }

// ReadBatch returns the first entries of a range: up to limit of them, or about BatchBytes.
func ReadBatch(from Ordered, keys layout.KeyRange, limit int) (batch []Entry, more bool, _ error) {
	size := 0
	err := from.scan(keys, func(key, value []byte) bool {
		more = len(batch) == limit || size >= BatchBytes
		if more {
			return false
		}
		both := join(key, value)
		batch = append(batch, Entry{both[:len(key):len(key)], both[len(key):]})
		size += len(both)
		return true
	})
	return batch, more, err
}

// Walk visits the keys from lower up to, but not including, upper, until visit returns false; nil
// means no upper bound. It reads a batch at a time, and holds no iterator while visit runs.
func Walk(from Ordered, lower, upper []byte, visit func(key, value []byte) bool) error {
	keys := layout.KeyRange{Lower: lower, Upper: upper}
	for limit := firstBatchRows; ; limit = min(4*limit, BatchRows) {
		batch, more, err := ReadBatch(from, keys, limit)
		if err != nil {
			return err
		}
		if more {
			keys = keys.After(batch[len(batch)-1].Key)
		}
		for _, entry := range batch {
			if !visit(entry.Key, entry.Value) {
				return nil
			}
		}
		if !more {
			return nil
		}
	}
}

// Sample visits up to limit entries, or all if there are no more, until visit returns false. It halves the
// space of keys over and over, so it meets each way in which they begin before it meets many that begin alike.
func (c Committed) Sample(limit int, visit func(Entry) bool) error {
	type gap struct{ lower, upper []byte } // between two keys that have been visited
	var failure error
	// first visits the first entry of a range, unless its key is known.
	first := func(keys layout.KeyRange, known ...[]byte) []byte {
		batch, _, err := ReadBatch(c, keys, 1)
		failure = cmp.Or(failure, err)
		if len(batch) == 0 || limit <= 0 {
			limit = 0
			return nil
		}
		if len(known) == 0 || !bytes.Equal(batch[0].Key, known[0]) {
			limit--
			if !visit(batch[0]) {
				limit = 0
			}
		}
		return batch[0].Key
	}
	lowest := first(layout.KeyRange{})
	gaps := []gap{{lowest, first(layout.KeyRange{Reverse: true}, lowest)}}
	for ; len(gaps) > 0 && limit > 0 && failure == nil; gaps = gaps[1:] {
		g := gaps[0]
		if bytes.Equal(g.lower, g.upper) {
			continue
		}
		middle := halfway(g.lower, g.upper)
		below := first(layout.KeyRange{Upper: middle, Reverse: true}, g.lower)
		above := first(layout.KeyRange{Lower: middle}, g.upper)
		gaps = append(gaps, gap{g.lower, below}, gap{above, g.upper})
	}
	return failure
}

// halfway returns a key that is above lower, and at most upper.
func halfway(lower, upper []byte) []byte {
	shared := 0
	for shared < len(lower) && lower[shared] == upper[shared] {
		shared++
	}
	low := -1
	if shared < len(lower) {
		low = int(lower[shared])
	}
	return slices.Concat(upper[:shared], []byte{byte((low + int(upper[shared]) + 1) / 2)})
}

func bounds(prefix, lower, upper []byte) (from, to []byte) {
	if upper == nil {
		return join(prefix, lower), store.After(prefix)
	}
	return join(prefix, lower), join(prefix, upper)
}
