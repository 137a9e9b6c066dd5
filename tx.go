package streambed

import (
	"context"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
)

// A Tx gathers writes, expectations and consumer offsets for [DB.Update]. It holds
// no lock and reads nothing: to act on what was read, use [Topic.Expect].
type Tx engine.Tx

func (tx *Tx) engine() *engine.Tx { return (*engine.Tx)(tx) }

// Update calls build, once, and commits all that it added to the transaction, over
// any topics, or nothing. It fails if build does, or if any call on the transaction
// did, even one whose error build dropped.
//
// A topic that a write creates stays, empty, if the transaction fails.
func (db *DB) Update(ctx context.Context, build func(tx *Tx) error) error {
	if build == nil {
		return errs.New(errs.Invalid, "Update needs a function that builds the transaction")
	}
	return db.engine().Update(ctx, func(tx *engine.Tx) error { return build((*Tx)(tx)) })
}

// Append adds a record to the transaction.
func (t Topic[K, V]) Append(tx *Tx, key K, value V) error {
	return write(tx, &t, &Message[K, V]{Key: key, Value: value}, nil)
}

// Write is Append for a whole message. The position is filled in by the time
// Update returns nil; until then its Offset is -1.
func (t Topic[K, V]) Write(tx *Tx, m Message[K, V]) (*Position, error) {
	position := &Position{Offset: -1}
	return position, write(tx, &t, &m, position)
}

//go:noinline
func write[K, V any](tx *Tx, t *Topic[K, V], m *Message[K, V], position *Position) error {
	return encodeInto(tx, t, m, func(topic *topiclog.Topic, writer typed.Spec, buffer *typed.Buffer) error {
		return tx.add(topic, &writer, buffer, position)
	})
}

// encodeInto makes a call on a transaction: it encodes and checks a message, and passes it to add.
//
//go:noinline
func encodeInto[K, V any](tx *Tx, t *Topic[K, V], m *Message[K, V], add func(*topiclog.Topic, typed.Spec, *typed.Buffer) error) error {
	return tx.engine().Do(func(ctx context.Context, e *engine.DB) error {
		checked, err := check(t, (*DB)(e))
		if err != nil {
			return err
		}
		topic, err := checked.Spec.ForWriting(ctx, e.Log())
		if err != nil {
			return err
		}
		buffer := typed.NewBuffer()
		defer buffer.Free()
		key := typed.NilIf(m.NoKey, &m.Key)
		value := typed.NilIf(m.Tombstone, &m.Value)
		if err := checked.Encode(buffer, topic, key, value, &typed.Labels{Time: m.Time, Headers: m.Headers, To: m.To}, e.Clock()); err != nil {
			return err
		}
		return add(topic, checked.Spec, buffer)
	})
}

func (tx *Tx) add(topic *topiclog.Topic, writer *typed.Spec, buffer *typed.Buffer, position *Position) error {
	r := &buffer.Records[0]
	slot, err := tx.engine().Append(topic, &writer.Declaration, r.Partition, &r.Entry, buffer.Size)
	if err == nil && position != nil {
		tx.engine().OnOutcome(func(err error) {
			if err == nil {
				position.Partition, position.Offset = slot.Position()
			}
		})
	}
	return err
}

// Expect makes Update return [ErrConflict] unless the key's latest record has the
// given version when the transaction commits. The transaction's own records do not
// count. The topic must have IndexKeys.
//
// A key that a trim has left no record of is at version zero, and also still at the
// version of its last record, so that a snapshot can be carried on.
//
//go:noinline
func (t Topic[K, V]) Expect(tx *Tx, key K, version Version) error {
	return tx.engine().Do(func(ctx context.Context, e *engine.DB) error {
		k, err := findKey(ctx, (*DB)(e), &t, key)
		if err != nil {
			return err
		}
		return tx.expect(k, version)
	})
}

func (tx *Tx) expect(k boundKey, version Version) error {
	if err := checkVersion(k.topic.Name(), version); err != nil {
		return err
	}
	op, err := k.topic.Expect(k.encoded, int64(version))
	if err != nil {
		return err
	}
	return tx.engine().AddConditions(1, op)
}
