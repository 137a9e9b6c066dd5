package streams_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// keyedEntries counts what a store of the application "app" has on disk, other than its clock and counters.
func keyedEntries(t *testing.T, db *streambed.DB, name string) (entries int) {
	t.Helper()
	disk := access.Engine(db).Store()
	catalog, err := layout.LoadCatalog(disk, "app")
	expect.OK(t, err)
	prefix := layout.StorePrefix(catalog.ID, catalog.Stores[name].ID)
	expect.OK(t, store.ScanPrefix(disk, prefix, func(key, _ []byte) error {
		if len(key) > len(prefix)+1 {
			entries++
		}
		return nil
	}))
	return entries
}

// failingOn fails each record whose value has some text.
func failingOn(s streams.KStream[string, string], text string) streams.KStream[string, string] {
	return streams.TryMapValues(s, func(_, value string) (string, error) {
		if strings.Contains(value, text) {
			return "", errors.New("refused")
		}
		return value, nil
	})
}

func windowPair(w streams.Windowed[string], left, right string) string {
	return pair(w.Key, left, right)
}

func byWindowName(s streams.KStream[streams.Windowed[string], string]) streams.KStream[string, string] {
	return streams.SelectKey(s, func(w streams.Windowed[string], _ string) string { return windowName(w) })
}

func TestAnUnboundedJoinKeepsItsRecords(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	left, right := streams.From(topology, input), streams.From(topology, lookup)
	streams.JoinStreams(left, right, "any", streams.Unbounded(), pair).To(output)
	later := topic[string, string]("later", 1)
	streams.JoinStreams(left, right, "later", streams.Within(0, streambed.Forever, 0), pair).To(later)
	feed(t, db, input, "a=l1@5000")
	feed(t, db, lookup, "a=r1@1")
	app := start(t, db, topology, nil)
	expect.OK(t, errors.Join(app.AdvanceTo(t.Context(), time.UnixMilli(8000)), app.Close()))

	feed(t, db, lookup, "a=r2@900000000000")
	feed(t, db, input, "a=l2@2")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=l1+r1@5000 a=l1+r2@900000000000 a=l2+r1@2 a=l2+r2@900000000000")
	expect.Equal(t, written(t, db, later), "a=l1+r2@900000000000 a=l2+r2@900000000000")
}

// hotPartners is more than a record's own unit of work can join.
const hotPartners = 6000

// feedHotKey writes left records of one key with the values 0, 1 and so on.
func feedHotKey(t *testing.T, db *streambed.DB) {
	messages := make([]message, hotPartners)
	for i := range messages {
		messages[i] = message{Key: "hot", Value: strconv.Itoa(i), Time: time.UnixMilli(int64(1 + i/10))}
	}
	send(t, db, input, messages...)
}

func hotJoin(refused string) *streams.Topology {
	topology := streams.New("app")
	// Each right record comes twice in one unit, so the second finds the search of the first unfinished.
	right := streams.FlatMapValues(streams.From(topology, lookup), func(_, value string) []string { return []string{value + "1", value + "2"} })
	joined := streams.LeftJoinStreams(streams.From(topology, input), right, "join", streams.Within(time.Hour, time.Hour, 0), propLeftPair)
	failingOn(joined, refused).To(output)
	return topology
}

// expectHotResults checks that each right record met each left one once, in order, but for one result.
func expectHotResults(t *testing.T, db *streambed.DB, missing string) {
	t.Helper()
	got := map[string][]string{}
	for _, r := range scan(t, db, output) {
		_, right, _ := strings.Cut(r.Value, "+")
		got[right] = append(got[right], fmt.Sprint(r.Value, " ", r.Time.UnixMilli(), " ", string(r.Headers[0].Value)))
	}
	expect.Equal(t, len(got), 2, "the right records")
	for _, right := range []string{"x1", "x2"} {
		var want []string
		for i := range hotPartners {
			if value := fmt.Sprint(i, "+", right); value != missing {
				want = append(want, fmt.Sprint(value, " ", max(1+i/10, 500), " traced"))
			}
		}
		propSame(t, "the results of "+right, got[right], want)
	}
}

var hotRecord = message{Key: "hot", Value: "x", Time: time.UnixMilli(500), Headers: []streambed.Header{{Key: "trace", Value: []byte("traced")}}}

