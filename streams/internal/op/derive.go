package op

import (
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// try calls a user's function of a row. A row that it fails on counts as absent,
// then and whenever it is met again, so that a failure that is skipped leaves
// the tables in agreement.
//
//go:noinline
func try[K, V, R any](f func(K, V) (R, bool), k K, v V) (result R, ok bool, err error) {
	err = flow.Protect(func() error {
		result, ok = f(k, v)
		return nil
	})
	return result, ok, err
}

// Derive is the table of what f makes of each row that it keeps. It stores
// nothing: reads go through to the table below.
func Derive[K, V, R any](site *Site, in *Table[K, V], f func(K, V) (R, bool)) *Table[K, R] {
	again := func(k K, row state.Row[V], exists bool) (derived state.Row[R], ok bool) {
		if exists {
			derived.Time = row.Time
			derived.Value, ok, _ = try(f, k, row.Value)
		}
		return derived, ok
	}
	tap, stage := in.Changes.Tap(), newStage[K, Change[R]](site)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		stage.Run(s, flow.Over(events), func(t *flow.Task[K, Change[R]], i int) error {
			e := &events[i]
			if e.Value.Kind == Expired {
				return nil
			}
			m, change := e.Meta, Change[R]{Kind: e.Value.Kind, Coalesced: e.Value.Coalesced, Serial: e.Value.Serial}
			change.Old, change.HadOld = again(e.Key, e.Value.Old, e.Value.HadOld)
			if !m.Tombstone {
				value, ok, err := try(f, e.Key, e.Value.New)
				if err != nil && change.Kind == Updated {
					t.Report(i, m, err)
				}
				if m.Tombstone = !ok; ok {
					change.New = value
				}
			}
			if !m.Tombstone || change.Kind != Closed {
				t.Emit(m, e.Key, change)
			}
			return nil
		})
	}
	return &Table[K, R]{
		Changes: &stage.Out,
		Keys:    in.Keys,
		NeedOld: in.NeedOld,
		Watch: func(byTime bool) Lookup[K, R] {
			below := in.Watch(byTime)
			return Lookup[K, R]{Begin: below.Begin, Get: func(scratch *[]byte, k K, at *flow.Meta) (state.Row[R], bool, error) {
				row, ok, err := below.Get(scratch, k, at)
				derived, ok := again(k, row, ok)
				return derived, ok, err
			}}
		},
		Get: func(src store.Source, k K, key []byte) (value R, _ bool, _ error) {
			v, ok, err := in.Get(src, k, key)
			row, ok := again(k, state.Row[V]{Value: v}, ok)
			if ok {
				value = row.Value
			}
			return value, ok, err
		},
		Scan: func(src store.Source, lower, upper []byte, visit func(K, R) bool) error {
			return in.Scan(src, lower, upper, func(k K, v V) bool {
				row, ok := again(k, state.Row[V]{Value: v}, true)
				return !ok || visit(k, row.Value)
			})
		},
	}
}
