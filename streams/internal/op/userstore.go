package op

import (
	"bytes"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/state"
)

// KeyValues is a processor's store, as bytes. A value is a stored row.
type KeyValues struct {
	Store *state.Store
	// Rows has every key in one shard, so that any range can be scanned.
	Rows *state.Sorted
	// Owner is the site of the processor that may use it.
	Owner *Site
	// In a store of windows that expire, expiry has each key by when it goes.
	retain int64
	expiry *state.Schedule
}

// NewKeyValues returns the store of a site. Unless retain is KeepForever, its keys
// are windows, which go once stream time is that many milliseconds past their ends.
func NewKeyValues(site *Site, retain int64) *KeyValues {
	kv := &KeyValues{Store: site.Store, Rows: site.Store.Sorted(layout.PartRows), retain: retain}
	if retain != KeepForever {
		kv.expiry = site.Store.Schedule(layout.PartExpiry)
	}
	return kv
}

// OwnedBy reports whether the processor at site may use the store.
func (kv *KeyValues) OwnedBy(site *Site) bool { return kv.Owner == site }

// Put sets a key's value, and keeps it. Nil deletes the key.
func (kv *KeyValues) Put(c *Scope, key, value []byte) {
	if c.site.Continues {
		old, _ := kv.Rows.Get(state.Key{Bytes: key})
		old = bytes.Clone(old)
		c.undo = append(c.undo, func() { kv.put(key, old) })
	}
	kv.put(key, value)
}

func (kv *KeyValues) put(key, value []byte) {
	if kv.expiry != nil {
		var end int64
		_, _ = layout.CutInts(key[len(key)-8:], &end) // a window's key ends with it
		if _, exists := kv.Rows.Get(state.Key{Bytes: key}); exists && value == nil {
			kv.expiry.Remove(end+kv.retain+1, key)
		} else if !exists && value != nil {
			kv.expiry.Add(end+kv.retain+1, key)
		}
	}
	if value == nil {
		kv.Rows.Delete(state.Key{Bytes: key})
	} else {
		kv.Rows.Put(state.Key{Bytes: key}, value)
	}
}

func (kv *KeyValues) expire(now int64) {
	if kv.expiry != nil {
		for _, e := range kv.expiry.Take(now) {
			kv.Rows.Delete(state.Key{Bytes: e.Key})
		}
	}
}

// Timers are a processor's timers, at most one for each key.
type Timers struct {
	Store *state.Store
	// Owner is the site of the processor that may use them, and Call its function.
	Owner *Site
	Call  func(key []byte, at int64) error

	wall     bool
	times    *state.Sorted
	schedule *state.Schedule
}

// NewTimers returns the timers of a site, on the wall clock or on stream time.
func NewTimers(site *Site, wall bool) *Timers {
	return &Timers{Store: site.Store, wall: wall, times: site.Store.Sorted(layout.PartLeft), schedule: site.Store.Schedule(layout.PartClosing)}
}

// OwnedBy reports whether the processor at site may use the timers.
func (t *Timers) OwnedBy(site *Site) bool { return t.Owner == site }

func (t *Timers) get(key []byte) (at int64, ok bool) {
	stored, ok := t.times.Get(state.Key{Bytes: key})
	if ok {
		if _, err := layout.CutInts(stored, &at); err != nil {
			t.Store.Fail(err)
		}
	}
	return at, ok
}

// Set replaces a key's timer with one at the given time, or with none.
func (t *Timers) Set(c *Scope, key []byte, at int64, set bool) error {
	if set && c.firing != nil && c.firing.wall == t.wall && at <= c.firingAt {
		return errs.New(errs.Invalid, "a timer's function can set only later timers on its clock, or they would never end")
	}
	if c.site.Continues {
		old, had := t.get(key)
		c.undo = append(c.undo, func() { t.set(key, old, had) })
	}
	t.set(key, at, set)
	return nil
}

func (t *Timers) set(key []byte, at int64, set bool) {
	old, had := t.get(key)
	if had {
		t.schedule.Remove(old, key)
	}
	if set {
		t.times.Put(state.Key{Bytes: key}, layout.AppendInt(nil, at))
		t.schedule.Add(at, key)
	} else if had {
		t.times.Delete(state.Key{Bytes: key})
	}
}

// claim removes the timer that an entry stands for, if it is still set so.
func (t *Timers) claim(e state.Entry) bool {
	at, ok := t.get(e.Key)
	if ok = ok && at == e.Due; ok {
		t.set(e.Key, 0, false)
	}
	return ok
}
