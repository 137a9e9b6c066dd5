package admin

import (
	"context"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
)

// CreateTopic is [streambed.DB.CreateTopic].
func (s *Service) CreateTopic(ctx context.Context, name string, config streambed.TopicConfig) error {
	return createTopicCall.Call(ctx, s.conn(), creation{Topic: name, Config: config})
}

type creation struct {
	Topic  string
	Config streambed.TopicConfig
}

var createTopicCall = remote.DefineAction("CreateTopic", func(ctx context.Context, db *streambed.DB, c creation) error {
	return db.CreateTopic(ctx, c.Topic, c.Config)
})

// ConfigureTopic is [streambed.DB.ConfigureTopic]. It calls edit in this process, and calls it
// again if the topic changes meanwhile.
func (s *Service) ConfigureTopic(ctx context.Context, name string, edit func(*streambed.TopicConfig)) error {
	if edit == nil {
		return errs.New(errs.Invalid, "topic %s: ConfigureTopic needs a function that edits the settings", name)
	}
	for {
		topic, err := s.Topic(ctx, name)
		if err != nil {
			return err
		}
		change := configChange{Topic: name, Old: topic.Config, New: topic.Config}
		edit(&change.New)
		if applied, err := configureTopicCall.Call(ctx, s.conn(), change); applied || err != nil {
			return err
		}
	}
}

// A configChange is applied only if the topic's settings are still Old.
type configChange struct {
	Topic    string
	Old, New streambed.TopicConfig
}

var configureTopicCall = remote.Define("ConfigureTopic", func(ctx context.Context, db *streambed.DB, c configChange) (applied bool, _ error) {
	err := db.ConfigureTopic(ctx, c.Topic, func(config *streambed.TopicConfig) {
		applied = *config == c.Old
		if applied {
			*config = c.New
		}
	})
	return applied, err
})

// DeleteTopic is [streambed.DB.DeleteTopic], but returns only once the disk space is back.
func (s *Service) DeleteTopic(ctx context.Context, name string) error {
	return deleteTopicCall.Call(ctx, s.conn(), name)
}

var deleteTopicCall = remote.DefineAction("DeleteTopic", func(ctx context.Context, db *streambed.DB, name string) error {
	t, err := access.Engine(db).Log().Topic(name)
	if err != nil {
		return err
	}
	if err := db.DeleteTopic(ctx, name); err != nil {
		return err
	}
	return reclaimError(t.Reclaim(ctx))
})

// Trim is [streambed.DB.Trim], but returns only once the disk space is back.
func (s *Service) Trim(ctx context.Context, topic string, before ...streambed.Position) error {
	return trimCall.Call(ctx, s.conn(), trim{Topic: topic, Before: before})
}

type trim struct {
	Topic  string
	Before []streambed.Position
}

var trimCall = remote.DefineAction("Trim", func(ctx context.Context, db *streambed.DB, arg trim) error {
	t, err := access.Engine(db).Log().Topic(arg.Topic)
	if err != nil {
		return err
	}
	if err := db.Trim(ctx, arg.Topic, arg.Before...); err != nil {
		return err
	}
	return reclaimError(t.Reclaim(ctx))
})

// reclaimError words a failure to free the space of what has been removed. The service frees it
// at once, since a process that opened the database for one call does not stay for the cleaner.
func reclaimError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("streambed: the records are gone, but their disk space is not yet free: %w", errs.Bare(err))
}

// Compact is [streambed.DB.Compact].
func (s *Service) Compact(ctx context.Context, topic string) error {
	return compactCall.Call(ctx, s.conn(), topic)
}

var compactCall = remote.DefineAction("Compact", func(ctx context.Context, db *streambed.DB, topic string) error {
	return db.Compact(ctx, topic)
})

// Erase is [streambed.Topic.Erase] for a key as it is stored.
func (s *Service) Erase(ctx context.Context, topic string, key []byte) error {
	return eraseCall.Call(ctx, s.conn(), erasure{Topic: topic, Key: string(key)})
}

type erasure struct{ Topic, Key string }

var eraseCall = remote.DefineAction("Erase", func(ctx context.Context, db *streambed.DB, e erasure) error {
	t, err := access.Engine(db).Log().Topic(e.Topic)
	if err != nil {
		return err
	}
	return access.Engine(db).Cleaner().Erase(ctx, t, []byte(e.Key))
})

// Promote makes an ordinary topic of a mirror, as kafka.Promote does. It leaves any other topic as it is.
func (s *Service) Promote(ctx context.Context, topic string) error {
	return promoteCall.Call(ctx, s.conn(), topic)
}

var promoteCall = remote.DefineAction("Promote", func(ctx context.Context, db *streambed.DB, topic string) error {
	t, err := access.Engine(db).Log().Topic(topic)
	if err != nil || t.Source() == "" {
		return err
	}
	return t.Promote(ctx)
})
