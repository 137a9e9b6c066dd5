package engine

import (
	"context"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Workers returns the work groups.
func (db *DB) Workers() *work.Workers { return db.workers }

// A WorkHandler is a work.Handler that is given its transaction.
type WorkHandler func(ctx context.Context, tx *Tx, from *topiclog.Topic, r *log.Record) error

var errCloseInHandler = errs.New(errs.Invalid, "a handler of consumer.Work cannot close its database, since Close waits for the handlers; "+
	"end the context of Work, and close the database when Work has returned")

// Work does a job, whose Transact and Serve it fills in, until ctx ends or the database is closed.
func (db *DB) Work(ctx context.Context, job work.Job, handle WorkHandler) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	job.Transact = func(ctx context.Context, ack store.Op, run func(work.Handler) error) error {
		return db.Update(context.WithoutCancel(ctx), func(tx *Tx) error {
			tx.Add(ack)
			return run(func(ctx context.Context, from *topiclog.Topic, r *log.Record) error { return handle(ctx, tx, from, r) })
		})
	}
	job.Serve = func(serve func()) {
		self := goroutine()
		db.handlers.Store(self, nil)
		defer db.handlers.Delete(self)
		serve()
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan struct{})
	defer close(ended)
	detach, err := db.Attach(func() error {
		stop()
		<-ended
		return nil
	})
	if err != nil {
		return err
	}
	defer detach()
	if err := db.workers.Run(working, job); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return errs.DatabaseClosed
}
