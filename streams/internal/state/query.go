package state

import (
	"bytes"

	"github.com/streambed/streambed/internal/ground/store"
)

// A page bounds what Walk reads at a time.
const (
	firstPageRows = 16
	pageRows      = 256
	pageBytes     = 1 << 20
)

// An Ordered is a part's keys and values, wherever they are read from.
type Ordered interface {
	// Get returns a value that belongs to the caller.
	Get(key []byte) (value []byte, ok bool, _ error)
	// scan is Sorted.Scan.
	scan(lower, upper []byte, visit func(key, value []byte) bool) error
}

// committed is a part as a snapshot holds it. It does not touch the cache, so it is
// safe beside everything else.
type committed struct {
	src    store.Source
	prefix []byte
}

// In returns a part of the store as src holds it.
func (s *Store) In(src store.Source, part byte) Ordered { return committed{src, s.partPrefix(part)} }

func (c committed) Get(key []byte) ([]byte, bool, error) {
	return store.Get(c.src, join(c.prefix, key))
}

func (c committed) scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	lower, upper = bounds(c.prefix, lower, upper)
	if bytes.Compare(lower, upper) >= 0 {
		return nil
	}
	return store.Scan(c.src, lower, upper, func(key, value []byte) error {
		if !visit(key[len(c.prefix):], value) {
			return store.Stop
		}
		return nil
	})
}

type current struct{ sorted *Sorted }

// Current returns the keys with the round's changes.
func (s *Sorted) Current() Ordered { return current{s} }

func (c current) Get(key []byte) ([]byte, bool, error) {
	value, ok := c.sorted.Get(key)
	return bytes.Clone(value), ok, nil
}

func (c current) scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	c.sorted.Scan(lower, upper, visit)
	return nil
}

// Walk visits the keys from lower up to, but not including, upper, until visit returns false; nil
// means no upper bound. It reads a page at a time, and holds no iterator while visit runs.
func Walk(from Ordered, lower, upper []byte, visit func(key, value []byte) bool) error {
	for more, rows := true, firstPageRows; more; rows = min(4*rows, pageRows) {
		var page [][2][]byte
		size := 0
		more = false
		err := from.scan(lower, upper, func(key, value []byte) bool {
			more = len(page) == rows || size >= pageBytes
			if more {
				lower = bytes.Clone(key)
				return false
			}
			both := join(key, value)
			page = append(page, [2][]byte{both[:len(key):len(key)], both[len(key):]})
			size += len(both)
			return true
		})
		if err != nil {
			return err
		}
		for _, entry := range page {
			if !visit(entry[0], entry[1]) {
				return nil
			}
		}
	}
	return nil
}

func bounds(prefix, lower, upper []byte) (from, to []byte) {
	if upper == nil {
		return join(prefix, lower), store.After(prefix)
	}
	return join(prefix, lower), join(prefix, upper)
}
