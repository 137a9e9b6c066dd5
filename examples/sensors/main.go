// Sensors sums up each thermometer's readings by the minute, and raises an alert
// when one falls silent. It plays a few minutes of made-up readings against a manual
// clock, so it ends in a moment.
//
//	go run ./examples/sensors
//
// Read topology.go, which runs on the system's clock as it is.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	clock := streambedtest.NewClock(time.Date(2025, 1, 1, 9, 0, 0, 0, time.UTC))
	db, err := streambed.OpenMemory(&streambed.Options{Clock: clock})
	if err != nil {
		return err
	}
	defer db.Close() // closes the producer and the application too

	app, err := streams.Start(ctx, db, newTopology(), nil)
	if err != nil {
		return err
	}
	p, err := producer.New(db, readings, nil)
	if err != nil {
		return err
	}
	const step = 15 * time.Second
	for elapsed := time.Duration(0); elapsed < 3*time.Minute+2*step; elapsed += step {
		if _, err := p.SendBatch(ctx, measure(elapsed)...); err != nil {
			return err
		}
		if err := app.CatchUp(ctx); err != nil {
			return err
		}
		clock.Advance(step)
	}
	return report(ctx, db, out)
}

// measure makes up readings: the kitchen warms, and the freezer's sensor dies.
func measure(elapsed time.Duration) []streambed.Message[string, float64] {
	all := []streambed.Message[string, float64]{{Key: "kitchen", Value: 20 + 0.8*elapsed.Minutes()}}
	if elapsed < 90*time.Second {
		all = append(all, streambed.Message[string, float64]{Key: "freezer", Value: -18 + 1.6*elapsed.Minutes()})
	}
	return all
}

func report(ctx context.Context, db *streambed.DB, out io.Writer) error {
	for r, err := range summaries.Scan(ctx, db, streambed.Position{}) {
		if err != nil {
			return err
		}
		s := r.Value
		fmt.Fprintf(out, "%s %s: %d readings from %.1f to %.1f °C, mean %.1f\n",
			s.Minute.UTC().Format("15:04"), r.Key, s.Count, s.Min, s.Max, s.Sum/float64(s.Count))
	}
	for r, err := range alerts.Scan(ctx, db, streambed.Position{}) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s ALERT %s: silent since %s\n",
			r.Time.Format(time.TimeOnly), r.Key, r.Value.LastHeard.UTC().Format(time.TimeOnly))
	}
	return nil
}
