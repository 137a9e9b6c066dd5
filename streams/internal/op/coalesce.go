package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A coalescer notes which rows change in a round, and reads their values when that ends.
type coalescer struct {
	step   *flow.Step
	in     *Table
	lookup *lookup
	clock  *flow.Clock
	undoer state.UndoerID

	// held is in the order of the rows' first updates, and so are keys and olds.
	held       []heldRow
	keys, olds *untyped.Column
	released   int
	// recovered takes the place of keys if the table's step lacks them.
	recovered untyped.Ref
	// places has, by RowID, 1 + the row's index in held, or zero.
	places []int32

	event  flow.Event
	change flow.Change
}

type heldRow struct {
	flow.Meta // of the latest update
	row       state.RowID
	hadOld    bool
	coalesced bool
}

// Coalesce forwards only each key's last update of a round. Reads go through to
// the table below, and see every update.
func Coalesce(step *flow.Step, in *Table) *Table {
	c := &coalescer{step: step, in: in, lookup: in.newLookup(), keys: in.Keys().Type.NewColumn(), olds: in.Values.NewColumn()}
	c.clock = step.NewFollowingClock(c)
	c.undoer = step.Graph.State.Journal.Register(c.undo)
	c.recovered = in.Keys().Type.New()
	step.RecoversKeys = true
	in.keeper.rows.OnPrefetch(c.prefetch)
	step.Read(in.Step, flow.Updated, c.take)
	step.Read(in.Step, flow.Expired, c.expire)
	for _, kind := range []flow.Kind{flow.Closed, flow.Removed} {
		step.Read(in.Step, kind, func(e *flow.Event) { step.Emit(kind, e) })
	}
	out := *in
	out.Step, out.coalesced = step, true
	return &out
}

// prefetch is a state.Prefetcher.
func (c *coalescer) prefetch(rows []state.RowID) (sum uint32) {
	for _, row := range rows {
		if int(row) < len(c.places) && c.places[row] != 0 {
			h := &c.held[c.places[row]-1]
			sum += uint32(h.Time) + uint32(h.row) // its two ends, which may be in two lines of memory
		}
	}
	return sum
}

func (c *coalescer) take(e *flow.Event) {
	row, journal := e.Change.Row, &c.step.Graph.State.Journal
	if missing := int(row) + 1 - len(c.places); missing > 0 {
		c.places = append(c.places, make([]int32, missing)...)
	}
	if c.places[row] == 0 {
		c.hold(e)
		return
	}
	index := uint32(c.places[row] - 1)
	h := &c.held[index]
	if h.coalesced && h.Headers == nil && e.Headers == nil {
		var mark [8]byte
		journal.Record(c.undoer, index, h.Time)
		journal.Append(layout.AppendInt(mark[:0], h.Mark))
	} else {
		before := *h
		journal.OnUndo(func() { c.held[index] = before })
	}
	h.Meta, h.coalesced = e.Meta, true
}

func (c *coalescer) hold(e *flow.Event) {
	const heldBytes = 80
	index, set, keys := len(c.held), c.step.Graph.State, c.in.Keys().Type
	set.Journal.Record(c.undoer, uint32(index), 0)
	set.Charge(heldBytes + keys.Size())
	c.held = append(c.held, heldRow{e.Meta, e.Change.Row, e.Change.HadOld, e.Change.Coalesced})
	c.places[e.Change.Row] = int32(index + 1)
	if !c.in.keeper.step.LacksKeys {
		c.keys.Grow(index + 1)
		keys.Keep(c.keys.At(index), e.Key)
	}
	if c.in.keeper.needsOld && e.Change.HadOld {
		c.olds.Grow(index + 1)
		c.in.Values.Copy(c.olds.At(index), e.Change.Old)
	}
}

// undo is given no data for a row's first update.
func (c *coalescer) undo(index uint32, time int64, data []byte) {
	h := &c.held[index]
	if len(data) == 0 {
		c.places[h.row] = 0
		c.held = c.held[:index]
		return
	}
	h.Time = time
	_, _ = layout.CutInts(data, &h.Mark) // take wrote it
}

// expire lets the row's last update through first.
func (c *coalescer) expire(e *flow.Event) {
	if row := e.Change.Row; int(row) < len(c.places) && c.places[row] != 0 {
		place := c.places[row]
		c.step.Graph.State.Journal.OnUndo(func() { c.places[row] = place })
		c.places[row] = 0
		c.emit(int(place-1), c.key(int(place-1)), half{e.Change.Old, e.Time, e.Change.HadOld})
	}
	c.step.Emit(flow.Expired, e)
}

// key returns that of a held row, valid until the next call.
func (c *coalescer) key(index int) untyped.Ref {
	k := c.in.keeper
	if !k.step.LacksKeys {
		return c.keys.At(index)
	}
	k.step.Store.Check(k.Keys.Decode(k.rows.Key(c.held[index].row), c.recovered))
	return c.recovered
}

func (c *coalescer) emit(index int, key untyped.Ref, latest half) {
	h := &c.held[index]
	c.change = flow.Change{HadOld: h.hadOld, Coalesced: h.coalesced, Row: h.row}
	if c.in.keeper.needsOld && h.hadOld {
		c.change.Old = c.olds.At(index)
	}
	c.event = flow.Event{Meta: h.Meta, Key: key, Value: c.in.Values.Zero(), Change: &c.change}
	c.event.Tombstone = !latest.exists
	if latest.exists {
		c.event.Value, c.event.Time = latest.value, latest.time
	}
	c.step.Emit(flow.Updated, &c.event)
}

// Holds implements flow.Holder.
func (c *coalescer) Holds() bool { return len(c.held) > 0 }

// Release implements flow.Holder.
func (c *coalescer) Release() {
	index := c.released
	if h := &c.held[index]; int(c.places[h.row]) == index+1 {
		c.places[h.row] = 0
		k := c.in.keeper
		k.storeAccumulator(h.row)
		c.step.Attempt(k.subject(h.row, h.Meta), func() {
			key := c.key(index)
			c.emit(index, key, c.lookup.read(key, h.row))
		})
	}
	c.released++
	if c.released == len(c.held) {
		clear(c.held)
		c.held, c.released = c.held[:0], 0
		c.keys.Free()
		c.olds.Free()
	}
}

// Due implements flow.Timed.
func (*coalescer) Due() bool { return false }

// Fire implements flow.Timed.
func (*coalescer) Fire() {}

// Wait implements flow.Timed.
func (*coalescer) Wait() int64 { return watermark.Forever }

// Passes implements flow.Timed. The watermark waits with the updates.
func (c *coalescer) Passes() int64 {
	if c.Holds() {
		return watermark.Beginning
	}
	return c.clock.Watermark(0)
}
