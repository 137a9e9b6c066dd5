package op

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// Sliding returns the windows [start, start+difference] that begin or end at a
// record. Times are in milliseconds.
//
// Accumulators cannot be taken apart, so a window that comes into being is folded
// from the records themselves, which are kept for as long as that can happen.
func Sliding[K, W, V any](site *Site, in *flow.Pipe[K, V], keys WindowKeys[K, W], values codec.Codec[V],
	difference, grace int64,
) Windower[W, V] {
	return &sliding[K, W, V]{
		keyedInput: newKeyedInput(site, in, keys), values: values, difference: difference, grace: grace,
		buffer: buffer{site.Store, site.Store.Sorted(layout.PartLeft)}, expiry: site.Store.Schedule(layout.PartRight),
		arrivals: site.Store.Number(layout.PartArrivals, 0), pending: make([]buffered, site.Tasks),
	}
}

type sliding[K, W, V any] struct {
	keyedInput[K, W, V]
	values            codec.Codec[V]
	difference, grace int64

	buffer   buffer
	expiry   *state.Schedule
	arrivals *state.Number // before the present slice
	pending  []buffered    // by task: the record last assigned
}

func (w *sliding[K, W, V]) assign(task, i int, now int64) ([]target[W, V], bool, error) {
	a, err := w.start(task, i)
	e, d := &w.events[i], w.difference
	if err != nil || e.Time+d+w.grace < now {
		return nil, err == nil, err
	}
	own := &w.pending[task]
	own.time, own.key = e.Time, bufferKey(a.key, e.Time, w.arrivals.Value+int64(i))
	if own.value, err = state.AppendValue(nil, w.values, e.Value); err != nil {
		return nil, false, err
	}

	near := w.buffer.between(nil, a.key, e.Time-d-1, e.Time+d+1)
	var defined []int64
	for _, r := range near {
		defined = append(defined, max(0, r.time-d), r.time+1)
	}
	slices.Sort(defined)
	starts := append(slices.Clone(defined), max(0, e.Time-d), e.Time+1)
	slices.Sort(starts)
	for _, start := range slices.Compact(starts) {
		end := start + d
		covered := near[firstAt(near, start):firstAt(near, end+1)]
		_, existed := slices.BinarySearch(defined, start)
		existed = existed && len(covered) > 0
		var values []state.Row[V]
		switch covers := start <= e.Time && e.Time <= end; {
		case now > end+w.grace || !covers && (existed || start != e.Time+1 || len(covered) == 0):
			continue
		case existed:
			values = a.record[:]
		case covers:
			values = append(w.inArrivalOrder(covered), a.record[0])
		default:
			values = w.inArrivalOrder(covered)
		}
		a.targets = append(a.targets, target[W, V]{
			window: w.keys.Make(e.Key, start, end), key: windowKey(&a.arena, a.key, start, end),
			closes: end + w.grace + 1, values: values,
		})
	}
	return a.targets, false, nil
}

func firstAt(records []buffered, time int64) int {
	i, _ := slices.BinarySearchFunc(records, time, func(r buffered, t int64) int { return cmp.Compare(r.time, t) })
	return i
}

// inArrivalOrder decodes afresh for each window, since a reducer may change the
// first value in place.
func (w *sliding[K, W, V]) inArrivalOrder(records []buffered) (rows []state.Row[V]) {
	byArrival := func(a, b buffered) int { return cmp.Compare(a.arrival, b.arrival) }
	for _, r := range slices.SortedFunc(slices.Values(records), byArrival) {
		rows = append(rows, state.Row[V]{Value: decode(w.buffer.store, w.values, r.value), Time: r.time})
	}
	return rows
}

func (w *sliding[K, W, V]) accept(task int) {
	own := &w.pending[task]
	w.buffer.records.Insert(own.key, own.value)
	// The last window that a record bears on is the one that begins just after it.
	w.expiry.Add(own.time+1+w.difference+w.grace+1, own.key.Bytes)
}

func (w *sliding[K, W, V]) end(now int64) {
	w.arrivals.Value += int64(len(w.events))
	for _, e := range w.expiry.Take(now) {
		r, _ := parseBuffered(w.buffer.store, w.keys.Inner, e.Key)
		w.buffer.records.Delete(r.key)
	}
}
