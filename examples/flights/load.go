package main

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
)

type (
	flightMessage  = streambed.Message[string, Flight]
	airportMessage = streambed.Message[string, Airport]
)

type input struct {
	flights  []flightMessage
	airports []airportMessage
}

// load writes the airports first, so that the join finds them. The flights follow
// in one commit: wherever load is interrupted, db has all of them or none.
func load(ctx context.Context, db *streambed.DB, in *input) error {
	// An interrupted load may have left the airports of another file.
	if err := db.DeleteTopic(ctx, airports.Name); err != nil && !errors.Is(err, streambed.ErrNotFound) {
		return err
	}
	if err := send(ctx, db, airports, in.airports); err != nil {
		return err
	}
	// A window drops the records that come after it has closed.
	slices.SortStableFunc(in.flights, func(a, b flightMessage) int { return a.Time.Compare(b.Time) })
	return send(ctx, db, flights, in.flights)
}

func send[K, V any](ctx context.Context, db *streambed.DB, topic streambed.Topic[K, V], all []streambed.Message[K, V]) error {
	p, err := producer.New(db, topic, nil)
	if err != nil {
		return err
	}
	defer p.Close()
	_, err = p.SendBatch(ctx, all...)
	return err
}

// hasFlights reports whether a load has finished.
func hasFlights(db *streambed.DB) (bool, error) {
	info, err := db.DescribeTopic(flights.Name)
	if errors.Is(err, streambed.ErrNotFound) {
		return false, nil
	}
	return slices.ContainsFunc(info.Partitions, func(p streambed.PartitionInfo) bool { return p.End > 0 }), err
}
