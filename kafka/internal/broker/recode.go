package broker

import (
	"strings"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/pool"
)

// hasSnappy reports whether the software that a client names in ApiVersions comes with snappy.
// The protocol has no other sign of what a client can decompress. KafkaJS, kafka-python and
// aiokafka need an extra package for all but gzip.
func hasSnappy(software string) bool {
	switch software {
	case "apache-kafka-java", "kgo", "sarama", "librdkafka":
		return true
	}
	return strings.HasPrefix(software, "confluent-kafka-") // these wrap librdkafka
}

// compressionFor returns the compression in which the client is sent a stored batch. One that a
// client chose, or that the topic names now, stays. No client need know of the default, or of a former one.
func (f *fetch) compressionFor(t *topiclog.Topic, b batch.Batch) batch.Compression {
	const firstVersionWithZstd = 10
	stored := b.Compression()
	switch {
	case stored == batch.Zstd && f.req.Version < firstVersionWithZstd:
		return batch.None
	case stored == batch.None, stored == batch.Snappy && f.readsSnappy:
		return stored
	case b.FromClient(), stored.String() == string(t.Config().Compression):
		return stored
	}
	return batch.None
}

type recoder struct {
	records batch.Reader
	out     batch.Batch
}

var recoders pool.Of[recoder]

// recode calls use with b as the client can read it, and returns what use does. Records before
// the offset that was asked for are cut off, since kafka-go's Conn.Read would deliver them.
func (f *fetch) recode(t *topiclog.Topic, b batch.Batch, from int64, use func(batch.Batch) bool) (bool, error) {
	compression := f.compressionFor(t, b)
	if compression == b.Compression() && b.BaseOffset() >= from {
		return use(b), nil
	}
	f.recoding <- struct{}{} // its holders only compute
	defer func() { <-f.recoding }()
	r := recoders.Get()
	defer recoders.Put(r)
	var err error
	r.out, err = r.records.Recode(r.out, b, from, compression)
	return err == nil && use(r.out), err
}
