package compact_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streambed/streambed"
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
