// Package state is what operators remember: typed rows, sorted bytes, schedules
// and clocks, each behind a write-back cache that a round's commit empties.
//
// Reads return no errors. The first fault is kept in the Set, reads find nothing
// from then on, and the runtime throws the round away.
//
// Caches are sharded by key hash as tasks are, so the tasks of the step that
// owns a store never meet in it.
package state

import (
	"sync/atomic"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A Set is all the stores of one running application.
type Set struct {
	src        store.Source
	app        uint64
	shards     int
	cacheBytes int64

	parts   []part
	cursors []*cursor
	fault   atomic.Pointer[error]
}

// A part is one cache, over its own range of keys.
type part interface {
	// sizes returns the bytes cached, and how many of them are not yet written.
	sizes() (cached, dirty int64)
	// flush moves what is dirty into w.
	flush(w *Writes)
	// evict drops about the given share of what is cached, if that much is clean.
	evict(share float64)
}

// NewSet returns the state of the application with the given id.
func NewSet(src store.Source, app uint64, shards int, cacheBytes int64) *Set {
	return &Set{src: src, app: app, shards: shards, cacheBytes: cacheBytes}
}

// A Store is the state of one operator, in numbered parts.
type Store struct {
	set    *Set
	name   string
	prefix []byte
}

// Store returns the store with the given id.
func (s *Set) Store(name string, id uint64) *Store {
	return &Store{set: s, name: name, prefix: layout.StorePrefix(s.app, id)}
}

func (s *Store) partPrefix(part byte) []byte { return join(s.prefix, []byte{part}) }

// join returns a new slice with no spare room, so appending to it copies.
func join(prefix, key []byte) []byte {
	return append(append(make([]byte, 0, len(prefix)+len(key)), prefix...), key...)
}

// Fail records that what the store holds cannot be decoded or encoded.
func (s *Store) Fail(err error) { s.set.fail(s.unreadable(err)) }

func (s *Store) unreadable(err error) error {
	return errs.New(errs.Invalid, "store %s does not fit its codecs: %w; if its types changed, reset the application",
		s.name, err)
}

func (s *Set) fail(err error) {
	if err != nil {
		s.fault.CompareAndSwap(nil, &err)
	}
}

// Err returns the first fault. After one, nothing may be committed.
func (s *Set) Err() error {
	if err := s.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// Trim brings the caches within their bound, as far as clean rows allow. It
// reports whether so much is dirty that the round should end.
func (s *Set) Trim() (full bool) {
	var cached, dirty int64
	for _, p := range s.parts {
		c, d := p.sizes()
		cached, dirty = cached+c, dirty+d
	}
	if cached > s.cacheBytes {
		// Go well below the bound, so that the next slice need not do it again.
		share := 1 - 0.875*float64(s.cacheBytes)/float64(cached)
		for _, p := range s.parts {
			p.evict(share)
		}
	}
	return dirty > s.cacheBytes/2
}

// Flush returns every change since the last one. The store must have accepted
// them before the Set is used again.
func (s *Set) Flush() *Writes {
	s.Release()
	w := &Writes{}
	for _, p := range s.parts {
		p.flush(w)
	}
	return w
}

// Release closes the Set's iterators. They are opened again when needed.
func (s *Set) Release() {
	for _, c := range s.cursors {
		if c.iter != nil {
			s.fail(c.iter.Close())
			c.iter = nil
		}
	}
}

// A cursor is one shard's iterator, kept for a round because seeking an open
// iterator is several times cheaper than making one.
type cursor struct {
	set    *Set
	prefix []byte
	iter   *store.Iter
	key    []byte
}

func (s *Set) newCursor(prefix []byte) *cursor {
	c := &cursor{set: s, prefix: prefix}
	s.cursors = append(s.cursors, c)
	return c
}

func (c *cursor) open() bool {
	if c.iter == nil {
		var err error
		c.iter, err = c.set.src.Iter(c.prefix, store.After(c.prefix))
		c.set.fail(err)
	}
	return c.iter != nil
}

// empty reports whether the store is known to have nothing under the prefix.
func (c *cursor) empty() bool { return c.open() && !c.iter.First() && c.iter.Err() == nil }

// find returns the stored value of key, valid until the cursor is used again.
func (c *cursor) find(key []byte) (value []byte, ok bool) {
	if !c.open() {
		return nil, false
	}
	c.key = append(append(c.key[:0], c.prefix...), key...)
	if c.iter.Find(c.key) {
		return c.iter.Value(), true
	}
	c.set.fail(c.iter.Err())
	return nil, false
}
