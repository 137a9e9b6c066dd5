package streams_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

const fuzzedSpan = 10 * time.Millisecond

// fuzzedStores each add one kind of store, with a changelog. All take the name
// that a versioned table must have, that of its topic.
var fuzzedStores = []func(g *streams.Topology, in stream, name string, logged streams.Option){
	func(_ *streams.Topology, in stream, name string, logged streams.Option) {
		in.GroupByKey().Count(name, logged)
	},
	func(_ *streams.Topology, in stream, name string, logged streams.Option) {
		streams.Window(in.GroupByKey(), streams.Tumbling(fuzzedSpan, 0)).Count(name, logged, streams.RetainFor(2*fuzzedSpan)).Final().ForEach(ignore)
	},
	func(_ *streams.Topology, in stream, name string, logged streams.Option) {
		streams.Window(in.GroupByKey(), streams.Sliding(fuzzedSpan, 0)).Count(name, logged)
	},
	func(_ *streams.Topology, in stream, name string, logged streams.Option) {
		streams.Sessions(in.GroupByKey(), fuzzedSpan, 0).Count(name, logged)
	},
	func(g *streams.Topology, in stream, name string, logged streams.Option) {
		join := func(_, left, right string, _ bool) string { return left + right }
		streams.LeftJoinStreams(in, streams.From(g, lookup), name, streams.Within(fuzzedSpan, fuzzedSpan, 0), join, logged)
	},
	func(_ *streams.Topology, in stream, name string, logged streams.Option) {
		in.ToTable("rows").Suppress(name, fuzzedSpan, logged)
	},
	func(g *streams.Topology, in stream, name string, logged streams.Option) {
		refers := func(_, value string) (string, bool) { return value, true }
		streams.JoinForeignKey(in.ToTable("left"), streams.From(g, lookup).ToTable("right"), name, refers, pair, logged)
	},
	func(g *streams.Topology, in stream, _ string, logged streams.Option) {
		streams.JoinTable(in, streams.VersionedTable(g, lookup, fuzzedSpan, logged), pair)
	},
	func(g *streams.Topology, in stream, name string, logged streams.Option) {
		type context = *streams.Context[string, string]
		timers := streams.NewTimers[string](g, name, streams.StreamTime, logged)
		streams.Process(in, "p", func(c context, r textRecord) error { return timers.Set(c, r.Key, r.Time.Add(fuzzedSpan)) },
			streams.OnTimer(timers, func(context, string, time.Time) error { return nil }))
	},
}

func ignore(streams.Windowed[string], int64) error { return nil }

type storedMessage = streambed.Message[[]byte, []byte]

var fuzzedChangelog = streambed.Topic[[]byte, []byte]{
	Name: "app-lookup-changelog", Config: streambed.TopicConfig{Partitions: 1, Compact: true},
}

func fuzzedTopology(kind uint8) *streams.Topology {
	g := streams.New("app")
	fuzzedStores[int(kind)%len(fuzzedStores)](g, streams.From(g, input), lookup.Name, streams.Changelog())
	return g
}

func fuzzedChangelogOf(t testing.TB, kind uint8) (changes []storedMessage) {
	db := streambedtest.Open(t)
	feed(t, db, lookup, "a=x@1 c=y@2 d=-@3")
	feed(t, db, input, "a=a@2 b=c@4")
	expect.OK(t, caughtUp(t, db, fuzzedTopology(kind), nil).Close())
	for _, r := range scan(t, db, fuzzedChangelog) {
		changes = append(changes, r.Message)
	}
	return changes
}

// FuzzStoredState has an operator go on from a changelog with one record of any
// bytes, which reaches every key and value that the operator decodes.
func FuzzStoredState(f *testing.F) {
	var genuine [][]storedMessage
	for kind := range uint8(len(fuzzedStores)) {
		genuine = append(genuine, fuzzedChangelogOf(f, kind))
		seen := map[byte]bool{}
		for _, m := range genuine[kind] {
			if part := m.Key[0]; !seen[part] {
				seen[part] = true
				f.Add(kind, m.Key, m.Value)
				f.Add(kind, m.Key, []byte{})
				f.Add(kind, m.Key[:min(len(m.Key), 9)], m.Value)
				f.Add(kind, m.Key[:min(len(m.Key), 13)], m.Value)
			}
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, key, value []byte) {
		db := streambedtest.Open(t)
		changes := genuine[int(kind)%len(genuine)]
		send(t, db, fuzzedChangelog, changes...)
		send(t, db, fuzzedChangelog, storedMessage{Key: key, Value: value})
		expect.OK(t, db.CreateTopic(t.Context(), input.Name, input.Config))
		expect.OK(t, db.ResetGroup(t.Context(), "app", input.Name, streambed.Earliest())) // as a copy has its offsets
		app, err := streams.Start(t.Context(), db, fuzzedTopology(kind), nil)
		if err == nil {
			feed(t, db, input, "a=c@1 a=a@5 b=a@6 c=c@6")
			feed(t, db, lookup, "a=z@6 b=z@7 c=z@7 e=z@100")
			feed(t, db, input, "e=e@100")
			err = app.CatchUp(t.Context())
			_ = app.Close() // it repeats err
		}
		if err == nil {
			return
		}
		// A StepError would blame an input record, which could then be skipped.
		if _, blamed := errors.AsType[*streams.StepError](err); blamed || !strings.Contains(err.Error(), "store lookup") {
			t.Fatalf("the error is not the store's: %v", err)
		}
		for _, m := range changes {
			if bytes.Equal(m.Key, key) && bytes.Equal(m.Value, value) {
				t.Fatalf("a genuine record gave %v", err)
			}
		}
	})
}

// FuzzCatalog checks that whatever description Start accepts keeps two stores apart.
func FuzzCatalog(f *testing.F) {
	const counts = `"kind":"aggregation","key":"string","value":"int64","topics":"input"`
	f.Add(`{"id":3,"lastStore":1,"stores":{"once":{"id":1,` + counts + `}}}`)
	f.Add(`{"id":3,"lastStore":0,"stores":{"once":{"id":1,` + counts + `}}}`)
	f.Add(`{"id":3,"lastStore":1,"stores":{"once":{"id":1,` + counts + `},"twice":{"id":1,` + counts + `}}}`)
	f.Add(`{"id":3,"lastStore":1,"stores":{"once":{"id":1,"rebuilding":true,"changelog":9}}}`)
	f.Add(`{"id":3,"lastStore":18446744073709551615}`)
	f.Add(`{"id":3`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, catalog string) {
		db := streambedtest.Open(t)
		g := streams.New("app")
		in := streams.From(g, input)
		once := in.GroupByKey().Count("once")
		twice := in.Merge(in).GroupByKey().Count("twice")
		expect.OK(t, access.Engine(db).Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
			w.Set(append(keyspace.Apps.Key(), "app"...), []byte(catalog))
		}}))
		app, err := streams.Start(t.Context(), db, g, &streams.Options{OnChange: streams.StartEmpty})
		if err != nil {
			expect.Error(t, err, streambed.ErrCorrupt, "application app")
			return
		}
		feed(t, db, input, "a=1")
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, app, once)+" "+rows(t, app, twice), "a=1 a=2", "counts")
		expect.OK(t, app.Close())
		expect.OK(t, start(t, db, g, nil).Close())
	})
}
