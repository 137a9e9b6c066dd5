package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// KeyValues is a processor's store.
type KeyValues struct {
	Codecs
	store    *state.Store
	rows     *state.Sorted
	settings layout.Settings
	// expiry has each key by when it goes. It is nil if rows are kept for ever.
	expiry *state.Schedule
	// wallNow reads the database's clock, on any goroutine.
	wallNow func() int64
	// call is that of its processor, and nil if it has none.
	call *Call
}

// NewKeyValues returns the store of a step. If its keys are windows, they go once the watermark is
// more than their retention past their ends. If it has an expiry, a row goes that long after it was last put.
func NewKeyValues(step *flow.Step, codecs Codecs, settings layout.Settings, wallNow func() int64) *KeyValues {
	kv := &KeyValues{Codecs: codecs, store: step.Store, rows: step.Store.Sorted(layout.PartRows), settings: settings, wallNow: wallNow}
	if kv.expiresByAge() || settings.Window != "" && settings.RetentionMillis != layout.Forever {
		kv.expiry = step.Store.Schedule(layout.PartExpiry)
	}
	return kv
}

func (kv *KeyValues) expiresByAge() bool { return kv.settings.ExpiryMillis > 0 }

// expiresOn reports whether the store has rows to remove by one of the two clocks.
func (kv *KeyValues) expiresOn(wall bool) bool {
	return kv.expiry != nil && kv.settings.ExpiresByWall == wall
}

// Query returns a query of the store as src holds it. Any goroutine may call it.
func (kv *KeyValues) Query(src store.Source) *Query {
	return kv.query(kv.store.In(src, layout.PartRows), func() (int64, error) {
		switch {
		case kv.settings.ExpiresByWall:
			return kv.wallNow(), nil
		case kv.call == nil:
			return watermark.Beginning, nil
		}
		return kv.call.step.WatermarkIn(src)
	})
}

// OwnQuery returns a query for the store's processor, which sees its own writes.
func (kv *KeyValues) OwnQuery() *Query {
	return kv.query(kv.rows.Current(), func() (int64, error) {
		c := kv.call
		switch {
		case kv.settings.ExpiresByWall:
			return c.step.Graph.Wall, nil
		case c.firing != nil && !c.firing.wall:
			return c.Cause.Time, nil // a timer sees the rows of its own time, however far the watermark has jumped
		}
		return c.Now, nil
	})
}

// query hides the rows that have expired by now, and are yet to be removed.
func (kv *KeyValues) query(rows state.Ordered, now func() (int64, error)) *Query {
	if kv.expiresByAge() {
		rows = state.Unexpired(rows, func() (int64, error) {
			time, err := now()
			return time - kv.settings.ExpiryMillis, err
		})
	}
	return &Query{Keys: kv.Keys, store: kv.store, rows: rows, values: kv.Values, stored: kv.Values.Type.New()}
}

// Put sets the value of a stored key.
func (kv *KeyValues) Put(key []byte, v untyped.Ref) error {
	if err := kv.call.Watch.note(kv.store, kv.rows, kv.Keys, key); err != nil {
		return err
	}
	time := kv.putTime()
	before, had := kv.agingSince(key)
	if had {
		time = max(time, before) // a partition that lags must not cut a row's life short
	}
	row, err := state.AppendValue(layout.AppendRowTime(nil, time), kv.Values, v)
	if err != nil {
		return errs.New(errs.Invalid, "store %s: %w", kv.store.Name(), err)
	}
	if had && before != time {
		kv.expiry.Remove(kv.expires(key, before), key)
	}
	if kv.expiry != nil && (!had || before != time) {
		kv.expiry.Ensure(kv.expires(key, time), key)
	}
	kv.rows.Put(key, row)
	return nil
}

// putTime returns the time of a row that is put now. That of a row which expires is on its own clock.
func (kv *KeyValues) putTime() int64 {
	c := kv.call
	switch {
	case kv.settings.ExpiresByWall:
		return c.step.Graph.Wall
	case kv.expiresByAge() && c.Now != watermark.Beginning:
		return c.Now
	}
	return c.Cause.Time
}

// agingSince returns the time of a key's row, if it has one that expires by its age.
func (kv *KeyValues) agingSince(key []byte) (time int64, ok bool) {
	if !kv.expiresByAge() {
		return 0, false
	}
	row, ok := kv.rows.Get(key)
	if !ok {
		return 0, false
	}
	time, _, err := layout.SplitRow(row)
	return time, kv.store.Check(err)
}

// Delete removes a stored key.
func (kv *KeyValues) Delete(key []byte) {
	if time, had := kv.agingSince(key); had || kv.expiry != nil && !kv.expiresByAge() {
		kv.expiry.Remove(kv.expires(key, time), key)
	}
	kv.rows.Delete(key)
}

// expires returns the first time at which a row is gone.
func (kv *KeyValues) expires(key []byte, rowTime int64) int64 {
	if kv.expiresByAge() {
		return rowTime + kv.settings.ExpiryMillis
	}
	var end int64
	_, _ = layout.CutInts(key[len(key)-8:], &end) // a window's key ends with it
	return end + kv.settings.RetentionMillis + 1
}

// removeFirst removes the row that expires first. A store that was rebuilt from
// its changelog also has entries for older values of a row, which are passed over.
func (kv *KeyValues) removeFirst() {
	due, key := kv.expiry.Pop()
	if time, had := kv.agingSince(key); !kv.expiresByAge() || had && kv.expires(key, time) <= due {
		kv.rows.Delete(key)
	}
}
