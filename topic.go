package streambed

import (
	"context"
	"iter"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// A Topic names a topic and its types. It is a plain value, tied to no database.
//
// A writer creates the topic, and so does a reader that declares a Config. A
// consumer or application with a zero Config waits for it instead.
type Topic[K, V any] struct {
	// Name is 1 to 249 ASCII letters, digits, '.', '_' and '-'.
	Name string
	// Key and Value are the codecs. Nil means the type's default: see package codec.
	Key   codec.Codec[K]
	Value codec.Codec[V]
	// Config is applied to a topic that exists, where it has an opinion. More
	// Partitions than the topic has are an error, as are Compact and IndexKeys
	// against a topic without them.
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

func (t Topic[K, V]) check(db *DB) (typed.Topic[K, V], error) {
	if err := db.engine().Err(); err != nil {
		return typed.Topic[K, V]{}, err
	}
	return typed.New(t.Name, t.Key, t.Value, log.Config(t.Config), t.Partitioner)
}

// Scan yields one partition's records from a position to the end that the
// partition has when the loop begins. Offset 0 means the oldest record there is.
//
// An error ends the scan, except that the loop may go on past a [DecodeError].
func (t Topic[K, V]) Scan(ctx context.Context, db *DB, from Position) iter.Seq2[Record[K, V], error] {
	return func(yield func(Record[K, V], error) bool) {
		if err := t.scan(ctx, db, from, yield); err != nil {
			yield(Record[K, V]{}, err)
		}
	}
}

func (t Topic[K, V]) scan(ctx context.Context, db *DB, from Position, yield func(Record[K, V], error) bool) error {
	checked, err := t.check(db)
	if err != nil {
		return err
	}
	// A scan that cannot succeed does not create the topic.
	if _, missing := db.engine().Log().Topic(t.Name); missing != nil &&
		(from.Offset < 0 || from.Partition < 0 || from.Partition >= max(t.Config.Partitions, 1)) {
		return errs.New(errs.Invalid, "topic %s does not exist, and as declared would have no offset %d in partition %d",
			t.Name, from.Offset, from.Partition)
	}
	topic, err := checked.ForReading(ctx, db.engine().Log())
	if err != nil {
		return err
	}
	reader, err := topic.NewReader(from.Partition, from.Offset)
	if err != nil {
		return err
	}
	if from.Offset == 0 {
		reader.FromOldest()
	}
	bounds, err := topic.Bounds(from.Partition)
	for err == nil {
		if err = ctx.Err(); err != nil {
			break
		}
		var stored *log.Record
		if stored, err = reader.Next(bounds.End); stored == nil || !yield(decode(&checked, from.Partition, stored)) {
			break
		}
		err = db.engine().Err()
	}
	return err
}

func decode[K, V any](t *typed.Topic[K, V], partition int, stored *log.Record) (Record[K, V], error) {
	r := Record[K, V]{Position: Position{Partition: partition, Offset: stored.Offset}, Topic: t.Name}
	if failure := t.Decode(partition, &stored.Record, (*typed.Message[K, V])(&r.Message)); failure != nil {
		return Record[K, V]{Position: r.Position, Topic: t.Name}, (*DecodeError)(failure)
	}
	return r, nil
}
