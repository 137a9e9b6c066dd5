package engine

import (
	"context"
	"errors"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/transaction"
)

// Verify checks the files, and then the log, the scheduled messages, the work groups and the transactions that they hold.
func (db *DB) Verify(ctx context.Context) error {
	damage, err := db.store.VerifyFiles(ctx)
	if err != nil {
		return errors.Join(append(damage, err)...)
	}
	snapshot, err := db.store.DurableSnapshot(ctx)
	if err != nil {
		return errors.Join(append(damage, err)...)
	}
	defer snapshot.Close()
	more, err := topiclog.Verify(ctx, db.store, snapshot)
	if err == nil {
		damage = append(damage, more...)
		more, err = db.scheduler.Verify(ctx, snapshot)
	}
	if err == nil {
		damage = append(damage, more...)
		more, err = db.workers.Verify(ctx, snapshot)
	}
	if err == nil {
		damage = append(damage, more...)
		more, err = transaction.Verify(ctx, snapshot)
	}
	return errors.Join(append(append(damage, more...), err)...)
}
