package streams

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/state"
)

// A State is what a query reads: an [*App], for its tables as of the latest
// durable round, or a [*View]. A processor reads its own stores with its [*Context].
type State interface {
	open() (_ *run.View, done func(), _ error)
}

// A View is all of an application's tables at one instant. It is valid until the
// function that was given it returns.
type View struct{ view *run.View }

// View calls read with the tables as of the latest durable round, and returns its
// error. The application carries on meanwhile.
func (a *App) View(read func(v *View) error) error {
	view, done, err := a.open()
	if err != nil {
		return err
	}
	defer done()
	if read == nil {
		return errs.New(errs.Invalid, "App.View needs a function to call")
	}
	return read(&View{view})
}

var errNoState = errs.New(errs.Invalid, "there is no application or view to query; check the error of Start")

func (a *App) open() (*run.View, func(), error) {
	if !a.started() {
		return nil, nil, errNoState
	}
	view, err := a.app.View()
	if err != nil {
		return nil, nil, err
	}
	return view, view.Close, nil
}

func (v *View) open() (*run.View, func(), error) {
	if v == nil || v.view == nil {
		return nil, nil, errNoState
	}
	return v.view, func() {}, nil
}

// query calls read with what a step yields.
func query[T any](from State, s step, read func(view *run.View, result T) error) error {
	if from == nil {
		return errNoState
	}
	view, done, err := from.open()
	if err != nil {
		return err
	}
	defer done()
	g, err := view.Graph(s.node)
	if err != nil {
		return err
	}
	return read(view, run.Result[T](g, s.node))
}

func storedKey[K any](keys state.Keyer[K], key K) ([]byte, error) {
	stored, err := keys.Key(nil, key)
	if err != nil {
		return nil, errs.New(errs.Invalid, "%w", err)
	}
	return stored.Bytes, nil
}

// Get returns a key's row, which belongs to the caller, and whether there is one.
//
//go:noinline
func (t KTable[K, V]) Get(from State, key K) (value V, ok bool, err error) {
	err = query(from, t.step, func(view *run.View, table *op.Table[K, V]) error {
		stored, err := storedKey(table.Keys, key)
		if err == nil {
			value, ok, err = table.Get(view, key, stored)
		}
		return err
	})
	return value, ok, err
}

// A Row is a key of a table with its value.
type Row[K, V any] struct {
	Key   K
	Value V
}

// All yields every row, as of one instant. Keys come in the order of their values: a
// struct by each field in turn, and a window by key and then time. A type that marshals
// itself, or has a codec of your own, sorts by what it writes. An error ends the loop.
//
//go:noinline
func (t KTable[K, V]) All(from State) iter.Seq2[Row[K, V], error] {
	return scan(t, from, everything[K])
}

// Range is All for the keys from lower up to, but not including, upper.
//
//go:noinline
func (t KTable[K, V]) Range(from State, lower, upper K) iter.Seq2[Row[K, V], error] {
	return scan(t, from, between(lower, upper))
}

// WindowsOf yields the windows of one key that start from earliest to latest, both
// included, in order. A zero time is no bound.
func WindowsOf[K, V any](t KTable[Windowed[K], V], from State, key K, earliest, latest time.Time,
) iter.Seq2[Row[Windowed[K], V], error] {
	return scan(t, from, starting(key, earliest, latest))
}

//go:noinline
func scan[K, V any](t KTable[K, V], from State, bounds keyRange[K]) iter.Seq2[Row[K, V], error] {
	return rows(func(visit func(K, V) bool) error {
		return query(from, t.step, func(view *run.View, table *op.Table[K, V]) error {
			lower, upper, err := bounds(table.Keys)
			if err != nil {
				return err
			}
			return table.Scan(view, lower, upper, visit)
		})
	})
}

//go:noinline
func rows[K, V any](scan func(visit func(K, V) bool) error) iter.Seq2[Row[K, V], error] {
	return func(yield func(Row[K, V], error) bool) {
		if err := scan(func(k K, v V) bool { return yield(Row[K, V]{k, v}, nil) }); err != nil {
			yield(Row[K, V]{}, err)
		}
	}
}

// A keyRange returns the stored bounds of a scan. A nil upper one is none.
type keyRange[K any] func(keys state.Keyer[K]) (lower, upper []byte, _ error)

func everything[K any](state.Keyer[K]) (lower, upper []byte, _ error) { return nil, nil, nil }

//go:noinline
func between[K any](lower, upper K) keyRange[K] {
	return func(keys state.Keyer[K]) ([]byte, []byte, error) {
		from, lowerErr := storedKey(keys, lower)
		to, upperErr := storedKey(keys, upper)
		return from, append([]byte{}, to...), errors.Join(lowerErr, upperErr)
	}
}

func starting[K any](key K, earliest, latest time.Time) keyRange[Windowed[K]] {
	return func(keys state.Keyer[Windowed[K]]) (lower, upper []byte, _ error) {
		windows, ok := keys.(op.WindowKeys[K, Windowed[K]])
		if !ok {
			return nil, nil, errs.New(errs.Invalid,
				"this table's keys are stored by codec %s, not by key and time; query the aggregation itself", keys.Name())
		}
		inner, err := storedKey(windows.Inner, key)
		prefix := layout.AppendKey(nil, inner)
		lower = prefix
		upper = store.After(prefix)
		if !earliest.IsZero() {
			lower = layout.AppendInt(slices.Clone(prefix), earliest.UnixMilli())
		}
		if !latest.IsZero() {
			upper = store.After(layout.AppendInt(slices.Clone(prefix), latest.UnixMilli()))
		}
		return lower, upper, err
	}
}
