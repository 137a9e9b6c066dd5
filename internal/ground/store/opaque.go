package store

import (
	"io"

	"github.com/cockroachdb/pebble/v2"
)

// An opaque is one of Pebble's objects, with its type hidden.
//
// The compiler builds every generic type that a package can reach through fields, method
// signatures and inlined bodies, whether or not they are exported. Pebble's take about two
// seconds, in each package that so much as names a database. So the types here do not mention
// Pebble's in those places, and code that must mention them is a function, not a method.
type opaque io.Closer

func dbOf(s *Store) *pebble.DB { return s.db.(*pebble.DB) }

func batchOf(o opaque) *pebble.Batch { return o.(*pebble.Batch) }

// An iterator is what Iter needs of a *pebble.Iterator.
type iterator interface {
	First() bool
	Last() bool
	Next() bool
	Prev() bool
	SeekPrefixGE(key []byte) bool
	SetBounds(lower, upper []byte)
	Key() []byte
	ValueAndErr() ([]byte, error)
	Error() error
	io.Closer
}
