package streams_test

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type (
	textContext = streams.Context[string, string]
	textRecord  = streambed.Record[string, string]
)

var errRejected = errors.New("rejected")

func ignoreRecord(*textContext, textRecord) error { return nil }

// millisIn reads a record's value as a time.
func millisIn(value string) time.Time {
	n, _ := strconv.ParseInt(value, 10, 64)
	return time.UnixMilli(n)
}

// listed returns rows as a script.
func listed[K, V any](all iter.Seq2[streams.Row[K, V], error]) string {
	var fields []string
	for row, err := range all {
		if err != nil {
			return err.Error()
		}
		key := fmt.Sprint(row.Key)
		if w, ok := any(row.Key).(streams.Windowed[string]); ok {
			key = windowName(w)
		}
		fields = append(fields, fmt.Sprint(key, "=", row.Value))
	}
	return strings.Join(fields, " ")
}

func TestProcessorKeepsItsStoreAcrossRestarts(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	seen := streams.NewKeyValueStore[string, string](topology, "seen")
	streams.Process(streams.From(topology, input), "append", func(c *textContext, r textRecord) error {
		if r.Tombstone {
			return seen.Delete(c, r.Key)
		}
		old, _, err := seen.Get(c, r.Key)
		err = errors.Join(err, seen.Put(c, r.Key, old+r.Value))
		c.Forward(r.Key, "("+listed(seen.Range(c, "a", "c"))+")")
		return err
	}, streams.Uses(seen)).To(output)

	feed(t, db, input, "b=1 a=2 c=3")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	feed(t, db, input, "a=4 b=- a=5")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "b=(b=1) a=(a=2 b=1) c=(a=2 b=1) a=(a=24 b=1) a=(a=245)", "output")
	expect.Equal(t, listed(seen.All(app)), "a=245 c=3", "store")
	value, ok, err := seen.Get(app, "b")
	expect.Equal(t, fmt.Sprintf("%q %v %v", value, ok, err), `"" false <nil>`, "a deleted key")
}

func TestProcessorDeletesWhileItScans(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	held := streams.NewKeyValueStore[int64, string](topology, "held")
	streams.Process(streams.From(topology, input), "drain", func(c *streams.Context[string, int64], r textRecord) (err error) {
		for i := int64(0); r.Key == "fill" && i < 600; i++ {
			err = errors.Join(err, held.Put(c, i-300, ""))
		}
		var n int64
		for row, scanErr := range held.All(c) {
			n++
			if r.Key == "drain" {
				err = errors.Join(err, scanErr, held.Delete(c, row.Key))
			}
		}
		c.Forward(r.Key, n)
		return err
	}, streams.Uses(held)).To(totals)
	feed(t, db, input, "fill=x")
	app := caughtUp(t, db, topology, nil)
	feed(t, db, input, "drain=x look=x")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, totals), "fill=600 drain=600 look=0", "rows met")
}

func TestWindowStoreExpiresAcrossRestarts(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	windows := streams.NewWindowStore[string, string](topology, "windows", streams.RetainFor(5*time.Millisecond))
	streams.Process(streams.From(topology, input), "keep", func(c *textContext, r textRecord) error {
		return windows.Put(c, streams.Windowed[string]{Key: r.Key, Start: r.Time, End: r.Time.Add(10 * time.Millisecond)}, r.Value)
	}, streams.Uses(windows))
	feed(t, db, input, "a=1@1 a=2@1 ab=3@2 a=4@5 a=5@16")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, listed(windows.Windows(app, "a", time.Time{}, time.UnixMilli(5))), "a[1,11)=2 a[5,15)=4", "a's")
	expect.OK(t, app.Close())
	feed(t, db, input, "b=6@17")
	expect.Equal(t, listed(windows.All(caughtUp(t, db, topology, nil))), "a[5,15)=4 a[16,26)=5 ab[2,12)=3 b[17,27)=6", "rows")
}

func TestSessionStoreFindsOverlaps(t *testing.T) {
	const gap = 5 * time.Millisecond
	db := streambedtest.Open(t)
	topology := streams.New("app")
	sessions := streams.NewSessionStore[string, int](topology, "sessions")
	streams.Process(streams.From(topology, input), "merge", func(c *textContext, r textRecord) error {
		merged := streams.Windowed[string]{Key: r.Key, Start: r.Time, End: r.Time}
		n := 1
		for row, err := range sessions.Sessions(c, r.Key, r.Time.Add(-gap), r.Time.Add(gap)) {
			if err := errors.Join(err, sessions.Delete(c, row.Key)); err != nil {
				return err
			}
			n += row.Value
			if row.Key.Start.Before(merged.Start) {
				merged.Start = row.Key.Start
			}
			if row.Key.End.After(merged.End) {
				merged.End = row.Key.End
			}
		}
		return sessions.Put(c, merged, n)
	}, streams.Uses(sessions))
	feed(t, db, input, "a=x@10 a=x@20 a=x@26 b=x@15 a=x@4 a=x@15")
	expect.Equal(t, listed(sessions.All(caughtUp(t, db, topology, nil))), "a[4,4)=1 a[10,20)=3 a[26,26)=1 b[15,15)=1", "sessions")
}

