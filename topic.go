package streambed

import (
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// A Topic names a topic and its types. It is a plain value, tied to no database.
//
// A writer creates the topic, and so does a reader that declares a Config. With a
// zero Config, a consumer or application waits for it, and other reads return [ErrNotFound].
type Topic[K, V any] struct {
	// Name is 1 to 249 ASCII letters, digits, '.', '_' and '-'.
	Name string
	// Key and Value are the codecs. Nil means the type's default: see package codec.
	// A topic records the shapes of its writers' types, and refuses a reader or a writer
	// that would misread its records.
	Key   codec.Codec[K]
	Value codec.Codec[V]
	// Config is what a new topic gets. A reader's changes no topic that exists. A
	// writer's does, where it has an opinion and [DB.ConfigureTopic] has not changed that
	// setting, but one that would keep less of a topic with records is an error. So are
	// more Partitions than the topic has, and IndexKeys against a topic without them.
	Config TopicConfig
	// Partitioner places records that name no partition. Nil means Kafka's hash
	// of the key, and round-robin for records without one.
	Partitioner partition.Func
}

// TopicConfig holds a topic's settings, which [log.Config] describes. A zero field means
// no opinion, and a new topic then gets the default: one partition that keeps everything.
type TopicConfig = log.Config

// Forever turns off a retention setting of a [TopicConfig].
const Forever = log.Forever

// Compression names how a topic's batches are compressed.
type Compression = log.Compression

// The compressions, which are Kafka's.
const (
	ProducerCompression = log.ProducerCompression

	Snappy       = log.Snappy
	LZ4          = log.LZ4
	Zstd         = log.Zstd
	Gzip         = log.Gzip
	Uncompressed = log.Uncompressed
)

func check[K, V any](t *Topic[K, V], db *DB) (typed.Topic[K, V], error) {
	if err := db.engine().Err(); err != nil {
		return typed.Topic[K, V]{}, err
	}
	return typed.New(t.Name, t.Key, t.Value, t.Config, t.Partitioner)
}