func TestAHotKeysResultsSpanCommits(t *testing.T) {
	db := streambedtest.Open(t)
	feedHotKey(t, db)
	send(t, db, lookup, hotRecord)
	app := start(t, db, hotJoin("5900+x1"), nil)
	failure, ok := errors.AsType[*streams.StepError](app.CatchUp(t.Context()))
	if !ok || failure.Topic != "lookup" {
		t.Fatalf("got %v, want a failure that names the right record", app.Err())
	}
	if n := len(scan(t, db, output)); n <= hotPartners || n >= 2*hotPartners {
		t.Fatalf("%d results were committed before the failure, want most but not all", n)
	}
	expect.ErrorText(t, app.Close(), "refused")

	expect.OK(t, start(t, db, hotJoin("nothing"), nil).AdvanceTo(t.Context(), time.UnixMilli(0).Add(3*time.Hour)))
	expectHotResults(t, db, "")
	expect.Equal(t, keyedEntries(t, db, "join"), 0, "what the store has left")
}

func TestALaterResultOfAHotKeyIsSetAsideByItself(t *testing.T) {
	db := streambedtest.Open(t)
	feedHotKey(t, db)
	send(t, db, lookup, hotRecord)
	caughtUp(t, db, hotJoin("5900+x1"), &streams.Options{OnFailure: streams.DeadLetter})
	expectHotResults(t, db, "5900+x1")
	expect.Equal(t, written(t, db, topic[string, string]("app-dead-letters", 1)), "hot=x1@500")
}

func TestAJoinInAWindowWaitsForAPartitionThatLags(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	skewed := topic[string, string]("skewed", 2)
	windows := streams.Tumbling(10*time.Millisecond, 0)
	byWindowName(propJoinInWindow("outer", streams.From(topology, input), streams.From(topology, skewed), "join", windows)).To(output)
	into := func(p int, records string) {
		for _, m := range script(records) {
			m.To = partition.At(p)
			send(t, db, skewed, m)
		}
	}
	into(1, "z=first@1")
	feed(t, db, input, "a=l@1 b=l@2 c=l@50")
	into(0, "d=ahead@55 b=late@3")
	into(1, "a=lagging@4")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "z[0,10)=-+first@1 a[0,10)=l+lagging@4")

	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(60)))
	expect.Equal(t, written(t, db, output), "z[0,10)=-+first@1 a[0,10)=l+lagging@4 b[0,10)=l+-@2 c[50,60)=l+-@50 d[50,60)=-+ahead@55")
	expect.Equal(t, keyedEntries(t, db, "join"), 0, "what the store has left")
}

func TestDeduplicationGoesByEachPartitionsTime(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	skewed := topic[string, string]("skewed", 2)
	streams.Deduplicate(streams.From(topology, skewed), "seen", 10*time.Millisecond).To(output)
	for i, m := range script("a=1@1000 a=2@100 a=3@1010 a=4@110 a=5@1011 a=6@111 b=7@500 b=8@112 b=9@500 b=10@1001") {
		m.To = partition.At(i % 2)
		send(t, db, skewed, m)
	}
	app := caughtUp(t, db, topology, nil)
	// The record 7 is out of order, and so is remembered from 1011.
	expect.Equal(t, written(t, db, output), "a=1@1000 a=2@100 a=5@1011 a=6@111 b=7@500 b=8@112 b=10@1001")
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(1021)))
	expect.Equal(t, keyedEntries(t, db, "seen"), 4, "the entries of two keys")
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(1022)))
	expect.Equal(t, keyedEntries(t, db, "seen"), 0, "what the store has left")
}

func TestOldRecordsThatAreFarApartAreNoDuplicates(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	streams.Deduplicate(streams.From(topology, input), "seen", 10*time.Millisecond).To(output)
	feed(t, db, input, "a=1@100 a=2@200 a=3@300 b=4@100 b=5@200 b=6@105 b=7@300 b=8@200")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=1@100 a=2@200 a=3@300 b=4@100 b=5@200 b=7@300")
}

