package streams

import (
	"iter"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Store is a [KeyValueStore], a [WindowStore] or a [SessionStore].
type Store interface{ declared() step }

// A KeyValueStore is state that one processor reads and writes. Reads take the
// processor's [*Context], and then see its own writes; or an [*App] or a [*View],
// from anywhere. What is read belongs to the caller.
type KeyValueStore[K, V any] struct {
	_    [0]func(K, V) // so that it cannot be converted to a store of other types
	step step
}

func (s KeyValueStore[K, V]) declared() step { return s.step }

// NewKeyValueStore declares a store. Give it to a processor with [Uses]. Its rows are kept
// until they are deleted, unless it has the option [ExpireAfter].
func NewKeyValueStore[K, V any](t *Topology, name string, opts ...Option) KeyValueStore[K, V] {
	return KeyValueStore[K, V]{step: t.addKeyValueStore(name, keysBy[K](nil), valuesBy[V](nil), opts)}
}

// ExpireAfter has each row of a [KeyValueStore] expire d after it was last put, in stream time or wall time.
// From then on no read returns it. It is removed from the disk, and a changelog gets its tombstone.
func ExpireAfter(kind TimeKind, d time.Duration) Option {
	return Option{name: expireOption, value: expiry{kind, d}}
}

// An expiry is the value of ExpireAfter.
type expiry struct {
	kind  TimeKind
	after time.Duration
}

func (t *Topology) addKeyValueStore(name string, keys keyForm, values valueForm, opts []Option) step {
	o := t.add("store "+name).takes(opts, append([]string{expireOption}, tableOptions...)...)
	settings := layout.Settings{Kind: layout.KindKeyValueStore}
	if e, ok := option[expiry](o, expireOption); ok && e.after != streambed.Forever {
		e.kind.check(o.step)
		settings.ExpiryMillis = o.step.millis(expireOption, e.after, time.Millisecond)
		settings.ExpiresByWall = e.kind == WallTime
	}
	_, codecs := o.keepsRows(name, settings, keys, values)
	return o.step.buildsStore(codecs, settings)
}

func (s step) buildsStore(codecs op.Codecs, settings layout.Settings) step {
	s.builds(func(g *run.Graph, at *flow.Step) {
		g.Results[at.ID].Store = op.NewKeyValues(at, codecs, settings, g.WallNow)
	})
	return s
}

func (s KeyValueStore[K, V]) rows() rowSource { return rowSource{s.step, true} }

// Get returns a key's value, and whether it has one.
func (s KeyValueStore[K, V]) Get(from State, key K) (value V, ok bool, err error) {
	ok, err = s.rows().get(from, untyped.To(&key), untyped.To(&value))
	return value, ok, err
}

// Put sets a key's value.
func (s KeyValueStore[K, V]) Put(c Scope, key K, value V) error {
	return s.step.put(c, untyped.To(&key), untyped.To(&value))
}

// Delete removes a key.
func (s KeyValueStore[K, V]) Delete(c Scope, key K) error {
	return s.step.put(c, untyped.To(&key), untyped.Ref{})
}

// put writes to the step's store. The zero Ref deletes the key.
func (s step) put(c Scope, key, v untyped.Ref) error {
	owned, _, err := s.ownedIn(c)
	if err != nil {
		return err
	}
	stored, err := storedKey(owned.Store.Keys, key)
	if err != nil {
		return err
	}
	if v == (untyped.Ref{}) {
		owned.Store.Delete(stored)
		return nil
	}
	return owned.Store.Put(stored, v)
}

// All is [KTable.All]. A processor may write to the store inside the loop; it may or
// may not then meet the keys that it adds.
func (s KeyValueStore[K, V]) All(from State) iter.Seq2[Row[K, V], error] {
	return rows[K, V](s.rows(), from, everything)
}

// Range is [KTable.Range].
func (s KeyValueStore[K, V]) Range(from State, lower, upper K) iter.Seq2[Row[K, V], error] {
	return rows[K, V](s.rows(), from, between(untyped.To(&lower), untyped.To(&upper)))
}

func newWindowedStore[K, V any](t *Topology, name string, kind layout.Kind, opts []Option) KeyValueStore[Windowed[K], V] {
	return KeyValueStore[Windowed[K], V]{step: t.addWindowedStore(name, kind, keysBy[K](nil), untyped.TypeOf[Windowed[K]](), valuesBy[V](nil), opts)}
}

func (t *Topology) addWindowedStore(name string, kind layout.Kind, keys keyForm, window *untyped.Type, values valueForm, opts []Option) step {
	o, settings := t.add("store "+name).takes(opts, windowOptions...), layout.Settings{Kind: kind, Window: layout.CustomWindows}
	_, codecs := o.keepsWindows(name, &settings, keys, window, values)
	return o.step.buildsStore(codecs, settings)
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
	return rows[Windowed[K], V](s.rows(), from, starting(untyped.To(&key), earliest, latest))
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
		for row, err := range rows[Windowed[K], V](s.rows(), from, starting(untyped.To(&key), time.Time{}, latest)) {
			if (err != nil || !row.Key.End.Before(earliest.Truncate(time.Millisecond))) && !yield(row, err) {
				return
			}
		}
	}
}
