// Package typed turns typed messages into the log's records and back. Every
// writer and reader goes through it.
//
// Message and DecodeError have the fields of their namesakes in package
// streambed, which documents them, so pointers convert both ways.
package typed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/batch"
	"github.com/streambed/streambed/internal/clock"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// Message is streambed.Message.
type Message[K, V any] struct {
	Key       K
	Value     V
	NoKey     bool
	Tombstone bool
	Time      time.Time
	Headers   []log.Header
	To        partition.Choice
}

// DecodeError is streambed.DecodeError.
type DecodeError struct {
	Topic      string
	Partition  int
	Offset     int64
	Key, Value []byte
	Time       time.Time
	Headers    []log.Header
	Err        error
}

// A Topic is a streambed.Topic that has been checked, with its defaults.
type Topic[K, V any] struct {
	Name        string
	Key         codec.Codec[K]
	Value       codec.Codec[V]
	config      log.Config
	partitioner partition.Func

	keyForm, valueForm form
}

// New checks a topic's fields, and touches no database.
func New[K, V any](name string, key codec.Codec[K], value codec.Codec[V], config log.Config,
	partitioner partition.Func,
) (t Topic[K, V], err error) {
	t = Topic[K, V]{Name: name, config: config, partitioner: partitioner}
	if err := log.Validate(name, config); err != nil {
		return t, err
	}
	if t.Key, err = codec.ForKey(key); err != nil {
		return t, errs.New(errs.Invalid, "topic %s: key: %w", name, err)
	}
	if t.Value, err = codec.ForValue(value); err != nil {
		return t, errs.New(errs.Invalid, "topic %s: value: %w", name, err)
	}
	// A partitioner is not trusted with the memory of a string.
	if t.valueForm = formOf(t.Value); partitioner == nil {
		t.keyForm = formOf(t.Key)
	}
	return t, nil
}

// HasPartitioner reports whether the topic has a partitioner of its own.
func (t *Topic[K, V]) HasPartitioner() bool { return t.partitioner != nil }

// Declaration returns what a writer says about the topic.
func (t *Topic[K, V]) Declaration() log.Declaration {
	return log.Declaration{Name: t.Name, Config: t.config, KeyCodec: t.Key.Name(), ValueCodec: t.Value.Name()}
}

// ForWriting returns the topic, which it creates if need be.
func (t *Topic[K, V]) ForWriting(ctx context.Context, l *log.Log) (*log.Topic, error) {
	return l.Declare(ctx, t.Declaration())
}

// ForReading returns a topic, which it creates if the reader declares a config.
// Otherwise a missing topic is an error that matches errs.NotFound.
func ForReading(ctx context.Context, l *log.Log, name string, config log.Config) (*log.Topic, error) {
	if found, err := l.Topic(name); config == (log.Config{}) || err != nil && l.ReadOnly() {
		return found, err
	}
	return l.Declare(ctx, log.Declaration{Name: name, Config: config})
}

// IfExists is ForReading for a reader that waits: a missing topic is nil.
func (t *Topic[K, V]) IfExists(ctx context.Context, l *log.Log) (*log.Topic, error) {
	found, err := ForReading(ctx, l, t.Name, t.config)
	if errors.Is(err, errs.NotFound) {
		return nil, nil
	}
	return found, err
}

// Decode fills m, which must be zero, with memory of its own.
func (t *Topic[K, V]) Decode(partition int, r *batch.Record, m *Message[K, V]) *DecodeError {
	m.Time = clock.Time(r.Time)
	var err error
	m.NoKey, m.Tombstone, m.Headers = r.Key == nil, r.Value == nil, CloneHeaders(r.Headers)
	if !m.NoKey {
		if m.Key, err = t.Key.Decode(r.Key); err != nil {
			return t.Undecodable(partition, r, "key", err)
		}
	}
	if !m.Tombstone {
		if m.Value, err = t.Value.Decode(r.Value); err != nil {
			return t.Undecodable(partition, r, "value", err)
		}
	}
	return nil
}

// Undecodable describes a record whose key or value its codec refused.
func (t *Topic[K, V]) Undecodable(partition int, r *batch.Record, field string, err error) *DecodeError {
	return &DecodeError{
		Topic: t.Name, Partition: partition, Offset: r.Offset, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value),
		Time: clock.Time(r.Time), Headers: CloneHeaders(r.Headers), Err: fmt.Errorf("%s: %w", field, err),
	}
}

// CloneHeaders returns a deep copy, or nil for no headers.
func CloneHeaders(headers []log.Header) []log.Header {
	if len(headers) == 0 {
		return nil
	}
	clone := make([]log.Header, len(headers))
	for i, h := range headers {
		clone[i] = log.Header{Key: h.Key, Value: bytes.Clone(h.Value)}
	}
	return clone
}
