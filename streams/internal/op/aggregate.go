package op

import (
	"bytes"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A Fold adds a value to an accumulator, which is zero unless it exists. It may
// change the accumulator in place. Returning false deletes the row.
type Fold[K, V, A any] func(k K, v V, accumulator A, exists bool) (_ A, keep bool)

// skips reports, and counts, an event that aggregations and joins have no use for.
func skips[K, V any](t *flow.Task[K, V], m *flow.Meta) bool {
	if m.NoKey || m.Tombstone {
		t.Drop()
		return true
	}
	return false
}

// folded returns the Meta of a row that a record stamped m.Time was folded into.
func folded[A any](m flow.Meta, before state.Row[A], existed bool) flow.Meta {
	if existed {
		return flow.At(m, max(m.Time, before.Time))
	}
	return flow.At(m, m.Time)
}

// Aggregate folds each key's values into a row.
func Aggregate[K, V, A any](site *Site, in *flow.Pipe[K, V], codecs Codecs[K, A], fold Fold[K, V, A]) *Table[K, A] {
	tap, w := in.Tap(), newWriter(site, codecs)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		w.stage.Run(s, byKey(events, w.keys), func(t *flow.Task[K, Change[A]], i int) error {
			e := &events[i]
			if skips(t, &e.Meta) {
				return nil
			}
			cell, err := w.open(t, e.Key)
			if err != nil {
				return err
			}
			row, exists := w.rows.Read(cell)
			value, keep := fold(e.Key, e.Value, row.Value, exists)
			m := folded(e.Meta, row, exists)
			m.Tombstone = !keep
			return w.write(t, m, e.Key, cell, value)
		})
	}
	return w.table()
}

// A Move is a row's old value leaving a group, its new value entering, or both.
type Move[V any] struct {
	Old, New       V
	Leaves, Enters bool
}

// Regroup turns a table's updates into moves, one for each group touched.
func Regroup[K, V, G any](site *Site, in *Table[K, V], keys state.Keyer[G], group func(K, V) G) *flow.Pipe[G, Move[V]] {
	in.NeedOld()
	groupOf := func(k K, v V) (G, bool) { return group(k, v), true }
	tap, stage := in.Changes.Tap(), newStage[G, Move[V]](site)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		stage.Run(s, flow.Over(events), func(t *flow.Task[G, Move[V]], i int) (err error) {
			e := &events[i]
			if e.Value.Kind != Updated {
				return nil
			}
			var from, to G
			move := Move[V]{Old: e.Value.Old.Value, New: e.Value.New}
			if e.Value.HadOld {
				from, move.Leaves, _ = try(groupOf, e.Key, move.Old)
			}
			if !e.Tombstone {
				if to, move.Enters, err = try(groupOf, e.Key, move.New); err != nil {
					t.Report(i, e.Meta, err)
				}
			}
			m := flow.At(e.Meta, e.Time)
			if move.Leaves && (!move.Enters || !sameKey(&t.Scratch, keys, from, to)) {
				t.Emit(m, from, Move[V]{Old: move.Old, Leaves: true})
				move.Leaves = false
			}
			if move.Enters {
				t.Emit(m, to, move)
			}
			return nil
		})
	}
	return &stage.Out
}

// sameKey leaves a key that cannot be encoded for the next step to report.
func sameKey[K any](scratch *[]byte, keys state.Keyer[K], a, b K) bool {
	first, errA := encode(scratch, keys, a)
	second, errB := keys.Key(first.Bytes[len(first.Bytes):], b)
	return errA == nil && errB == nil && bytes.Equal(first.Bytes, second.Bytes)
}

// AggregateMoves keeps a row for each group that has ever had a member.
func AggregateMoves[K, V, A any](site *Site, in *flow.Pipe[K, Move[V]], codecs Codecs[K, A],
	add, subtract Fold[K, V, A],
) *Table[K, A] {
	tap, w := in.Tap(), newWriter(site, codecs)
	apply := func(t *flow.Task[K, Change[A]], e *flow.Event[K, Move[V]], leaves, enters bool) error {
		cell, err := w.open(t, e.Key)
		if err != nil {
			return err
		}
		row, existed := w.rows.Read(cell)
		value, exists := row.Value, existed
		// A store that was started empty has groups that it never added to.
		if leaves && exists {
			value, exists = subtract(e.Key, e.Value.Old, value, exists)
		}
		if enters {
			value, exists = add(e.Key, e.Value.New, value, exists)
		}
		m := folded(e.Meta, row, existed)
		m.Tombstone = !exists
		return w.write(t, m, e.Key, cell, value)
	}
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		w.stage.Run(s, byKey(events, w.keys), func(t *flow.Task[K, Change[A]], i int) error {
			e := &events[i]
			move := &e.Value
			if t.Try(i, e.Meta, func() error { return apply(t, e, move.Leaves, move.Enters) }) || !move.Leaves || !move.Enters {
				return nil
			}
			// A value that cannot be added, or taken back, must not cost the other its turn.
			if t.Attempt(func() error { return apply(t, e, true, false) }) != nil {
				_ = t.Attempt(func() error { return apply(t, e, false, true) }) // the input has been reported
			}
			return nil
		})
	}
	return w.table()
}
