package batch_test

import (
	"fmt"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/log"
)

func Example() {
	var builder batch.Builder
	builder.Add(&log.Entry{Offset: 0, Key: []byte("ada"), Value: []byte("tea")})
	builder.Add(&log.Entry{Offset: 1, Key: []byte("grace"), Value: []byte("coffee")})
	b := builder.Finish(nil, batch.Snappy)
	b.SetBaseOffset(100) // Offsets are known only at the commit.

	var r batch.Reader
	if err := r.Reset(b); err != nil {
		fmt.Println(err)
	}
	var rec log.Entry
	for r.Next(&rec) {
		fmt.Printf("%d: %s=%s\n", rec.Offset, rec.Key, rec.Value)
	}
	if err := r.Err(); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 100: ada=tea
	// 101: grace=coffee
}
