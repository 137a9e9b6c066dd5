package op

import (
	"sort"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A lookup reads a table as it stood at any event of the present slice. The
// table itself is already at the slice's end, so for the keys that changed in
// the slice, the changes are consulted instead.
type lookup[K, V any] struct {
	table *Table[K, V]
	tap   *flow.Tap[K, Change[V]]

	slice   *flow.Slice
	changes []flow.Event[K, Change[V]]
	byKey   map[string][]int32 // indexes into changes
	scratch []byte
}

func newLookup[K, V any](table *Table[K, V]) *lookup[K, V] {
	table.NeedOld()
	// A row is written before it is forwarded, so what a change causes must see it.
	return &lookup[K, V]{table: table, tap: table.Changes.Watch(), byKey: map[string][]int32{}}
}

// begin takes in the slice's changes.
func (l *lookup[K, V]) begin(s *flow.Slice) { l.slice, l.changes = s, l.tap.Read(s) }

// index must come between begin and the slice's first get.
func (l *lookup[K, V]) index() {
	clear(l.byKey)
	for i := range l.changes {
		if e := &l.changes[i]; e.Value.Kind != Closed {
			key, _ := encode(&l.scratch, l.table.Keys, e.Key) // the table has encoded it before
			l.byKey[string(key.Bytes)] = append(l.byKey[string(key.Bytes)], int32(i))
		}
	}
}

// get returns a row as of the event at. All tasks may call it at once.
func (l *lookup[K, V]) get(scratch *[]byte, k K, at *flow.Meta) (row state.Row[V], ok bool, err error) {
	key, err := encode(scratch, l.table.Keys, k)
	if err != nil {
		return row, false, err
	}
	changes := l.byKey[string(key.Bytes)]
	if len(changes) == 0 {
		row, ok = l.table.Current(k, key)
		return row, ok, nil
	}
	before := sort.Search(len(changes), func(i int) bool { return l.slice.Compare(&l.changes[changes[i]].Meta, at) > 0 })
	if before == 0 {
		first := &l.changes[changes[0]].Value
		return first.Old, first.HadOld, nil
	}
	latest := &l.changes[changes[before-1]]
	return state.Row[V]{Value: latest.Value.New, Time: latest.Time}, !latest.Tombstone, nil
}

// A Joiner makes the result of a join from a record and, if found, its partner.
type Joiner[K, V, T, R any] func(k K, v V, partner T, found bool) R

// JoinTable joins each record with a row of a table, as the table stands at that
// record. keyOf returns false for a record that matches nothing.
func JoinTable[K, V, TK, T, R any](site *Site, in *flow.Pipe[K, V], table *Table[TK, T], outer bool,
	keyOf func(e *flow.Event[K, V]) (TK, bool), join Joiner[K, V, T, R],
) *flow.Pipe[K, R] {
	rows := newLookup(table)
	tap, stage := in.Tap(), newStage[K, R](site)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		if len(events) > 0 {
			rows.begin(s)
			rows.index()
		}
		stage.Run(s, flow.Over(events), func(t *flow.Task[K, R], i int) (err error) {
			e := &events[i]
			var partner state.Row[T]
			var found bool
			if !e.Tombstone {
				if k, ok := keyOf(e); ok {
					if partner, found, err = rows.get(&t.Scratch, k, &e.Meta); err != nil {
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
