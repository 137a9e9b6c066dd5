package log

import (
	"cmp"
	"time"
)

// Config holds a topic's settings. A zero field means no opinion, and a new
// topic then gets the default: one partition that keeps everything.
type Config struct {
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
	// MaxCompactionLag is how long after its arrival a record is compacted in the
	// background, whatever MinDirtyRatio says. The default is Forever.
	MaxCompactionLag time.Duration
	// MinDirtyRatio is the share of a partition that must be new before it is
	// compacted in the background. The default is 0.5.
	MinDirtyRatio float64
	// Compression applies to new batches. The default is ProducerCompression.
	Compression Compression
	// ArrivalTime stamps records with the time of their commit, in place of the
	// writer's.
	ArrivalTime bool
	// MaxTimeBehind and MaxTimeAhead refuse a Kafka client's record whose timestamp is
	// further than this from the present. The defaults are Kafka's: Forever, and an hour.
	MaxTimeBehind, MaxTimeAhead time.Duration
	// MaxRecordBytes bounds a record's encoded key, value and headers together.
	// The default is 16 MiB, and the most is 60 MiB.
	MaxRecordBytes int
}

// Forever turns off a retention or a limit on time in a [Config].
const Forever = -1

// Compression names how a topic's batches are compressed.
type Compression string

// The compressions, which are Kafka's.
const (
	// ProducerCompression leaves the choice to each writer. A Kafka client's batches keep their
	// compression. The program's are stored with Snappy, and every client can read them.
	ProducerCompression Compression = "producer"

	Snappy       Compression = "snappy"
	LZ4          Compression = "lz4"
	Zstd         Compression = "zstd"
	Gzip         Compression = "gzip"
	Uncompressed Compression = "none"
)

// WithDefaults returns c with the default wherever it has no opinion.
func (c Config) WithDefaults() Config {
	c.Partitions = cmp.Or(c.Partitions, 1)
	c.RetainFor = cmp.Or(c.RetainFor, Forever)
	c.RetainBytes = cmp.Or(c.RetainBytes, Forever)
	c.RetainTombstonesFor = cmp.Or(c.RetainTombstonesFor, 24*time.Hour)
	c.MaxCompactionLag = cmp.Or(c.MaxCompactionLag, Forever)
	c.MinDirtyRatio = cmp.Or(c.MinDirtyRatio, 0.5)
	c.Compression = cmp.Or(c.Compression, ProducerCompression)
	c.MaxTimeBehind = cmp.Or(c.MaxTimeBehind, Forever)
	c.MaxTimeAhead = cmp.Or(c.MaxTimeAhead, time.Hour)
	c.MaxRecordBytes = cmp.Or(c.MaxRecordBytes, 16<<20)
	return c
}
