package admin

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/command"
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
		change := command.ConfigChange{Topic: command.Named(name), Old: topic.Config, New: topic.Config}
		edit(&change.New)
		if applied, err := command.Configure.Call(ctx, s.conn(), change); applied || err != nil {
			return err
		}
	}
}

// DeleteTopic is [streambed.DB.DeleteTopic], and frees the disk space before it returns. Space
// that a running Backup, Verify or View still reads comes back only later.
func (s *Service) DeleteTopic(ctx context.Context, name string) error {
	return command.DeleteTopic.Call(ctx, s.conn(), command.Named(name))
}

// Trim is [streambed.DB.Trim], and frees the disk space as [Service.DeleteTopic] does.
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
	return command.ReclaimError(t.Reclaim(ctx))
})

// Compact is [streambed.DB.Compact].
func (s *Service) Compact(ctx context.Context, topic string) error {
	return compactCall.Call(ctx, s.conn(), topic)
}

var compactCall = remote.DefineAction("Compact", func(ctx context.Context, db *streambed.DB, topic string) error {
	return db.Compact(ctx, topic)
})

// Erase is [streambed.Topic.Erase] for a key as it is stored, and returns its report.
func (s *Service) Erase(ctx context.Context, topic string, key []byte) (streambed.ErasureReport, error) {
	return command.Erase.Call(ctx, s.conn(), command.Erasure{Topic: command.Named(topic), Key: string(key)})
}

// Promote makes an ordinary topic of a mirror, as kafka.Promote does. It leaves any other topic as it is.
func (s *Service) Promote(ctx context.Context, topic string) error {
	return command.Promote.Call(ctx, s.conn(), command.Named(topic))
}
