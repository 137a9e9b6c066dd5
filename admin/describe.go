package admin

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed/access"
)

// A Topic is a topic's description, with the state of its cleaning and its scheduled messages.
type Topic struct {
	streambed.TopicStats
	// ID tells the topic from an earlier or later one of the same name.
	ID uint64
	// Holders are what its compaction waits for, by name.
	Holders []streambed.Holder
}

// Topics describes every topic, in the order of their names.
func (s *Service) Topics(ctx context.Context) ([]Topic, error) {
	return topicsCall.Call(ctx, s.conn(), remote.None{})
}

var topicsCall = remote.DefineWithErrors("Topics", func(_ context.Context, db *streambed.DB, _ remote.None) ([]Topic, error) {
	infos, err := db.Topics()
	var topics []Topic
	for _, info := range infos {
		if t, err := access.Engine(db).Log().Topic(info.Name); err == nil { // or it was deleted meanwhile
			topics = append(topics, describeTopic(db, t, info))
		}
	}
	return topics, err
}, errorsInTopics)

func errorsInTopics(topics *[]Topic) (fields []*error) {
	for i := range *topics {
		fields = append(fields, errorsInTopic(&(*topics)[i].TopicStats)...)
	}
	return fields
}

func errorsInTopic(t *streambed.TopicStats) []*error {
	return []*error{&t.Cleaner.Err, &t.Scheduled.Err}
}

// Topic describes one topic, or returns [streambed.ErrNotFound].
func (s *Service) Topic(ctx context.Context, name string) (Topic, error) {
	return topicCall.Call(ctx, s.conn(), name)
}

var topicCall = remote.DefineWithErrors("Topic", func(_ context.Context, db *streambed.DB, name string) (Topic, error) {
	t, err := access.Engine(db).Log().Topic(name)
	if err != nil {
		return Topic{}, err
	}
	info, err := db.DescribeTopic(name)
	if err != nil {
		return Topic{}, err
	}
	return describeTopic(db, t, info), nil
}, func(t *Topic) []*error { return errorsInTopic(&t.TopicStats) })

func describeTopic(db *streambed.DB, t *topiclog.Topic, info streambed.TopicInfo) Topic {
	cleaner := access.Engine(db).Cleaner()
	scheduled := streambed.ScheduleStats(access.Engine(db).Scheduler().Stats(t))
	return Topic{
		TopicStats: streambed.TopicStats{TopicInfo: info, Cleaner: cleaner.Stats(t), Scheduled: scheduled},
		ID:         t.ID(),
		Holders:    cleaner.Holders(t),
	}
}

// A Group is a consumer group's description, with whose it is.
type Group struct {
	streambed.GroupInfo
	// Application names the streams application whose offsets these are, whether or not it
	// is running. It is empty for any other group.
	Application string
}

// Groups describes every group that has offsets or is in use, in the order of their names.
func (s *Service) Groups(ctx context.Context) ([]Group, error) {
	return groupsCall.Call(ctx, s.conn(), remote.None{})
}

var groupsCall = remote.Define("Groups", func(_ context.Context, db *streambed.DB, _ remote.None) ([]Group, error) {
	infos, err := db.Groups()
	if err != nil {
		return nil, err
	}
	groups := make([]Group, len(infos))
	for i, info := range infos {
		if groups[i], err = describeGroup(db, info); err != nil {
			return nil, err
		}
	}
	return groups, nil
})

// Group describes one group, or returns [streambed.ErrNotFound].
func (s *Service) Group(ctx context.Context, name string) (Group, error) {
	return groupCall.Call(ctx, s.conn(), name)
}

var groupCall = remote.Define("Group", func(_ context.Context, db *streambed.DB, name string) (Group, error) {
	info, err := db.DescribeGroup(name)
	if err != nil {
		return Group{}, err
	}
	return describeGroup(db, info)
})

func describeGroup(db *streambed.DB, info streambed.GroupInfo) (Group, error) {
	g := Group{GroupInfo: info}
	ofApplication, err := apps.Owns(access.Engine(db), info.Name)
	if ofApplication {
		g.Application = info.Name
	}
	return g, err
}

// Stats returns the figures of [streambed.DB.Stats].
func (s *Service) Stats(ctx context.Context) (streambed.Stats, error) {
	return statsCall.Call(ctx, s.conn(), remote.None{})
}

var statsCall = remote.DefineWithErrors("Stats", func(_ context.Context, db *streambed.DB, _ remote.None) (streambed.Stats, error) {
	return db.Stats()
}, errorsInStats)

func errorsInStats(stats *streambed.Stats) []*error {
	fields := []*error{&stats.Err}
	for i := range stats.Topics {
		fields = append(fields, errorsInTopic(&stats.Topics[i])...)
	}
	return fields
}