func TestForwardMessage(t *testing.T) {
	db, _ := onManualClock(t, 1000)
	topology := streams.New("app")
	headers := []streambed.Header{{Key: "h", Value: []byte("v")}}
	streams.Process(streams.From(topology, input), "forward", func(c *textContext, r textRecord) error {
		return errors.Join(c.ForwardMessage(message{NoKey: true, Value: r.Value, Headers: headers}),
			c.ForwardMessage(message{Key: r.Key, Value: "ahead", Time: c.Now(streams.WallTime).Add(2 * time.Hour)}),
			c.ForwardMessage(message{Key: r.Key, Tombstone: true, Time: c.Now(streams.StreamTime).Add(time.Millisecond)}))
	}).To(output)
	feed(t, db, input, "a=1@7 b=2@3")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "-=1@7 a=ahead@7201000 a=-@8 -=2@3 b=ahead@7201000 b=-@8", "output")
	expect.Equal(t, scan(t, db, output)[0].Headers, headers, "headers")
}

func announce(c *textContext, _ time.Time) error {
	c.Forward("tick", "x")
	return nil
}

func TestStreamTimePunctuator(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.Process(streams.From(topology, input), "p", ignoreRecord,
		streams.Punctuate(streams.StreamTime, 10*time.Millisecond, announce)).To(output)
	for _, records := range []string{"a=x@3 a=x@9 a=x@10 a=x@4", "a=x@19 a=x@55 a=x@60"} {
		feed(t, db, input, records)
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
	}
	expect.Equal(t, written(t, db, output), "tick=x@3 tick=x@10 tick=x@55 tick=x@60", "calls")
}

func TestWallTimePunctuator(t *testing.T) {
	db, clock := onManualClock(t, 1003)
	topology := streams.New("app")
	streams.Process(streams.From(topology, input), "p", ignoreRecord,
		streams.Punctuate(streams.WallTime, 10*time.Millisecond, announce)).To(output)
	app := caughtUp(t, db, topology, nil)
	for _, millis := range []int{9, 1, 35, 4} {
		clock.Advance(time.Duration(millis) * time.Millisecond)
		expect.OK(t, app.CatchUp(t.Context()))
	}
	clock.Advance(time.Millisecond)
	awaitRecords(t, db, output, 3)
	expect.Equal(t, written(t, db, output), "tick=x@1013 tick=x@1048 tick=x@1053", "calls")
}

// alarms sets each key's timer to the time in its value, and writes those that fire.
func alarms(kind streams.TimeKind) *streams.Topology {
	topology := streams.New("app")
	timers := streams.NewTimers[string](topology, "timers", kind)
	streams.Process(streams.From(topology, input), "alarms", func(c *textContext, r textRecord) error {
		if r.Tombstone {
			return timers.Cancel(c, r.Key)
		}
		return timers.Set(c, r.Key, millisIn(r.Value))
	}, streams.OnTimer(timers, func(c *textContext, key string, _ time.Time) error {
		c.Forward(key, "rang")
		return nil
	})).To(output)
	return topology
}

func TestStreamTimeTimersSurviveRestarts(t *testing.T) {
	db := streambedtest.Open(t)
	for _, records := range []string{"a=20 b=10 c=12 d=11", "c=- d=40@5", "a=99@20", "e=1@30", "f=-@40"} {
		feed(t, db, input, records)
		expect.OK(t, caughtUp(t, db, alarms(streams.StreamTime), nil).Close())
	}
	expect.Equal(t, written(t, db, output), "b=rang@10 a=rang@20 e=rang@1 d=rang@40", "fired")
}

func TestWallTimeTimersSurviveRestarts(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	feed(t, db, input, "a=1020 b=1010 c=1050")
	expect.OK(t, caughtUp(t, db, alarms(streams.WallTime), nil).Close())
	clock.Advance(30 * time.Millisecond)
	expect.OK(t, caughtUp(t, db, alarms(streams.WallTime), nil).Close())
	expect.Equal(t, written(t, db, output), "b=rang@1010 a=rang@1020", "overdue")
	caughtUp(t, db, alarms(streams.WallTime), nil)
	clock.Advance(20 * time.Millisecond)
	awaitRecords(t, db, output, 3)
	expect.Equal(t, written(t, db, output), "b=rang@1010 a=rang@1020 c=rang@1050", "fired")
}

