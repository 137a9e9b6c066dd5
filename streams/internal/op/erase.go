package op

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/shape"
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

// SetRetracting tells the table whether the deletions that reach it are those of an erasure.
func (t *Table) SetRetracting(retracting bool) { t.keeper.retracting = retracting }

// lastOut is the subtraction of a count for a retraction. It deletes a group that it empties, whose key may be personal.
func lastOut(subtract *Folder) *Folder {
	fold := func(key, v, count untyped.Ref, exists bool) bool {
		return subtract.Fold(key, v, count, exists) && *untyped.As[int64](count) != 0
	}
	return &Folder{Fold: fold, Values: subtract.Values, Deletes: true}
}

// A KeyWatch finds out whether a processor stores and forwards under the keys of its records. Only
// then can erasure take a row or a result to belong to the key that it has.
type KeyWatch struct {
	// OnOtherKey records that some stores, or the processor whose own store is named, have been given another
	// key than the one in hand. It returns all of which that has been recorded.
	OnOtherKey func(stores ...string) (all []string, _ error)

	keys    *untyped.Type
	stored  *state.Keys // how those are encoded, or nil if they have no codec
	inHand  untyped.Ref // zero unless a record with a key is, or a timer that such a record has set
	others  []string    // what OnOtherKey last returned
	loaded  bool
	encoded []byte
}

// during calls f with a record in hand, whose key is of the given type.
func (w *KeyWatch) during(keys *untyped.Type, stored *state.Keys, e *flow.Event, f func() error) error {
	if !e.NoKey {
		w.keys, w.stored, w.inHand = keys, stored, e.Key
		defer func() { w.inHand = untyped.Ref{} }()
	}
	return f()
}

// DuringTimer calls f with the key of a timer in hand, unless those timers go by other keys.
func (w *KeyWatch) DuringTimer(timers *Timers, key untyped.Ref, f func() error) error {
	if !w.loaded {
		if err := w.report(); err != nil {
			return err
		}
	}
	if !w.hasOtherKeys(timers.store) {
		w.keys, w.stored, w.inHand = timers.Keys.Type, timers.Keys, key
		defer func() { w.inHand = untyped.Ref{} }()
	}
	return f()
}

func (w *KeyWatch) hasOtherKeys(store *state.Store) bool {
	return slices.Contains(w.others, store.Name())
}

func (w *KeyWatch) report(stores ...string) error {
	others, err := w.OnOtherKey(stores...)
	if err == nil {
		w.others, w.loaded = others, true
	}
	return err
}

// note is told of each stored key that is about to be written to some entries. With no key
// in hand, as in a punctuator, an entry that is only replaced still belongs to its key.
func (w *KeyWatch) note(store *state.Store, entries *state.Sorted, keys *state.Keys, stored []byte) error {
	if w.hasOtherKeys(store) {
		return nil
	}
	var isOwn bool
	if w.inHand == (untyped.Ref{}) {
		_, isOwn = entries.Get(stored)
	} else {
		isOwn = w.isInHand(keys, stored)
	}
	if isOwn {
		return nil
	}
	return w.report(store.Name())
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

// WatchedForward is Forward, once the watch has seen the key.
func (c *Call) WatchedForward(m flow.Meta) {
	w, own := &c.Watch, c.step.Store
	if w.hasOtherKeys(own) || !m.NoKey && w.equalsInHand(c.types.Key, c.Key) || c.step.Check(w.report(own.Name())) {
		c.Forward(m)
	}
}

func (w *KeyWatch) equalsInHand(keys *untyped.Type, key untyped.Ref) bool {
	if w.inHand == (untyped.Ref{}) || !keys.Equal(w.keys) {
		return false
	}
	a, b := keys.Reflect(key), keys.Reflect(w.inHand)
	if a.Kind() == reflect.String || a.CanInt() || a.CanUint() { // the common keys, which this compares faster
		return a.Equal(b)
	}
	return reflect.DeepEqual(a.Addr().Interface(), b.Addr().Interface()) || w.isSameMessage(key)
}

// isSameMessage compares Protobuf keys by their bytes, since equal messages differ in their library's private fields.
func (w *KeyWatch) isSameMessage(key untyped.Ref) bool {
	if w.stored == nil || w.stored.Codec.Name != shape.Protobuf {
		return false
	}
	var keyErr, inHandErr error
	w.encoded, keyErr = w.stored.Append(w.encoded[:0], key)
	size := len(w.encoded)
	w.encoded, inHandErr = w.stored.Append(w.encoded, w.inHand)
	return keyErr == nil && inHandErr == nil && bytes.Equal(w.encoded[:size], w.encoded[size:])
}
