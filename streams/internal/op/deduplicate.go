package op

import (
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A deduplication remembers the times of the records that it has let through, by id and by periods that are as long
// as within. A record is then checked by three look-ups, of its period and of its neighbours.
type deduplication struct {
	step   *flow.Step
	ids    *state.Keys
	idOf   func(key, v, id untyped.Ref)
	within int64
	// passed has a row for each id and period, with its passages in the order in which they are forgotten. It has
	// several only while some partitions have forgotten one, and others that lag have not.
	passed *state.Rows
	// clock and expiry are nil if ids are remembered for ever.
	clock  *flow.Clock
	expiry *state.Schedule

	id            untyped.Ref
	stored, entry []byte
	passages      []byte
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

// A passage is a record that was let through. It is forgotten at a time that counts from when it came, if that
// is after its own, so that a record which is out of order is not forgotten at once.
type passage struct{ time, forgotten int64 }

const passageBytes = 16

// admits reports whether a record is the first of its id, and remembers it if so.
func (d *deduplication) admits(e *flow.Event) bool {
	if d.clock != nil && !d.clock.Take(e.Time) || !d.encode(e) {
		return false
	}
	if d.isRepeat(e) {
		d.step.Dropped++
		return false
	}
	d.remember(e)
	return true
}

func (d *deduplication) remember(e *flow.Event) {
	row := d.open(e.Time)
	if d.clock == nil {
		d.passed.Set(row, e.Time, nil)
		return
	}
	forgotten := max(e.Time, d.clock.Now(&e.Meta, 0)) + d.within + 1
	earlier, _, _ := d.passed.Get(row)
	d.passages = layout.AppendInt(layout.AppendInt(append(d.passages[:0], earlier...), e.Time), forgotten)
	d.passed.Set(row, 0, d.passages)
	d.expiry.Add(forgotten, d.entry)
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

func (d *deduplication) isRepeat(e *flow.Event) bool {
	if d.clock == nil {
		return d.passed.Exists(d.open(e.Time))
	}
	// This is never behind the watermark, so no result depends on how promptly passages are removed.
	now := d.clock.Now(&e.Meta, 0)
	for _, near := range [...]int64{e.Time, e.Time - d.within, e.Time + d.within} {
		passages, _, _ := d.passed.Get(d.open(near))
		for encoded := range slices.Chunk(passages, passageBytes) {
			var p passage
			_, err := layout.CutInts(encoded, &p.time, &p.forgotten)
			if d.step.Store.Check(err) && now < p.forgotten && max(e.Time-p.time, p.time-e.Time) <= d.within {
				return true
			}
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
	row := d.passed.Open(entry)
	passages, _, _ := d.passed.Get(row)
	if len(passages) <= passageBytes {
		d.passed.Delete(row)
		return
	}
	d.passages = append(d.passages[:0], passages[passageBytes:]...)
	d.passed.Set(row, 0, d.passages)
}

// Passes implements flow.Timed.
func (d *deduplication) Passes() int64 { return d.clock.Watermark(0) }

// Wait implements flow.Timed.
func (d *deduplication) Wait() int64 { return waitFor(d.expiry, d.clock.Watermark(0)) }
