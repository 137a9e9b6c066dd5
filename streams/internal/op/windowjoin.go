package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/calendar"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A windowJoin is a join of streams whose keys are windows. Any two records of such a key match, and
// they close and go when their window does. A record is stored once for each window that it enters.
type windowJoin struct {
	*streamJoin
	grid   grid
	window untyped.Ref
	// event is the record in hand, with one of its windows as its key.
	event flow.Event
}

// JoinInWindow joins the records of the step's two inputs that have one key and are in one window. The
// periods are nil unless the windows are a calendar's.
func JoinInWindow(step *flow.Step, codecs JoinCodecs, settings layout.Settings, joiner Joiner, periods *calendar.Periods) {
	settings.BeforeMillis, settings.AfterMillis = layout.Forever, layout.Forever
	w := &windowJoin{streamJoin: newStreamJoin(step, codecs, settings, joiner), grid: newGrid(step, settings, periods), window: codecs.Keys.Type.New()}
	w.earliestUnmatched = func(now int64) int64 { return w.grid.earliestOpen(now - w.grace) }
	w.read(w.add)
}

func (w *windowJoin) add(side int, e *flow.Event, now int64) {
	start, end := w.grid.first(e.Time, now-w.grace)
	if start > e.Time {
		w.step.DropLate(side, e)
	}
	w.event = *e
	w.event.Key = w.window
	for start <= e.Time && !w.step.HasFailed() {
		w.keys.SetWindow(w.window, e.Key, start, end)
		w.join(side, &w.event, now, lifetime{closes: end + w.grace, expires: end + w.grace})
		start, end = w.grid.next(start, end)
	}
}
