package streams_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestNoPaymentComesBeforeItsOrder(t *testing.T) {
	const pairs = 2000
	db := streambedtest.Open(t)
	orders := topic[string, string]("orders", 3)
	payments := topic[string, string]("payments", 5)
	topology := streams.New("app")
	streams.From(topology, payments).Merge(streams.From(topology, orders)).To(output)
	var app *streams.App
	for i := range pairs {
		if i == pairs/2 { // so that half is a backlog, and half is live
			app = start(t, db, topology, nil)
		}
		key := strconv.Itoa(i)
		// The payment's earlier time must not put it first.
		send(t, db, orders, message{Key: key, Value: "order", Time: time.UnixMilli(2)})
		send(t, db, payments, message{Key: key, Value: "payment", Time: time.UnixMilli(1)})
	}
	expect.OK(t, app.CatchUp(t.Context()))
	records := scan(t, db, output)
	expect.Equal(t, len(records), 2*pairs, "records")
	for i, r := range records {
		expect.Equal(t, r.Key+" "+r.Value, fmt.Sprint(i/2, " ", []string{"order", "payment"}[i%2]))
	}
}

func TestOrdersMeetTheCustomerAsSheWasDespiteCompaction(t *testing.T) {
	c := newCleaned(t)
	topology := streams.New("app")
	streams.JoinTable(streams.From(topology, input), streams.Table(topology, roles), pair).To(output)
	expect.OK(t, caughtUp(t, c.DB, topology, nil).Close())
	feed(t, c.DB, roles, "ada=north")
	for range 10 {
		feed(t, c.DB, input, "ada=tea")
	}
	feed(t, c.DB, roles, "ada=south")
	c.passTwoDays()
	expect.OK(t, caughtUp(t, c.DB, topology, nil).Close())
	want := strings.Repeat(" ada=tea+north", 10)
	expect.Equal(t, " "+written(t, c.DB, output), want, "resumed")

	// Now compaction can remove her first address, and a rebuild finds only the second.
	c.passTwoDays()
	expect.OK(t, streams.Reset(t.Context(), c.DB, "app"))
	caughtUp(t, c.DB, topology, nil)
	expect.Equal(t, " "+written(t, c.DB, output), want+strings.Repeat(" ada=tea+south", 10), "rebuilt")
}

func TestEmptyKeysAndValuesAreKeptWhereRecordsWait(t *testing.T) {
	playScenarios(t, []scenario{{
		name: "sliding windows", topology: updatesOf(streams.Sliding(10*time.Minute, 0)),
		script: "a=@1; a=@2; =@3", want: "a[0,10)=1@1 a[0,10)=2@2 a[1,11)=1@2 [0,10)=1@3",
	}, {
		name: "a join of streams", topology: joinedWithin(0),
		script: "=@1; right:=@1; =@1", want: "=+@1 =+@1",
	}, {
		name: "a versioned join", topology: versionedBy(time.Hour, streams.Grace(time.Minute)),
		script: "=@1; right:=@0; advance end", want: "=+@1",
	}})
}

func TestATablesFilterDeletesOnlyRowsThatItHad(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	sums := streams.Aggregate(streams.From(topology, input).GroupByKey(), "sums", func(_, value string, sum int64) int64 {
		return sum + millisIn(value).UnixMilli()
	})
	sums.Filter(func(_ string, sum int64) bool { return sum > 0 }).ToStream().To(totals)
	feed(t, db, input, "a=-3 a=-1 a=9 a=-7 a=-1")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, totals), "a=5 a=-", "the updates")
}

func TestATombstonePassesTheStepsThatKeepItsKey(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	in := streams.From(topology, input)
	branches := in.Branch(func(_, value string) bool { return value == "1" })
	tables := map[string]streams.KTable[string, string]{}
	for name, s := range map[string]stream{
		"first-branch":    branches[0],
		"last-branch":     branches[1],
		"filter":          in.Filter(func(_, value string) bool { return value != "" }),
		"map-values":      streams.MapValues(in, byValue),
		"try-map-values":  streams.TryMapValues(in, failOnBad),
		"flat-map-values": streams.FlatMapValues(in, func(_, value string) []string { return []string{value, value} }),
		"merge":           branches[0].Merge(branches[1]),
		"peek":            in.Peek(func(_, _ string) {}),
	} {
		tables[name] = s.ToTable(name)
	}
	app := start(t, db, topology, nil)
	for _, step := range []struct {
		records string
		empty   bool
	}{{"a=1 b=2", false}, {"a=- b=-", true}} {
		feed(t, db, input, step.records)
		expect.OK(t, app.CatchUp(t.Context()))
		for name, table := range tables {
			expect.Equal(t, rows(t, app, table) == "", step.empty, "whether", name, "is empty after", step.records)
		}
	}
}

