package streams_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

var propCombiningOperators = []propOperator{
	propJoiningInWindows("JoinInWindow", "inner"),
	propJoiningInWindows("LeftJoinInWindow", "left"),
	propJoiningInWindows("OuterJoinInWindow", "outer"),
	propCogroupingWindows("Hopping"),
	propCogroupingWindows("Sliding"),
	propCogroupingWindows("Sessions"),
	{name: "Deduplicate, for ever", add: func(d *propDrawing) propCheck {
		d.emit(streams.Deduplicate(d.source(), d.step.label, streambed.Forever))
		return func(b propBatch) { b.emits(propDistinct(b.input(0), propEnd, nil)) }
	}},
	{name: "DeduplicateBy, after SortByTime", timed: true, holds: true, add: func(d *propDrawing) propCheck {
		within := d.span()
		sorted := streams.SortByTime(d.source(), d.step.label+"-sorted", propMillis(d.grace()))
		d.emit(streams.DeduplicateBy(sorted, d.step.label, propMillis(within), propID))
		return func(b propBatch) { b.emits(propDistinct(propByTime(b.input(0)), within, propID)) }
	}},
	{name: "Deduplicate", add: propDeduplicate},
	{name: "Process with rows that expire, after SortByTime", timed: true, holds: true, add: propProcessExpiring},
}

// propUnwindow makes records of text from those whose keys are windows.
func propUnwindow(s streams.KStream[streams.Windowed[string], string]) stream {
	return streams.Map(s, func(w streams.Windowed[string], value string) (string, string) {
		return w.Key, propMix(windowName(w), value)
	})
}

func propJoinInWindow(kind string, left, right stream, name string, windows streams.Windows) streams.KStream[streams.Windowed[string], string] {
	type window = streams.Windowed[string]
	switch kind {
	case "inner":
		return streams.JoinInWindow(left, right, name, windows, func(w window, l, r string) string { return pair(w.Key, l, r) })
	case "left":
		return streams.LeftJoinInWindow(left, right, name, windows, func(w window, l, r string, found bool) string {
			return propLeftPair(w.Key, l, r, found)
		})
	default:
		return streams.OuterJoinInWindow(left, right, name, windows, func(w window, l string, hasLeft bool, r string, hasRight bool) string {
			return propOuterPair(w.Key, l, hasLeft, r, hasRight)
		})
	}
}

func propJoiningInWindows(name, kind string) propOperator {
	return propOperator{name: name, timed: true, holds: kind != "inner", grows: true, add: func(d *propDrawing) propCheck {
		advance := d.span()
		size := advance + propOneOf(d.random, 0, 0, d.span())
		windows := streams.Hopping(propMillis(size), propMillis(advance), propMillis(d.grace()))
		joined := propJoinInWindow(kind, d.source(), d.source(), d.step.label, windows)
		if d.observes(80) {
			propStream(d.propRig, d.step.label, joined)
		}
		d.offer(propUnwindow(joined))
		return func(b propBatch) {
			b.emitsInAnyOrder(propJoinAllInWindows([2][]propOutput{b.input(0), b.input(1)}, bruteOuter[kind], propHoppingBounds(size, advance)))
		}
	}}
}

// propJoinAllInWindows looks through all of the other side, for each record and each of its windows.
func propJoinAllInWindows(sides [2][]propOutput, outer [2]bool, bounds func([]propOutput) []bruteWindow) (results []propOutput) {
	for side, records := range sides {
		for _, r := range slices.DeleteFunc(slices.Clone(records), func(r propOutput) bool { return r.Value == propNone }) {
			for _, w := range bounds([]propOutput{r}) {
				partners := slices.DeleteFunc(propWhole(sides[1-side]), func(o propOutput) bool {
					return o.Key != r.Key || o.Time < w.start || o.Time >= w.end
				})
				key := w.String()
				if r.Key == propNone {
					key = propNone
				}
				if len(partners) == 0 && outer[side] {
					results = append(results, r.with(key, brutePair(side, r.Value, propNone)))
				}
				for _, o := range partners {
					if side == propLeft {
						results = append(results, propOutput{Key: key, Value: pair(key, r.Value, o.Value), Time: max(r.Time, o.Time)})
					}
				}
			}
		}
	}
	return results
}

