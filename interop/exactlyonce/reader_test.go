//go:build linux

package exactlyonce

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// endKey is the key of the record with which a trial ends each partition of its outputs.
const endKey = "end"

// A record is what a reader got from an output topic.
type record struct {
	topic      string
	partition  int
	offset     int64
	key, value string
}

// A reader is a client that keeps all that it reads from some topics.
type reader struct {
	partitions int // of all its topics

	mu struct {
		sync.Mutex
		records []record
		ended   int // partitions
	}
}

func (s *server) read(level kgo.IsolationLevel, topics ...string) *reader {
	r := &reader{partitions: len(topics) * partitions}
	client := s.client(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(level))
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := s.t.Context(); ctx.Err() == nil; {
			fetches := client.PollFetches(ctx)
			fetches.EachRecord(r.add)
			fetches.EachError(func(topic string, partition int32, err error) {
				if !errors.Is(err, context.Canceled) && !kerr.IsRetriable(err) {
					s.t.Errorf("reading %s/%d: %v", topic, partition, err)
				}
			})
		}
	})
	return r
}

func (r *reader) add(got *kgo.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if string(got.Key) == endKey {
		r.mu.ended++
		return
	}
	r.mu.records = append(r.mu.records, record{got.Topic, int(got.Partition), got.Offset, string(got.Key), string(got.Value)})
}

// records returns what has been read so far, which the caller must not change.
func (r *reader) records() []record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.mu.records)
}

func (r *reader) ended() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mu.ended >= r.partitions
}

func (r *reader) count(topic string) (n int) {
	for _, got := range r.records() {
		if got.topic == topic {
			n++
		}
	}
	return n
}

// copyOf returns the latest copy of the input record with a value.
func (r *reader) copyOf(value string) (record, bool) {
	for _, got := range slices.Backward(r.records()) {
		if got.topic == copies && got.value == value {
			return got, true
		}
	}
	return record{}, false
}
