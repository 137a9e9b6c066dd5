package topiclog

import (
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/log"
)

// An encoding says how a batch is compressed when it is built, or built again. The zero value
// is the topic's own. Any other is a Kafka client's choice, which its readers may depend on.
type encoding struct {
	fromClient  bool
	compression batch.Compression
}

// encodingOf returns the encoding for records that were compressed with c. A topic that names
// a compression overrules a client's.
func (t *Topic) encodingOf(c batch.Compression, fromClient bool) encoding {
	if fromClient && t.visible.Load().Config.Compression == log.ProducerCompression {
		return encoding{fromClient: true, compression: c}
	}
	return encoding{}
}

// finish builds a batch of t in dst.
func (e encoding) finish(records *batch.Builder, dst []byte, t *Topic) batch.Batch {
	if !e.fromClient {
		return records.Finish(dst, compressions[t.visible.Load().Config.Compression])
	}
	b := records.FinishAs(dst, e.compression)
	b.SetFromClient(true)
	return b
}
