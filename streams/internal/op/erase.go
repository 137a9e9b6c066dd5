package op

import (
	"bytes"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Retract deletes the row of a stored key as a tombstone would, so that the steps downstream take it
// back. It leaves what the operator keeps beside the row. For a join, sides are the tables that give it
// its keys: a row that one of them still has is left as it is, and kept says so.
func (t *Table) Retract(stored []byte, sides ...*Table) (kept bool) {
	k := t.keeper
	key := k.Keys.Type.New()
	if !k.step.Check(k.Keys.Decode(stored, key)) {
		return false
	}
	for _, side := range sides {
		if row, ok := side.keeper.open(key); ok && side.keeper.rows.Exists(row) {
			return true
		}
	}
	row := k.rows.Open(stored)
	_, time, _ := k.rows.Get(row)
	k.write(&flow.Meta{Time: time, Mark: flow.NoMark, Tombstone: true}, key, row, untyped.Ref{})
	return false
}

// A KeyWatch finds out which of a processor's stores go by the keys of its records. Only
// there can erasure take a row to belong to the key that it is stored under.
type KeyWatch struct {
	// OnOtherKey is called once for each store that is given another key than that of the record in hand.
	OnOtherKey func(store string) error

	keys     *untyped.Type
	inHand   untyped.Ref // zero unless a record with a key is
	reported map[*state.Store]bool
	encoded  []byte
}

// during calls f with a record in hand, whose key is of the given type.
func (w *KeyWatch) during(keys *untyped.Type, e *flow.Event, f func() error) error {
	if !e.NoKey {
		w.keys, w.inHand = keys, e.Key
		defer func() { w.inHand = untyped.Ref{} }()
	}
	return f()
}

// note is told of each stored key that is written.
func (w *KeyWatch) note(store *state.Store, keys *state.Keys, stored []byte) error {
	if w.inHand == (untyped.Ref{}) || w.reported[store] || w.isInHand(keys, stored) {
		return nil
	}
	if err := w.OnOtherKey(store.Name()); err != nil {
		return err
	}
	if w.reported == nil {
		w.reported = map[*state.Store]bool{}
	}
	w.reported[store] = true
	return nil
}

func (w *KeyWatch) isInHand(keys *state.Keys, stored []byte) bool {
	var err error
	if keys.Inner != nil {
		keys = keys.Inner
		stored, _, _ = layout.CutKey(stored) // it has just been encoded
	}
	if !keys.Type.Equal(w.keys) {
		return false
	}
	w.encoded, err = keys.Append(w.encoded[:0], w.inHand)
	return err == nil && bytes.Equal(w.encoded, stored)
}
