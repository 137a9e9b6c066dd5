package nexmark

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/streambed/streambed"
)

// A Workload is a series of events. Equal workloads have the same events.
type Workload struct {
	Seed uint64
	// Events is how many there are.
	Events int
	// PerSecond is how many events a second of event time has. Zero means 10,000.
	PerSecond float64
	// Start is the time of the first. Zero means the start of 2025, UTC.
	Start time.Time
}

// span returns how long some events take, in whole milliseconds.
func (w Workload) span(events int) time.Duration {
	return time.Duration(float64(events)*1000/cmp.Or(w.PerSecond, 10_000)) * time.Millisecond
}

func (w Workload) timeOf(event int) time.Time {
	start := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	if !w.Start.IsZero() {
		start = w.Start.UTC().Truncate(time.Millisecond)
	}
	return start.Add(w.span(event))
}

// End returns a time by which every auction has expired, and every query's windows have closed.
func (w Workload) End() time.Time {
	return w.timeOf(w.Events + 2*auctionEvents).Add(time.Minute)
}

// All yields the events, in the order of their times.
func (w Workload) All() iter.Seq[Event] {
	return func(yield func(Event) bool) {
		g := newGenerator(w)
		for n := range w.Events {
			if !yield(g.event(n)) {
				return
			}
		}
	}
}

// Load writes the rows of [SideInput], and then the events in their order.
func (w Workload) Load(ctx context.Context, db *streambed.DB) error {
	if w.Events < 0 || w.PerSecond < 0 || math.IsNaN(w.PerSecond) {
		return fmt.Errorf("nexmark: the workload has %d events at %v a second; use numbers that are not negative", w.Events, w.PerSecond)
	}
	const eventsPerCommit = 2000
	err := db.Update(ctx, w.writeSideInput)
	g := newGenerator(w)
	for first := 0; first < w.Events && err == nil; first += eventsPerCommit {
		err = db.Update(ctx, func(tx *streambed.Tx) error {
			for n := first; n < min(first+eventsPerCommit, w.Events); n++ {
				if err := g.event(n).Write(tx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return err
}

func (w Workload) writeSideInput(tx *streambed.Tx) error {
	for key := range int64(sideInputRows) {
		if err := write(tx, SideInput, key, strconv.FormatInt(key, 10), w.timeOf(0)); err != nil {
			return err
		}
	}
	return nil
}

// Write adds the event to its topic.
func (e Event) Write(tx *streambed.Tx) error {
	switch {
	case e.Person != nil:
		return write(tx, People, e.Person.ID, *e.Person, e.Person.DateTime)
	case e.Auction != nil:
		return write(tx, Auctions, e.Auction.ID, *e.Auction, e.Auction.DateTime)
	default:
		return write(tx, Bids, e.Bid.Auction, *e.Bid, e.Bid.DateTime)
	}
}

func write[V any](tx *streambed.Tx, topic streambed.Topic[int64, V], key int64, value V, at time.Time) error {
	_, err := topic.Write(tx, streambed.Message[int64, V]{Key: key, Value: value, Time: at})
	return err
}
