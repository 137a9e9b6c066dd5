package command

import (
	"context"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
)

// A program goes on writing while the user thinks about a question. So these calls name the very
// topic that the question was about.

// A ConfigChange is applied only if the topic's settings are still Old.
type ConfigChange struct {
	Topic    TopicRef
	Old, New streambed.TopicConfig
}

// Configure reports whether it has applied the change.
var Configure = remote.Define("command.Configure", func(ctx context.Context, db *streambed.DB, c ConfigChange) (applied bool, _ error) {
	var findErr error
	err := db.ConfigureTopic(ctx, c.Topic.Name, func(config *streambed.TopicConfig) {
		_, findErr = c.Topic.find(db)
		applied = findErr == nil && *config == c.Old
		if applied {
			*config = c.New
		}
	})
	if findErr != nil {
		return false, findErr
	}
	return applied, err
})

// DeleteTopic deletes a topic, and frees its disk space.
var DeleteTopic = remote.DefineAction("command.DeleteTopic", func(ctx context.Context, db *streambed.DB, topic TopicRef) error {
	t, err := topic.find(db)
	if err != nil {
		return err
	}
	engine := access.Engine(db)
	if err := engine.Store().Commit(ctx, engine.Deletion(t)...); err != nil {
		return err
	}
	return ReclaimError(t.Reclaim(ctx))
})

// A Cut has the first offset to keep in some partitions of a topic.
type Cut struct {
	Topic  TopicRef
	Before map[int]int64
}

// Trim removes the records before a cut, and frees their disk space.
var Trim = remote.DefineAction("command.Trim", func(ctx context.Context, db *streambed.DB, cut Cut) error {
	t, err := cut.Topic.find(db)
	if err != nil {
		return err
	}
	if err := access.Engine(db).Cleaner().Trim(ctx, t, cut.Before); err != nil {
		return err
	}
	return ReclaimError(t.Reclaim(ctx))
})

// ReclaimError words a failure to free the space of what has been removed. The calls free it
// at once, since a process that opened the database for one call does not stay for the cleaner.
func ReclaimError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("streambed: the records are gone, but their disk space is not yet free: %w", errs.Bare(err))
}

// An Erasure is a key as it is stored in a topic.
type Erasure struct {
	Topic TopicRef
	Key   string
	// EvenIfShared is [streambed.EvenIfShared].
	EvenIfShared bool
}

// Erase is [streambed.Topic.Erase], and returns its report.
var Erase = remote.Define("command.Erase", func(ctx context.Context, db *streambed.DB, e Erasure) (streambed.ErasureReport, error) {
	t, err := e.Topic.find(db)
	if err != nil {
		return streambed.ErasureReport{}, err
	}
	return access.Engine(db).Eraser().Erase(ctx, t, erasure.Request{Keys: [][]byte{[]byte(e.Key)}, EvenIfShared: e.EvenIfShared})
})

// Promote makes an ordinary topic of a mirror. It leaves any other topic as it is.
var Promote = remote.DefineAction("command.Promote", func(ctx context.Context, db *streambed.DB, topic TopicRef) error {
	t, err := topic.find(db)
	if err != nil || t.Source() == "" {
		return err
	}
	return t.Promote(ctx)
})
