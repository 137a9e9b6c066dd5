package streams_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

type propWindowedTable = streams.KTable[streams.Windowed[string], string]

// A propWindowing is a drawn windowed aggregation, and the same as a batch computation.
type propWindowing struct {
	table propWindowedTable
	step  streams.Result
	// windows returns those that a key's records make. They may repeat, or be empty.
	windows func(records []propOutput) []bruteWindow
	// endOutside says that a record at a window's end is not in it.
	endOutside bool
	fold       func(records []propOutput) string
}

// results returns the last result of every window.
func (w propWindowing) results(records []propOutput) (results []propOutput) {
	groups := map[string][]propOutput{}
	for _, r := range propWhole(records) {
		groups[r.Key] = append(groups[r.Key], r)
	}
	done := map[bruteWindow]bool{}
	for _, group := range groups {
		for _, window := range w.windows(group) {
			inside := slices.DeleteFunc(slices.Clone(group), func(r propOutput) bool {
				return r.Time < window.start || r.Time > window.end || r.Time == window.end && w.endOutside
			})
			if len(inside) > 0 && !done[window] {
				done[window] = true
				results = append(results, propOutput{Key: window.String(), Value: w.fold(inside), Time: propLatestTime(inside)})
			}
		}
	}
	return results
}

type propWindowKind func(d *propDrawing, g bruteGrouped, grace time.Duration, opts []streams.Option) propWindowing

func (d *propDrawing) fold() propFold { return propFold(d.random.IntN(int(propFolds))) }

func propHoppingBounds(size, advance int64) func(records []propOutput) []bruteWindow {
	return func(records []propOutput) (windows []bruteWindow) {
		for _, r := range records {
			for start := r.Time / advance * advance; start >= 0 && start+size > r.Time; start -= advance {
				windows = append(windows, bruteWindow{r.Key, start, start + size})
			}
		}
		return windows
	}
}

func propTumbling(d *propDrawing, g bruteGrouped, grace time.Duration, opts []streams.Option) propWindowing {
	size := d.span()
	fold := d.fold()
	table, step := propFolded(streams.Window(g, streams.Tumbling(propMillis(size), grace)), fold, d.step.label, opts...)
	return propWindowing{table, step, propHoppingBounds(size, size), true, fold.of}
}

func propHopping(d *propDrawing, g bruteGrouped, grace time.Duration, opts []streams.Option) propWindowing {
	advance := d.span()
	size := advance + 1 + d.random.Int64N(2*advance)
	fold := d.fold()
	table, step := propFolded(streams.Window(g, streams.Hopping(propMillis(size), propMillis(advance), grace)), fold, d.step.label, opts...)
	return propWindowing{table, step, propHoppingBounds(size, advance), true, fold.of}
}

func propSliding(d *propDrawing, g bruteGrouped, grace time.Duration, opts []streams.Option) propWindowing {
	difference := d.span()
	fold := d.fold()
	table, step := propFolded(streams.Window(g, streams.Sliding(propMillis(difference), grace)), fold, d.step.label, opts...)
	return propWindowing{table: table, step: step, fold: fold.of, windows: propSlidingBounds(difference)}
}

func propSlidingBounds(difference int64) func(records []propOutput) []bruteWindow {
	return func(records []propOutput) (windows []bruteWindow) {
		for _, r := range records {
			for _, start := range []int64{max(0, r.Time-difference), r.Time + 1} {
				windows = append(windows, bruteWindow{r.Key, start, start + difference})
			}
		}
		return windows
	}
}

func propSessionBounds(gap int64) func(records []propOutput) []bruteWindow {
	return func(records []propOutput) (windows []bruteWindow) {
		for _, r := range propByTime(records) {
			if last := len(windows) - 1; last >= 0 && r.Time <= windows[last].end+gap {
				windows[last].end = r.Time
			} else {
				windows = append(windows, bruteWindow{r.Key, r.Time, r.Time})
			}
		}
		return windows
	}
}

func propAdd(_, value, sum string) string { return strconv.Itoa(propNumber(sum) + propNumber(value)) }

func propSum(records []propOutput) string { return propFoldAll(records, propAdd) }

// propSessions draws among folds that do not depend on the order in which sessions merge.
func propSessions(d *propDrawing, g bruteGrouped, grace time.Duration, opts []streams.Option) propWindowing {
	type key = streams.Windowed[string]
	gap := d.span()
	sessions := streams.Sessions(g, propMillis(gap), grace)
	w := propWindowing{windows: propSessionBounds(gap)}
	switch d.fold() {
	case propCounted:
		w.table, w.step = propAsText(sessions.Count(d.step.label, opts...), propCountText[key])
		w.fold = propCounted.of
	case propReduced:
		w.table = sessions.Reduce(d.step.label, func(sum, value string) string { return propAdd("", value, sum) }, opts...)
		w.step = w.table
		w.fold = propSum
	default:
		w.table, w.step = propAsText(streams.AggregateSessions(sessions, d.step.label, propStuff[string], propPour, opts...), propBagText[key])
		w.fold = propBagged.of
	}
	return w
}

// A propWindowUse says what is asked of a windowed aggregation.
type propWindowUse struct{ final, retained, forever bool }

func (u propWindowUse) add(d *propDrawing, kind propWindowKind) propCheck {
	grace := propMillis(d.grace())
	if u.forever {
		grace = streambed.Forever
	}
	var opts []streams.Option
	if u.retained {
		opts = append(opts, streams.RetainFor(propMillis(propOneOf[int64](d.random, 0, 1, 20))))
	}
	grouped := d.source().GroupByKey()
	w := kind(d, grouped, grace, opts)
	propRows(d.propRig, d.step.label, w.table)
	if d.observes(50) {
		propStream(d.propRig, d.step.label+" late", grouped.LateIn(w.step))
	}
	results := w.table.ToStream
	if u.final {
		results = w.table.Final
	}
	if d.observes(70) {
		propStream(d.propRig, d.step.label, results())
	}
	if u.final || d.random.IntN(2) == 0 {
		d.offer(streams.Map(results(), func(window streams.Windowed[string], value string) (string, string) {
			return window.Key, propMix(windowName(window), value)
		}))
	}
	return func(b propBatch) { u.check(b, w.results(b.input(0))) }
}

func (u propWindowUse) check(b propBatch, want []propOutput) {
	got := b.of(b.step.label)
	if !u.final {
		last := map[string]propOutput{}
		for _, update := range got {
			last[update.Key] = update
		}
		got = slices.DeleteFunc(slices.Collect(maps.Values(last)), func(r propOutput) bool { return r.Value == propNone })
	}
	b.sameInAnyOrder(got, want)
	if u.retained {
		want = nil
	}
	expect.Equal(b.t, b.ended[b.step.label], propLatest(want), "the rows of", b.what())
}

func propWindowOperators() (operators []propOperator) {
	for _, kind := range []struct {
		name string
		add  propWindowKind
	}{{"Tumbling", propTumbling}, {"Hopping", propHopping}, {"Sliding", propSliding}, {"Sessions", propSessions}} {
		for _, use := range []propWindowUse{{}, {final: true}, {retained: true}, {final: true, retained: true}, {forever: true}} {
			operators = append(operators, propOperator{
				name: fmt.Sprintf("%s %+v", kind.name, use), timed: !use.forever, holds: use.final, grows: true,
				add: func(d *propDrawing) propCheck { return use.add(d, kind.add) },
			})
		}
	}
	return operators
}
