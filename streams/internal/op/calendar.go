package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/calendar"
	"github.com/streambed/streambed/streams/internal/flow"
)

type calendarWindows struct {
	*windows
	// The watermark has its own periods, since each value remembers one answer.
	ofRecords, ofWatermark calendar.Periods
}

// Calendar folds records into the periods of a calendar.
func Calendar(step, in *flow.Step, codecs Codecs, settings layout.Settings, folder *Folder, periods calendar.Periods) *Table {
	c := &calendarWindows{newWindows(step, codecs, settings, folder), periods, periods}
	c.earliestOpen = c.firstOpen
	step.IgnoresValues = folder.Counts
	return c.read(in, c.add)
}

func (c *calendarWindows) firstOpen(now int64) int64 {
	start, _ := c.ofWatermark.Around(now - c.grace)
	return start
}

func (c *calendarWindows) add(e *flow.Event) {
	start, end := c.ofRecords.Around(e.Time)
	if end <= c.fixedNow(e)-c.grace {
		c.step.DropLate(0, e)
		return
	}
	c.foldInto(e, start, end)
}
