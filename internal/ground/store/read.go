package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// A Source is the store as it is now, or a Snapshot of it. The store as it is
// now includes commits that are not yet durable, so whoever reads it for a user
// must stop at a visible bound.
type Source interface {
	// Iter returns an iterator over the keys from lower up to, but not
	// including, upper. It keeps both slices.
	Iter(lower, upper []byte) (*Iter, error)
}

// An Iter walks keys in order. It makes the store's Close wait, and keeps deleted
// data on disk, so it must be closed soon. A move that returns false may have
// failed, in which case Err and Close return the error.
type Iter struct {
	store  *Store
	iter   iterator
	joiner joiner // what iter points to
}

// Iter implements Source.
func (s *Store) Iter(lower, upper []byte) (*Iter, error) { return s.newIter(nil, lower, upper) }

// newIter reads a snapshot or, if that is nil, the store as it is now.
func (s *Store) newIter(reader opaque, lower, upper []byte) (*Iter, error) {
	if err := s.calls.enter(); err != nil {
		return nil, err
	}
	if reader == nil {
		reader = s.db
	}
	iter, err := reader.(pebble.Reader).NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper, UseL6Filters: true})
	if err != nil {
		s.calls.leave()
		return nil, s.dir.ReadError(err)
	}
	return s.iterOver(iter), nil
}

// First moves to the first key.
func (it *Iter) First() bool { return it.iter.First() }

// Last moves to the last key.
func (it *Iter) Last() bool { return it.iter.Last() }

// Next moves to the next key.
func (it *Iter) Next() bool { return it.iter.Next() }

// Prev moves to the key before.
func (it *Iter) Prev() bool { return it.iter.Prev() }

// Find moves to exactly key. It uses the bloom filters.
func (it *Iter) Find(key []byte) bool { return it.iter.SeekPrefixGE(key) }

// SetBounds changes the range, and leaves the iterator without a position.
func (it *Iter) SetBounds(lower, upper []byte) { it.iter.SetBounds(lower, upper) }

// Key is valid until the next move.
func (it *Iter) Key() []byte { return it.iter.Key() }

// Value is valid until the next move. A value that only a snapshot still sees may take
// another read. If that fails, Value returns nil, and Err and Close return the error.
func (it *Iter) Value() []byte {
	value, _ := it.iter.ValueAndErr()
	return value
}

// Err returns the error of the last move. A seek clears it.
func (it *Iter) Err() error { return it.store.dir.ReadError(it.iter.Error()) }

// Close releases the iterator, and returns the error of its last move.
func (it *Iter) Close() error {
	defer it.store.calls.leave()
	return it.store.dir.ReadError(it.iter.Close())
}

// Get returns a copy of key's value.
func (s *Store) Get(key []byte) (value []byte, ok bool, err error) { return Get(s, key) }

// Get returns a copy of key's value in src.
func Get(src Source, key []byte) (value []byte, ok bool, err error) {
	it, err := src.Iter(nil, nil)
	if err != nil {
		return nil, false, err
	}
	ok = it.Find(key)
	if ok {
		value = bytes.Clone(it.Value())
	}
	if err := it.Close(); err != nil {
		return nil, false, err
	}
	return value, ok, nil
}

// GetEach calls visit with the index and the value of each of the keys that src has after a prefix, until
// visit returns false. The value is valid during the call. It is for keys that are likely to be there, and
// does without the bloom filters: where those outgrow the cache, reading one costs far more than it saves.
func GetEach(src Source, prefix []byte, keys [][]byte, visit func(index int, value []byte) bool) (err error) {
	if len(keys) == 0 {
		return nil
	}
	it, err := src.Iter(prefix, After(prefix))
	if err != nil {
		return err
	}
	defer func() { err = it.Close() }()
	var whole []byte
	for i, key := range keys {
		whole = append(append(append(whole[:0], prefix...), key...), 0)
		it.SetBounds(whole[:len(whole)-1], whole) // it copies them
		found := it.First()
		var value []byte
		if found {
			value = it.Value()
		}
		if it.iter.Error() != nil || found && !visit(i, value) {
			break
		}
	}
	return nil
}

