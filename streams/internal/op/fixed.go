package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/calendar"
	"github.com/streambed/streambed/streams/internal/flow"
)

type fixedWindows struct {
	*windows
	grid grid
}

// FixedWindows folds records into tumbling or hopping windows or, if periods is not nil, into those of a calendar.
func FixedWindows(step, in *flow.Step, codecs Codecs, settings layout.Settings, folder *Folder, periods *calendar.Periods) *Table {
	f := &fixedWindows{newWindows(step, codecs, settings, folder), newGrid(step, settings, periods)}
	f.earliestOpen = func(now int64) int64 { return f.grid.earliestOpen(now - f.grace) }
	step.IgnoresValues = folder.Counts
	step.IgnoresKeys = folder.Counts
	if periods == nil && settings.SizeMillis == settings.AdvanceMillis {
		step.Preview = flow.Preview{Keys: codecs.Keys.Inner, Rows: f.rows, Window: f.windowOf, IsCalm: f.isCalm}
	}
	return f.read(in, f.add)
}

// windowOf is for tumbling windows. Any goroutine may call it.
func (f *fixedWindows) windowOf(time int64) (start, end int64) { return f.grid.first(time, time) }

func (f *fixedWindows) isCalm(earliest, highest int64) bool {
	now := max(f.clock.Watermark(0), highest)
	_, end := f.windowOf(earliest)
	return end+f.grace > now && !f.closing.Due(now) && !f.expiry.Due(now)
}

func (f *fixedWindows) add(e *flow.Event) {
	start, end := f.grid.first(e.Time, f.fixedNow(e)-f.grace)
	if start > e.Time {
		f.step.DropLate(0, e)
	}
	for start <= e.Time && !f.step.HasFailed() {
		f.foldInto(e, start, end)
		start, end = f.grid.next(start, end)
	}
}
