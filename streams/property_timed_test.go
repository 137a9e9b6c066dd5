package streams_test

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

var propTimedOperators = []propOperator{
	propJoiningStreams("JoinStreams", "inner", false),
	propJoiningStreams("JoinStreams, with a grace of Forever", "inner", true),
	propJoiningStreams("LeftJoinStreams", "left", false),
	propJoiningStreams("OuterJoinStreams", "outer", false),
	{name: "JoinStreams, Unbounded", grows: true, add: func(d *propDrawing) propCheck {
		// Every record of a key meets every other, so the sides are thinned out.
		few := func(key, value string) bool { return propNumber(propMix(key, value))%4 == 0 }
		d.emit(streams.JoinStreams(d.source().Filter(few), d.source().Filter(few), d.step.label, streams.Unbounded(), propMixPair))
		return func(b propBatch) {
			side := func(i int) []propOutput {
				return slices.DeleteFunc(propWhole(b.input(i)), func(r propOutput) bool { return !few(r.Key, r.Value) })
			}
			b.emitsInAnyOrder(propJoinAll(side(0), side(1), bruteOuter["inner"], propEnd, propEnd))
		}
	}},
	propJoiningVersions("VersionedTable", false),
	propJoiningVersions("VersionedTable, with Grace", true),
	{name: "Suppress", holds: true, add: propSuppress},
	{name: "SortByTime", timed: true, holds: true, add: func(d *propDrawing) propCheck {
		s := d.source()
		sorted := streams.SortByTime(s, d.step.label, propMillis(d.grace()))
		propStream(d.propRig, d.step.label+" late", s.LateIn(sorted))
		d.emit(sorted)
		return func(b propBatch) { b.emits(propByTime(b.input(0))) }
	}},
	{name: "Process with a KeyValueStore", add: propProcessFolds},
	{name: "Process with a SessionStore", add: propProcessSessions},
	{name: "Process with a WindowStore and timers", timed: true, holds: true, add: propProcessWindows},
	{name: "Process with a timer for each key", holds: true, add: propProcessBatches},
	{name: "Process with timers, after SortByTime", timed: true, holds: true, add: propProcessSilences},
	{name: "Punctuate", timed: true, holds: true, add: propProcessTicks},
}

func propJoiningStreams(name, kind string, forever bool) propOperator {
	return propOperator{name: name, timed: !forever, holds: kind != "inner", grows: true, add: func(d *propDrawing) propCheck {
		before := d.span() - 5
		after := d.span() - 5
		grace := propMillis(d.grace())
		if forever {
			grace = streambed.Forever
		}
		within := streams.Within(propMillis(before), propMillis(after), grace)
		left := d.source()
		right := d.source()
		switch kind {
		case "inner":
			d.emit(streams.JoinStreams(left, right, d.step.label, within, propMixPair))
		case "left":
			d.emit(streams.LeftJoinStreams(left, right, d.step.label, within, propMixLeft))
		default:
			d.emit(streams.OuterJoinStreams(left, right, d.step.label, within, propMixOuter))
		}
		return func(b propBatch) {
			b.emitsInAnyOrder(propJoinAll(b.input(0), b.input(1), bruteOuter[kind], before, after))
		}
	}}
}

// propJoinAll is the relational join.
func propJoinAll(left, right []propOutput, outer [2]bool, before, after int64) (results []propOutput) {
	matched := [2]map[int]bool{{}, {}}
	for i, l := range left {
		for j, r := range right {
			whole := l.Key != propNone && l.Value != propNone && r.Value != propNone
			if whole && l.Key == r.Key && l.Time-before <= r.Time && r.Time <= l.Time+after {
				results = append(results, propOutput{Key: l.Key, Value: propMixPair(l.Key, l.Value, r.Value), Time: max(l.Time, r.Time)})
				matched[propLeft][i] = true
				matched[propRight][j] = true
			}
		}
	}
	for side, records := range [][]propOutput{left, right} {
		for i, r := range records {
			if outer[side] && !matched[side][i] && r.Value != propNone {
				results = append(results, r.with(r.Key, propMix(brutePair(side, r.Value, propNone))))
			}
		}
	}
	return results
}

// versions returns the versioned table, which all joins of a drawing share.
func (d *propDrawing) versions() propStringTable {
	if d.versioned == nil {
		table := streams.VersionedTable(d.Topology, d.in.topic(propVersioned), propMillis(d.grace()+d.span()), d.times()...)
		d.versioned = &table
		propRows(d.propRig, "versions", table)
	}
	return *d.versioned
}

