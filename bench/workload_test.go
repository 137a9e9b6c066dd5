package bench_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
)

const (
	keyBytes    = 16
	valueBytes  = 100
	recordBytes = keyBytes + valueBytes
	partitions  = 8
	users       = 100_000 // the keys that records are drawn from
)

var events = streambed.Topic[string, string]{Name: "events", Config: streambed.TopicConfig{Partitions: partitions}}

// A workload is records laid end to end. It holds no pointers, so it gives the
// garbage collector no work that would be charged to the code being measured.
type workload string

func (w workload) len() int             { return len(w) / recordBytes }
func (w workload) key(i int) string     { return string(w[i*recordBytes:][:keyBytes]) }
func (w workload) value(i int) string   { return string(w[i*recordBytes:][keyBytes:recordBytes]) }
func (w workload) first(n int) workload { return w[:n*recordBytes] }

// standard returns the workload that all benchmarks share.
var standard = sync.OnceValue(func() workload {
	if testing.Short() {
		return generate(1, 50_000)
	}
	return generate(1, 1_000_000)
})

// generate returns n records that depend only on seed. Like real events they
// repeat their field names and differ in their numbers and identifiers.
func generate(seed uint64, n int) workload {
	random := rand.New(rand.NewPCG(seed, 0))
	kinds := []string{"view", "click", "search", "cart", "purchase", "refund"}
	countries := []string{"US", "DE", "GB", "FR", "IN", "BR", "JP", "NG"}
	const hex, end = "0123456789abcdef", `"}`
	data := make([]byte, 0, n*recordBytes)
	millis := int64(1_700_000_000_000)
	for i := range n {
		millis += random.Int64N(50)
		data = fmt.Appendf(data, `user-%011d{"ts":%d,"type":%q,"item":%d,"cents":%d,"geo":%q,"id":"`,
			random.IntN(users), millis, kinds[random.IntN(len(kinds))], random.IntN(50_000),
			random.IntN(20_000), countries[random.IntN(len(countries))])
		for len(data) < (i+1)*recordBytes-len(end) {
			data = append(data, hex[random.IntN(len(hex))])
		}
		data = append(data, end...)
	}
	return workload(data)
}

// load appends w to the events topic so many times, and returns once that is durable.
func (w workload) load(b *testing.B, db *streambed.DB, times int) { w.loadInto(b, db, events, times) }

func (w workload) loadInto(b *testing.B, db *streambed.DB, topic streambed.Topic[string, string], times int) {
	ctx := b.Context()
	p, err := producer.New(db, topic, nil)
	expect.OK(b, err)
	for range times {
		for i := range w.len() {
			if _, err := p.Enqueue(ctx, streambed.Message[string, string]{Key: w.key(i), Value: w.value(i)}); err != nil {
				b.Fatal(err)
			}
		}
	}
	expect.OK(b, p.Flush(ctx))
	expect.OK(b, p.Close())
}

func TestWorkload(t *testing.T) {
	const n = 2000
	w := generate(1, n)
	if w != generate(1, n) || len(w) != n*recordBytes {
		t.Fatal("the workload is not repeatable, or has the wrong size")
	}
	distinct := map[string]bool{}
	for i := range n {
		if !strings.HasPrefix(w.key(i), "user-") || !json.Valid([]byte(w.value(i))) || distinct[w.value(i)] {
			t.Fatalf("record %d is malformed or repeated: %s %s", i, w.key(i), w.value(i))
		}
		distinct[w.value(i)] = true
	}
}
