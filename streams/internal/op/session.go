package op

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// Sessions describe a session aggregation. Times are in milliseconds.
type Sessions[K, W, V, A any] struct {
	Keys               WindowKeys[K, W]
	Gap, Grace, Retain int64
	Add                Fold[K, V, A]
	Merge              func(k K, earlier, later A) A
}

type sessions[K, W, V, A any] struct {
	Sessions[K, W, V, A]
	windows *windowed[W, A]
	// open has the bounds of each key's sessions that have not been closed, by
	// start. There are few, since they are more than a gap apart.
	open *state.Rows[[]byte]
}

type bounds struct{ start, end int64 }

// AggregateSessions folds each key's records into sessions, which merge as records
// come to bridge them.
func AggregateSessions[K, W, V, A any](site *Site, in *flow.Pipe[K, V], codecs Codecs[W, A], spec Sessions[K, W, V, A],
) *Table[W, A] {
	w := &sessions[K, W, V, A]{spec, newWindowed(site, codecs, spec.Retain), state.NewRows(site.Store, layout.PartLeft, codec.Bytes())}
	w.windows.closed = w.forget
	tap := in.Tap()
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		work := byKey(events, w.Keys.Inner)
		w.windows.clock.advance(s, len(events), counts(events))
		w.windows.late.begin(len(events))
		w.windows.out.stage.Run(s, work, func(t *flow.Task[W, Change[A]], i int) (err error) {
			if !skips(t, &events[i].Meta) {
				w.windows.late[i], err = w.add(t, &events[i], w.windows.clock.at[i])
			}
			return err
		})
		w.windows.finish(s, work)
	}
	return w.windows.out.table()
}

// closes returns the first time at which a session is closed.
func (w *sessions[K, W, V, A]) closes(b bounds) int64 { return b.end + w.Gap + w.Grace + 1 }

func (w *sessions[K, W, V, A]) add(t *flow.Task[W, Change[A]], e *flow.Event[K, V], now int64) (late bool, _ error) {
	if e.Time < 0 {
		return false, errBeforeEpoch
	}
	key, err := encode(&t.Scratch, w.Keys.Inner, e.Key)
	if err != nil {
		return false, err
	}
	list := w.open.Open(key)
	merged := bounds{e.Time, e.Time}
	var joined, others []bounds
	for _, b := range w.list(list) {
		if now < w.closes(b) && b.start-w.Gap <= e.Time && e.Time <= b.end+w.Gap {
			joined, merged = append(joined, b), bounds{min(merged.start, b.start), max(merged.end, b.end)}
		} else {
			others = append(others, b)
		}
	}
	if now >= w.closes(merged) {
		return true, nil
	}

	var arena []byte
	keyOf := func(b bounds) state.Key { return windowKey(&arena, key, b.start, b.end) }
	edits, err := w.fold(t, e, joined, merged, keyOf)
	if err != nil {
		return false, err
	}
	for _, edit := range edits {
		w.windows.out.rows.Apply(edit)
	}
	if len(joined) == 1 && joined[0] == merged {
		return false, nil
	}
	for _, b := range joined {
		w.windows.closing.Remove(w.closes(b), keyOf(b).Bytes)
	}
	w.windows.closing.Add(w.closes(merged), keyOf(merged).Bytes)
	w.setList(list, append(others, merged))
	return false, nil
}

// fold emits the deletion of the joined sessions and the row of the merged one.
func (w *sessions[K, W, V, A]) fold(t *flow.Task[W, Change[A]], e *flow.Event[K, V], joined []bounds, merged bounds,
	keyOf func(bounds) state.Key,
) (edits []state.Edit[A], _ error) {
	var accumulator A
	for i, b := range joined {
		cell := w.windows.out.rows.Open(keyOf(b))
		if row, _ := w.windows.out.rows.Read(cell); i == 0 {
			accumulator = row.Value
		} else {
			accumulator = w.Merge(e.Key, accumulator, row.Value)
		}
		if b != merged {
			m := flow.At(e.Meta, b.end)
			m.Tombstone = true
			edit, _ := w.windows.out.prepare(t, m, w.Keys.Make(e.Key, b.start, b.end), cell, *new(A)) // a deletion cannot fail
			edits = append(edits, edit)
		}
	}
	accumulator, _ = w.Add(e.Key, e.Value, accumulator, len(joined) > 0)
	window := w.Keys.Make(e.Key, merged.start, merged.end)
	edit, err := w.windows.out.prepare(t, flow.At(e.Meta, merged.end), window, w.windows.out.rows.Open(keyOf(merged)), accumulator)
	return append(edits, edit), err
}

func (w *sessions[K, W, V, A]) forget(window W) {
	k, start, end := w.Keys.Split(window)
	key, _ := w.Keys.Inner.Key(nil, k) // it has been encoded before
	cell := w.open.Open(key)
	w.setList(cell, slices.DeleteFunc(w.list(cell), func(b bounds) bool { return b == bounds{start, end} }))
}

func (w *sessions[K, W, V, A]) list(cell *state.Cell[[]byte]) (list []bounds) {
	row, _ := w.open.Read(cell)
	for rest := row.Value; len(rest) > 0; {
		var b bounds
		var err error
		if rest, err = layout.CutInts(rest, &b.start, &b.end); err != nil {
			w.windows.site.Store.Fail(err)
		}
		list = append(list, b)
	}
	return list
}

func (w *sessions[K, W, V, A]) setList(cell *state.Cell[[]byte], list []bounds) {
	if len(list) == 0 {
		w.open.Apply(cell.Removal())
		return
	}
	slices.SortFunc(list, func(a, b bounds) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end)) })
	var encoded []byte
	for _, b := range list {
		encoded = layout.AppendInt(layout.AppendInt(encoded, b.start), b.end)
	}
	if err := w.open.Write(cell, state.Row[[]byte]{Value: encoded}); err != nil {
		w.windows.site.Store.Fail(err)
	}
}
