package op

import (
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A Change is the value of an event on a table's pipe. The event is a Tombstone
// if there is no row afterwards.
type Change[V any] struct {
	New V
	// Old is the row before. It is filled in only after NeedOld.
	Old    state.Row[V]
	HadOld bool
	Kind   Kind
	// Coalesced says that there were updates between Old and New. They were not
	// forwarded, but look-ups may have seen them.
	Coalesced bool
	// Serial, unless it is zero, tells the row from the table's others in this round.
	Serial state.Serial
}

// A Kind says what happened to a row.
type Kind uint8

const (
	// Updated is a write or a delete.
	Updated Kind = iota
	// Closed says that New is a window's final value. The row does not change.
	Closed
	// Expired says that retention removed the row. It is no update, and matters
	// only to the look-ups of the table that held the row.
	Expired
)

// A Table is a pipe of changes, and ways to read the rows that result.
type Table[K, V any] struct {
	Changes *flow.Pipe[K, Change[V]]
	Keys    state.Keyer[K]
	// NeedOld asks for Change.Old. Call it before the first slice.
	NeedOld func()
	// Watch returns a way for a later step to look rows up. With byTime, a versioned
	// table gives the version at the time of the event that asks.
	Watch func(byTime bool) Lookup[K, V]
	// Get and Scan read committed rows. Any goroutine may call them.
	Get  func(src store.Source, k K, key []byte) (V, bool, error)
	Scan func(src store.Source, lower, upper []byte, visit func(K, V) bool) error
}

// Codecs say how a table is stored.
type Codecs[K, V any] struct {
	Keys  state.Keyer[K]
	Value codec.Codec[V]
}

// A writer is the output side of an operator that keeps a table in its store.
type writer[K, V any] struct {
	stage   *flow.Stage[K, Change[V]]
	keys    state.Keyer[K]
	rows    *state.Rows[V]
	reader  state.Reader[K, V]
	needOld bool
}

func newWriter[K, V any](site *Site, codecs Codecs[K, V]) *writer[K, V] {
	return &writer[K, V]{
		stage: newStage[K, Change[V]](site), keys: codecs.Keys, rows: state.NewRows(site.Store, layout.PartRows, codecs.Value),
		reader: state.Reader[K, V]{Store: site.Store, Keys: codecs.Keys, Values: codecs.Value},
	}
}

//go:noinline
func (w *writer[K, V]) table() *Table[K, V] {
	return &Table[K, V]{
		Changes: &w.stage.Out,
		Keys:    w.keys,
		NeedOld: func() { w.needOld = true },
		Watch:   func(bool) Lookup[K, V] { return w.watch() },
		Get:     func(src store.Source, _ K, key []byte) (V, bool, error) { return w.reader.Get(w.rows.In(src), key) },
		Scan: func(src store.Source, lower, upper []byte, visit func(K, V) bool) error {
			return w.reader.Scan(w.rows.In(src), lower, upper, visit)
		},
	}
}

// open returns k's cell.
func (w *writer[K, V]) open(t *flow.Task[K, Change[V]], k K) (*state.Cell[V], error) {
	key, err := encode(&t.Scratch, w.keys, k)
	if err != nil {
		return nil, err
	}
	return w.rows.Open(key), nil
}

// prepare emits the change that gives a cell the value, or no row if m is a
// tombstone, and returns the edit that the caller must apply.
func (w *writer[K, V]) prepare(t *flow.Task[K, Change[V]], m flow.Meta, k K, cell *state.Cell[V], value V,
) (state.Edit[V], error) {
	change := Change[V]{Serial: cell.Serial()}
	if w.needOld {
		change.Old, change.HadOld = w.rows.Read(cell)
	}
	if m.Tombstone {
		if cell.Live() {
			t.Emit(m, k, change)
		}
		return cell.Removal(), nil
	}
	edit, err := w.rows.Prepare(cell, state.Row[V]{Value: value, Time: m.Time})
	// Those who look rows up, or take old ones back, get a row now from its change and
	// now from the store, so the two must be alike even if the codec loses something.
	if change.New = value; w.needOld && err == nil {
		change.New, err = w.rows.Stored(edit)
	}
	t.Emit(m, k, change)
	return edit, err
}

// write is prepare for an input that changes one row.
func (w *writer[K, V]) write(t *flow.Task[K, Change[V]], m flow.Meta, k K, cell *state.Cell[V], value V) error {
	edit, err := w.prepare(t, m, k, cell, value)
	if err == nil {
		w.rows.Apply(edit)
	}
	return err
}

// ToTable keeps each key's latest value.
func ToTable[K, V any](site *Site, in *flow.Pipe[K, V], codecs Codecs[K, V]) *Table[K, V] {
	tap, w := in.Tap(), newWriter(site, codecs)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		w.stage.Run(s, byKey(events, w.keys), func(t *flow.Task[K, Change[V]], i int) error {
			e := &events[i]
			if e.NoKey {
				t.Drop()
				return nil
			}
			cell, err := w.open(t, e.Key)
			if err != nil {
				return err
			}
			return w.write(t, e.Meta, e.Key, cell, e.Value)
		})
	}
	return w.table()
}

// ToStream yields the table's changes of one kind as records.
func ToStream[K, V any](site *Site, in *Table[K, V], kind Kind) *flow.Pipe[K, V] {
	return Each(site, in.Changes, func(out *flow.Task[K, V], e *flow.Event[K, Change[V]]) error {
		if e.Value.Kind == kind {
			out.Emit(e.Meta, e.Key, e.Value.New)
		}
		return nil
	})
}
