package admin

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

// ResetGroup is [streambed.DB.ResetGroup].
func (s *Service) ResetGroup(ctx context.Context, name, topic string, to streambed.Start, partitions ...int) error {
	return resetGroupCall.Call(ctx, s.conn(), reset{Group: name, Topic: topic, To: remote.PackStart(to), Partitions: partitions})
}

type reset struct {
	Group, Topic string
	To           remote.Start
	Partitions   []int
}

var resetGroupCall = remote.DefineAction("ResetGroup", func(ctx context.Context, db *streambed.DB, r reset) error {
	return db.ResetGroup(ctx, r.Group, r.Topic, r.To.Unpack(), r.Partitions...)
})

// DeleteGroup is [streambed.DB.DeleteGroup].
func (s *Service) DeleteGroup(ctx context.Context, name string) error {
	return deleteGroupCall.Call(ctx, s.conn(), name)
}

var deleteGroupCall = remote.DefineAction("DeleteGroup", func(ctx context.Context, db *streambed.DB, name string) error {
	return db.DeleteGroup(ctx, name)
})

// Redrive is [streambed.DB.Redrive].
func (s *Service) Redrive(ctx context.Context, group string) (int64, error) {
	return redriveCall.Call(ctx, s.conn(), group)
}

var redriveCall = remote.Define("Redrive", func(ctx context.Context, db *streambed.DB, group string) (int64, error) {
	return db.Redrive(ctx, group)
})

// DeleteApplication removes a stopped application with its offsets, tables and changelogs, as
// [streams.Reset] does. It frees the disk space as [Service.DeleteTopic] does.
func (s *Service) DeleteApplication(ctx context.Context, name string) error {
	return deleteApplicationCall.Call(ctx, s.conn(), name)
}

var deleteApplicationCall = remote.DefineAction("DeleteApplication", deleteApplication)

func deleteApplication(ctx context.Context, db *streambed.DB, name string) error {
	engine := access.Engine(db)
	catalog, err := layout.LoadCatalog(engine.Store(), name)
	if err != nil {
		return err
	}
	topics := engine.Log().Topics()
	if err := streams.Reset(ctx, db, name); err != nil {
		return err
	}
	rows := layout.AppPrefix(catalog.ID)
	err = engine.Store().Reclaim(ctx, rows, store.After(rows))
	for _, t := range topics {
		deleted := t.Err() != nil
		if deleted && err == nil {
			err = t.Reclaim(ctx)
		}
	}
	return command.ReclaimError(err)
}
