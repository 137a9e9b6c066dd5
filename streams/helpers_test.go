package streams_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

type message = streambed.Message[string, string]

var (
	input  = topic[string, string]("input", 1)
	output = topic[string, string]("output", 1)
	lookup = topic[string, string]("lookup", 1)
	totals = topic[string, int64]("totals", 1)
)

func topic[K, V any](name string, partitions int) streambed.Topic[K, V] {
	return streambed.Topic[K, V]{Name: name, Config: streambed.TopicConfig{Partitions: partitions}}
}

// send writes the messages in one commit.
func send[K, V any](t testing.TB, db *streambed.DB, to streambed.Topic[K, V], messages ...streambed.Message[K, V]) {
	t.Helper()
	p, err := producer.New(db, to, nil)
	expect.OK(t, err)
	_, err = p.SendBatch(t.Context(), messages...)
	expect.OK(t, errors.Join(err, p.Close()))
}

// script parses records such as "a=x@5 b=- -=y": key=value@milliseconds, where a
// dash is no key or a tombstone. The time defaults to 0.
func script(records string) (messages []message) {
	for field := range strings.FieldsSeq(records) {
		field, at, _ := strings.Cut(field, "@")
		key, value, _ := strings.Cut(field, "=")
		var millis int64
		_, _ = fmt.Sscan(at, &millis)
		messages = append(messages,
			message{Key: key, Value: value, NoKey: key == "-", Tombstone: value == "-", Time: time.UnixMilli(millis)})
	}
	return messages
}

func feed(t testing.TB, db *streambed.DB, to streambed.Topic[string, string], records string) {
	t.Helper()
	send(t, db, to, script(records)...)
}

// scan returns a topic's records, one partition after another.
func scan[K, V any](t testing.TB, db *streambed.DB, from streambed.Topic[K, V]) (records []streambed.Record[K, V]) {
	t.Helper()
	for p := range from.Config.Partitions {
		for r, err := range from.Scan(t.Context(), db, streambed.Position{Partition: p}) {
			expect.OK(t, err)
			records = append(records, r)
		}
	}
	return records
}

// written returns a topic's records as a script.
func written[K, V any](t testing.TB, db *streambed.DB, from streambed.Topic[K, V]) string {
	t.Helper()
	var fields []string
	for _, r := range scan(t, db, from) {
		key := fmt.Sprint(r.Key)
		value := fmt.Sprint(r.Value)
		at := ""
		if r.NoKey {
			key = "-"
		}
		if r.Tombstone {
			value = "-"
		}
		if millis := r.Time.UnixMilli(); millis != 0 {
			at = fmt.Sprint("@", millis)
		}
		fields = append(fields, key+"="+value+at)
	}
	return strings.Join(fields, " ")
}

// rows returns a table as a script, in the order of All.
func rows[K, V any](t testing.TB, from streams.State, table streams.KTable[K, V]) string {
	t.Helper()
	var fields []string
	for row, err := range table.All(from) {
		expect.OK(t, err)
		key := fmt.Sprint(row.Key)
		if w, ok := any(row.Key).(streams.Windowed[string]); ok {
			key = windowName(w)
		}
		fields = append(fields, fmt.Sprint(key, "=", row.Value))
	}
	return strings.Join(fields, " ")
}

func windowName(w streams.Windowed[string]) string {
	return fmt.Sprintf("%s[%d,%d)", w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
}

func start(t testing.TB, db *streambed.DB, topology *streams.Topology, opts *streams.Options) *streams.App {
	t.Helper()
	app, err := streams.Start(t.Context(), db, topology, opts)
	expect.OK(t, err)
	return app
}

// caughtUp starts an application and waits for it.
func caughtUp(t testing.TB, db *streambed.DB, topology *streams.Topology, opts *streams.Options) *streams.App {
	t.Helper()
	app := start(t, db, topology, opts)
	expect.OK(t, app.CatchUp(t.Context()))
	return app
}

// committed returns the sum of an application's offsets in a topic.
func committed(t testing.TB, db *streambed.DB, app, name string) (sum int64) {
	t.Helper()
	e := access.Engine(db)
	found, err := e.Log().Topic(name)
	expect.OK(t, err)
	for p := range found.Partitions() {
		next, _ := e.Groups().Committed(app, found, p)
		sum += next
	}
	return sum
}

func pair(_, value, row string) string { return value + "+" + row }
func byValue(_, value string) string   { return value }
