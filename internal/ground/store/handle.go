package store

import (
	"io"

	"github.com/cockroachdb/pebble/v2"
)

// A handle is one of Pebble's objects, with its type out of sight.
//
// The compiler builds every generic type that a package can reach through fields, method
// signatures and inlined bodies, exported or not. Pebble's cost about two seconds, in each
// package that so much as names a database. So no type here mentions Pebble's in those
// places, and what must is a function.
type handle io.Closer

func dbOf(s *Store) *pebble.DB { return s.db.(*pebble.DB) }

func batchOf(h handle) *pebble.Batch { return h.(*pebble.Batch) }

// An iterator is what Iter needs of a *pebble.Iterator.
type iterator interface {
	First() bool
	Last() bool
	Next() bool
	SeekPrefixGE(key []byte) bool
	SetBounds(lower, upper []byte)
	Key() []byte
	ValueAndErr() ([]byte, error)
	Error() error
	io.Closer
}
