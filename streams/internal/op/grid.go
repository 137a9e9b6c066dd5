package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/calendar"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// A grid is windows whose bounds do not depend on the records: tumbling, hopping or calendar ones.
type grid interface {
	// first returns the first window that a record can be in, of those that end after closed.
	// If that starts after the record's time, the record is in none.
	first(time, closed int64) (start, end int64)
	// next returns a later window, which is the next one if that can share a record with the given one.
	next(start, end int64) (nextStart, nextEnd int64)
	// earliestOpen returns the start of the first window that ends after closed.
	earliestOpen(closed int64) int64
}

// newGrid is given periods for calendar windows alone.
func newGrid(step *flow.Step, settings layout.Settings, periods *calendar.Periods) grid {
	if periods != nil {
		return newCalendarGrid(step, *periods)
	}
	return hoppingGrid{settings.SizeMillis, settings.AdvanceMillis}
}

// floorTo returns the largest multiple of step that is at most time.
func floorTo(time, step int64) int64 {
	remainder := time % step
	if remainder < 0 {
		remainder += step
	}
	return time - remainder
}

// earliestStart keeps a record from 1970 on out of the windows that start before, as Kafka Streams does.
func earliestStart(start, time int64) int64 {
	if time >= 0 {
		return max(start, 0)
	}
	return start
}

// A hoppingGrid has windows of one size that begin at every multiple of the advance.
type hoppingGrid struct{ size, advance int64 }

func (h hoppingGrid) first(time, closed int64) (start, end int64) {
	start = earliestStart(h.earliestOpen(max(time, closed)), time)
	return start, start + h.size
}

func (h hoppingGrid) next(start, end int64) (nextStart, nextEnd int64) {
	return start + h.advance, end + h.advance
}

func (h hoppingGrid) earliestOpen(closed int64) int64 {
	return floorTo(closed-h.size, h.advance) + h.advance
}

// A calendarGrid stores the bounds of each period that has had a record. Governments change the rules of
// zones, and a program that went by newer ones would otherwise begin a second window for a period that is under way.
type calendarGrid struct {
	// The watermark has its own periods, since each value remembers one answer.
	ofRecords, ofWatermark calendar.Periods
	// beginnings has a row for a period's first date, whose time is when the period begins.
	beginnings *state.Rows
	journal    *state.Journal
}

func newCalendarGrid(step *flow.Step, periods calendar.Periods) *calendarGrid {
	c := &calendarGrid{periods, periods, step.Store.Rows(layout.PartPeriods, nil), &step.Graph.State.Journal}
	c.ofRecords.Adjust, c.ofWatermark.Adjust = c.keep, c.recall
	return c
}

func (c *calendarGrid) open(date int64) state.RowID {
	var key [8]byte
	return c.beginnings.Open(layout.AppendInt(key[:0], date))
}

// recall returns the stored beginning of a period, or else the given one.
func (c *calendarGrid) recall(date, begins int64) int64 {
	if _, stored, exists := c.beginnings.Get(c.open(date)); exists {
		return stored
	}
	return begins
}

// keep is recall, and stores the answer.
func (c *calendarGrid) keep(date, begins int64) int64 {
	if row := c.open(date); !c.beginnings.Exists(row) {
		c.beginnings.Set(row, begins, nil)
		c.journal.OnUndo(c.ofRecords.Forget)
	}
	return c.recall(date, begins)
}

func (c *calendarGrid) first(time, closed int64) (start, end int64) {
	start, end = c.ofRecords.Around(time)
	if end <= closed {
		return c.next(start, end)
	}
	return start, end
}

// next need not ask the calendar, whose periods never overlap.
func (*calendarGrid) next(_, end int64) (nextStart, nextEnd int64) { return end, end }

func (c *calendarGrid) earliestOpen(closed int64) int64 {
	start, _ := c.ofWatermark.Around(closed)
	return start
}
