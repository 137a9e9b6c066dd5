package compat_test

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streams"
)

var (
	sales   = topic{Name: "sales"}
	refunds = topic{Name: "refunds"}
	cursors = topic{Name: "cursors"}
)

const (
	firstSales = `
		sales ada=tea@1 bob=milk@2 cy=tea@3 ada=tea@4
		refunds ada=cold@5`
	secondSales = `sales dee=jam@6 bob=honey@7`
	lastSales   = `
		refunds bob=sour@8
		sales ada=tea@9 cy=-@9 eve=honey@100000`
)

// An insights is an application with an index, summaries, a watched table and a backfill that is unfinished.
type insights struct {
	application
	latest streams.KTable[string, string]
}

func newInsights(db database) *insights {
	a := &insights{application: application{db: db, topology: streams.New("insights")}}
	in := streams.From(a.topology, sales)
	a.latest = table(&a.application, "bought", in.ToTable("bought"))
	byItem := streams.Index(a.latest, "by-item", byValue)
	query(&a.application, "by-item", func(from streams.State) iter.Seq2[streams.Row[string, string], error] {
		return streams.Scan(from, byItem, streams.Query[string]{})
	})
	itself := func(value string) string { return value }
	all := streams.GroupTableBy(a.latest, func(_, _ string) string { return "all" })
	table(&a.application, "letters", streams.Sum(all, "letters", func(value string) float64 { return float64(len(value)) / 10 }))
	table(&a.application, "last-items", streams.TopN(all, "last-items", 2, itself))
	daily := streams.Window(in.GroupByKey(), streams.Calendar(streams.Day, time.UTC, 0))
	table(&a.application, "daily-items", streams.CountDistinct(daily, "daily-items", itself))
	report("new-items", streams.DeduplicateBy(in, "new-items", time.Hour, byValue))
	report("refunded", streams.JoinStreams(in, streams.From(a.topology, refunds), "refunded", streams.Unbounded(), pair))
	return a
}

// addTrail adds a store that has missed input. Its function fails on one value.
func (a *insights) addTrail(failsOn string) {
	query(&a.application, "item-trail", streams.Aggregate(a.latest.ToStream().GroupByKey(), "item-trail", func(_, value, all string) string {
		if value == failsOn {
			panic(errors.New("not yet"))
		}
		return all + value
	}).All)
}

func (db database) writeByInsights() {
	t, a := db.t, newInsights(db)
	a.start()
	a.play(firstSales)
	watched, err := testdb.Collect(streams.Watch(t.Context(), a.App, a.latest, streams.Query[string]{Limit: 3}))
	expect.OK(t, err)
	testdb.Write(t, db.DB, cursors, message{Key: "bought", Value: watched[2].Cursor})
	a.play(secondSales)
	expect.OK(t, a.Close())

	a.addTrail("jam")
	a.App, err = streams.Start(t.Context(), db.DB, a.topology, nil)
	expect.OK(t, err)
	expect.ErrorText(t, a.CatchUp(t.Context()), "not yet")
}

// resumeInsights returns the rows, what a watcher has missed, and how the last input changes the rows.
func (db database) resumeInsights() []string {
	t, a := db.t, newInsights(db)
	a.addTrail("")
	a.start()
	rows := a.rows()
	saved, err := testdb.Collect(cursors.ScanAll(t.Context(), db.DB))
	expect.OK(t, err)
	missed, err := testdb.Collect(streams.Watch(t.Context(), a.App, a.latest, streams.Query[string]{After: saved[0].Value, Limit: 2}))
	expect.OK(t, err)
	a.play(lastSales)
	rows = append(rows, changes(rows, a.rows())...)
	for _, change := range missed {
		rows = append(rows, fmt.Sprintf("a watcher learns that %s = %s", change.Key, change.Value))
	}
	expect.OK(t, a.Close())
	return rows
}
