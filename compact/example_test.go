package compact_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// Compaction keeps each key's latest record, at its offset.
func Example() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	prices := streambed.Topic[string, int]{Name: "prices", Config: streambed.TopicConfig{Compact: true}}
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(prices.Append(tx, "tea", 3), prices.Append(tx, "jam", 5), prices.Append(tx, "tea", 4))
	})
	if err = errors.Join(err, db.Compact(ctx, prices.Name)); err != nil {
		log.Fatal(err)
	}
	for r, err := range prices.Scan(ctx, db, streambed.Position{}) {
		fmt.Println(r.Offset, r.Key, r.Value, err)
	}
	// Output:
	// 1 jam 5 <nil>
	// 2 tea 4 <nil>
}

func ExampleStats() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	prices := streambed.Topic[string, int]{Name: "prices", Config: streambed.TopicConfig{Compact: true}}
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(prices.Append(tx, "tea", 3), prices.Append(tx, "tea", 4))
	})
	if err != nil {
		log.Fatal(err)
	}
	report := func() {
		stats, err := db.Stats()
		if err != nil {
			log.Fatal(err)
		}
		cleaner := stats.Topics[0].Cleaner // a compact.Stats
		fmt.Println(cleaner.DirtyOffsets, "dirty,", cleaner.RemovedRecords, "removed")
	}
	report()
	if err := db.Compact(ctx, prices.Name); err != nil {
		log.Fatal(err)
	}
	report()
	// Output:
	// 2 dirty, 0 removed
	// 0 dirty, 1 removed
}

// An application holds compaction back even while it is stopped.
func ExampleHolder() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	prices := streambed.Topic[string, int]{Name: "prices", Config: streambed.TopicConfig{Compact: true}}
	topology := streams.New("shop")
	streams.Table(topology, prices)
	app, err := streams.Start(ctx, db, topology, nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := app.Close(); err != nil {
		log.Fatal(err)
	}

	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(prices.Append(tx, "tea", 3), prices.Append(tx, "tea", 4))
	})
	if err != nil {
		log.Fatal(err)
	}

	stats, err := db.Stats()
	if err != nil {
		log.Fatal(err)
	}
	for _, h := range stats.Holders {
		fmt.Println(h.Kind, h.Name, "has yet to read", h.Offsets, "offsets of", h.Topic)
		fmt.Println(h.Release)
	}
	// Output:
	// application shop has yet to read 2 offsets of prices
	// start application shop again, or remove it with streams.Reset
}
