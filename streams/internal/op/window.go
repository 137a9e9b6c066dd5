package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// duration returns a stored grace or retention as one that can be added to times.
func duration(stored int64) int64 {
	if stored == layout.Forever {
		return watermark.Forever
	}
	return stored
}

// waitFor returns how far a watermark has to rise for a schedule's first entry to be due.
func waitFor(s *state.Schedule, now int64) int64 {
	if due := s.Next(); due != state.Never {
		return due - now
	}
	return watermark.Forever
}

// windows is what the windowed aggregations share: a table whose rows close as the
// watermark passes them, and later expire.
type windows struct {
	*keeper
	folder        *Folder
	clock         *flow.Clock
	grace, retain int64
	// closing has each open window by the first time at which it is closed.
	closing, expiry *state.Schedule
	// earliestOpen returns the least start that an open window can have.
	earliestOpen func(now int64) int64
	// onClose, if set, is told of each window that closes.
	onClose func(storedKey []byte)
	// records, if set, has buffered records by when they are removed.
	records  *recordExpiry
	hasFinal bool

	window, dueWindow untyped.Ref
	innerKey          []byte
	final             flow.Event
}

func newWindows(step *flow.Step, codecs Codecs, settings layout.Settings, folder *Folder) *windows {
	w := &windows{
		keeper: newKeeper(step, codecs), folder: folder,
		grace: duration(settings.GraceMillis), retain: duration(settings.RetentionMillis),
		closing: step.Store.Schedule(layout.PartClosing), expiry: step.Store.Schedule(layout.PartExpiry),
		window: codecs.Keys.Type.New(), dueWindow: codecs.Keys.Type.New(),
		final: flow.Event{Value: codecs.Values.Type.New(), Change: &flow.Change{}},
	}
	w.expires = w.retain != watermark.Forever
	w.clock = step.NewClock(w)
	w.clock.RemembersHighest = true
	return w
}

// read has add called with each record that has a key and a value, once that key is in w.innerKey
// or its window has been previewed.
func (w *windows) read(in *flow.Step, add func(e *flow.Event)) *Table {
	w.step.Read(in, flow.Updated, func(e *flow.Event) {
		w.step.WasLate[0] = false
		if skips(w.step, e) || !w.clock.Take(e.Time) {
			return
		}
		var err error
		if w.step.Previewed() != flow.Kept {
			w.innerKey, err = w.Keys.Inner.Append(w.innerKey[:0], e.Key)
		}
		if w.step.Check(err) {
			add(e)
		}
	})
	table := w.table()
	table.windows = w
	return table
}

// openWindow returns the place of one of the record's windows, and leaves its key in w.window if the step has keys.
func (w *windows) openWindow(e *flow.Event, start, end int64) state.RowID {
	if !w.step.LacksKeys {
		w.Keys.SetWindow(w.window, e.Key, start, end)
	}
	if row, ok := w.step.PreviewedRow(); ok {
		return row
	}
	return w.rows.Open(w.windowKey(start, end))
}

// fixedNow returns the time by which a record's windows are closed, if their bounds do not depend on the
// records. Such a window whose result is never final takes those of a partition that lags, for as long as it is kept.
func (w *windows) fixedNow(e *flow.Event) int64 {
	if w.hasFinal || w.step.Graph.OneClock {
		return w.clock.Now(&e.Meta, 0)
	}
	return max(w.clock.CappedMark(&e.Meta), w.clock.Watermark(0)-w.retain)
}

// foldInto adds a record to the window [start, end).
func (w *windows) foldInto(e *flow.Event, start, end int64) {
	row := w.openWindow(e, start, end)
	w.schedule(row, end+w.grace)
	w.fold(&e.Meta, w.window, row, addend{w.folder, e.Value, e.Time})
}

// windowKey returns the stored key of one of the record's windows, valid until the next call.
func (w *windows) windowKey(start, end int64) []byte {
	w.key = layout.AppendWindow(w.key[:0], w.innerKey, start, end)
	return w.key
}