func TestTablesMadeFromRetainedWindowsExpireWithThem(t *testing.T) {
	for _, mode := range []scenarioMode{playLive, playReopened, playReplayed} {
		var source minuteCounts
		tables := map[string]minuteCounts{}
		r := newScenarioRun(t, scenario{topology: func(r *scenarioRun) stream {
			windows := streams.Window(r.from("left").GroupByKey(), streams.Tumbling(time.Minute, 0))
			source = windows.Count("counts", streams.RetainFor(time.Minute))
			twin := windows.Count("twin", streams.RetainFor(time.Minute))
			tables["a join"] = streams.JoinTables(source, twin, "joined", func(_ streams.Windowed[string], n, _ int64) int64 { return n })
			tables["Suppress"] = source.Suppress("held", 0)
			tables["ToTable"] = source.ToStream().ToTable("copy")
			return asText(source.ToStream())
		}}, mode)
		r.play("k@0..49; k@50..98; k@99")
		want := rows(t, r.app, source)
		expect.Equal(t, strings.Count(want, "k["), 2, "rows of the source")
		for name, table := range tables {
			expect.Equal(t, rows(t, r.app, table), want, name, string(mode))
		}
	}
}

func TestRecordsFromBefore1970AreCounted(t *testing.T) {
	const in1953 = "-8500001"
	playScenarios(t, []scenario{{
		name: "tumbling", topology: finalsOf(streams.Tumbling(10*time.Minute, 0)),
		script: "a@" + in1953 + "; a@" + in1953 + "; a@-1; a@0", want: "a[-8500010,-8500000)=2@-8500001 a[-10,0)=1@-1",
	}, {
		name: "hopping", topology: updatesOf(streams.Hopping(10*time.Minute, 5*time.Minute, 0)),
		script: "a@" + in1953, read: sumOfLatest, want: "2",
	}, {
		name: "hopping, from 1970 on", topology: updatesOf(streams.Hopping(10*time.Minute, 5*time.Minute, 0)),
		script: "a@1", want: "a[0,10)=1@1",
	}, {
		name: "sliding", topology: updatesOf(streams.Sliding(10*time.Minute, 0)),
		script: "a@" + in1953, want: "a[-8500011,-8500001)=1@-8500001",
	}, {
		name: "sessions", topology: finalSessionsOf(time.Minute, 0),
		script: "a@" + in1953 + "; a@-8500000; a@0", want: "a[-8500001,-8500000)=2@-8500000",
	}, {
		name: "a join", topology: joinedWithin(0),
		script: "a@" + in1953 + "; right:a@-8500000", want: "a=l+r@-8500000",
	}})
}

func TestRecordsThatWaitKeepTheirHeadersAndLackOfAKey(t *testing.T) {
	for name, wait := range map[string]func(*streams.Topology, stream) stream{
		"SortByTime": func(_ *streams.Topology, in stream) stream { return streams.SortByTime(in, "sorted", time.Minute) },
		"Grace": func(topology *streams.Topology, in stream) stream {
			versions := streams.VersionedTable(topology, lookup, time.Hour)
			keep := func(_, value, _ string, _ bool) string { return value }
			return streams.LeftJoinTableOn(in, versions, byValue, keep, streams.Grace(time.Minute))
		},
	} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		wait(topology, streams.From(topology, input)).To(output)
		messages := script("a=1@2 -=2@1")
		messages[0].Headers = []streambed.Header{{Key: "trace", Value: []byte("7")}}
		send(t, db, input, messages...)
		expect.OK(t, caughtUp(t, db, topology, nil).Close())
		expect.Equal(t, written(t, db, output), "", name, "before the restart")

		expect.OK(t, start(t, db, topology, nil).AdvanceTo(t.Context(), atMinute(2)))
		expect.Equal(t, written(t, db, output), "-=2@1 a=1@2", name)
		records := scan(t, db, output)
		expect.Equal(t, len(records[0].Headers), 0, name, "headers of the first")
		expect.Equal(t, records[1].Headers, messages[0].Headers, name, "headers of the second")
	}
}

func TestMistakesWithTimeAreRefused(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	in := streams.From(topology, input)
	streams.JoinTable(in, streams.Table(topology, lookup), pair, streams.Grace(time.Minute))
	streams.SortByTime(in, "sorted", -time.Hour)
	streams.Do(in, nil)
	_, err := streams.Start(t.Context(), db, topology, &streams.Options{IdleAfter: -time.Hour})
	expect.Error(t, err, streambed.ErrInvalid, "VersionedTable", "-1h0m0s", "IdleAfter", "nil")

	app := caughtUp(t, db, copying(input.Name), nil)
	expect.Error(t, app.AdvanceTo(t.Context(), time.Unix(1<<60, 0)), streambed.ErrInvalid)
	expect.OK(t, errors.Join(app.AdvanceTo(t.Context(), atMinute(1)), app.Close()))
	expect.Error(t, app.AdvanceTo(t.Context(), atMinute(2)), streambed.ErrClosed)
}
