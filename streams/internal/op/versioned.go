package op

import (
	"bytes"
	"math"
	"sort"
	"sync"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A versioned table has each key's newest version as its row, and the versions
// that can still be asked for in a history.
//
// The history lags a slice behind, so that look-ups can add to it just the writes
// that came before them. A tick, which has no input, follows the last slice of
// every round and brings it up to date.
type versioned[K, V any] struct {
	out       *writer[K, V]
	site      *Site
	values    codec.Codec[V]
	retention int64
	clock     *clock
	late      lateness
	// deleted has the time of each key whose newest version is a tombstone.
	deleted *state.Rows[[]byte]

	mu sync.Mutex // for look-ups, whose tasks are not the history's
	// history is by key, then newest first. A value is a version's kind, and its bytes.
	history *state.Sorted
	expiry  *state.Schedule

	before int64 // the clock before the slice
	events []flow.Event[K, V]
	writes []version // by event; no value for one that was dropped
}

type version struct {
	key   state.Key // of the table
	time  int64
	value []byte
}

// Versioned keeps a table that can be looked up by time, for retention milliseconds
// back from the latest time that was written.
func Versioned[K, V any](site *Site, in *flow.Pipe[K, V], codecs Codecs[K, V], retention int64) *Table[K, V] {
	site.IdleAfter = 0 // a quiet table must not forget
	v := &versioned[K, V]{
		out: newWriter(site, codecs), site: site, values: codecs.Value, retention: retention, clock: newClock(site),
		deleted: state.NewRows(site.Store, layout.PartRight, codec.Bytes()),
		history: site.Store.Sorted(layout.PartHistory), expiry: site.Store.Schedule(layout.PartExpiry),
	}
	tap := in.Tap()
	site.Run = func(s *flow.Slice) {
		v.settle()
		v.events, v.before = tap.Read(s), v.clock.now.Value
		v.writes = append(flow.Reuse(v.writes), make([]version, len(v.events))...)
		v.clock.advance(s, len(v.events), func(i int) (int64, bool) { return v.events[i].Time, !v.events[i].NoKey })
		v.late.begin(len(v.events))
		v.out.stage.Run(s, byKey(v.events, v.out.keys), v.take)
		v.late.report(site, nil)
	}
	table := v.out.table()
	table.Watch = func(byTime bool) Lookup[K, V] {
		if byTime {
			return v.watchVersions()
		}
		return v.out.watch()
	}
	return table
}

func (v *versioned[K, V]) take(t *flow.Task[K, Change[V]], i int) error {
	e := &v.events[i]
	if e.NoKey {
		t.Drop()
		return nil
	}
	if v.late[i] = e.Time < v.clock.at[i]-v.retention; v.late[i] {
		return nil
	}
	key, err := v.out.keys.Key(nil, e.Key)
	stored := []byte{layout.Deleted}
	if err == nil && !e.Tombstone {
		stored, err = state.AppendValue([]byte{layout.Present}, v.values, e.Value)
	}
	if err != nil {
		return err
	}
	cell, grave := v.out.rows.Open(key), v.deleted.Open(key)
	row, live := v.out.rows.Read(cell)
	buried, dead := v.deleted.Read(grave)
	if (!live || e.Time >= row.Time) && (!dead || e.Time >= buried.Time) {
		if err := v.out.write(t, e.Meta, e.Key, cell, e.Value); err != nil {
			return err
		}
		if e.Tombstone {
			_ = v.deleted.Write(grave, state.Row[[]byte]{Time: e.Time}) // no bytes cannot be too many
		} else if dead {
			v.deleted.Apply(grave.Removal())
		}
	}
	v.writes[i] = version{key, e.Time, stored}
	return nil
}

func historyKey(key state.Key, time int64) state.Key { return bufferKey(key, ^time, 0) }

// settle adds the last slice's writes to the history, and drops the versions that a
// later one has replaced as far back as can be asked.
func (v *versioned[K, V]) settle() {
	for _, w := range v.writes {
		if w.value != nil {
			key := historyKey(w.key, w.time)
			if _, exists := v.history.Get(key); !exists {
				v.expiry.Add(w.time, key.Bytes)
			}
			v.history.Put(key, w.value)
		}
	}
	// Writes can still come at the horizon itself, so only what is behind it is final.
	for _, e := range v.expiry.Take(v.clock.now.Value - v.retention - 1) {
		r, k := parseBuffered(v.site.Store, v.out.keys, e.Key)
		key, _ := v.out.keys.Key(nil, k) // it has been encoded before
		if older := v.floor(key, e.Due-1); older.value != nil {
			v.history.Delete(historyKey(key, older.time))
		}
		if stored, _ := v.history.Get(r.key); bytes.Equal(stored, []byte{layout.Deleted}) {
			v.history.Delete(r.key)
			grave := v.deleted.Open(key)
			if buried, dead := v.deleted.Read(grave); dead && buried.Time == e.Due {
				v.deleted.Apply(grave.Removal())
			}
		}
	}
}

// floor returns the history's version with the largest time at or before time.
func (v *versioned[K, V]) floor(key state.Key, time int64) (found version) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.history.Scan(historyKey(key, time), historyKey(key, math.MinInt64).Bytes, func(stored, value []byte) bool {
		if inverted, _, ok := stamps(v.site.Store, stored, value); ok {
			found.time, found.value = ^inverted, bytes.Clone(value)
		}
		return false
	})
	return found
}

func (v *versioned[K, V]) watchVersions() Lookup[K, V] {
	var index eventIndex
	return Lookup[K, V]{
		Begin: func(s *flow.Slice) {
			indexEvents(&index, s, v.events, v.out.keys, func(i int) bool { return v.writes[i].value != nil })
		},
		Get: func(scratch *[]byte, k K, at *flow.Meta) (row state.Row[V], _ bool, _ error) {
			key, err := encode(scratch, v.out.keys, k)
			if err != nil {
				return row, false, err
			}
			now := v.before
			if n := sort.Search(len(v.events), func(i int) bool { return v.events[i].Seq > at.Seq }); n > 0 {
				now = v.clock.at[n-1]
			}
			limit := at.Time
			if at.Time < now-v.retention {
				limit = math.MaxInt64 // behind the horizon only the newest version is known
			}
			best := v.floor(key, limit)
			before, _ := index.split(key, at)
			for _, i := range before {
				if w := v.writes[i]; w.time <= limit && (best.value == nil || w.time >= best.time) {
					best = w
				}
			}
			if best.value == nil || best.value[0] == layout.Deleted || best.time > at.Time {
				return row, false, nil
			}
			return state.Row[V]{Value: decode(v.site.Store, v.values, best.value[1:]), Time: best.time}, true, nil
		},
	}
}
