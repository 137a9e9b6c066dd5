package streambed

import (
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/schedule"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
)

// Schedule has a message appended to the topic, exactly once, when the database's clock reaches due. If that
// time has passed, or passes while the database is closed, it is appended as soon as can be. Messages are
// appended in the order of their due times, and then as they were scheduled.
//
// The id names the message within the topic, in 1 to 1,024 bytes. It replaces a message of that id
// which has not been appended when the transaction commits.
//
// The message is encoded and checked now. If its Time is zero, the record gets the time at which it is appended.
// Should the topic's settings come to refuse it, it is kept until they accept it again: see [ScheduleStats].
//
//go:noinline
func (t Topic[K, V]) Schedule(tx *Tx, id string, due time.Time, m Message[K, V]) error {
	return encodeInto(tx, &t, &m, func(topic *topiclog.Topic, writer typed.Spec, buffer *typed.Buffer) error {
		_, hasPartition := m.To.Get()
		r := &buffer.Records[0]
		encoded := schedule.Message{Entry: r.Entry, Partition: r.Partition, HasTime: !m.Time.IsZero()}
		if !hasPartition && !writer.HasPartitioner() {
			encoded.Partition = schedule.AnyPartition // the topic may have more partitions by then
		}
		return tx.schedule(topic, &writer, id, due, &encoded, buffer.Size)
	})
}

func (tx *Tx) schedule(topic *topiclog.Topic, writer *typed.Spec, id string, due time.Time, m *schedule.Message, size int) error {
	if due.IsZero() {
		return errs.New(errs.Invalid, "topic %s: the due time of a scheduled message is zero; set it, or use Append", topic.Name())
	}
	if _, err := typed.Millis(due); err != nil {
		return errs.New(errs.Invalid, "topic %s: a scheduled message cannot be due then: %w", topic.Name(), err)
	}
	return tx.engine().Schedule(topic, &writer.Declaration, id, due, m, size)
}

// Unschedule removes the message that [Topic.Schedule] was given with this id. It does nothing if
// there is none when the transaction commits, as when the message has already been appended.
//
//go:noinline
func (t Topic[K, V]) Unschedule(tx *Tx, id string) error {
	return tx.engine().Do(func(ctx context.Context, e *engine.DB) error {
		checked, err := check(&t, (*DB)(e))
		if err != nil {
			return err
		}
		topic, err := checked.Spec.ForWriting(ctx, e.Log())
		if err != nil {
			return err
		}
		return tx.engine().Unschedule(topic, id)
	})
}

// ScheduleStats describe the messages that are scheduled for one topic.
type ScheduleStats struct {
	// Waiting is how many are yet to be appended, apart from the blocked ones.
	Waiting int64
	// Next is the earliest due time of those, or zero if there are none.
	Next time.Time
	// Overdue is how long ago Next was, or zero if it is still to come.
	Overdue time.Duration
	// Blocked is how many came due and were refused, because the topic's settings had changed since they
	// were scheduled. They hold up no others, and are appended once the topic accepts them.
	Blocked int64
	// Err says why the first of those is blocked, or why an overdue message could not be appended.
	Err error
}
