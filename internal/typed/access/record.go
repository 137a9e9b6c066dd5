package access

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
)

// Decode fills r, which must be zero, with memory from m, or of its own if m is nil. from is the stored record's topic.
// After an error, which is a *streambed.DecodeError, r is zero again.
//
// It does what the root's unexported decode does for a scan. A generic function cannot be shared
// with the root without exporting it, so keep the two alike.
func Decode[K, V any](t *typed.Topic[K, V], m *typed.Memory, from *topiclog.Topic, stored *log.Record, r *streambed.Record[K, V]) error {
	if err := t.DecodeIn(m, stored, &r.Key, &r.Value); err != nil {
		*r = streambed.Record[K, V]{}
		return err
	}
	r.NoKey = stored.Key == nil
	r.Tombstone = stored.Value == nil
	r.Time = clock.Time(stored.Time)
	r.Headers = typed.CloneHeaders(stored.Headers)
	r.Position = stored.Position()
	r.Topic = stored.Topic
	r.Seq = stored.Seq
	if t.Spec.IsRaw() {
		typed.SetSource(r, from)
	}
	return nil
}

// Parts takes a message apart for a typed.Topic to encode.
func Parts[K, V any](m *streambed.Message[K, V]) (key *K, value *V, _ *typed.Labels) {
	labels := &typed.Labels{Time: m.Time, Headers: m.Headers, To: m.To}
	return typed.NilIf(m.NoKey, &m.Key), typed.NilIf(m.Tombstone, &m.Value), labels
}
