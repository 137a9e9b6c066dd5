package compat_test

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

var (
	clicks    = topic{Name: "clicks", Config: config{Partitions: 2}}
	views     = topic{Name: "views"}
	customers = topic{Name: "customers", Config: config{Compact: true}}
	regions   = topic{Name: "regions"}
	prices    = topic{Name: "prices"}
	results   = topic{Name: "results"}
)

// The application's input, as a topic and its records on each line. The first two
// parts leave something waiting in every store, and the last calls for it.
const (
	firstInput = `
		regions north=cold@1 south=warm@1
		customers ada=north@2 bob=south@2 cy=north@2
		prices ada=10@1 ada=20@104
		clicks ada=a@3 bob=b@4
		views ada=v@5
		clicks ada=c@101 bob=d@102`
	secondInput = `
		prices ada=30@107
		views cy=w@103 bob=x@104
		clicks ada=e@105 dee=f@106
		customers dee=east@106`
	lastInput = `
		clicks ada=late@6 ada=g@103
		views ada=y@106
		regions north=mild@108 east=dry@108
		customers cy=south@109
		clicks ada=h@109 bob=i@111
		clicks zed=j@400
		views zed=z@400`
)

type (
	stream   = streams.KStream[string, string]
	window   = streams.Windowed[string]
	scope    = streams.Context[string, string]
	readRows = func() []string
)

// An application has a store of every kind. Each step writes to the results topic,
// which is how the stores that cannot be queried show what they hold.
type application struct {
	*streams.App
	db       database
	topology *streams.Topology
	stores   []readRows
}

func startApplication(db database) *application {
	a := &application{db: db, topology: streams.New("app")}
	in := streams.From(a.topology, clicks)
	a.declareTables(in)
	a.declareWindows(in)
	a.declareProcessor(in)
	a.start()
	return a
}

func (a *application) start() {
	t := a.db.t
	var err error
	a.App, err = streams.Start(t.Context(), a.db.DB, a.topology, nil)
	expect.OK(t, err)
	expect.OK(t, a.CatchUp(t.Context()))
}

func concat(left, right string) string    { return left + right }
func pair(_, left, right string) string   { return left + "+" + right }
func byValue(_, value string) string      { return value }
func foreign(_, to string) (string, bool) { return to, true }

func (a *application) declareTables(in stream) {
	people := table(a, "customers", streams.Table(a.topology, customers, streams.Changelog()))
	places := table(a, "regions", streams.Table(a.topology, regions))
	latest := table(a, "latest", in.ToTable("latest"))
	trail := table(a, "trail", in.GroupByKey().Reduce("trail", concat))
	table(a, "count", in.GroupByKey().Count("count"))
	table(a, "population", streams.GroupTableBy(people, byValue).Count("population"))
	table(a, "table-join", streams.JoinTables(latest, people, "table-join", pair))
	table(a, "foreign-key", streams.JoinForeignKey(people, places, "foreign-key", foreign, pair))
	report("suppressed", trail.Suppress("suppressed", 30*time.Second).ToStream())

	versions := table(a, "prices", streams.VersionedTable(a.topology, prices, time.Hour))
	report("priced", streams.JoinTable(in, versions, pair))

	seen := streams.From(a.topology, views)
	within := streams.Within(5*time.Second, 5*time.Second, 10*time.Second)
	report("inner-join", streams.JoinStreams(in, seen, "inner-join", within, pair))
	report("outer-join", streams.OuterJoinStreams(in, seen, "outer-join", within,
		func(key, left string, _ bool, right string, _ bool) string { return pair(key, left, right) }))

	add := func(_, value, all string) string { return all + value }
	table(a, "cogroup", streams.Cogroup(in.GroupByKey(), add).With(streams.Cogroup(seen.GroupByKey(), add)).Aggregate("cogroup"))
}