func TestAPartitionThatLagsRemembersWhatAnotherHasForgotten(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	skewed := topic[string, string]("skewed", 2)
	streams.Deduplicate(streams.From(topology, skewed), "seen", 10*time.Millisecond).To(output)
	for i, m := range script("x=1@80 a=2@100 x=3@85 x=4@500 x=5@86 a=6@109 a=7@90 x=8@500 x=9@495 a=10@91 a=11@112") {
		m.To = partition.At(i % 2)
		send(t, db, skewed, m)
	}
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "x=1@80 a=2@100 x=4@500 a=6@109 a=10@91")
	expect.OK(t, app.AdvanceTo(t.Context(), time.UnixMilli(511)))
	expect.Equal(t, keyedEntries(t, db, "seen"), 0, "what the store has left")
}

func TestARecordFromTheFutureSilencesNoKey(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	streams.Deduplicate(streams.From(topology, input), "seen", time.Second).To(output)
	feed(t, db, input, "a=1@99000000000000 a=2@99000000000000 a=3@5 a=4@6")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, output), "a=1@99000000000000 a=3@5")
}

func TestAFailedRecordLeavesNothingInTheseStores(t *testing.T) {
	type stream = streams.KStream[string, string]
	add := func(_ streams.Windowed[string], value, all string) string { return all + value }
	for want, declare := range map[string]func(left, right stream) stream{
		"a=good@2": func(left, _ stream) stream { return streams.Deduplicate(left, "store", time.Second) },
		"a=good+r@3": func(left, right stream) stream {
			return streams.JoinStreams(left, right, "store", streams.Unbounded(), pair)
		},
		"a[0,86400000)=good+r@3": func(left, right stream) stream {
			return byWindowName(streams.JoinInWindow(left, right, "store", streams.Calendar(streams.Day, time.UTC, 0), windowPair))
		},
		"a[0,10)=good@2 a[0,10)=goodr@3": func(left, right stream) stream {
			windows := streams.Tumbling(10*time.Millisecond, 0)
			both := streams.Cogroup(streams.Window(left.GroupByKey(), windows), add).With(streams.Cogroup(streams.Window(right.GroupByKey(), windows), add))
			return byWindowName(both.Aggregate("store").ToStream())
		},
	} {
		db, topology := streambedtest.Open(t), streams.New("app")
		left := streams.From(topology, input)
		declare(left, streams.From(topology, lookup)).To(output)
		failingOn(left, "bad")
		feed(t, db, input, "a=bad@1 a=good@2")
		feed(t, db, lookup, "a=r@3")
		caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip})
		expect.Equal(t, written(t, db, output), want)
	}
}

func TestTheLateRecordsOfAWindowedCogroup(t *testing.T) {
	db, topology := streambedtest.Open(t), streams.New("app")
	windows := streams.Tumbling(10*time.Millisecond, 0)
	add := func(_ streams.Windowed[string], value, all string) string { return all + value }
	left, right := streams.From(topology, input).GroupByKey(), streams.From(topology, lookup).GroupByKey()
	table := streams.Cogroup(streams.Window(left, windows), add).With(streams.Cogroup(streams.Window(right, windows), add)).Aggregate("both")
	left.LateIn(table).Merge(right.LateIn(table)).To(output)
	feed(t, db, input, "a=1@1 a=2@20 a=3@2")
	feed(t, db, lookup, "a=4@3 a=5@21 a=6@4")
	app := caughtUp(t, db, topology, nil)
	expect.Equal(t, rows(t, app, table), "a[0,10)=14 a[20,30)=25")
	expect.Equal(t, written(t, db, output), "a=3@2 a=6@4")
}

// combining declares a step with the store "store".
type combining func(left, right streams.KStream[string, string])

func (declare combining) start(t *testing.T, db *streambed.DB) error {
	topology := streams.New("app")
	declare(streams.From(topology, input), streams.From(topology, lookup))
	app, err := streams.Start(t.Context(), db, topology, nil)
	if err != nil {
		return err
	}
	return errors.Join(app.CatchUp(t.Context()), app.Close())
}

func joiningWithin(kind string, within streams.JoinWindows) combining {
	return func(left, right streams.KStream[string, string]) {
		if kind == "left" {
			streams.LeftJoinStreams(left, right, "store", within, propLeftPair)
		} else {
			streams.JoinStreams(left, right, "store", within, pair)
		}
	}
}

func joiningIn(kind string, windows streams.Windows) combining {
	return func(left, right streams.KStream[string, string]) {
		propJoinInWindow(kind, left, right, "store", windows)
	}
}

