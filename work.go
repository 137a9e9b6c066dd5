package streambed

import (
	"context"

	"github.com/streambed/streambed/log"
)

// WorkStats describe a work group: how many of its records are waiting, running, retrying and
// dead, and the age of the oldest. [log.WorkStats] has the fields.
type WorkStats = log.WorkStats

// Redrive has a work group handle its dead letters again, each with all its attempts, and returns
// how many they are. A group that is stopped does so when consumer.Work next runs it.
//
// Nothing is appended to the group's topic, so its other readers see no record twice. The letters
// stay in their topic, and no longer count as dead. One that fails again gets a new letter.
// [DB.ResetGroup] and [DB.DeleteGroup] make those dead again that the group has yet to handle.
func (db *DB) Redrive(ctx context.Context, group string) (int64, error) {
	if err := db.engine().Err(); err != nil {
		return 0, err
	}
	return db.engine().Workers().Redrive(ctx, group)
}