func (a *application) declareWindows(in stream) {
	const size, grace = 10 * time.Second, 5 * time.Second
	byKey := in.GroupByKey()
	retain := streams.RetainFor(2 * time.Minute)
	windowed := func(name string, t streams.KTable[window, string]) { report(name+"-final", table(a, name, t).Final()) }
	windowed("tumbling", streams.Window(byKey, streams.Tumbling(size, grace)).Reduce("tumbling", concat, retain, streams.Changelog()))
	windowed("hopping", streams.Window(byKey, streams.Hopping(size, size/2, grace)).Reduce("hopping", concat))
	windowed("sliding", streams.Window(byKey, streams.Sliding(size, grace)).Reduce("sliding", concat, retain))
	windowed("session", streams.Sessions(byKey, size, grace).Reduce("session", concat, retain))
}

func (a *application) declareProcessor(in stream) {
	values := streams.NewKeyValueStore[string, string](a.topology, "own-values")
	windows := streams.NewWindowStore[string, string](a.topology, "own-windows", streams.RetainFor(2*time.Minute))
	sessions := streams.NewSessionStore[string, string](a.topology, "own-sessions", streams.RetainFor(2*time.Minute))
	query(a, "own-values", values.All)
	query(a, "own-windows", windows.All)
	query(a, "own-sessions", sessions.All)
	byStream := streams.NewTimers[string](a.topology, "stream-timers", streams.StreamTime)
	byWall := streams.NewTimers[string](a.topology, "wall-timers", streams.WallTime)

	onRecord := func(c *scope, r streambed.Record[string, string]) error {
		before, _, err := values.Get(c, r.Key)
		span := window{Key: r.Key, Start: r.Time, End: r.Time.Add(time.Second)}
		return errors.Join(err, values.Put(c, r.Key, before+r.Value), windows.Put(c, span, r.Value), sessions.Put(c, span, r.Value),
			byStream.Set(c, r.Key, r.Time.Add(time.Minute)), byWall.Set(c, r.Key, c.Now(streams.WallTime).Add(2*time.Hour)))
	}
	fired := func(c *scope, key string, at time.Time) error {
		c.Forward(key, "timer of "+instant(at))
		return nil
	}
	report("processor", streams.Process(in, "processor", onRecord,
		streams.Uses(values, windows, sessions), streams.OnTimer(byStream, fired), streams.OnTimer(byWall, fired),
		streams.Punctuate(streams.StreamTime, 100*time.Second, func(c *scope, now time.Time) error {
			c.Forward("punctuator", instant(now))
			return nil
		})))
}

func table[K, V any](a *application, name string, t streams.KTable[K, V]) streams.KTable[K, V] {
	query(a, name, t.All)
	report(name, t.ToStream())
	return t
}

func query[K, V any](a *application, name string, all func(streams.State) iter.Seq2[streams.Row[K, V], error]) {
	a.stores = append(a.stores, func() (lines []string) {
		for row, err := range all(a.App) {
			expect.OK(a.db.t, err)
			lines = append(lines, fmt.Sprintf("store %s %s = %v", name, keyText(row.Key), row.Value))
		}
		return lines
	})
}

func report[K, V any](name string, s streams.KStream[K, V]) {
	streams.Map(s, func(key K, value V) (string, string) { return name + " " + keyText(key), fmt.Sprint(value) }).To(results)
}

func keyText[K any](key K) string {
	if w, ok := any(key).(window); ok {
		return fmt.Sprintf("%s[%s,%s]", w.Key, instant(w.Start), instant(w.End))
	}
	return fmt.Sprint(key)
}

// play lets each line settle before the next, so that the results have one order.
func (a *application) play(input string) {
	for line := range strings.Lines(strings.TrimSpace(input)) {
		name, records, _ := strings.Cut(strings.TrimSpace(line), " ")
		a.db.send(topic{Name: name}, records)
		expect.OK(a.db.t, a.CatchUp(a.db.t.Context()))
	}
}

func (a *application) rows() (lines []string) {
	for _, read := range a.stores {
		lines = append(lines, read()...)
	}
	return lines
}