// schedule has a window closed at a time. One that has a row is scheduled already, unless a wrong
// system clock has closed it.
func (w *windows) schedule(row state.RowID, closes int64) {
	if w.grace != watermark.Forever && (!w.rows.Exists(row) || closes <= w.clock.Own()) {
		w.enter(w.closing, closes, 0, w.rows.Key(row))
	}
}

// enter schedules a window for some time after it closes. It allows for a row that was deleted or closed before.
func (w *windows) enter(s *state.Schedule, closes, after int64, key []byte) {
	if w.folder.Deletes || closes <= w.clock.Own() {
		s.Ensure(closes+after, key)
	} else {
		s.Add(closes+after, key)
	}
}

// Due implements flow.Timed.
func (w *windows) Due() bool {
	now := w.clock.Watermark(0)
	return w.closing.Due(now) || w.expiry.Due(now) || w.records != nil && w.records.schedule.Due(now) || w.summarizer.sweepIsDue()
}

// Fire implements flow.Timed.
func (w *windows) Fire() {
	now := w.clock.Watermark(0)
	switch closes, expires := w.closing.Due(now), w.expiry.Due(now); {
	case closes && (!expires || w.closing.Next() <= w.expiry.Next()):
		w.closeWindow(w.closing.Pop())
	case expires:
		_, key := w.expiry.Pop()
		w.expireWindow(key)
	case w.summarizer.sweepIsDue():
		w.summarizer.sweep()
	default:
		w.records.removeFirst()
	}
}

func (w *windows) closeWindow(due int64, key []byte) {
	if w.expires {
		w.enter(w.expiry, due, w.retain, key)
	}
	if w.onClose != nil {
		w.onClose(key)
	}
	if !w.hasFinal {
		return
	}
	row := w.rows.Open(key)
	time, exists := w.keeper.read(row, w.final.Value)
	if !exists || !w.step.Store.Check(w.Keys.Decode(key, w.dueWindow)) {
		return
	}
	w.final.Meta, w.final.Key = flow.Meta{Time: time, Mark: flow.NoMark}, w.dueWindow
	w.step.Attempt(w.subject(row, w.final.Meta), func() { w.step.Emit(flow.Closed, &w.final) })
}

func (w *windows) expireWindow(key []byte) {
	row := w.rows.Open(key)
	if w.step.Readers(flow.Expired) > 0 && w.step.Store.Check(w.Keys.Decode(key, w.dueWindow)) {
		subject := flow.Subject{Meta: flow.Meta{Time: w.clock.Watermark(0)}, Keys: w.Keys, Key: key}
		w.step.Attempt(subject, func() { w.expire(w.dueWindow, row) })
	}
	if w.rows.Exists(row) { // nothing reads the expiry, or what does has failed
		w.setGrowing(row, nil)
		w.rows.Delete(row)
	}
	w.summarizer.forgetWindow(key)
}

// Passes implements flow.Timed, for the table's updates.
func (w *windows) Passes() int64 { return w.clock.Watermark(0) }

// Wait implements flow.Timed.
func (w *windows) Wait() int64 {
	now := w.clock.Watermark(0)
	return min(waitFor(w.closing, now), waitFor(w.expiry, now))
}

// A final holds its watermark back to the windows that are still to close.
type final struct {
	clock   *flow.Clock
	windows *windows
}

// Final yields each window's result when it closes.
func Final(step *flow.Step, in *Table) {
	f := &final{windows: in.windows}
	f.clock = step.NewFollowingClock(f)
	f.windows.hasFinal = true
	step.Inputs = []*flow.Step{f.windows.step} // a Coalesce between them holds no result back
	step.Read(in.Step, flow.Closed, func(e *flow.Event) { step.Emit(flow.Updated, e) })
}

// Due implements flow.Timed.
func (*final) Due() bool { return false }

// Fire implements flow.Timed.
func (*final) Fire() {}

// Wait implements flow.Timed.
func (*final) Wait() int64 { return watermark.Forever }

// Passes implements flow.Timed.
func (f *final) Passes() int64 { return f.windows.earliestOpen(f.clock.Watermark(0)) }
