package streambed

import (
	"context"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// TopicInfo describes a topic at one instant.
type TopicInfo struct {
	Name string
	// Config has the defaults filled in.
	Config TopicConfig
	// KeyCodec and ValueCodec name the codecs of the topic's first writer, and
	// are empty until it has had one.
	KeyCodec, ValueCodec string
	// Mirror says that the topic is a pulled copy of another, and refuses
	// writes until it is promoted: see package kafka.
	Mirror bool
	// Owner names the streams application whose changelog or dead letters the topic
	// was made for. It is empty for a topic of your own.
	Owner string
	// Partitions is indexed by partition.
	Partitions []PartitionInfo
}

// PartitionInfo has a partition's oldest offset (Start), its next offset (End) and its
// stored size (Bytes) at one instant.
type PartitionInfo = log.Bounds

// CreateTopic creates a topic, or returns [ErrTopicExists]. Most programs need
// not call it: see [Topic].
func (db *DB) CreateTopic(ctx context.Context, name string, config TopicConfig) error {
	if err := db.engine().Err(); err != nil {
		return err
	}
	return db.engine().Log().Create(ctx, name, config)
}

// Topics describes every topic, in the order of their names.
func (db *DB) Topics() ([]TopicInfo, error) {
	if err := db.engine().Err(); err != nil {
		return nil, err
	}
	return db.describe(db.engine().Log().Topics()...), nil
}

// DescribeTopic describes one topic, or returns [ErrNotFound].
func (db *DB) DescribeTopic(name string) (TopicInfo, error) {
	t, err := db.topic(name)
	if err != nil {
		return TopicInfo{}, err
	}
	return db.describe(t)[0], nil
}

func (db *DB) topic(name string) (*topiclog.Topic, error) {
	if err := db.engine().Err(); err != nil {
		return nil, err
	}
	return db.engine().Log().Topic(name)
}

func (db *DB) describe(topics ...*topiclog.Topic) []TopicInfo {
	infos := make([]TopicInfo, len(topics))
	for i, partitions := range db.engine().Log().AllBounds(topics...) {
		t := topics[i]
		infos[i] = TopicInfo{Name: t.Name(), Config: t.Config(), Mirror: t.Source() != "", Owner: t.Owner().Application, Partitions: partitions}
		infos[i].KeyCodec, infos[i].ValueCodec = t.Codecs()
	}
	return infos
}

// ConfigureTopic passes a topic's settings to edit, and stores what it leaves.
// A field left zero goes back to its default. If the topic changes meanwhile,
// edit is called again. No declaration changes a setting that was changed here.
func (db *DB) ConfigureTopic(ctx context.Context, name string, edit func(*TopicConfig)) error {
	if err := db.engine().Err(); err != nil {
		return err
	}
	if edit == nil {
		return errs.New(errs.Invalid, "topic %s: ConfigureTopic needs a function that edits the settings", name)
	}
	return db.engine().Log().Configure(ctx, name, edit)
}

// AddPartitions grows a topic to total partitions, while it is in use. Keys then
// hash to other partitions than before, so a key's old and new records may
// be in different ones. A compacted or indexed topic cannot grow.
func (db *DB) AddPartitions(ctx context.Context, topic string, total int) error {
	if total < 1 {
		return errs.New(errs.Invalid, "topic %s: AddPartitions takes the new total, which cannot be %d", topic, total)
	}
	return db.ConfigureTopic(ctx, topic, func(c *TopicConfig) { c.Partitions = total })
}

// DeleteTopic removes a topic with its records and every group's offsets in it.
// Handles that were open on it return [ErrNotFound] from then on, even if the
// name is used again.
func (db *DB) DeleteTopic(ctx context.Context, name string) error {
	if err := db.engine().Err(); err != nil {
		return err
	}
	return db.engine().DeleteTopic(ctx, name)
}
