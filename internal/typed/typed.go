// Package typed turns typed messages into the log's records and back. Every
// writer and reader goes through it.
package typed

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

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
	readsKey           form // keyForm, which is only for writing, is encoded if there is a partitioner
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
	s.KeyCodec = key.Name()
	s.ValueCodec = value.Name()
	s.Types = topiclog.Types{Key: shape.Of(key), Value: shape.Of(value)}
	s.readsKey = formOf(key)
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

// IsRaw reports whether keys and values are both read as the bytes that are stored.
func (s *Spec) IsRaw() bool { return s.readsKey == asBytes && s.valueForm == asBytes }

// SetSource notes in a *streambed.Record[[]byte, []byte] which topic it was read from. Package
// streambed sets it.
var SetSource func(record any, from *topiclog.Topic)

// Decode gives key and value memory of their own, unless the record has none. Its error is a
// *log.DecodeError.
func (t *Topic[K, V]) Decode(r *log.Record, key *K, value *V) error {
	return t.DecodeIn(nil, r, key, value)
}

// Undecodable describes a record whose key or value its codec refused.
//
//go:noinline
func Undecodable(r *log.Record, field string, err error) *log.DecodeError {
	own := r.Clone()
	return &log.DecodeError{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: own.Key, Value: own.Value,
		Time: clock.Time(r.Time), Headers: own.Headers, Err: fmt.Errorf("%s: %w", field, err),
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