// Stop ends a Scan early, without an error.
var Stop = errors.New("stop the scan") //nolint:staticcheck // a signal like fs.SkipAll, not a failure

// Scan calls visit for each key from lower up to, but not including, upper,
// until it returns an error. The slices are valid during the call.
func Scan(src Source, lower, upper []byte, visit func(key, value []byte) error) error {
	return scan(src, lower, upper, (*Iter).First, (*Iter).Next, visit)
}

// ScanReverse is Scan from the last key to the first.
func ScanReverse(src Source, lower, upper []byte, visit func(key, value []byte) error) error {
	return scan(src, lower, upper, (*Iter).Last, (*Iter).Prev, visit)
}

func scan(src Source, lower, upper []byte, begin, advance func(*Iter) bool, visit func(key, value []byte) error) (err error) {
	it, err := src.Iter(lower, upper)
	if err != nil {
		return err
	}
	defer func() { // an iterator that a panic left open would keep the store from closing
		if closeErr := it.Close(); err == nil || errors.Is(err, Stop) {
			err = closeErr
		}
	}()
	for ok := begin(it); ok; ok = advance(it) {
		key := it.Key()
		value := it.Value()
		if it.iter.Error() != nil {
			break
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// Walk is Scan for a range of any size. It stops when ctx ends or the store closes,
// and takes a new iterator now and then, so src should be a snapshot.
func Walk(ctx context.Context, src Source, lower, upper []byte, visit func(key, value []byte) error) error {
	const bytesPerIterator = 4 << 20
	for more := true; more; {
		if err := ctx.Err(); err != nil {
			return err
		}
		size := 0
		more = false
		err := Scan(src, lower, upper, func(key, value []byte) error {
			if size >= bytesPerIterator {
				lower = bytes.Clone(key)
				more = true
				return Stop
			}
			size += len(key) + len(value)
			return visit(key, value)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ScanPrefix is Scan over the keys that begin with prefix.
func ScanPrefix(src Source, prefix []byte, visit func(key, value []byte) error) error {
	return Scan(src, prefix, After(prefix), visit)
}

// A Snapshot is the store at one commit. It keeps deleted data on disk until
// it is closed, but the store's Close does not wait for it.
type Snapshot struct {
	store *Store
	snap  opaque
}

// Snapshot captures every commit accepted so far.
func (s *Store) Snapshot() (*Snapshot, error) {
	if err := s.calls.enter(); err != nil {
		return nil, err
	}
	defer s.calls.leave()
	snapshot := &Snapshot{store: s, snap: dbOf(s).NewSnapshot()}
	s.snapshots.Store(snapshot, nil)
	return snapshot, nil
}

// DurableSnapshot is Snapshot, but returns only once all that it holds is visible.
func (s *Store) DurableSnapshot(ctx context.Context) (*Snapshot, error) {
	if err := s.lockCommits(ctx); err != nil {
		return nil, err
	}
	snapshot, err := s.Snapshot()
	newest := s.accepted
	s.unlockCommits()
	if err != nil {
		return nil, err
	}
	if err := s.awaitVisible(ctx, newest); err != nil {
		snapshot.Close()
		return nil, err
	}
	return snapshot, nil
}

// Iter implements Source. It must not be called after Close.
func (s *Snapshot) Iter(lower, upper []byte) (*Iter, error) {
	return s.store.newIter(s.snap, lower, upper)
}

// Close releases the snapshot. Closing again does nothing.
func (s *Snapshot) Close() {
	if s.store.calls.enter() != nil {
		return // the store's Close releases it
	}
	defer s.store.calls.leave()
	if _, open := s.store.snapshots.LoadAndDelete(s); open {
		_ = s.snap.Close() // never fails
	}
}
