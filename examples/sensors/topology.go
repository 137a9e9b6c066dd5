package main

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

const (
	grace       = 10 * time.Second // how long a minute waits for delayed readings
	silentAfter = 90 * time.Second
)

// A Summary describes one device's readings over one minute, in degrees Celsius.
type Summary struct {
	Minute        time.Time
	Count         int
	Min, Max, Sum float64
}

// An Alert says that a device has fallen silent.
type Alert struct {
	LastHeard time.Time
}

// All three are keyed by device.
var (
	readings  = streambed.Topic[string, float64]{Name: "readings"}
	summaries = streambed.Topic[string, Summary]{Name: "summaries"}
	alerts    = streambed.Topic[string, Alert]{Name: "alerts"}
)

func newTopology() *streams.Topology {
	t := streams.New("sensors")
	temperatures := streams.From(t, readings)
	summarise(temperatures).To(summaries)
	watch(t, temperatures).To(alerts)
	return t
}

// summarise yields each device's minute once, when no more readings can join it.
func summarise(temperatures streams.KStream[string, float64]) streams.KStream[string, Summary] {
	minutes := streams.Window(temperatures.GroupByKey(), streams.Tumbling(time.Minute, grace))
	running := streams.Aggregate(minutes, "minutes", include, streams.RetainFor(time.Hour))
	return streams.Map(running.Final(), func(window streams.Windowed[string], s Summary) (string, Summary) {
		s.Minute = window.Start
		return window.Key, s
	})
}

func include(_ streams.Windowed[string], celsius float64, s Summary) Summary {
	if s.Count == 0 {
		s.Min = celsius
		s.Max = celsius
	}
	return Summary{Count: s.Count + 1, Min: min(s.Min, celsius), Max: max(s.Max, celsius), Sum: s.Sum + celsius}
}

// watch yields one alert for each silence. Every reading puts its device's timer off,
// so a timer fires only when the readings stop. It follows the wall clock, because
// stream time would stand still if all devices stopped together.
func watch(t *streams.Topology, temperatures streams.KStream[string, float64]) streams.KStream[string, Alert] {
	deadlines := streams.NewTimers[string](t, "deadlines", streams.WallTime)

	heard := func(c *streams.Context[string, Alert], r streambed.Record[string, float64]) error {
		if r.Tombstone { // the device is retired
			return deadlines.Cancel(c, r.Key)
		}
		return deadlines.Set(c, r.Key, c.Now(streams.WallTime).Add(silentAfter))
	}
	silent := func(c *streams.Context[string, Alert], device string, deadline time.Time) error {
		c.Forward(device, Alert{LastHeard: deadline.Add(-silentAfter)})
		return nil
	}
	return streams.Process(temperatures, "watch", heard, streams.OnTimer(deadlines, silent))
}
