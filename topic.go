package streambed

import (
	"time"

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

// TopicConfig holds a topic's settings. A zero field means no opinion, and a new
// topic then gets the default: one partition that keeps everything.
type TopicConfig struct {
	// Partitions is at most 10,000.
	Partitions int
	// Compact keeps only each key's latest record. Every record needs a key.
	Compact bool
	// IndexKeys finds a key's records without a scan. It cannot be changed later.
	IndexKeys bool
	// RetainFor removes records this long after they arrived, whatever their
	// timestamps. The default is Forever.
	RetainFor time.Duration
	// RetainBytes removes the oldest records while the whole topic, as stored,
	// is larger than this. The default is Forever.
	RetainBytes int64
	// RetainTombstonesFor is how long after its arrival compaction keeps a
	// tombstone. The default is 24 hours.
	RetainTombstonesFor time.Duration
	// MinCompactionLag is how long after its arrival a record is safe from
	// compaction.
	MinCompactionLag time.Duration
	// MinDirtyRatio is the share of a partition that must be new before it is
	// compacted in the background. The default is 0.5.
	MinDirtyRatio float64
	// Compression applies to new batches. The default is Snappy.
	Compression Compression
	// ArrivalTime stamps records with the time of their commit, in place of the
	// writer's.
	ArrivalTime bool
	// MaxRecordBytes bounds a record's encoded key, value and headers together.
	// The default is 16 MiB, and the most is 60 MiB.
	MaxRecordBytes int
}

// Forever turns off a retention setting of a [TopicConfig].
const Forever = -1

// Compression names how a topic's batches are compressed.
type Compression = log.Compression

// The compressions, which are Kafka's.
const (
	Snappy       Compression = "snappy"
	LZ4          Compression = "lz4"
	Zstd         Compression = "zstd"
	Gzip         Compression = "gzip"
	Uncompressed Compression = "none"
)

func check[K, V any](t *Topic[K, V], db *DB) (typed.Topic[K, V], error) {
	if err := db.engine().Err(); err != nil {
		return typed.Topic[K, V]{}, err
	}
	return typed.New(t.Name, t.Key, t.Value, log.Config(t.Config), t.Partitioner)
}
