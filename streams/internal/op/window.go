package op

import (
	"cmp"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// WindowKeys is the Keyer of a window, W, over a key, K. Windows sort by key,
// then start, then end, and hash as their keys do.
type WindowKeys[K, W any] struct {
	Inner state.Keyer[K]
	Make  func(k K, start, end int64) W
	Split func(W) (k K, start, end int64)
}

// Name implements state.Keyer.
func (w WindowKeys[K, W]) Name() string { return w.Inner.Name() }

// Windows implements state.Keyer.
func (w WindowKeys[K, W]) Windows() int { return w.Inner.Windows() + 1 }

// Shape implements state.Keyer.
func (w WindowKeys[K, W]) Shape() *shape.Shape { return w.Inner.Shape() }

// Key implements state.Keyer.
func (w WindowKeys[K, W]) Key(buffer []byte, window W) (state.Key, error) {
	k, start, end := w.Split(window)
	if end < start {
		return state.Key{}, errors.New("the window ends before it starts; give it both Start and End")
	}
	inner, err := w.Inner.Key(buffer, k)
	if err != nil {
		return state.Key{}, err
	}
	both := inner.Bytes
	key := windowKey(&both, inner, start, end)
	key.Bytes = both[:copy(both, key.Bytes)]
	return key, nil
}

// windowKey appends a window's key to arena, and returns it.
func windowKey(arena *[]byte, inner state.Key, start, end int64) state.Key {
	from := len(*arena)
	*arena = layout.AppendWindow(*arena, inner.Bytes, start, end)
	return state.Key{Bytes: (*arena)[from:], Hash: inner.Hash}
}

// Decode implements state.Keyer.
func (w WindowKeys[K, W]) Decode(stored []byte) (window W, _ state.Key, _ error) {
	inner, start, end, err := layout.CutWindow(stored)
	if err != nil {
		return window, state.Key{}, err
	}
	k, key, err := w.Inner.Decode(inner)
	return w.Make(k, start, end), state.Key{Bytes: stored, Hash: key.Hash}, err
}

// KeepForever is the retention of windows that never expire.
const KeepForever = layout.Forever

var errBeforeEpoch = errors.New("windows begin in 1970, and the record's time is earlier; shift it with a time extractor")

// windowed is the output side of a windowed aggregation: a table whose rows close
// as the clock passes them, and later expire.
//
// A closed window never changes, so closing can wait until the tasks have
// finished the slice, and is then put where it belongs in the output.
type windowed[W, A any] struct {
	out    *writer[W, A]
	site   *Site
	clock  *clock
	late   lateness
	retain int64
	// closing has each open window by the first time at which it is closed.
	closing, expiry *state.Schedule
	// closed, if set, is told of each window that closes.
	closed     func(window W)
	insertions []flow.Insertion[W, Change[A]]
}

func newWindowed[W, A any](site *Site, codecs Codecs[W, A], retain int64) *windowed[W, A] {
	return &windowed[W, A]{
		out: newWriter(site, codecs), site: site, clock: newClock(site), retain: retain,
		closing: site.Store.Schedule(layout.PartClosing), expiry: site.Store.Schedule(layout.PartExpiry),
	}
}

// finish closes and expires what the slice's clock has passed.
func (w *windowed[W, A]) finish(s *flow.Slice, work flow.Work) {
	w.late.report(w.site, nil)
	w.insertions = flow.Reuse(w.insertions)
	for _, d := range takeDue(w.closing, w.expiry, w.clock.now.Value, w.retain) {
		window, key, err := w.out.keys.Decode(d.Key)
		if err != nil {
			w.site.Store.Fail(err)
			return
		}
		cell := w.out.rows.Open(key)
		row, _ := w.out.rows.Read(cell)
		input, m := w.clock.cause(s, work, d.Due)
		e := flow.Event[W, Change[A]]{Meta: flow.At(m, row.Time), Key: window, Value: Change[A]{Kind: d.kind}}
		if d.kind == Expired {
			e.Tombstone, e.Value.Old, e.Value.HadOld = true, row, true
			w.out.rows.Apply(cell.Removal())
		} else if e.Value.New = row.Value; w.closed != nil {
			w.closed(window)
		}
		w.insertions = append(w.insertions, flow.Insertion[W, Change[A]]{Before: input, Event: e})
	}
	flow.Insert(w.out.stage, s, w.insertions)
	w.clock.wakeFor(s, min(w.closing.Next(), w.expiry.Next()))
}

// A due is a window that is Closed or Expired.
type due struct {
	state.Entry
	kind Kind
}

// takeDue returns what has become of windows by now, in order.
func takeDue(closing, expiry *state.Schedule, now, retain int64) (all []due) {
	for _, e := range closing.Take(now) {
		all = append(all, due{e, Closed})
		if retain != KeepForever {
			expiry.Add(e.Due+retain, e.Key)
		}
	}
	for _, e := range expiry.Take(now) {
		all = append(all, due{e, Expired})
	}
	slices.SortStableFunc(all, func(a, b due) int { return cmp.Compare(a.Due, b.Due) })
	return all
}

// A Windower decides which windows each record of its input changes. It is the
// half of a windowed aggregation that does not depend on the accumulator's type.
type Windower[W, V any] interface {
	// begin reads the slice, and advances the clock.
	begin(s *flow.Slice, c *clock) flow.Work
	// assign returns the open windows that input i changes, valid until the task's
	// next call, and whether it is late.
	assign(task, i int, now int64) (_ []target[W, V], late bool, _ error)
	// accept says that the input last assigned on the task has been folded in.
	accept(task int)
	// end follows the slice's last input.
	end(now int64)
}

// A target is a window, and what to fold into it.
type target[W, V any] struct {
	window W
	key    state.Key
	closes int64
	values []state.Row[V]
}

// AggregateWindows folds each record into the windows that a Windower gives it.
func AggregateWindows[W, V, A any](site *Site, windows Windower[W, V], codecs Codecs[W, A], retain int64,
	fold Fold[W, V, A],
) *Table[W, A] {
	w := newWindowed(site, codecs, retain)
	type pending struct {
		edit    state.Edit[A]
		was, is bool
	}
	site.Run = func(s *flow.Slice) {
		work := windows.begin(s, w.clock)
		w.late.begin(work.N)
		w.out.stage.Run(s, work, func(t *flow.Task[W, Change[A]], i int) error {
			m := work.Meta(i)
			if skips(t, &m) {
				return nil
			}
			targets, late, err := windows.assign(t.ID, i, w.clock.at[i])
			if w.late[i] = late; late || err != nil {
				return err
			}
			// Every window is folded before any is written, in case one fails.
			var few [4]pending
			all := few[:0]
			for j := range targets {
				to := &targets[j]
				cell := w.out.rows.Open(to.key)
				row, exists := w.out.rows.Read(cell)
				for _, v := range to.values {
					row.Time = folded(flow.At(m, v.Time), row, exists).Time
					if row.Value, exists = fold(to.window, v.Value, row.Value, exists); !exists {
						row.Value = *new(A)
					}
				}
				result := flow.At(m, row.Time)
				result.Tombstone = !exists
				edit, err := w.out.prepare(t, result, to.window, cell, row.Value)
				if err != nil {
					return err
				}
				all = append(all, pending{edit, cell.Live(), exists})
			}
			for j, p := range all {
				w.out.rows.Apply(p.edit)
				if p.is && !p.was {
					w.closing.Add(targets[j].closes, targets[j].key.Bytes)
				} else if p.was && !p.is {
					w.closing.Remove(targets[j].closes, targets[j].key.Bytes)
				}
			}
			windows.accept(t.ID)
			return nil
		})
		windows.end(w.clock.now.Value)
		w.finish(s, work)
	}
	return w.out.table()
}
