package op

import (
	"sort"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A Lookup reads a table as it stood at any event of the present slice.
type Lookup[K, V any] struct {
	// Begin must come before the slice's first Get.
	Begin func(s *flow.Slice)
	// Get returns a row as of the event at. All tasks may call it at once.
	Get func(scratch *[]byte, k K, at *flow.Meta) (state.Row[V], bool, error)
}

// watch returns a lookup of the writer's rows. Those are already at the slice's
// end, so for the keys that changed in the slice, the changes are consulted instead.
//
//go:noinline
func (w *writer[K, V]) watch() Lookup[K, V] {
	w.needOld = true
	// A row is written before it is forwarded, so what a change causes must see it.
	tap := w.stage.Out.Watch()
	var changes []flow.Event[K, Change[V]]
	var index eventIndex
	return Lookup[K, V]{
		Begin: func(s *flow.Slice) {
			changes = tap.Read(s)
			indexEvents(&index, s, changes, w.keys, func(i int) bool { return changes[i].Value.Kind != Closed })
		},
		Get: func(scratch *[]byte, k K, at *flow.Meta) (row state.Row[V], ok bool, err error) {
			key, err := encode(scratch, w.keys, k)
			if err != nil {
				return row, false, err
			}
			switch before, after := index.split(key, at); {
			case len(before) > 0:
				latest := &changes[before[len(before)-1]]
				return state.Row[V]{Value: latest.Value.New, Time: latest.Time}, !latest.Tombstone, nil
			case len(after) > 0:
				next := &changes[after[0]].Value
				return next.Old, next.HadOld, nil
			}
			row, ok = w.rows.Lookup(key)
			return row, ok, nil
		},
	}
}

// An eventIndex finds a slice's events by key.
type eventIndex struct {
	slice   *flow.Slice
	meta    func(i int32) *flow.Meta
	byKey   map[string][]int32
	scratch []byte
}

// indexEvents has x find the events that include is true of, whose keys have been
// encoded before.
func indexEvents[K, V any](x *eventIndex, s *flow.Slice, events []flow.Event[K, V], keys state.Keyer[K], include func(i int) bool) {
	x.slice, x.meta = s, func(i int32) *flow.Meta { return &events[i].Meta }
	clear(x.byKey)
	for i := range events {
		if include(i) {
			key, _ := encode(&x.scratch, keys, events[i].Key)
			x.add(key, i)
		}
	}
}

func (x *eventIndex) add(key state.Key, event int) {
	if x.byKey == nil {
		x.byKey = map[string][]int32{}
	}
	x.byKey[string(key.Bytes)] = append(x.byKey[string(key.Bytes)], int32(event))
}

// split returns the indexes of a key's events up to at, and of those after it.
func (x *eventIndex) split(key state.Key, at *flow.Meta) (before, after []int32) {
	all := x.byKey[string(key.Bytes)]
	n := sort.Search(len(all), func(i int) bool { return x.slice.Compare(x.meta(all[i]), at) > 0 })
	return all[:n], all[n:]
}
