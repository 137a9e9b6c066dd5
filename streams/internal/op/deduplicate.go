package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A deduplication remembers when it let each id through. A partition that lags can bring an id at a time
// long before the one remembered, so an id may have several times. Those are over within apart, and so each has
// a period of that length to itself. A record is then checked by three look-ups, of its period and of its neighbours.
type deduplication struct {
	step   *flow.Step
	ids    *state.Keys
	idOf   func(key, v, id untyped.Ref)
	within int64
	// passed has a row without a value for each id and period.
	passed *state.Rows
	// clock and expiry are nil if ids are remembered for ever.
	clock  *flow.Clock
	expiry *state.Schedule

	id            untyped.Ref
	stored, entry []byte
}

// Deduplicate drops each record that is within some time of one that it let through with the same id.
// If idOf is nil, a record's id is its key.
func Deduplicate(step, in *flow.Step, ids *state.Keys, within int64, idOf func(key, v, id untyped.Ref)) {
	d := &deduplication{step: step, ids: ids, idOf: idOf, within: duration(within), id: ids.Type.New()}
	d.passed = step.Store.Rows(layout.PartLeft, nil)
	if d.within != watermark.Forever {
		d.expiry = step.Store.Schedule(layout.PartExpiry)
		d.clock = step.NewClock(d)
	}
	passRemovals(step, in)
	step.Read(in, flow.Updated, func(e *flow.Event) {
		if e.Tombstone || e.NoKey && idOf == nil || d.admits(e) {
			step.Emit(flow.Updated, e)
		}
	})
}

// admits reports whether a record is the first of its id, and remembers it if so.
func (d *deduplication) admits(e *flow.Event) bool {
	time := e.Time
	if d.clock != nil {
		if !d.clock.Take(e.Time) {
			return false
		}
		// This is never behind the watermark, so no result depends on how promptly rows are removed.
		time = max(time, d.clock.Now(&e.Meta, 0))
	}
	if !d.encode(e) {
		return false
	}
	if d.isRepeat(time) {
		d.step.Dropped++
		return false
	}
	d.passed.Set(d.open(time), time, nil)
	if d.expiry != nil {
		d.expiry.Add(time+d.within+1, d.entry)
	}
	return true
}

// encode sets d.stored.
func (d *deduplication) encode(e *flow.Event) (ok bool) {
	id := e.Key
	if d.idOf != nil {
		id = d.id
		d.idOf(e.Key, e.Value, id)
	}
	var err error
	d.stored, err = d.ids.Append(d.stored[:0], id)
	return d.step.Check(err)
}

func (d *deduplication) isRepeat(time int64) bool {
	if d.clock == nil {
		return d.passed.Exists(d.open(time))
	}
	for _, near := range [...]int64{time, time - d.within, time + d.within} {
		_, passed, exists := d.passed.Get(d.open(near))
		if exists && max(time-passed, passed-time) <= d.within {
			return true
		}
	}
	return false
}

// open returns the place of the id in the period of a time, and leaves its key in d.entry.
func (d *deduplication) open(time int64) state.RowID {
	var period int64
	if d.clock != nil {
		period = floorTo(time, d.within+1)
	}
	d.entry = layout.AppendInt(layout.AppendKey(d.entry[:0], d.stored), period)
	return d.passed.Open(d.entry)
}

// Due implements flow.Timed.
func (d *deduplication) Due() bool { return d.expiry.Due(d.clock.Watermark(0)) }

// Fire implements flow.Timed.
func (d *deduplication) Fire() {
	_, entry := d.expiry.Pop()
	d.passed.Delete(d.passed.Open(entry))
}

// Passes implements flow.Timed.
func (d *deduplication) Passes() int64 { return d.clock.Watermark(0) }

// Wait implements flow.Timed.
func (d *deduplication) Wait() int64 { return waitFor(d.expiry, d.clock.Watermark(0)) }
