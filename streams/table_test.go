package streams_test

import (
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestTable(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	table := streams.Table(topology, input)
	table.ToStream().To(output)
	feed(t, db, input, "a=1@9 b=2 a=3@1 -=4 c=- =5 d=")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, rows(t, app, table), "=5 a=3 b=2 d=", "rows")

	feed(t, db, input, "b=- b=-")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, written(t, db, output), "a=1@9 b=2 a=3@1 =5 d= b=-", "updates")
	for key, want := range map[string][2]any{"a": {"3", true}, "b": {"", false}, "d": {"", true}, "": {"5", true}} {
		value, ok, err := table.Get(app, key)
		expect.OK(t, err)
		expect.Equal(t, [2]any{value, ok}, want, "row "+key)
	}
}

func TestDerivedTables(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	kept := streams.Table(topology, input).Filter(func(_, v string) bool { return v != "no" })
	upper := streams.MapTableValues(kept, func(_, v string) string { return strings.ToUpper(v) })
	upper.ToStream().To(output)
	counts := streams.GroupTableBy(upper, byValue).Count("counts")
	feed(t, db, input, "a=x@1 b=y@2 a=no@3")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=X@1 b=Y@2 a=-@3", "updates")
	expect.Equal(t, rows(t, app, upper), "b=Y", "rows")
	expect.Equal(t, rows(t, app, counts), "X=0 Y=1", "counts")
	if value, ok, err := upper.Get(app, "a"); value != "" || ok || err != nil {
		t.Errorf("the rejected row is %q, %v, %v", value, ok, err)
	}
}

func TestCount(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.From(topology, input).GroupByKey().Count("counts").ToStream().To(totals)
	feed(t, db, input, "a=x@5 a=-@9 -=x@9 a=x@2 b=x@1 a=x@6")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, totals), "a=1@5 a=2@5 b=1@1 a=3@6", "updates")
}

func TestGroupedTable(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	groups := streams.GroupTableBy(streams.Table(topology, input), func(_, v string) string { return v[:1] })
	groups.Count("counts").ToStream().To(totals)
	history := streams.AggregateTable(groups, "history",
		func(_, v, all string) string { return all + "+" + v }, func(_, v, all string) string { return all + "-" + v })
	feed(t, db, input, "a=x1@1 b=x2@2 a=x3@3 a=y1@4 b=-@5")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, totals), "x=1@1 x=2@2 x=2@3 x=1@4 y=1@4 x=0@5", "updates")
	expect.Equal(t, rows(t, app, history), "x=+x1+x2-x1+x3-x3-x2 y=+y1", "history")
}

func TestAccumulatorChangedInPlace(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	tallies := topic[string, map[string]int]("tallies", 1)
	table := streams.Aggregate(streams.From(topology, input).GroupByKey(), "tally",
		func(_, v string, tally map[string]int) map[string]int {
			if tally == nil {
				tally = map[string]int{}
			}
			tally[v]++
			return tally
		})
	table.ToStream().To(tallies)
	sizes := streams.GroupTableBy(table, func(_ string, tally map[string]int) int { return len(tally) }).Count("sizes")
	feed(t, db, input, "a=x a=y a=x")
	app := caughtUp(t, db, topology, nil)
	kept, _, err := table.Get(app, "a")
	expect.OK(t, err)
	spoiled, _, err := table.Get(app, "a")
	expect.OK(t, err)
	clear(spoiled)

	feed(t, db, input, "a=z")
	expect.OK(t, app.CatchUp(t.Context()))
	expect.Equal(t, kept, map[string]int{"x": 2, "y": 1}, "what Get returned")
	expect.Equal(t, written(t, db, tallies), "a=map[x:1] a=map[x:1 y:1] a=map[x:2 y:1] a=map[x:2 y:1 z:1]", "updates")
	expect.Equal(t, rows(t, app, sizes), "1=0 2=0 3=1", "sizes")
}

func TestAllGoesByValueOverManyPages(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	numbers := topic[int64, float64]("numbers", 3)
	table := streams.Table(topology, numbers)
	byFloat := streams.GroupTableBy(table, func(_ int64, v float64) float64 { return v }).Count("floats")
	var messages []streambed.Message[int64, float64]
	for n := int64(300); n >= -300; n-- {
		messages = append(messages, streambed.Message[int64, float64]{Key: n, Value: float64(n%3) / 2})
	}
	send(t, db, numbers, messages...)
	app := caughtUp(t, db, topology, nil)
	next := int64(-300)
	for row, err := range table.All(app) {
		expect.OK(t, err)
		expect.Equal(t, row.Key, next, "key")
		next++
		if next == 290 {
			break
		}
	}
	expect.Equal(t, next, 290, "end")
	expect.Equal(t, rows(t, app, byFloat), "-1=100 -0.5=100 0=201 0.5=100 1=100", "floats")
}

func TestViewIsOneInstant(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	table := streams.Table(topology, input)
	counts := streams.GroupTableBy(table, byValue).Count("counts")
	feed(t, db, input, "a=x")
	app := caughtUp(t, db, topology, nil)
	var leaked *streams.View
	err := app.View(func(v *streams.View) error {
		leaked = v
		feed(t, db, input, "a=y")
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, v, table)+" "+rows(t, v, counts), "a=x x=1", "the view")
		expect.Equal(t, rows(t, app, table)+" "+rows(t, app, counts), "a=y x=0 y=1", "the application")
		return streambed.ErrTooLarge
	})
	expect.Error(t, err, streambed.ErrTooLarge)
	_, _, err = table.Get(leaked, "a")
	expect.Error(t, err, streambed.ErrClosed, "the view has ended")
}

func TestQueriesRefuseStrangers(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	table := streams.Table(topology, input)
	app := start(t, db, topology, nil)
	for _, stranger := range []streams.KTable[string, string]{{}, streams.Table(streams.New("app"), input), streams.Table(topology, lookup)} {
		_, _, err := stranger.Get(app, "a")
		expect.Error(t, err, streambed.ErrInvalid, "not started with this table")
	}
	for _, from := range []streams.State{nil, (*streams.App)(nil), &streams.View{}} {
		_, _, err := table.Get(from, "a")
		expect.Error(t, err, streambed.ErrInvalid)
	}
	expect.Error(t, app.View(nil), streambed.ErrInvalid)
}
