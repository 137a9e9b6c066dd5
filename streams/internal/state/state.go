// Package state is what operators remember: rows, sorted bytes, schedules and numbers, each
// behind a write-back cache that a round's commit empties. Every change goes into a [Journal],
// by which the work on one record can be undone.
//
// Reads return no errors. The first fault is kept in the Set, reads find nothing from then on,
// and the runtime throws the round away.
//
// A Set belongs to one goroutine. Queries read committed data, and touch no cache.
package state

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A Set is all the stores of one running application.
type Set struct {
	Journal Journal
	// OnFault is called with each fault.
	OnFault func(error)

	src        store.Source
	app        uint64
	cacheBytes int64

	parts     []part
	iterators []*iterator
	fault     error
	// cachedBytes is what all the caches hold, and dirtyBytes how much of that is not yet written.
	cachedBytes, dirtyBytes int64
	// coldBytes is the large values that the round has written to rows which are seldom used.
	coldBytes int64
}

// A part is one cache, over its own range of keys.
type part interface {
	// flush moves what is dirty into w.
	flush(w *Writes)
	// evict drops about the given share of what is cached, if that much is clean.
	evict(share float64)
}

// NewSet returns the state of the application with the given id.
func NewSet(src store.Source, app uint64, cacheBytes int64) *Set {
	return &Set{src: src, app: app, cacheBytes: cacheBytes, OnFault: func(error) {}}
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

// Name returns the store's.
func (s *Store) Name() string { return s.name }

// Prefix begins the store's keys. It must not be changed.
func (s *Store) Prefix() []byte { return slices.Clip(s.prefix) }

func (s *Store) partPrefix(part byte) []byte { return join(s.prefix, []byte{part}) }

// join returns a new slice with no spare room, so appending to it copies.
func join(prefix, key []byte) []byte { return slices.Clip(slices.Concat(prefix, key)) }

// Check records that what the store holds cannot be decoded or encoded, unless err is nil.
// It reports whether all is well.
func (s *Store) Check(err error) (ok bool) {
	if err != nil {
		s.set.fail(s.Unreadable(err))
	}
	return err == nil
}

// Unreadable explains the error of a codec that was given what the store holds.
func (s *Store) Unreadable(err error) error {
	return errs.New(errs.Invalid, "store %s does not fit its codecs: %w; if its types changed, reset the application",
		s.name, err)
}

func (s *Set) fail(err error) {
	if err != nil && s.fault == nil {
		s.fault = err
		s.OnFault(err)
	}
}

// Err returns the first fault. After one, nothing may be committed.
func (s *Set) Err() error { return s.fault }

// Charge counts memory that an operator holds until the next Flush.
func (s *Set) Charge(bytes int) { s.dirtyBytes += int64(bytes) }

// DirtyBytes returns about how much memory the changes since the last Flush take.
func (s *Set) DirtyBytes() int64 { return s.dirtyBytes }

// Full reports whether so much is dirty that the round should end.
func (s *Set) Full() bool { return s.dirtyBytes > s.cacheBytes/3 || s.coldBytes > maxColdBytes }

// maxColdBytes ends a round early that is unlikely to change its rows again. To go on would save no
// writes, and its commit would take several times its size in memory.
const maxColdBytes = 8 << 20

// Trim brings the caches within their bound, as far as clean rows allow. The RowIDs of clean
// rows are then no longer valid.
func (s *Set) Trim() {
	if s.cachedBytes > s.cacheBytes {
		s.evict()
	}
}

// evict goes well below the bound, so that the next record need not do it again.
func (s *Set) evict() {
	share := 1 - 0.875*float64(s.cacheBytes)/float64(s.cachedBytes)
	for _, p := range s.parts {
		p.evict(share)
	}
}

// Flush returns every change since the last one. They alias the caches, and the store must have accepted
// them before the Set is used again.
func (s *Set) Flush() *Writes {
	s.Release()
	w := &Writes{}
	for _, p := range s.parts {
		p.flush(w)
	}
	s.Journal.Reset()
	s.dirtyBytes, s.coldBytes = 0, 0
	return w
}

// Release closes the Set's iterators. They are opened again when needed.
func (s *Set) Release() {
	for _, it := range s.iterators {
		if it.iter != nil {
			s.fail(it.iter.Close())
			it.iter = nil
		}
	}
}

// An iterator reads one part. It is kept for a round, because seeking an open
// iterator is several times cheaper than making one.
type iterator struct {
	set    *Set
	prefix []byte
	iter   *store.Iter
	key    []byte
}

func (s *Set) newIterator(prefix []byte) *iterator {
	it := &iterator{set: s, prefix: prefix}
	s.iterators = append(s.iterators, it)
	return it
}

func (it *iterator) open() bool {
	if it.iter == nil {
		var err error
		it.iter, err = it.set.src.Iter(it.prefix, store.After(it.prefix))
		it.set.fail(err)
	}
	return it.iter != nil
}

// empty reports whether the store is known to have nothing under the prefix.
func (it *iterator) empty() bool { return it.open() && !it.iter.First() && it.iter.Err() == nil }

// find returns the stored value of key, valid until the iterator is used again.
func (it *iterator) find(key []byte) (value []byte, ok bool) {
	if !it.open() {
		return nil, false
	}
	it.key = append(append(it.key[:0], it.prefix...), key...)
	if it.iter.Find(it.key) {
		return it.iter.Value(), true
	}
	it.set.fail(it.iter.Err())
	return nil, false
}
