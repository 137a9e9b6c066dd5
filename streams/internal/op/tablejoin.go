package op

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A Joiner makes the result of a join from a record and, if found, its partner.
type Joiner[K, V, T, R any] func(k K, v V, partner T, found bool) R

// JoinTable joins each record with a row of a table, as the table stands at that
// record. lookupKey returns false for a record that matches nothing.
func JoinTable[K, V, TK, T, R any](site *Site, in *flow.Pipe[K, V], table *Table[TK, T], outer bool,
	lookupKey func(e *flow.Event[K, V]) (TK, bool), join Joiner[K, V, T, R],
) *flow.Pipe[K, R] {
	rows := table.Watch(true)
	tap, stage := in.Tap(), newStage[K, R](site)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		if len(events) > 0 {
			rows.Begin(s)
		}
		stage.Run(s, flow.Over(events), func(t *flow.Task[K, R], i int) (err error) {
			e := &events[i]
			var partner state.Row[T]
			var found bool
			if !e.Tombstone {
				if k, ok := lookupKey(e); ok {
					if partner, found, err = rows.Get(&t.Scratch, k, &e.Meta); err != nil {
						return err
					}
				}
			}
			switch {
			case found:
				t.Emit(e.Meta, e.Key, join(e.Key, e.Value, partner.Value, true))
			case outer && !e.Tombstone:
				t.Emit(e.Meta, e.Key, join(e.Key, e.Value, *new(T), false))
			default:
				t.Drop()
			}
			return nil
		})
	}
	return &stage.Out
}

// A Pairing makes a join's result from the sides that are there, or returns false
// if those make none. At least one is.
type Pairing[K, L, R, V any] func(k K, left L, hasLeft bool, right R, hasRight bool) (V, bool)

// joined is the output side of a join of two tables.
type joined[K, L, R, V any] struct {
	out     *writer[K, V]
	pairing Pairing[K, L, R, V]
}

// A half is one side of a join's row.
type half[V any] struct {
	state.Row[V]
	exists bool
}

// updates reports whether e changes a table whose old rows were asked for.
func updates[K, V any](e *flow.Event[K, Change[V]]) bool {
	return e.Value.Kind == Updated && (e.Value.HadOld || e.Value.Coalesced || !e.Tombstone)
}

func halfOf[K, V any](e *flow.Event[K, Change[V]]) half[V] {
	return half[V]{state.Row[V]{Value: e.Value.New, Time: e.Time}, !e.Tombstone}
}

func lookUp[K, V any](l Lookup[K, V], scratch *[]byte, k K, at *flow.Meta) (half[V], error) {
	row, ok, err := l.Get(scratch, k, at)
	if !ok {
		return half[V]{}, err
	}
	return half[V]{row, true}, nil
}

// set recomputes k's row for input i. If that fails the row is deleted, rather
// than left with what its sides used to give.
func (j joined[K, L, R, V]) set(t *flow.Task[K, Change[V]], i int, m flow.Meta, k K, left half[L], right half[R]) error {
	cell, err := j.out.open(t, k)
	if err != nil {
		return err
	}
	m = flow.At(m, m.Time)
	if left.exists {
		m.Time = max(m.Time, left.Time)
	}
	if right.exists {
		m.Time = max(m.Time, right.Time)
	}
	var written bool
	t.Try(i, m, func() error {
		if left.exists || right.exists {
			if value, ok := j.pairing(k, left.Value, left.exists, right.Value, right.exists); ok {
				err := j.out.write(t, m, k, cell, value)
				written = err == nil
				return err
			}
		}
		return nil
	})
	if m.Tombstone = true; !written && cell.Live() {
		return j.out.write(t, m, k, cell, *new(V))
	}
	return nil
}

// JoinTables keeps the join of two tables by key.
func JoinTables[K, L, R, V any](site *Site, left *Table[K, L], right *Table[K, R], codecs Codecs[K, V],
	pairing Pairing[K, L, R, V],
) *Table[K, V] {
	j := joined[K, L, R, V]{newWriter(site, codecs), pairing}
	in, lefts, rights := newPair(left.Changes, right.Changes), left.Watch(false), right.Watch(false)
	site.Run = func(s *flow.Slice) {
		work := readByKey(s, in, j.out.keys)
		if work.N > 0 {
			lefts.Begin(s)
			rights.Begin(s)
		}
		j.out.stage.Run(s, work, func(t *flow.Task[K, Change[V]], i int) error {
			if at := in.order[i]; at.right {
				e := &in.right[at.index]
				other, err := lookUp(lefts, &t.Scratch, e.Key, &e.Meta)
				if err != nil || !updates(e) {
					return err
				}
				return j.set(t, i, e.Meta, e.Key, other, halfOf(e))
			}
			e := &in.left[in.order[i].index]
			other, err := lookUp(rights, &t.Scratch, e.Key, &e.Meta)
			if err != nil || !updates(e) {
				return err
			}
			return j.set(t, i, e.Meta, e.Key, halfOf(e), other)
		})
	}
	return j.out.table()
}
