package state

import (
	"bytes"
	"errors"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/store"
)

// A page bounds what Scan reads at a time.
const (
	firstPageRows = 16
	pageRows      = 256
	pageBytes     = 1 << 20
)

// An Ordered is a part's keys and values, wherever they are read from. What it
// returns belongs to the caller.
type Ordered interface {
	get(key []byte) (value []byte, ok bool, _ error)
	// scan is Sorted.Scan.
	scan(lower, upper []byte, visit func(key, value []byte) bool) error
}

// committed is a part as a snapshot holds it. It does not touch the cache, so it is
// safe beside everything else.
type committed struct {
	src    store.Source
	prefix []byte
}

// In returns the rows as src holds them.
func (r *Rows[V]) In(src store.Source) Ordered { return committed{src, r.prefix} }

// In returns the keys as src holds them.
func (s *Sorted) In(src store.Source) Ordered { return committed{src, s.prefix} }

func (c committed) get(key []byte) ([]byte, bool, error) {
	return store.Get(c.src, join(c.prefix, key))
}

func (c committed) scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	if lower, upper = bounds(c.prefix, lower, upper); bytes.Compare(lower, upper) >= 0 {
		return nil
	}
	return store.Scan(c.src, lower, upper, func(key, value []byte) error {
		if !visit(key[len(c.prefix):], value) {
			return store.Stop
		}
		return nil
	})
}

// As an Ordered, a Sorted is the keys whose Hash is zero, with the round's changes.
func (s *Sorted) get(key []byte) ([]byte, bool, error) {
	value, ok := s.Get(Key{Bytes: key})
	return bytes.Clone(value), ok, nil
}

func (s *Sorted) scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	s.Scan(Key{Bytes: lower}, upper, visit)
	return nil
}

// A Reader decodes the rows of a store.
type Reader[K, V any] struct {
	Store  *Store
	Keys   Keyer[K]
	Values codec.Codec[V]
}

// Get returns the value under an encoded key.
func (r *Reader[K, V]) Get(from Ordered, key []byte) (value V, ok bool, err error) {
	stored, ok, err := from.get(key)
	if !ok {
		return value, false, err
	}
	row, err := decodeRow(r.Values, stored)
	if err != nil {
		return value, false, r.Store.unreadable(err)
	}
	return row.Value, true, nil
}

// Scan visits the rows from lower up to, but not including, upper; nil means no
// upper bound.
//
//go:noinline
func (r *Reader[K, V]) Scan(from Ordered, lower, upper []byte, visit func(K, V) bool) error {
	return scanPages(from, lower, upper, func(stored, value []byte) (bool, error) {
		key, _, keyErr := r.Keys.Decode(stored)
		row, err := decodeRow(r.Values, value)
		if err = errors.Join(keyErr, err); err != nil {
			return false, r.Store.unreadable(err)
		}
		return visit(key, row.Value), nil
	})
}

// scanPages reads a page at a time, and holds no iterator while visit runs.
func scanPages(from Ordered, lower, upper []byte, visit func(key, value []byte) (more bool, _ error)) error {
	for more, rows := true, firstPageRows; more; rows = min(4*rows, pageRows) {
		var page [][2][]byte
		size := 0
		more = false
		err := from.scan(lower, upper, func(key, value []byte) bool {
			if more = len(page) == rows || size >= pageBytes; more {
				lower = bytes.Clone(key)
			} else {
				page, size = append(page, [2][]byte{bytes.Clone(key), bytes.Clone(value)}), size+len(key)+len(value)
			}
			return !more
		})
		if err != nil {
			return err
		}
		for _, entry := range page {
			if more, err := visit(entry[0], entry[1]); !more {
				return err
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