func propJoiningVersions(name string, withGrace bool) propOperator {
	return propOperator{name: name, timed: true, holds: true, versioned: true, add: func(d *propDrawing) propCheck {
		var opts []streams.Option
		if withGrace {
			opts = append(opts, streams.Grace(propMillis(d.span())))
		}
		lookup := propLookup{left: d.random.IntN(2) == 0, on: d.random.IntN(2) == 0}
		d.emit(lookup.join(d, d.versions(), opts...))
		return func(b propBatch) {
			var want []propOutput
			versions := propByTime(d.written(propVersioned))
			for _, r := range b.input(0) {
				past := slices.DeleteFunc(slices.Clone(versions), func(v propOutput) bool { return v.Time > r.Time })
				want = append(want, lookup.results(r, func(key string) (string, bool) {
					row, found := propLatest(past)[key]
					return row, found
				})...)
			}
			b.emitsInAnyOrder(want)
		}
	}}
}

func propSuppress(d *propDrawing) propCheck {
	from := d.relation(false)
	d.keep(from.table.Suppress(d.step.label, propMillis(d.span())))
	return func(b propBatch) {
		b.keeps(b.ended[from.label])
		taken := map[string][]string{}
		for _, update := range b.of(from.label) {
			taken[update.Key] = append(taken[update.Key], update.String())
		}
		for _, update := range b.of(b.step.label) {
			i := slices.Index(taken[update.Key], update.String())
			if i < 0 {
				b.t.Fatalf("%s emitted %v, which is not among its key's later updates", b.what(), update)
			}
			taken[update.Key] = taken[update.Key][i+1:]
		}
	}
}

type propContext = streams.Context[string, string]

// process adds a processor that skips tombstones and records without a key.
func (d *propDrawing) process(s stream, onRecord func(c *propContext, r textRecord) error, opts ...streams.Option) {
	d.emit(streams.Process(s, d.step.label, func(c *propContext, r textRecord) error {
		if r.NoKey || r.Tombstone {
			return nil
		}
		return onRecord(c, r)
	}, opts...))
}

func (d *propDrawing) newStore() streams.KeyValueStore[string, string] {
	return streams.NewKeyValueStore[string, string](d.Topology, d.step.label+"-store")
}

func (d *propDrawing) newTimers() streams.Timers[string] {
	return streams.NewTimers[string](d.Topology, d.step.label+"-timers", streams.StreamTime)
}

// propAccumulate adds a value to a key's sum.
func propAccumulate[K any](c *propContext, sums streams.KeyValueStore[K, string], key K, value string) error {
	sum, _, err := sums.Get(c, key)
	return errors.Join(err, sums.Put(c, key, propAdd("", value, sum)))
}

func propProcessFolds(d *propDrawing) propCheck {
	folds := d.newStore()
	d.process(d.source(), func(c *propContext, r textRecord) error {
		all, _, err := folds.Get(c, r.Key)
		c.Forward(r.Key, propMix(all, r.Value))
		return errors.Join(err, folds.Put(c, r.Key, propMix(all, r.Value)))
	}, streams.Uses(folds))
	return func(b propBatch) {
		want := propWhole(b.input(0))
		all := map[string]string{}
		for i, r := range want {
			all[r.Key] = propMix(all[r.Key], r.Value)
			want[i].Value = all[r.Key]
		}
		b.emits(want)
	}
}

// propProcessSessions emits, for each record, the sum of its session so far.
func propProcessSessions(d *propDrawing) propCheck {
	gap := d.span()
	sessions := streams.NewSessionStore[string, string](d.Topology, d.step.label+"-store")
	d.process(d.source(), func(c *propContext, r textRecord) error {
		merged := streams.Windowed[string]{Key: r.Key, Start: r.Time, End: r.Time}
		sum := r.Value
		for row, err := range sessions.Sessions(c, r.Key, r.Time.Add(-propMillis(gap)), r.Time.Add(propMillis(gap))) {
			if err := errors.Join(err, sessions.Delete(c, row.Key)); err != nil {
				return err
			}
			merged.Start = time.UnixMilli(min(merged.Start.UnixMilli(), row.Key.Start.UnixMilli()))
			merged.End = time.UnixMilli(max(merged.End.UnixMilli(), row.Key.End.UnixMilli()))
			sum = propAdd(r.Key, row.Value, sum)
		}
		c.Forward(r.Key, sum)
		return sessions.Put(c, merged, sum)
	}, streams.Uses(sessions))
	return func(b propBatch) {
		var want []propOutput
		groups := map[string][]propOutput{}
		for _, r := range propWhole(b.input(0)) {
			groups[r.Key] = append(groups[r.Key], r)
			windows := propSessionBounds(gap)(groups[r.Key])
			own := windows[slices.IndexFunc(windows, func(w bruteWindow) bool { return r.Time <= w.end })]
			inside := slices.DeleteFunc(slices.Clone(groups[r.Key]), func(o propOutput) bool { return o.Time < own.start || o.Time > own.end })
			want = append(want, r.with(r.Key, propSum(inside)))
		}
		b.emits(want)
	}
}

