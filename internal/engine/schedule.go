package engine

import (
	"time"

	"github.com/streambed/streambed/internal/engine/schedule"
	"github.com/streambed/streambed/internal/engine/topiclog"
)

// Scheduler returns what keeps messages until they are due.
func (db *DB) Scheduler() *schedule.Scheduler { return db.scheduler }

// Schedule has a message that takes about size bytes appended to a topic when it is due.
func (tx *Tx) Schedule(t *topiclog.Topic, writer *topiclog.Declaration, id string, due time.Time, m *schedule.Message, size int) error {
	if err := tx.grow(len(id) + size); err != nil {
		return err
	}
	// An Append without records still checks the writer's types, and records them. So no
	// writer that comes before the message is due can make the topic unfit for it.
	if err := tx.appendTo(t).AddWriter(writer); err != nil {
		return err
	}
	return tx.scheduleChanges().Schedule(t, id, due, m)
}

// Unschedule removes a topic's message with that id, if there is one when the transaction commits.
func (tx *Tx) Unschedule(t *topiclog.Topic, id string) error {
	if err := tx.grow(len(id)); err != nil {
		return err
	}
	return tx.scheduleChanges().Unschedule(t, id)
}

func (tx *Tx) scheduleChanges() *schedule.Changes {
	if tx.scheduled == nil {
		tx.scheduled = tx.db.scheduler.NewChanges()
		tx.Add(tx.scheduled)
	}
	return tx.scheduled
}
