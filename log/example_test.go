package log_test

import (
	"context"
	"fmt"
	"log"

	"github.com/streambed/streambed"
)

// A topic of byte slices reads any topic as it is stored.
func Example() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	counts := streambed.Topic[string, int32]{Name: "counts"}
	if err := db.Update(ctx, func(tx *streambed.Tx) error { return counts.Append(tx, "ada", 258) }); err != nil {
		log.Fatal(err)
	}
	raw := streambed.Topic[[]byte, []byte]{Name: counts.Name}
	for r, err := range raw.Scan(ctx, db, streambed.Position{}) {
		fmt.Println(r.Key, r.Value, err)
	}
	// Output: [97 100 97] [0 0 1 2] <nil>
}
