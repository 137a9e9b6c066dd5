package bench_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
)

const recordsPerKey = 10

var accounts = streambed.Topic[string, string]{
	Name: "accounts", Config: streambed.TopicConfig{Partitions: partitions, IndexKeys: true},
}

func accountKey(i int) string { return fmt.Sprintf("user-%011d", i) }

// A keyedStore has recordsPerKey records of each key, one in each tenth of the topic.
type keyedStore struct {
	db    *streambed.DB
	keys  int
	spent time.Duration
}

// newKeyedStore reopens what it loaded, so that reads find it in tables and not
// in the memory of the writer.
func newKeyedStore(b *testing.B, random *rand.Rand, records int) *keyedStore {
	dir := b.TempDir()
	w := standard()
	keys := records / recordsPerKey
	db := open(b, dir)
	p, err := producer.New(db, accounts, nil)
	expect.OK(b, err)
	for pass := range recordsPerKey {
		for i, key := range random.Perm(keys) {
			m := streambed.Message[string, string]{Key: accountKey(key), Value: w.value((pass*keys + i) % w.len())}
			if _, err := p.Enqueue(b.Context(), m); err != nil {
				b.Fatal(err)
			}
		}
	}
	expect.OK(b, db.Close())
	return &keyedStore{db: open(b, dir), keys: keys}
}

// sample reads the histories of n keys drawn at random, and returns how long that took.
func (s *keyedStore) sample(b *testing.B, random *rand.Rand, n int) time.Duration {
	began := time.Now()
	for range n {
		key := accountKey(random.IntN(s.keys))
		found := 0
		for record, err := range accounts.History(b.Context(), s.db, key) {
			found++
			if err != nil || record.Key != key {
				b.Fatalf("the history of %s has a record of %q, and the error %v", key, record.Key, err)
			}
		}
		if found != recordsPerKey {
			b.Fatalf("%s has %d records, want %d", key, found, recordsPerKey)
		}
	}
	return time.Since(began)
}

// BenchmarkHistory fails if ten times the records make a key's history cost more
// than twice as much. The two databases take turns, so that both meet the same
// load on the machine.
func BenchmarkHistory(b *testing.B) {
	const keysPerTurn, maxRatio = 50, 2
	records, turns := 1_000_000, 100
	if testing.Short() {
		// With fewer, a key's records would share batches, which flatters the small topic.
		records = 50_000
		turns = 10
	}
	random := rand.New(rand.NewPCG(1, 0))
	small := newKeyedStore(b, random, records)
	large := newKeyedStore(b, random, 10*records)
	for _, s := range []*keyedStore{small, large} {
		s.sample(b, random, 10*keysPerTurn) // opens the files
	}
	sampled := 0
	for b.Loop() {
		for range turns {
			small.spent += small.sample(b, random, keysPerTurn)
			large.spent += large.sample(b, random, keysPerTurn)
			sampled += keysPerTurn
		}
	}
	ratio := large.spent.Seconds() / small.spent.Seconds()
	b.ReportMetric(small.spent.Seconds()*1e6/float64(sampled), "small-µs/key")
	b.ReportMetric(large.spent.Seconds()*1e6/float64(sampled), "large-µs/key")
	b.ReportMetric(ratio, "ratio")
	if ratio > maxRatio {
		b.Errorf("a history costs %.2f times as much among %d records as among %d", ratio, 10*records, records)
	}
}
