package streams_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// Decoding a record's key and value takes two allocations. The steps should add next to none.
func TestStepsDoNotAllocateForEachRecord(t *testing.T) {
	const records, keys, most = 50_000, 50, 2.2
	messages := make([]message, records)
	for i := range messages {
		messages[i] = message{Key: "key " + strconv.Itoa(i%keys), Value: "value", Time: time.UnixMilli(int64(i))}
	}
	for name, declare := range map[string]func(*streams.Topology){
		"count": func(t *streams.Topology) { streams.From(t, input).GroupByKey().Count("counts").ToStream().To(totals) },
		"window": func(t *streams.Topology) {
			streams.Window(streams.From(t, input).GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("counts")
		},
		"join": func(t *streams.Topology) {
			streams.JoinTable(streams.From(t, input), streams.Table(t, lookup), func(_, _, row string) string { return row }).To(output)
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			topology := streams.New("app")
			send(t, db, lookup, messages[:keys]...)
			send(t, db, input, messages...)
			declare(topology)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			caughtUp(t, db, topology, &streams.Options{Tasks: 2})
			runtime.ReadMemStats(&after)
			expect.Equal(t, committed(t, db, "app", input.Name), records, "records processed")
			if each := float64(after.Mallocs-before.Mallocs) / records; each > most {
				t.Errorf("a record takes %.2f allocations, want at most %v", each, most)
			}
		})
	}
}