// propProcessWindows sums tumbling windows by hand. A timer for each emits it a grace after its end.
func propProcessWindows(d *propDrawing) propCheck {
	type window = streams.Windowed[string]
	size := d.span()
	grace := d.grace()
	sums := streams.NewWindowStore[string, string](d.Topology, d.step.label+"-store")
	timers := streams.NewTimers[window](d.Topology, d.step.label+"-timers", streams.StreamTime)
	d.process(d.source(), func(c *propContext, r textRecord) error {
		start := r.Time.UnixMilli() / size * size
		w := window{Key: r.Key, Start: time.UnixMilli(start), End: time.UnixMilli(start + size)}
		return errors.Join(propAccumulate(c, sums.KeyValueStore, w, r.Value), timers.Set(c, w, w.End.Add(propMillis(grace))))
	}, streams.Uses(sums), streams.OnTimer(timers, func(c *propContext, w window, _ time.Time) error {
		sum, _, err := sums.Get(c, w)
		c.Forward(w.Key, sum)
		return errors.Join(err, sums.Delete(c, w))
	}))
	return func(b propBatch) {
		totals := map[propOutput]string{}
		for _, r := range propWhole(b.input(0)) {
			due := propOutput{Key: r.Key, Time: r.Time/size*size + size + grace}
			totals[due] = propAdd(r.Key, r.Value, totals[due])
		}
		var want []propOutput
		for due, sum := range totals {
			want = append(want, due.with(due.Key, sum))
		}
		b.emitsInAnyOrder(want)
	}
}

// processSilences emits the sum of a key's values once the key has been silent for a time.
func (d *propDrawing) processSilences(s stream, silence int64) {
	sums := d.newStore()
	timers := d.newTimers()
	d.process(s, func(c *propContext, r textRecord) error {
		return errors.Join(propAccumulate(c, sums, r.Key, r.Value), timers.Set(c, r.Key, c.Now(streams.StreamTime).Add(propMillis(silence))))
	}, streams.Uses(sums), streams.OnTimer(timers, func(c *propContext, key string, _ time.Time) error {
		sum, _, err := sums.Get(c, key)
		c.Forward(key, sum)
		return errors.Join(err, sums.Delete(c, key))
	}))
}

// propProcessBatches takes records in any order, so it can only be asked to lose and repeat nothing.
func propProcessBatches(d *propDrawing) propCheck {
	d.processSilences(d.source(), d.span())
	totals := func(records []propOutput) map[string]string {
		sums := map[string]string{}
		for _, r := range propWhole(records) {
			sums[r.Key] = propAdd(r.Key, r.Value, sums[r.Key])
		}
		return sums
	}
	return func(b propBatch) {
		expect.Equal(b.t, totals(b.of(b.step.label)), totals(b.input(0)), "the totals of", b.what())
	}
}

func propProcessSilences(d *propDrawing) propCheck {
	silence := d.span()
	d.processSilences(streams.SortByTime(d.source(), d.step.label+"-sorted", propMillis(d.grace())), silence)
	return func(b propBatch) {
		var want []propOutput
		last := map[string]int{}
		for _, r := range propByTime(propWhole(b.input(0))) {
			alert := propOutput{Key: r.Key, Value: r.Value, Time: r.Time + silence}
			if i, heard := last[r.Key]; heard && r.Time < want[i].Time {
				alert.Value = propAdd(r.Key, r.Value, want[i].Value)
				want[i] = alert
			} else {
				last[r.Key] = len(want)
				want = append(want, alert)
			}
		}
		b.emitsInAnyOrder(want)
	}
}

// propProcessTicks emits how many records it has had, at intervals.
func propProcessTicks(d *propDrawing) propCheck {
	const key = "k0"
	every := d.span()
	count := d.newStore()
	d.process(d.source(), func(c *propContext, _ textRecord) error { return propAccumulate(c, count, key, "1") },
		streams.Uses(count), streams.Punctuate(streams.StreamTime, propMillis(every), func(c *propContext, now time.Time) error {
			n, _, err := count.Get(c, key)
			if now.UnixMilli() < propFar { // no window would close after the last one
				c.Forward(key, strconv.Itoa(propNumber(n)))
			}
			return err
		}))
	return func(b propBatch) {
		records := propWhole(b.input(0))
		previous := int64(-propFar)
		for _, tick := range b.of(b.step.label) {
			due := slices.DeleteFunc(slices.Clone(records), func(r propOutput) bool { return r.Time >= tick.Time-d.in.disorder })
			if propNumber(tick.Value) < len(due) {
				b.t.Fatalf("%s emitted %v, but %d records are earlier than that", b.what(), tick, len(due))
			}
			interval := (tick.Time + every*propFar) / every // rounds down, also before 1970
			if interval <= previous {
				b.t.Fatalf("%s emitted %v in an interval that had its call", b.what(), tick)
			}
			previous = interval
		}
	}
}