func deduplicating(within time.Duration, id func(key, value string) string, opts ...streams.Option) combining {
	return func(left, _ streams.KStream[string, string]) {
		if id == nil {
			streams.Deduplicate(left, "store", within, opts...)
		} else {
			streams.DeduplicateBy(left, "store", within, id, opts...)
		}
	}
}

func cogrouping(windows ...streams.Windows) combining {
	return func(left, _ streams.KStream[string, string]) {
		add := propAppend[streams.Windowed[string]]
		all := streams.Cogroup(streams.Window(left.GroupByKey(), windows[0]), add)
		for _, w := range windows[1:] {
			all = all.With(streams.Cogroup(streams.Window(left.GroupByKey(), w), add))
		}
		all.Aggregate("store")
	}
}

func TestChangesToJoinsDeduplicationsAndCogroupsAreDetected(t *testing.T) {
	second, minute := streams.Tumbling(time.Second, 0), streams.Tumbling(time.Minute, 0)
	sliding := streams.Sliding(time.Second, 0)
	for phrase, c := range map[string][2]combining{
		"forever before, forever after":         {joiningWithin("inner", streams.Within(0, 0, 0)), joiningWithin("inner", streams.Unbounded())},
		"to join of streams of windowed string": {joiningWithin("inner", streams.Unbounded()), joiningIn("inner", second)},
		"windows of 60000 ms":                   {joiningIn("inner", second), joiningIn("inner", minute)},
		"to left join":                          {joiningIn("inner", second), joiningIn("left", second)},
		"memory forever":                        {deduplicating(time.Second, nil), deduplicating(streambed.Forever, nil)},
		"by string ids":                         {deduplicating(time.Second, nil), deduplicating(time.Second, byValue)},
		"by json ids":                           {deduplicating(0, byValue), deduplicating(0, byValue, streams.KeyCodec(codec.JSON[string]()))},
		"every 60000 ms":                        {cogrouping(second, second), cogrouping(minute, minute)},
		"over 3 streams":                        {cogrouping(sliding, sliding), cogrouping(sliding, sliding, sliding)},
	} {
		db := streambedtest.Open(t)
		feed(t, db, input, "a=x@1")
		feed(t, db, lookup, "a=y@1")
		expect.OK(t, errors.Join(c[0].start(t, db), c[0].start(t, db)))
		expect.Error(t, c[1].start(t, db), streams.ErrChanged, phrase)
	}
}

func TestJoinsDeduplicationsAndCogroupsThatAreRefused(t *testing.T) {
	db := streambedtest.Open(t)
	second := streams.Tumbling(time.Second, 0)
	for phrase, declare := range map[string]combining{
		"could wait for ever":        joiningWithin("left", streams.Unbounded()),
		"before is -1s":              joiningWithin("inner", streams.Within(-time.Second, 0, 0)),
		"its windows slide":          joiningIn("inner", streams.Sliding(time.Second, 0)),
		"the windows' size is 0s":    joiningIn("inner", streams.Windows{}),
		"the time to remember is":    deduplicating(-time.Second, nil),
		"not take the option Retain": deduplicating(0, nil, streams.RetainFor(0)),
		"the same windows":           cogrouping(second, streams.Tumbling(time.Second, time.Second)),
		"its function is nil": func(left, _ streams.KStream[string, string]) {
			streams.CogroupSessions(streams.Cogroup(left.GroupByKey(), propAdd), time.Second, 0, nil).Aggregate("store")
		},
		"windowed twice": func(left, _ streams.KStream[string, string]) {
			windowed := streams.Cogroup(streams.Window(left.GroupByKey(), second), propAppend[streams.Windowed[string]])
			streams.CogroupSessions(windowed, time.Second, 0, propAppend[streams.Windowed[string]]).Aggregate("store")
		},
		"zero handle": func(left, _ streams.KStream[string, string]) {
			var none streams.KCogroupedStream[string, string]
			streams.CogroupSessions(streams.Cogroup(left.GroupByKey(), propAdd).With(none), time.Second, 0, propAdd).Aggregate("store")
		},
	} {
		expect.Error(t, declare.start(t, db), streambed.ErrInvalid, phrase)
	}
}