// propCogroupingWindows adds the first stream's values, and subtracts those of the second, which has another type.
func propCogroupingWindows(kind string) propOperator {
	return propOperator{name: "Cogroup with " + kind, timed: true, holds: true, grows: true, add: func(d *propDrawing) propCheck {
		span := d.span()
		grace := propMillis(d.grace())
		texts := d.source().GroupByKey()
		numbers := streams.MapValues(d.source(), func(_, value string) int64 { return int64(propNumber(value)) }).GroupByKey()
		model := propWindowing{fold: propSum}
		var both streams.KCogroupedStream[streams.Windowed[string], string]
		switch kind {
		case "Hopping":
			model.windows, model.endOutside = propHoppingBounds(2*span, span), true
			both = propCogroupIn(streams.Hopping(propMillis(2*span), propMillis(span), grace), texts, numbers)
		case "Sliding":
			model.windows = propSlidingBounds(span)
			both = propCogroupIn(streams.Sliding(propMillis(span), grace), texts, numbers)
		default:
			model.windows = propSessionBounds(span)
			plain := streams.Cogroup(texts, propAdd).With(streams.Cogroup(numbers, propTakeOff))
			both = streams.CogroupSessions(plain, propMillis(span), grace, propAdd)
		}
		table := both.Aggregate(d.step.label)
		propRows(d.propRig, d.step.label, table)
		propStream(d.propRig, d.step.label, table.Final())
		d.offer(propUnwindow(table.Final()))
		return func(b propBatch) {
			all := propWhole(b.input(0))
			for _, r := range propWhole(b.input(1)) {
				all = append(all, r.with(r.Key, fmt.Sprint(-propNumber(r.Value))))
			}
			propWindowUse{final: true}.check(b, model.results(all))
		}
	}}
}

func propTakeOff(key string, n int64, sum string) string { return propAdd(key, fmt.Sprint(-n), sum) }

func propCogroupIn(windows streams.Windows, texts bruteGrouped, numbers streams.KGroupedStream[string, int64],
) streams.KCogroupedStream[streams.Windowed[string], string] {
	add := func(w streams.Windowed[string], value, sum string) string { return propAdd(w.Key, value, sum) }
	takeOff := func(w streams.Windowed[string], n int64, sum string) string { return propTakeOff(w.Key, n, sum) }
	return streams.Cogroup(streams.Window(texts, windows), add).With(streams.Cogroup(streams.Window(numbers, windows), takeOff))
}

func propID(_, value string) string { return fmt.Sprint(propNumber(value) % 5) }

// propDistinct goes by the keys if id is nil.
func propDistinct(records []propOutput, within int64, id func(key, value string) string) (passed []propOutput) {
	times := map[string][]int64{}
	for _, r := range records {
		of := r.Key
		if id != nil {
			of = id(r.Key, r.Value)
		}
		switch {
		case r.Value == propNone || of == propNone:
		case slices.ContainsFunc(times[of], func(at int64) bool { return max(at-r.Time, r.Time-at) <= within }):
			continue
		default:
			times[of] = append(times[of], r.Time)
		}
		passed = append(passed, r)
	}
	return passed
}

// propDeduplicate takes records in any order, whose marks the batch cannot see. So it is asked to keep
// the order and each key's first record, and the runs in other modes must agree with it.
func propDeduplicate(d *propDrawing) propCheck {
	d.emit(streams.Deduplicate(d.source(), d.step.label, propMillis(d.span())))
	return func(b propBatch) {
		got := b.of(b.step.label)
		rest := propStrings(b.input(0))
		for _, r := range got {
			i := slices.Index(rest, r.String())
			if i < 0 {
				b.t.Fatalf("%s emitted %v, which is not among the later records", b.what(), r)
			}
			rest = rest[i+1:]
		}
		b.sameInAnyOrder(propDistinct(got, propEnd, nil), propDistinct(b.input(0), propEnd, nil))
	}
}

// propProcessExpiring emits the sum of a key's values since its last long pause.
func propProcessExpiring(d *propDrawing) propCheck {
	life := d.span()
	sums := streams.NewKeyValueStore[string, string](d.Topology, d.step.label+"-store", streams.ExpireAfter(streams.StreamTime, propMillis(life)))
	sorted := streams.SortByTime(d.source(), d.step.label+"-sorted", propMillis(d.grace()))
	d.process(sorted, func(c *propContext, r textRecord) error {
		sum, _, err := sums.Get(c, r.Key)
		sum = propAdd(r.Key, r.Value, sum)
		c.Forward(r.Key, sum)
		return errors.Join(err, sums.Put(c, r.Key, sum))
	}, streams.Uses(sums))
	return func(b propBatch) {
		want := propByTime(propWhole(b.input(0)))
		last := map[string]propOutput{}
		for i, r := range want {
			if before, ok := last[r.Key]; ok && r.Time < before.Time+life {
				want[i].Value = propAdd(r.Key, r.Value, before.Value)
			}
			last[r.Key] = want[i]
		}
		b.emits(want)
	}
}
