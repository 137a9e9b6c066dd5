package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// KeyValues is a processor's store.
type KeyValues struct {
	Codecs
	store *state.Store
	rows  *state.Sorted
	// In a store of windows that expire, expiry has each key by when it goes.
	retain int64
	expiry *state.Schedule
}

// NewKeyValues returns the store of a step. If its keys are windows, they go once the watermark is
// more than their retention past their ends.
func NewKeyValues(step *flow.Step, codecs Codecs, settings layout.Settings) *KeyValues {
	kv := &KeyValues{Codecs: codecs, store: step.Store, rows: step.Store.Sorted(layout.PartRows), retain: settings.RetentionMillis}
	if settings.Window != "" && kv.retain != layout.Forever {
		kv.expiry = step.Store.Schedule(layout.PartExpiry)
	}
	return kv
}

// Query returns a query of the store as src holds it. Any goroutine may call it.
func (kv *KeyValues) Query(src store.Source) *Query {
	return kv.query(kv.store.In(src, layout.PartRows))
}

// OwnQuery returns a query for the store's processor, which sees its own writes.
func (kv *KeyValues) OwnQuery() *Query { return kv.query(kv.rows.Current()) }

func (kv *KeyValues) query(rows state.Ordered) *Query {
	return &Query{Keys: kv.Keys, store: kv.store, rows: rows, values: kv.Values, stored: kv.Values.Type.New()}
}

// Put sets the value of a stored key.
func (kv *KeyValues) Put(key []byte, v untyped.Ref, time int64) error {
	row, err := state.AppendValue(layout.AppendRowTime(nil, time), kv.Values, v)
	if err != nil {
		return errs.New(errs.Invalid, "store %s: %w", kv.store.Name(), err)
	}
	if kv.expiry != nil {
		kv.expiry.Ensure(kv.expires(key), key)
	}
	kv.rows.Put(key, row)
	return nil
}

// Delete removes a stored key.
func (kv *KeyValues) Delete(key []byte) {
	if kv.expiry != nil {
		kv.expiry.Remove(kv.expires(key), key)
	}
	kv.rows.Delete(key)
}

func (kv *KeyValues) expires(key []byte) int64 {
	var end int64
	_, _ = layout.CutInts(key[len(key)-8:], &end) // a window's key ends with it
	return end + kv.retain + 1
}

// Timers are a processor's timers, at most one for each key.
type Timers struct {
	Keys *state.Keys

	store    *state.Store
	wall     bool
	times    *state.Sorted
	schedule *state.Schedule
}

// NewTimers returns the timers of a step, on the wall clock or on stream time.
func NewTimers(step *flow.Step, keys *state.Keys, wall bool) *Timers {
	s := step.Store
	return &Timers{Keys: keys, store: s, wall: wall, times: s.Sorted(layout.PartLeft), schedule: s.Schedule(layout.PartClosing)}
}

func (t *Timers) get(key []byte) (at int64, ok bool) {
	stored, ok := t.times.Get(key)
	if !ok {
		return 0, false
	}
	_, err := layout.CutInts(stored, &at)
	return at, t.store.Check(err)
}

// Set replaces a stored key's timer with one at the given time.
func (t *Timers) Set(c *Call, key []byte, at int64) error {
	if c.firing != nil && c.firing.wall == t.wall && at <= c.Cause.Time {
		return errs.New(errs.Invalid, "a timer's function can set only later timers on its clock, or they would never end")
	}
	if old, had := t.get(key); had {
		t.schedule.Remove(old, key)
	}
	t.times.Put(key, layout.AppendInt(nil, at))
	t.schedule.Add(at, key)
	return nil
}

// Cancel removes a stored key's timer, if it has one.
func (t *Timers) Cancel(key []byte) {
	if at, had := t.get(key); had {
		t.schedule.Remove(at, key)
		t.times.Delete(key)
	}
}
