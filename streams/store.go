package streams

import (
	"iter"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/state"
)

// A Store is a [KeyValueStore], a [WindowStore] or a [SessionStore].
type Store interface{ declared() step }

// A KeyValueStore is state that one processor reads and writes. Reads take the
// processor's [*Context], and then see its own writes; or an [*App] or a [*View],
// from anywhere. What is read belongs to the caller.
type KeyValueStore[K, V any] struct {
	step   step
	codecs op.Codecs[K, V]
}

func (s KeyValueStore[K, V]) declared() step { return s.step }

// NewKeyValueStore declares a store. Give it to a processor with [Uses].
func NewKeyValueStore[K, V any](t *Topology, name string, opts ...Option) KeyValueStore[K, V] {
	o := t.add("store "+name).takes(opts, tableOptions...)
	return newStore(o.step, keepsTable[K, V](o, name, layout.Settings{Kind: layout.KindKeyValueStore}, keysBy[K](nil), nil), op.KeepForever)
}

func newStore[K, V any](s step, codecs op.Codecs[K, V], retain int64) KeyValueStore[K, V] {
	yields(s, func(_ *run.Graph, site *op.Site) *op.KeyValues { return op.NewKeyValues(site, retain) })
	return KeyValueStore[K, V]{step: s, codecs: codecs}
}

// read calls f with the store's rows as from sees them.
func (s KeyValueStore[K, V]) read(from State, f func(state.Reader[K, V], state.Ordered) error) error {
	reader := func(kv *op.KeyValues) state.Reader[K, V] {
		return state.Reader[K, V]{Store: kv.Store, Keys: s.codecs.Keys, Values: s.codecs.Value}
	}
	if in, ok := from.(Scope); ok {
		kv, _, err := owned[*op.KeyValues](in, s.step)
		if err != nil {
			return err
		}
		return f(reader(kv), kv.Rows)
	}
	return query(from, s.step, func(view *run.View, kv *op.KeyValues) error { return f(reader(kv), kv.Rows.In(view)) })
}

// Get returns a key's value, and whether it has one.
func (s KeyValueStore[K, V]) Get(from State, key K) (value V, ok bool, err error) {
	err = s.read(from, func(reader state.Reader[K, V], rows state.Ordered) error {
		stored, err := storedKey(reader.Keys, key)
		if err == nil {
			value, ok, err = reader.Get(rows, stored)
		}
		return err
	})
	return value, ok, err
}

// Put sets a key's value.
func (s KeyValueStore[K, V]) Put(c Scope, key K, value V) error { return s.put(c, key, &value) }

// Delete removes a key.
func (s KeyValueStore[K, V]) Delete(c Scope, key K) error { return s.put(c, key, nil) }

func (s KeyValueStore[K, V]) put(c Scope, key K, value *V) error {
	kv, scope, err := owned[*op.KeyValues](c, s.step)
	if err != nil {
		return err
	}
	stored, err := storedKey(s.codecs.Keys, key)
	if err != nil {
		return err
	}
	var row []byte
	if value != nil {
		if row, err = state.AppendValue(layout.AppendRowTime(nil, scope.Cause.Time), s.codecs.Value, *value); err != nil {
			return errs.New(errs.Invalid, "store %s: %w", s.step.node.Store.Name, err)
		}
	}
	kv.Put(scope, stored, row)
	return nil
}

// All is [KTable.All]. A processor may write to the store inside the loop; it may or
// may not then meet the keys that it adds.
func (s KeyValueStore[K, V]) All(from State) iter.Seq2[Row[K, V], error] {
	return s.scan(from, everything[K])
}

// Range is [KTable.Range].
func (s KeyValueStore[K, V]) Range(from State, lower, upper K) iter.Seq2[Row[K, V], error] {
	return s.scan(from, between(lower, upper))
}

func (s KeyValueStore[K, V]) scan(from State, bounds keyRange[K]) iter.Seq2[Row[K, V], error] {
	return rows(func(visit func(K, V) bool) error {
		return s.read(from, func(reader state.Reader[K, V], rows state.Ordered) error {
			lower, upper, err := bounds(reader.Keys)
			if err != nil {
				return err
			}
			return reader.Scan(rows, lower, upper, visit)
		})
	})
}

func newWindowedStore[K, V any](t *Topology, name string, kind layout.Kind, opts []Option) KeyValueStore[Windowed[K], V] {
	o := t.add("store "+name).takes(opts, windowOptions...)
	_, keys := windowsOver(o, keysBy[K](nil))
	codecs, retain := keepsWindows[Windowed[K], V](o, name, kind, layout.Settings{Window: layout.CustomWindows}, keys, nil)
	return newStore(o.step, codecs, retain)
}

// A WindowStore is a store whose keys are windows that the processor chooses. With
// [RetainFor], a row goes once stream time is more than that past its window's End.
type WindowStore[K, V any] struct{ KeyValueStore[Windowed[K], V] }

// NewWindowStore declares a store. Give it to a processor with [Uses].
func NewWindowStore[K, V any](t *Topology, name string, opts ...Option) WindowStore[K, V] {
	return WindowStore[K, V]{newWindowedStore[K, V](t, name, layout.KindWindowStore, opts)}
}

// Windows is [WindowsOf] for the store.
func (s WindowStore[K, V]) Windows(from State, key K, earliest, latest time.Time) iter.Seq2[Row[Windowed[K], V], error] {
	return s.scan(from, starting(key, earliest, latest))
}

// A SessionStore is a [WindowStore] that is searched by overlap, for merging sessions.
type SessionStore[K, V any] struct{ KeyValueStore[Windowed[K], V] }

// NewSessionStore declares a store. Give it to a processor with [Uses].
func NewSessionStore[K, V any](t *Topology, name string, opts ...Option) SessionStore[K, V] {
	return SessionStore[K, V]{newWindowedStore[K, V](t, name, layout.KindSessionStore, opts)}
}

// Sessions yields the key's sessions that reach into the time from earliest to
// latest, both included, by their starts. A zero time is no bound. It passes over the
// key's earlier sessions, so give the store a [RetainFor].
func (s SessionStore[K, V]) Sessions(from State, key K, earliest, latest time.Time) iter.Seq2[Row[Windowed[K], V], error] {
	return func(yield func(Row[Windowed[K], V], error) bool) {
		for row, err := range s.scan(from, starting(key, time.Time{}, latest)) {
			if (err != nil || !row.Key.End.Before(earliest.Truncate(time.Millisecond))) && !yield(row, err) {
				return
			}
		}
	}
}
