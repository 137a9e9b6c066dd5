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
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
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
	Spec  Spec
	Key   codec.Codec[K]
	Value codec.Codec[V]
}

// A Spec is the part of a Topic that has no types.
type Spec struct {
	topiclog.Declaration
	partitioner        partition.Func
	keyForm, valueForm form
}

// New checks a topic's fields, and touches no database.
func New[K, V any](name string, key codec.Codec[K], value codec.Codec[V], config log.Config,
	partitioner partition.Func,
) (t Topic[K, V], _ error) {
	var keyErr, valueErr error
	t.Key, keyErr = codec.ForKey(key)
	t.Value, valueErr = codec.ForValue(value)
	t.Spec.Name = name
	t.Spec.Config = config
	t.Spec.partitioner = partitioner
	err := t.Spec.check(t.Key, t.Value, keyErr, valueErr)
	return t, err
}

// named is a codec of any type.
type named interface{ Name() string }

func (s *Spec) check(key, value named, keyErr, valueErr error) error {
	if err := topiclog.Validate(s.Name, s.Config); err != nil {
		return err
	}
	if keyErr != nil {
		return errs.New(errs.Invalid, "topic %s: key: %w", s.Name, keyErr)
	}
	if valueErr != nil {
		return errs.New(errs.Invalid, "topic %s: value: %w", s.Name, valueErr)
	}
	s.KeyCodec, s.ValueCodec = key.Name(), value.Name()
	s.Types = topiclog.Types{Key: shape.Of(key), Value: shape.Of(value)}
	// A partitioner is not trusted with the memory of a string.
	s.valueForm = formOf(value)
	if s.partitioner == nil {
		s.keyForm = formOf(key)
	}
	return nil
}

// HasPartitioner reports whether the topic has a partitioner of its own.
func (s *Spec) HasPartitioner() bool { return s.partitioner != nil }

// ForWriting returns the topic, which it creates if need be.
func (s *Spec) ForWriting(ctx context.Context, l *topiclog.Log) (*topiclog.Topic, error) {
	return l.Declare(ctx, s.Declaration)
}

// ForReading returns the topic, which it creates if the reader declares a config.
// Otherwise a missing topic is an error that matches errs.NotFound.
func (s *Spec) ForReading(ctx context.Context, l *topiclog.Log) (*topiclog.Topic, error) {
	return s.find(ctx, l, s.Types)
}

// ForKeys is ForReading for a call that looks a key up, and decodes no value.
func (s *Spec) ForKeys(ctx context.Context, l *topiclog.Log) (*topiclog.Topic, error) {
	found, err := s.find(ctx, l, topiclog.Types{})
	if err != nil {
		return nil, err
	}
	return found, found.CheckKey(s.Types.Key)
}

func (s *Spec) find(ctx context.Context, l *topiclog.Log, types topiclog.Types) (*topiclog.Topic, error) {
	found, err := l.Topic(s.Name)
	if s.Config != (log.Config{}) && (err == nil || !l.ReadOnly()) {
		found, err = l.Declare(ctx, topiclog.Declaration{Name: s.Name, Config: s.Config, Reads: true})
	}
	if err == nil {
		err = found.CheckReader(types)
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// IfExists is ForReading for a reader that waits: a missing topic is nil.
func (s *Spec) IfExists(ctx context.Context, l *topiclog.Log) (*topiclog.Topic, error) {
	found, err := s.ForReading(ctx, l)
	if errors.Is(err, errs.NotFound) {
		return nil, nil
	}
	return found, err
}

// Decode fills m, which must be zero, with memory of its own.
func (t *Topic[K, V]) Decode(partition int, r *log.Entry, m *Message[K, V]) *DecodeError {
	m.Time = clock.Time(r.Time)
	var err error
	m.NoKey, m.Tombstone, m.Headers = r.Key == nil, r.Value == nil, CloneHeaders(r.Headers)
	if !m.NoKey {
		if m.Key, err = t.Key.Decode(r.Key); err != nil {
			return t.Spec.Undecodable(partition, r, "key", err)
		}
	}
	if !m.Tombstone {
		if m.Value, err = t.Value.Decode(r.Value); err != nil {
			return t.Spec.Undecodable(partition, r, "value", err)
		}
	}
	return nil
}

// Undecodable describes a record whose key or value its codec refused.
//
//go:noinline
func (s *Spec) Undecodable(partition int, r *log.Entry, field string, err error) *DecodeError {
	return &DecodeError{
		Topic: s.Name, Partition: partition, Offset: r.Offset, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value),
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
