package op

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A Merger joins the accumulator of a later session into that of an earlier one.
type Merger func(key, earlier, later untyped.Ref)

type sessions struct {
	*windows
	gap   int64
	merge Merger
	open  openSessions

	joined []bounds
	later  untyped.Ref
}

// Sessions folds each key's records into sessions, which merge as records come to bridge them.
// The folder is given windows, and the merger the keys inside them.
func Sessions(step, in *flow.Step, codecs Codecs, settings layout.Settings, folder *Folder, merge Merger) *Table {
	s := &sessions{windows: newWindows(step, codecs, settings, folder), gap: settings.GapMillis, merge: merge, later: codecs.Values.Type.New()}
	s.open = openSessions{store: step.Store, latest: step.Store.Rows(layout.PartLeft, nil), earlier: step.Store.Sorted(layout.PartRight)}
	s.earliestOpen = func(now int64) int64 { return now - s.gap - s.grace }
	s.onClose = s.forget
	step.IgnoresValues = folder.Counts
	return s.read(in, s.add)
}

// closes returns the first time at which a session is closed.
func (s *sessions) closes(b bounds) int64 { return b.end + s.gap + s.grace + 1 }

func (s *sessions) add(e *flow.Event) {
	now := s.clock.Now(&e.Meta, 0)
	s.open.load(s.innerKey)
	s.joined = s.open.touching(s.joined[:0], e.Time-s.gap, e.Time+s.gap)
	s.joined = slices.DeleteFunc(s.joined, func(b bounds) bool { return now >= s.closes(b) })
	slices.SortFunc(s.joined, func(a, b bounds) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end)) })
	merged := bounds{e.Time, e.Time}
	for _, b := range s.joined {
		merged = bounds{min(merged.start, b.start), max(merged.end, b.end)}
	}
	if now >= s.closes(merged) {
		s.step.DropLate(0, e)
		return
	}
	record := addend{s.folder, e.Value, e.Time}
	if len(s.joined) == 1 && s.joined[0] == merged {
		s.fold(&e.Meta, s.window, s.openWindow(e, merged.start, merged.end), record)
		return
	}
	s.reschedule(merged)
	if s.summarizer != nil {
		s.summarizer.mergeSessions(s, e, merged)
		return
	}
	s.replace(e, merged, record)
}

// reschedule has the merged session take the place of the joined ones among those that are open.
func (s *sessions) reschedule(merged bounds) {
	for _, b := range s.joined {
		s.open.remove(b)
	}
	s.open.add(merged)
	s.open.save()
	if s.grace == watermark.Forever {
		return
	}
	for _, b := range s.joined {
		s.closing.Remove(s.closes(b), s.windowKey(b.start, b.end))
	}
	s.closing.Add(s.closes(merged), s.windowKey(merged.start, merged.end))
}

// replace emits the deletion of the joined sessions, and then the row of the merged one.
func (s *sessions) replace(e *flow.Event, merged bounds, record addend) {
	target := s.rows.Open(s.windowKey(merged.start, merged.end))
	total := sum{value: s.current}
	moved := false
	for _, b := range s.joined {
		row := s.openWindow(e, b.start, b.end)
		deletion := e.At(b.end)
		deletion.Tombstone = true
		if len(s.joined) == 1 && s.grows(row, []addend{record}) {
			s.moveAccumulator(&deletion, s.window, row, target)
			moved = true
			break
		}
		s.mergeInto(&total, e.Key, row)
		if b != merged {
			s.write(&deletion, s.window, row, untyped.Ref{})
		}
	}
	s.Keys.SetWindow(s.window, e.Key, merged.start, merged.end)
	if moved {
		s.fold(&e.Meta, s.window, target, record)
		return
	}
	total.time = merged.end
	s.foldFrom(&total, &e.Meta, s.window, target, record)
}

func (s *sessions) mergeInto(total *sum, key untyped.Ref, row state.RowID) {
	if !total.exists {
		_, total.exists = s.keeper.read(row, total.value)
	} else if _, exists := s.keeper.read(row, s.later); exists && !s.step.HasFailed() {
		s.merge(key, total.value, s.later)
	}
}

func (s *sessions) forget(storedKey []byte) {
	key, start, end, err := layout.CutWindow(storedKey)
	if s.step.Store.Check(err) {
		s.open.load(key)
		s.open.remove(bounds{start, end})
		s.open.save()
	}
}
