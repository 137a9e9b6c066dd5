package consumer_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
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

type textConsumer = consumer.Consumer[string, string]

func newConsumer[K, V any](t testing.TB, db *streambed.DB, topic streambed.Topic[K, V], opts *consumer.Options) *consumer.Consumer[K, V] {
	t.Helper()
	c, err := consumer.New(db, topic, opts)
	expect.OK(t, err)
	return c
}

func send(t testing.TB, db *streambed.DB, messages ...message) {
	t.Helper()
	p, err := producer.New(db, events(0), nil)
	expect.OK(t, err)
	_, err = p.SendBatch(t.Context(), messages...)
	expect.OK(t, errors.Join(err, p.Close()))
}

// write commits a record for each word of values to a partition of events.
func write(t testing.TB, db *streambed.DB, to int, values string) {
	t.Helper()
	var messages []message
	for value := range strings.FieldsSeq(values) {
		messages = append(messages, message{Value: value, To: partition.At(to)})
	}
	send(t, db, messages...)
}

// polled is a poll's outcome, with its values as words.
type polled struct {
	values string
	err    error
}

func pollOnce(ctx context.Context, c *textConsumer) polled {
	records, err := c.Poll(ctx)
	var values []string
	for _, r := range records {
		values = append(values, r.Value)
	}
	return polled{strings.Join(values, " "), err}
}

func wantPoll(t testing.TB, c *textConsumer, values string) {
	t.Helper()
	expect.Equal(t, pollOnce(t.Context(), c), polled{values: values})
}

// blockedPoll starts a poll in a synctest bubble, and checks that it waits.
func blockedPoll(ctx context.Context, t testing.TB, c *textConsumer) <-chan polled {
	t.Helper()
	result := make(chan polled, 1)
	go func() { result <- pollOnce(ctx, c) }()
	synctest.Wait()
	if len(result) > 0 {
		t.Fatalf("Poll returned %v, want it to block", <-result)
	}
	return result
}

const uncommitted = -1

func wantOffsets(t testing.TB, c *textConsumer, partition int, current, committed int64) {
	t.Helper()
	gotCurrent, err := c.Offset(partition)
	expect.OK(t, err)
	gotCommitted, ok, err := c.Committed(partition)
	expect.OK(t, err)
	if !ok {
		gotCommitted = uncommitted
	}
	if gotCurrent != current || gotCommitted != committed {
		t.Fatalf("partition %d is at %d and committed at %d, want %d and %d",
			partition, gotCurrent, gotCommitted, current, committed)
	}
}

func wantAssigned(t testing.TB, c *textConsumer, partitions ...int) {
	t.Helper()
	got, err := c.Assigned()
	expect.OK(t, err)
	expect.Equal(t, got, partitions)
}

// wantNothing checks, in a synctest bubble, that a poll finds no record.
func wantNothing(t testing.TB, c *textConsumer) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := blockedPoll(ctx, t, c)
	cancel()
	expect.Error(t, (<-result).err, context.Canceled)
}

func describe(t testing.TB, db *streambed.DB) streambed.GroupInfo {
	t.Helper()
	info, err := db.DescribeGroup("g")
	expect.OK(t, err)
	return info
}

// wantCommitted checks the offsets of group g, by topic and partition.
func wantCommitted(t testing.TB, db *streambed.DB, offsets ...int64) {
	t.Helper()
	var got []int64
	for _, p := range describe(t, db).Partitions {
		got = append(got, p.Committed)
	}
	expect.Equal(t, got, offsets)
}

// bubble runs a test in a synctest bubble, with a database.
func bubble(t *testing.T, test func(t *testing.T, db *streambed.DB)) {
	synctest.Test(t, func(t *testing.T) { test(t, streambedtest.Open(t)) })
}

func auto() *consumer.Options   { return &consumer.Options{Group: "g"} }
func manual() *consumer.Options { return &consumer.Options{Group: "g", ManualCommit: true} }
