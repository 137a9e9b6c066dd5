// Package topology declares the applications that are measured. They take long to
// compile, so they are kept apart from the command.
package topology

import (
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// WindowSize is the length of a tumbling window.
const WindowSize = time.Minute

// grace outlasts the input, so no order of reading the partitions makes a record late.
const grace = time.Hour

// The inputs and the outputs.
var (
	Events   = streambed.Topic[string, string]{Name: "events"}
	Profiles = streambed.Topic[string, string]{Name: "profiles"}
	Counts   = streambed.Topic[string, int64]{Name: "counts", Config: streambed.TopicConfig{Partitions: 8}}
	Joined   = streambed.Topic[string, string]{Name: "joined", Config: streambed.TopicConfig{Partitions: 8}}
)

// An App is a topology with the queries of its table of counts, if it has one.
type App struct {
	Name     string
	Topology *streams.Topology
	Get      func(from streams.State, key string) (int64, bool, error)
	All      func(from streams.State) iter.Seq2[streams.Row[string, int64], error]
}

// Count counts the events by key, at a cost of spin steps of arithmetic for each.
func Count(spin int) App {
	const name = "count"
	t := streams.New(name)
	grouped := streams.From(t, Events).GroupByKey()
	var counts streams.KTable[string, int64]
	if spin == 0 {
		counts = grouped.Count("counts")
	} else {
		counts = streams.Aggregate(grouped, "counts", func(_, _ string, n int64) int64 { return n + one(spin) })
	}
	counts.Coalesce().ToStream().To(Counts)
	return App{name, t, counts.Get, counts.All}
}

// Window counts the events by key and tumbling window.
func Window() App {
	const name = "window"
	t := streams.New(name)
	counts := streams.Window(streams.From(t, Events).GroupByKey(), streams.Tumbling(WindowSize, grace)).Count("counts")
	flatten := func(k streams.Windowed[string], n int64) (string, int64) {
		return WindowKey(k.Key, k.Start.UnixMilli()), n
	}
	streams.Map(counts.Coalesce().ToStream(), flatten).To(Counts)
	all := func(from streams.State) iter.Seq2[streams.Row[string, int64], error] {
		return func(yield func(streams.Row[string, int64], error) bool) {
			for row, err := range counts.All(from) {
				if key, n := flatten(row.Key, row.Value); !yield(streams.Row[string, int64]{Key: key, Value: n}, err) {
					return
				}
			}
		}
	}
	return App{Name: name, Topology: t, All: all}
}

// WindowKey is the key of a window's count in the output.
func WindowKey(key string, startMillis int64) string {
	return key + "@" + strconv.FormatInt(startMillis, 10)
}

// Join writes every event with its key's profile.
func Join() App {
	const name = "join"
	t := streams.New(name)
	profiles := streams.Table(t, Profiles)
	streams.JoinTable(streams.From(t, Events), profiles, func(_, event, profile string) string { return event + profile }).To(Joined)
	return App{Name: name, Topology: t}
}

// one returns 1, by way of work that the compiler cannot remove. Watching the clock
// instead would count time off the processor as work done.
//
//go:noinline
func one(steps int) int64 {
	x := uint64(1)
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return int64(min(x, 1))
}

// SpinFor returns how many steps of arithmetic take d on this machine.
func SpinFor(d time.Duration) int {
	const steps = 100_000
	fastest := time.Duration(math.MaxInt64)
	for range 50 {
		began := time.Now()
		one(steps)
		fastest = min(fastest, time.Since(began))
	}
	return int(steps * d / fastest)
}
