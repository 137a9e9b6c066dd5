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

// A SlidingInput is a stream that sliding windows take records from. A cogroup has several.
type SlidingInput struct {
	Values *untyped.Codec
	Folder *Folder

	decoded *untyped.Column
}

type sliding struct {
	*windows
	difference int64
	// A stored record's arrival, modulo the number of inputs, is the index of its input.
	inputs   []SlidingInput
	arrivals arrivals

	record  []byte
	addends []addend
}

// Sliding folds records into the windows [start, start+difference] that end at a record, or begin just after one.
//
// Accumulators cannot be taken apart, so a window that comes into being is folded
// from the records themselves, which are kept for as long as that can happen.
func Sliding(step, in *flow.Step, codecs Codecs, settings layout.Settings, inputs []SlidingInput) *Table {
	s := &sliding{
		windows: newWindows(step, codecs, settings, inputs[0].Folder), difference: settings.SizeMillis,
		inputs: slices.Clone(inputs), arrivals: newArrivals(step.Store),
	}
	for i, input := range inputs {
		s.inputs[i].decoded = input.Values.Type.NewColumn()
	}
	s.records = &recordExpiry{newBuffer(step.Store, layout.PartLeft), step.Store.Schedule(layout.PartRight)}
	s.earliestOpen = func(now int64) int64 { return now - s.difference - s.grace }
	return s.read(in, s.add)
}

// starts returns those of the two windows that a record defines.
func (s *sliding) starts(time int64) (ending, following int64) {
	return earliestStart(time-s.difference, time), time + 1
}

func (s *sliding) add(e *flow.Event) {
	if e.Time < s.earliestOpen(s.clock.Now(&e.Meta, 0)) {
		s.step.DropLate(0, e)
		return
	}
	input := slices.IndexFunc(s.inputs, func(in SlidingInput) bool { return in.Folder == s.folder })
	var err error
	s.record, err = state.AppendValue(s.record[:0], s.inputs[input].Values, e.Value)
	if !s.step.Check(err) {
		return
	}
	var near []buffered
	var defined []int64
	s.records.buffer.between(s.innerKey, e.Time-s.difference-1, e.Time+s.difference+1, func(r buffered) bool {
		ending, following := s.starts(r.time)
		near, defined = append(near, r), append(defined, ending, following)
		return true
	})
	slices.Sort(defined)
	ending, following := s.starts(e.Time)
	starts := append(slices.Clone(defined), ending, following)
	slices.Sort(starts)
	for _, start := range slices.Compact(starts) {
		if start >= s.earliestOpen(s.clock.Watermark(0)) && !s.step.HasFailed() {
			_, wasDefined := slices.BinarySearch(defined, start)
			s.update(e, start, wasDefined, near)
		}
	}
	key := layout.AppendWindow(nil, s.innerKey, e.Time, s.arrivals.next()*int64(len(s.inputs))+int64(input))
	s.records.buffer.records.Insert(key, s.record)
	if s.grace != watermark.Forever { // The last window that a record bears on is the one that follows it.
		s.records.schedule.Add(s.closes(following), key)
	}
}

func (s *sliding) closes(start int64) int64 { return start + s.difference + s.grace + 1 }

// update emits an open window if the record makes or changes it.
func (s *sliding) update(e *flow.Event, start int64, wasDefined bool, near []buffered) {
	end := start + s.difference
	last := end // of the times that the window takes
	if start < 0 {
		last = min(end, -1)
	}
	covered := near[firstAt(near, start):firstAt(near, last+1)]
	existed := wasDefined && len(covered) > 0
	takesRecord := start <= e.Time && e.Time <= last
	isNewWithoutIt := !existed && start == e.Time+1 && len(covered) > 0
	if !takesRecord && !isNewWithoutIt {
		return
	}
	s.addends = s.addends[:0]
	if !existed {
		s.addInArrivalOrder(covered)
	}
	if takesRecord {
		s.addends = append(s.addends, addend{s.folder, e.Value, e.Time})
	}
	row := s.openWindow(e, start, end)
	s.schedule(row, s.closes(start))
	s.fold(&e.Meta, s.window, row, s.addends...)
}

func firstAt(records []buffered, time int64) int {
	i, _ := slices.BinarySearchFunc(records, time, func(r buffered, t int64) int { return cmp.Compare(r.time, t) })
	return i
}

// addInArrivalOrder decodes afresh for each window, since a reducer may change the first value in place.
func (s *sliding) addInArrivalOrder(records []buffered) {
	byArrival := func(a, b buffered) int { return cmp.Compare(a.arrival, b.arrival) }
	for i, r := range slices.SortedFunc(slices.Values(records), byArrival) {
		in := &s.inputs[uint64(r.arrival)%uint64(len(s.inputs))]
		in.decoded.Grow(len(records))
		s.step.Store.Check(in.Values.Decode(r.value, in.decoded.At(i)))
		s.addends = append(s.addends, addend{in.Folder, in.decoded.At(i), r.time})
	}
}