func TestTimersFireEarliestFirst(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	first := streams.NewTimers[string](topology, "first", streams.StreamTime)
	second := streams.NewTimers[string](topology, "second", streams.StreamTime)
	var notLater [2]error
	ring := func(c *textContext, key string, at time.Time) error {
		c.Forward(key, "rang")
		if key != "a" {
			return nil
		}
		notLater = [2]error{first.Set(c, "never", at), second.Set(c, "never", at)}
		return first.Set(c, "chained", time.UnixMilli(20))
	}
	streams.Process(streams.From(topology, input), "p", func(c *textContext, r textRecord) error {
		if r.Key != "set" {
			return nil
		}
		return errors.Join(first.Set(c, "a", time.UnixMilli(10)), first.Set(c, "c", time.UnixMilli(30)),
			second.Set(c, "b", time.UnixMilli(15)))
	}, streams.OnTimer(first, ring), streams.OnTimer(second, ring)).To(output)
	feed(t, db, input, "set=x later=x@50")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=rang@10 b=rang@15 chained=rang@20 c=rang@30", "fired")
	for _, err := range notLater {
		expect.Error(t, err, streambed.ErrInvalid, "only later timers")
	}
}

func TestOverdueTimerSetByTheWallClockFiresAtOnce(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	topology := streams.New("app")
	timers := streams.NewTimers[string](topology, "timers", streams.StreamTime)
	streams.Process(streams.From(topology, input), "p", ignoreRecord,
		streams.Punctuate(streams.WallTime, time.Second, func(c *textContext, _ time.Time) error {
			return timers.Set(c, "k", time.UnixMilli(5))
		}),
		streams.OnTimer(timers, func(c *textContext, _ string, at time.Time) error { return announce(c, at) })).To(output)
	feed(t, db, input, "a=x@9")
	app := caughtUp(t, db, topology, nil)
	clock.Advance(time.Second)
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, output), "tick=x@5", "fired")
}

func TestSkipUndoesAFailedCall(t *testing.T) {
	for _, round := range []int{0, 1} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		last := streams.NewKeyValueStore[string, string](topology, "last")
		windows := streams.NewWindowStore[string, string](topology, "windows", streams.RetainFor(0))
		timers := streams.NewTimers[string](topology, "timers", streams.StreamTime)
		streams.Process(streams.From(topology, input), "p", func(c *textContext, r textRecord) error {
			c.Forward(r.Key, r.Value)
			window := streams.Windowed[string]{Key: r.Key, Start: r.Time, End: millisIn(r.Value)}
			due := millisIn(r.Value)
			err := errors.Join(last.Delete(c, r.Key), last.Put(c, r.Key, r.Value), windows.Put(c, window, r.Value),
				timers.Set(c, r.Key, due))
			switch r.Value {
			case "20":
				return errRejected
			case "200":
				panic("boom")
			}
			return err
		}, streams.Uses(last, windows), streams.OnTimer(timers, func(c *textContext, key string, _ time.Time) error {
			c.Forward(key, "rang")
			return nil
		})).To(output)
		feed(t, db, input, "a=10 a=20 b=200 c=90@50")
		app := caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip, MaxRoundRecords: round})
		expect.Equal(t, written(t, db, output), "a=10 a=rang@10 c=90@50", "output")
		expect.Equal(t, listed(last.All(app))+" "+listed(windows.All(app)), "a=10 c=90 c[50,90)=90", "stores")
	}
}

func TestProcessorMisuse(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	own := streams.NewKeyValueStore[string, string](topology, "own")
	other := streams.NewKeyValueStore[string, string](topology, "other")
	timers := streams.NewTimers[string](topology, "timers", streams.WallTime)
	table := streams.Table(topology, lookup)
	var kept *textContext
	var failures []error
	streams.Process(streams.From(topology, input), "p", func(c *textContext, _ textRecord) error {
		_, _, tableErr := table.Get(c, "k")
		_, _, otherErr := other.Get(c, "k")
		kept = c
		failures = []error{
			tableErr, otherErr, other.Put(c, "k", "v"), timers.Cancel(c, "k"), own.Put(nil, "k", "v"),
			streams.KeyValueStore[string, string]{}.Put(c, "k", "v"), streams.Timers[string]{}.Set(c, "k", time.UnixMilli(1)),
		}
		return nil
	}, streams.Uses(own)).To(output)
	feed(t, db, input, "a=x")
	app := caughtUp(t, db, topology, nil)
	_, _, zeroErr := streams.WindowStore[string, string]{}.Get(app, streams.Windowed[string]{})
	expect.OK(t, app.Close())
	for _, c := range []*textContext{kept, nil, {}} {
		c.Forward("k", "v")
		expect.Equal(t, c.Now(streams.WallTime), time.Time{}, "Now")
		failures = append(failures, own.Put(c, "k", "v"), c.ForwardMessage(message{}))
	}
	for _, err := range append(failures, zeroErr) {
		expect.Error(t, err, streambed.ErrInvalid)
	}
	expect.Equal(t, written(t, db, output), "", "output")
}
