package streams

import (
	"iter"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A State is what a query reads: an [*App], for its tables as of the latest
// durable round, or a [*View]. A processor reads its own stores with its [*Context].
type State interface {
	// open is a run.Opener.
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
	return v.view, nil, nil
}

// A rowSource is a table or a processor's store, without its types.
type rowSource struct {
	step    step
	isStore bool
}

//go:noinline
func (h *handle) rows() rowSource { return rowSource{step: h.orZero().step} }

// read calls f with a query of the rows as from sees them.
func (r rowSource) read(from State, f func(*op.Query) error) error {
	if in, ok := from.(Scope); ok && r.isStore {
		owned, _, err := r.step.ownedIn(in)
		if err != nil {
			return err
		}
		return f(owned.Store.OwnQuery())
	}
	return withView(from, func(view *run.View) error {
		q, err := view.Query(r.step.node)
		if err != nil {
			return err
		}
		return f(q)
	})
}

func withView(from State, read func(*run.View) error) error {
	if from == nil {
		return errNoState
	}
	view, done, err := from.open()
	if err != nil {
		return err
	}
	if done != nil {
		defer done()
	}
	return read(view)
}

func storedKey(keys *state.Keys, key untyped.Ref) ([]byte, error) {
	stored, err := keys.Append([]byte{}, key)
	if err != nil {
		return nil, errs.New(errs.Invalid, "%w", err)
	}
	return stored, nil
}

// get sets a variable to a key's value, if it has one.
func (r rowSource) get(from State, key, into untyped.Ref) (ok bool, err error) {
	err = r.read(from, func(q *op.Query) error {
		stored, err := storedKey(q.Keys, key)
		if err == nil {
			ok, err = q.Get(key, stored, into)
		}
		return err
	})
	return ok, err
}

// Get returns a key's row, which belongs to the caller, and whether there is one.
//
//go:noinline
func (t KTable[K, V]) Get(from State, key K) (value V, ok bool, err error) {
	ok, err = t.h.rows().get(from, untyped.To(&key), untyped.To(&value))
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
// Erase waits for a long loop, as it does for a [View]. See [Scan] for one that holds nothing up.
//
//go:noinline
func (t KTable[K, V]) All(from State) iter.Seq2[Row[K, V], error] {
	return rows[K, V](t.h.rows(), from, everything)
}

// Range is All for the keys from lower up to, but not including, upper.
//
//go:noinline
func (t KTable[K, V]) Range(from State, lower, upper K) iter.Seq2[Row[K, V], error] {
	return rows[K, V](t.h.rows(), from, between(untyped.To(&lower), untyped.To(&upper)))
}

// WindowsOf yields the windows of one key that start from earliest to latest, both
// included, in order. A zero time is no bound.
func WindowsOf[K, V any](t KTable[Windowed[K], V], from State, key K, earliest, latest time.Time,
) iter.Seq2[Row[Windowed[K], V], error] {
	return rows[Windowed[K], V](t.h.rows(), from, starting(untyped.To(&key), earliest, latest))
}

//go:noinline
func rows[K, V any](source rowSource, from State, bounds keyRange) iter.Seq2[Row[K, V], error] {
	return yieldRows[K, V](source.scan(from, bounds))
}

// A rowScan visits rows until visit returns false.
type rowScan func(visit func(k, v untyped.Ref) bool) error

//go:noinline
func yieldRows[K, V any](scan rowScan) iter.Seq2[Row[K, V], error] {
	return func(yield func(Row[K, V], error) bool) {
		err := scan(func(k, v untyped.Ref) bool {
			return yield(Row[K, V]{*untyped.As[K](k), *untyped.As[V](v)}, nil)
		})
		if err != nil {
			yield(Row[K, V]{}, err)
		}
	}
}

//go:noinline
func (r rowSource) scan(from State, bounds keyRange) rowScan {
	if _, isOwn := from.(Scope); !isOwn || !r.isStore {
		return search{Search: run.Search{Node: r.step.node, Keys: bounds, OneInstant: true}}.scan(from)
	}
	return func(visit func(k, v untyped.Ref) bool) error {
		return r.read(from, func(q *op.Query) error {
			keys, err := bounds(q.Keys)
			if err != nil {
				return err
			}
			return q.Scan(keys.Lower, keys.Upper, visit)
		})
	}
}

// A keyRange returns the stored keys of a scan.
type keyRange func(keys *state.Keys) (layout.KeyRange, error)

func everything(*state.Keys) (layout.KeyRange, error) { return layout.KeyRange{}, nil }

//go:noinline
func between(lower, upper untyped.Ref) keyRange {
	return (&selection{from: lower, below: upper}).keys
}

//go:noinline
func starting(key untyped.Ref, earliest, latest time.Time) keyRange {
	return func(keys *state.Keys) (layout.KeyRange, error) {
		if keys.Inner == nil {
			return layout.KeyRange{}, errs.New(errs.Invalid,
				"this table's keys are stored by codec %s, not by key and time; query the aggregation itself", keys.Codec.Name)
		}
		inner, err := storedKey(keys.Inner, key)
		prefix := slices.Clip(layout.AppendKey(nil, inner))
		windows := layout.WithPrefix(prefix)
		if !earliest.IsZero() {
			windows.Lower = layout.AppendInt(prefix, earliest.UnixMilli())
		}
		if !latest.IsZero() {
			windows.Upper = store.After(layout.AppendInt(prefix, latest.UnixMilli()))
		}
		return windows, err
	}
}
