package store

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// A Body names the end of a bulk key's value, where Store.Ingest has written that. The zero value names none.
//
// The key itself then has a pointer to the body, and the rest of the value. Readers see nothing
// of that, since an Iter joins the two. But whoever deletes or overwrites the key must delete its body.
type Body = rawfile.Body

// BodyPrefix is the first byte of the keys of bodies. Their group follows it, in 8 bytes.
const BodyPrefix = rawfile.BodyPrefix

// A joiner is an iterator that gives a bulk key its whole value. It reads the body from the
// same view of the store as the pointer, so no deletion can come between the two.
type joiner struct {
	iterator
	store  *Store
	bodies iterator // nil until the first pointer
	joined *[]byte  // the memory of the latest value with a body
	body   Body     // of the latest value
	err    error
}

var joinBuffers pool.Of[[]byte]

func (s *Store) iterOver(keys iterator) *Iter {
	it := &Iter{store: s, joiner: joiner{iterator: keys, store: s}}
	it.iter = &it.joiner
	return it
}

func (j *joiner) ValueAndErr() ([]byte, error) {
	stored, err := j.iterator.ValueAndErr()
	head, body := rawfile.SplitPointer(stored)
	if body.IsZero() || !j.store.opts.Bulk.has(j.Key()) {
		j.body = Body{}
		return stored, err
	}
	j.body = body
	rest, err := readBody(j, body)
	if err != nil {
		j.err = err
		return nil, err
	}
	*j.joined = append(append((*j.joined)[:0], head...), rest...)
	return *j.joined, nil
}

// readBody returns memory that is valid until its next call.
func readBody(j *joiner, body Body) ([]byte, error) {
	if j.bodies == nil {
		clone, err := j.iterator.(*pebble.Iterator).Clone(pebble.CloneOptions{})
		if err != nil {
			return nil, err
		}
		j.bodies = clone
		j.joined = joinBuffers.Get()
	}
	// With bounds this tight, Pebble reads no block but the body's own.
	upper := append(body.Key(), 0)
	j.bodies.SetBounds(upper[:len(upper)-1], upper)
	if j.bodies.First() {
		return j.bodies.ValueAndErr()
	}
	if err := j.bodies.Error(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("no table has the value of the key %x: %w", j.Key(), pebble.ErrCorruption)
}

func (j *joiner) Error() error { return cmp.Or(j.err, j.iterator.Error()) }

func (j *joiner) Close() error {
	const maxPooledBytes = 1 << 20
	if j.bodies != nil {
		_ = j.bodies.Close() // its error is in j.err
		if cap(*j.joined) <= maxPooledBytes {
			joinBuffers.Put(j.joined)
		}
	}
	return cmp.Or(j.err, j.iterator.Close())
}

// ScanWithBodies is Scan for a caller that may delete the keys. It also gives each value's body.
func ScanWithBodies(src Source, lower, upper []byte, visit func(key, value []byte, body Body) error) error {
	var scanning *Iter
	first := func(it *Iter) bool {
		scanning = it
		return it.First()
	}
	return scan(src, lower, upper, first, (*Iter).Next, func(key, value []byte) error {
		return visit(key, value, scanning.joiner.body)
	})
}

// unjoined is a Source whose values are as they are stored, with their pointers.
type unjoined struct{ Source }

func (u unjoined) Iter(lower, upper []byte) (*Iter, error) {
	it, err := u.Source.Iter(lower, upper)
	if err == nil {
		it.iter = it.joiner.iterator
	}
	return it, err
}

// DeleteBodies removes bodies. It does best if neighbours are given in order.
func (w *Writer) DeleteBodies(bodies []Body) {
	const minRange = 8 // a range lets Pebble drop a table unread, but many small ones slow reads down
	for len(bodies) > 0 {
		n := 1
		for n < len(bodies) && bodies[n] == bodies[n-1].Next() {
			n++
		}
		if n >= minRange {
			w.DeleteRange(bodies[0].Key(), bodies[n-1].Next().Key())
		} else {
			for _, body := range bodies[:n] {
				w.Delete(body.Key())
			}
		}
		bodies = bodies[n:]
	}
}

// holdsBulkData reports whether key is a bulk key or that of a body.
func (b BulkKeys) holdsBulkData(key []byte) bool {
	return b.has(key) || len(b.Prefix) > 0 && rawfile.Bodies.Has(key)
}

// isolateBodies adds to a policy that the bodies of each group have tables to themselves. A new
// ingest then overlaps no table, so it goes to the last level, and no compaction rewrites it.
func isolateBodies(policy pebble.SpanPolicyFunc) pebble.SpanPolicyFunc {
	return func(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
		if rawfile.Bodies.Has(start) {
			return pebble.SpanPolicy{}, After(start[:min(len(start), rawfile.BodyGroupLen)]), nil
		}
		return policy(start)
	}
}

// verifyBodies checks that the bodies which commits have taken are exactly those that bulk keys point to.
func (s *Store) verifyBodies(ctx context.Context) error {
	snapshot, err := s.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	open, err := s.readOpenIngests(snapshot)
	if err != nil || open.next == firstIngest {
		return err
	}
	var stored, needed bodySet
	err = Walk(ctx, snapshot, rawfile.Bodies.Lower, rawfile.Bodies.Upper, func(key, _ []byte) error {
		if body, _ := rawfile.ParseBody(key); !open.has(body.Ingest) {
			stored.add(body)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = Walk(ctx, unjoined{snapshot}, s.opts.Bulk.Prefix, After(s.opts.Bulk.Prefix), func(_, value []byte) error {
		if _, body := rawfile.SplitPointer(value); !body.IsZero() {
			needed.add(body)
		}
		return nil
	})
	if err == nil && stored != needed {
		return errs.New(errs.Corrupt, "%s has %d values in ingested tables, which do not match the %d keys that point there; %s",
			s.dir.Path, stored.count, needed.count, WayOut)
	}
	return err
}

// A bodySet compares two sets of bodies that come in different orders.
type bodySet struct{ count, sum uint64 }

var bodySeed = maphash.MakeSeed()

func (s *bodySet) add(body Body) {
	s.count++
	s.sum += maphash.Comparable(bodySeed, body)
}
