package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/streams"
)

// The first release wrote testdata/format1-running, with its clock at twinsClock. It ran the
// services of this file on the first two parts of serviceInput, letting each line settle, and
// then wrote the third part while they were stopped. That directory never changes.

// services are applications that the first release left in the middle of their work.
var services = []struct {
	name    string
	declare func(a *twin, gate func(textStream) textStream)
}{{"finals", declareFinals}, {"relay", declareRelay}, {"split", declareSplit}}

type textStream = streams.KStream[string, string]

// stopValue is the value at which a gate fails, so that its application stops with input unread.
const stopValue = "stop"

var errGate = errors.New("the gate is shut")

func startService(ctx context.Context, db *streambed.DB, index int, gateShut bool, opts *streams.Options) (_ *twin, err error) {
	a := &twin{keys: codec.Msgpack[string](), topology: streams.New(services[index].name)}
	services[index].declare(a, func(s textStream) textStream {
		return streams.TryMapValues(s, func(_, value string) (string, error) {
			if gateShut && value == stopValue {
				return "", errGate
			}
			return value, nil
		})
	})
	a.App, err = streams.Start(ctx, db, a.topology, opts)
	return a, err
}

func createServiceTopics(ctx context.Context, db *streambed.DB) (err error) {
	for _, name := range []string{"clicks", "prices", "people", "orders", "relayed", "latest"} {
		err = errors.Join(err, db.CreateTopic(ctx, "msgpack."+name, streambed.TopicConfig{Partitions: 2}))
	}
	return err
}

// serviceInput returns lines for twin.play, in the order of their times. The second part stops
// the services that have gates.
func serviceInput() (settled, stopping, backlog, later string) {
	random := rand.New(rand.NewPCG(1, 0))
	keys := []string{"ada", "bob", "cy", "dee"}
	second := 0
	record := func(key, value string) string {
		second += 1 + random.IntN(2)
		if value == "" {
			value = fmt.Sprint("v", second)
		}
		return fmt.Sprintf(" %s=%s@%d", key, value, second)
	}
	lines := func(n int, topics ...string) string {
		var text strings.Builder
		for range n {
			text.WriteString(topics[random.IntN(len(topics))] + record(keys[random.IntN(len(keys))], "") + "\n")
		}
		return text.String()
	}
	all := []string{"clicks", "clicks", "clicks", "views", "views", "views", "prices", "people", "orders", "orders"}
	settled = lines(120, all...)
	for _, topic := range []string{"orders", "people"} {
		stopping += topic + record("ada", "") + record("ada", stopValue) + record("bob", "") + record("cy", "") + record("dee", "") + "\n"
	}
	stopping += lines(12, "clicks", "views")
	return settled, stopping, lines(30, all...), lines(40, all...)
}

func finalsOf(a *twin, name string, t streams.KTable[textWindow, string]) textStream {
	list(a, name, t.All)
	emit(a, name, t.Final())
	return streams.SelectKey(t.Final(), func(w textWindow, _ string) string { return w.Key })
}

// tally does not depend on the order of a window's records.
func tally(a, b string) string { return strings.Repeat("#", len(a)+len(b)) }

// declareFinals has every step that waits for time to pass. Those that the order between
// partitions bears on read the views, which have one.
func declareFinals(a *twin, _ func(textStream) textStream) {
	const size, grace = 20 * time.Second, 5 * time.Second
	clicks := streams.From(a.topology, a.topic("clicks"))
	views := streams.From(a.topology, a.topic("views"))
	byKey := clicks.GroupByKey()
	hopping := finalsOf(a, "hopping", streams.Window(byKey, streams.Hopping(size, size/2, grace)).Reduce("hopping", concat))
	finalsOf(a, "sliding", streams.Window(byKey, streams.Sliding(size, grace)).Reduce("sliding", concat))
	finalsOf(a, "sessions", streams.Sessions(byKey, size, grace).Reduce("sessions", concat))

	pairs := streams.OuterJoinStreams(clicks, views, "pairs", streams.Within(3*time.Second, 8*time.Second, 2*grace),
		func(key, left string, _ bool, right string, _ bool) string { return both(key, left, right) })
	emit(a, "pairs", pairs)
	// The first release needed this grace to keep results that come after their time.
	slow := streams.Tumbling(2*size, 2*size)
	finalsOf(a, "of-pairs", streams.Window(pairs.GroupByKey(), slow).Reduce("of-pairs", tally))
	finalsOf(a, "of-finals", streams.Window(hopping.GroupByKey(), slow).Reduce("of-finals", tally))

	emit(a, "priced", streams.JoinTable(clicks, show(a, "prices", streams.VersionedTable(a.topology, a.topic("prices"), time.Hour)), both))
	show(a, "held", views.GroupByKey().Reduce("trail", concat).Suppress("held", size))

	timers := streams.NewTimers[string](a.topology, "timers", streams.StreamTime, streams.KeyCodec(a.keys))
	forward := func(c *textScope, key string, at time.Time) error {
		c.Forward(key, fmt.Sprint(at.Unix()))
		return nil
	}
	emit(a, "timer", streams.Process(views, "processor",
		func(c *textScope, r streambed.Record[string, string]) error {
			return timers.Set(c, r.Key, r.Time.Add(size))
		},
		streams.OnTimer(timers, forward),
		streams.Punctuate(streams.StreamTime, 3*size, func(c *textScope, now time.Time) error { return forward(c, "punctuator", now) })))
}

// declareRelay reads back two topics that it writes, one after the other.
func declareRelay(a *twin, gate func(textStream) textStream) {
	streams.From(a.topology, a.topic("orders")).To(a.topic("relayed"))
	relayed := gate(streams.From(a.topology, a.topic("relayed")))
	show(a, "relay-trail", relayed.GroupByKey().Reduce("trail", concat))
	finalsOf(a, "relay-windows", streams.Window(relayed.GroupByKey(), streams.Tumbling(10*time.Second, 0)).Reduce("windows", concat))
	relayed.To(a.topic("latest"))
	show(a, "latest", streams.Table(a.topology, a.topic("latest")))
}

// declareSplit reads one topic as a table and as a stream, which the gate leaves behind.
func declareSplit(a *twin, gate func(textStream) textStream) {
	show(a, "people", streams.Table(a.topology, a.topic("people")))
	show(a, "split-trail", gate(streams.From(a.topology, a.topic("people"))).GroupByKey().Reduce("trail", concat))
}
