package state

import (
	"bytes"
	"errors"

	"github.com/streambed/streambed/internal/store"
)

// A page bounds what Scan reads at a time.
const (
	pageRows  = 256
	pageBytes = 1 << 20
)

// Get returns a row as src holds it. It does not touch the cache, so it is safe
// beside everything else.
func (r *Rows[V]) Get(src store.Source, key []byte) (row Row[V], ok bool, err error) {
	stored, ok, err := store.Get(src, join(r.prefix, key))
	if !ok {
		return row, false, err
	}
	if row, err = r.decode(stored); err != nil {
		return row, false, r.store.unreadable(err)
	}
	return row, true, nil
}

// Scan is Get for the keys from lower up to, but not including, upper; nil means
// no upper bound. It holds no iterator while visit runs.
func Scan[K, V any](src store.Source, r *Rows[V], keys Keyer[K], lower, upper []byte, visit func(K, V) bool) error {
	lower, upper = bounds(r.prefix, lower, upper)
	for bytes.Compare(lower, upper) < 0 {
		var page [][2][]byte
		size, next := 0, upper
		err := store.Scan(src, lower, upper, func(key, value []byte) error {
			if len(page) == pageRows || size >= pageBytes {
				next = bytes.Clone(key)
				return store.Stop
			}
			page, size = append(page, [2][]byte{bytes.Clone(key), bytes.Clone(value)}), size+len(key)+len(value)
			return nil
		})
		if err != nil {
			return err
		}
		for _, entry := range page {
			key, _, keyErr := keys.Decode(entry[0][len(r.prefix):])
			row, err := r.decode(entry[1])
			if err = errors.Join(keyErr, err); err != nil {
				return r.store.unreadable(err)
			}
			if !visit(key, row.Value) {
				return nil
			}
		}
		lower = next
	}
	return nil
}

func bounds(prefix, lower, upper []byte) (from, to []byte) {
	if upper == nil {
		return join(prefix, lower), store.After(prefix)
	}
	return join(prefix, lower), join(prefix, upper)
}
