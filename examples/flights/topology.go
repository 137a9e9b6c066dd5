package main

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// A Flight is one departure. Its record's key is the code of the airport that it
// left, and its record's time is when.
type Flight struct {
	DelayMinutes int64
}

// An Airport is a row of the airports table, keyed by its code.
type Airport struct {
	State string
}

// Totals sum up some flights.
type Totals struct {
	Flights, DelayMinutes int64
}

// The topics differ in their partitions, which a join does not mind.
var (
	flights  = streambed.Topic[string, Flight]{Name: "example.flights", Config: streambed.TopicConfig{Partitions: 4}}
	airports = streambed.Topic[string, Airport]{Name: "example.airports"}
)

type tables struct {
	byState streams.KTable[string, Totals]
	unknown streams.KTable[string, int64] // flights by origin, where that is no airport
	byDay   streams.KTable[streams.Windowed[string], int64]
}

func declare(t *streams.Topology) tables {
	type located struct {
		Flight
		Airport
		found bool
	}
	known := streams.Table(t, airports)
	departures := streams.From(t, flights)

	joined := streams.LeftJoinTable(departures, known, func(_ string, f Flight, a Airport, found bool) located {
		return located{f, a, found}
	})
	branches := joined.Branch(func(_ string, l located) bool { return l.found })
	placed, unplaced := branches[0], branches[1]
	states := streams.GroupBy(placed, func(_ string, l located) string { return l.State })
	days := streams.Window(departures.GroupByKey(), streams.Tumbling(24*time.Hour, 0)) // no grace: load sorts by time

	return tables{
		byState: streams.Aggregate(states, "by-state", func(_ string, l located, sum Totals) Totals {
			return Totals{sum.Flights + 1, sum.DelayMinutes + l.DelayMinutes}
		}),
		unknown: unplaced.GroupByKey().Count("unknown-origins"),
		byDay:   days.Count("by-day"),
	}
}
