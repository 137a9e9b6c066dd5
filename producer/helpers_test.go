package producer_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/producer"
)

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func at(partition int, offset int64) streambed.Position {
	return streambed.Position{Partition: partition, Offset: offset}
}

type (
	textTopic = streambed.Topic[string, string]
	message   = streambed.Message[string, string]
)

func events(partitions int) textTopic {
	return textTopic{Name: "events", Config: streambed.TopicConfig{Partitions: partitions}}
}

func newProducer[K, V any](t testing.TB, db *streambed.DB, topic streambed.Topic[K, V], opts *producer.Options) *producer.Producer[K, V] {
	t.Helper()
	p, err := producer.New(db, topic, opts)
	expect.OK(t, err)
	return p
}

func enqueue(t testing.TB, p *producer.Producer[string, string], value string) producer.Receipt {
	t.Helper()
	receipt, err := p.Enqueue(t.Context(), message{Value: value})
	expect.OK(t, err)
	return receipt
}

func scan[K, V any](t testing.TB, db *streambed.DB, topic streambed.Topic[K, V], partition int) (all []streambed.Message[K, V]) {
	t.Helper()
	for r, err := range topic.Scan(t.Context(), db, at(partition, 0)) {
		expect.OK(t, err)
		all = append(all, r.Message)
	}
	return all
}

func values(t testing.TB, db *streambed.DB, partition int) (all []string) {
	t.Helper()
	for _, m := range scan(t, db, events(0), partition) {
		all = append(all, m.Value)
	}
	return all
}

// stored counts the records in all partitions of the events topic.
func stored(t testing.TB, db *streambed.DB) (n int64) {
	t.Helper()
	info, err := db.DescribeTopic("events")
	expect.OK(t, err)
	for _, p := range info.Partitions {
		n += p.End
	}
	return n
}

// stall holds up every commit, as a slow disk would, until resume is called.
func stall(t testing.TB, db *streambed.DB) (resume func()) {
	entered := make(chan struct{})
	resumed := make(chan struct{})
	done := make(chan error)
	withdrawn := errors.New("the stalling commit writes nothing")
	go func() {
		done <- access.Engine(db).Store().Commit(context.Background(), store.Funcs{OnCheck: func(*store.Writer) error {
			close(entered)
			<-resumed
			return withdrawn
		}})
	}()
	<-entered
	resume = sync.OnceFunc(func() {
		close(resumed)
		expect.Error(t, <-done, withdrawn)
	})
	t.Cleanup(resume)
	return resume
}

// start runs f in a synctest bubble, and returns once f has ended or is blocked.
func start(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return result
}

func wantBlocked(t testing.TB, result <-chan error) {
	t.Helper()
	synctest.Wait()
	if len(result) > 0 {
		t.Fatalf("the call returned %v, want it to block", <-result)
	}
}
