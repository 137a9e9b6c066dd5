package broker

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/kafka/internal/settings"
)

const (
	// maxFetchBytes bounds a response's records, but for a first batch that is larger.
	maxFetchBytes = 8 << 20
	// maxFetchWait bounds a long poll, during which a client's leaving goes unnoticed.
	maxFetchWait = 30 * time.Second
)

// fetch keeps no sessions. It says so by their id, zero, and clients then list their
// partitions in each request.
func (c *call) fetch(req *kmsg.FetchRequest, resp *kmsg.FetchResponse) {
	if req.SessionEpoch > 0 {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return
	}
	f := &fetch{call: c, req: req, records: c.share.buffer(maxFetchBytes), base: c.share.wanted, limit: min(int(req.MaxBytes), maxFetchBytes)}
	c.afterResponse = f.readAhead
	_, f.forMirror = settings.Tagged(&req.UnknownTags)
	if f.forMirror {
		resp.UnknownTags.Set(settings.DeletionsTag, nil)
	}
	enough := func() bool {
		resp.Topics = f.read()
		c.responseBytes = len(*f.records) + len(*f.records)/16
		return f.failed || f.full || len(*f.records) >= int(req.MinBytes)
	}
	// Java's consumer asks for no partitions as it closes, and waits for the response.
	asks := slices.ContainsFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return len(t.Partitions) > 0 })
	if enough() || req.MaxWaitMillis <= 0 || !asks {
		return
	}

	ctx, cancel := context.WithTimeout(c.ctx, min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait))
	defer cancel()
	written := wake.New()
	unwatch := c.db.Log().Watch(written, distinct(f.names, itself)...)
	defer unwatch()
	for !enough() && ctx.Err() == nil {
		resume := c.share.waitForClient()
		select {
		case <-written:
		case <-ctx.Done():
		}
		resume()
	}
}

// A fetch is the state of one reading of a request's partitions.
type fetch struct {
	*call
	req     *kmsg.FetchRequest
	records *[]byte // of all partitions
	base    int     // what the share covers without them
	limit   int
	// forMirror says that the response is to tell of each partition's deletions.
	forMirror bool

	names       []string
	failed      bool // a partition has an error
	full        bool // there is more than fits
	neededBytes int  // the size of a first batch that the budget had no room for
	backlogs    []backlog
}

// A backlog is the records of a partition that did not fit into the response.
type backlog struct {
	topic     *topiclog.Topic
	partition int
	from, end int64
	bytes     int // how much of the partition the response has
}

// readAhead reads about what the next fetch will ask for into the store's cache. A client with
// a backlog decodes one response before it asks for the next, and would then wait for the disk.
func (f *fetch) readAhead() {
	if len(f.backlogs) == 0 || !f.readingAhead.TryLock() {
		return
	}
	defer f.readingAhead.Unlock()
	for _, r := range f.backlogs {
		_ = r.topic.Batches(r.partition, r.from, r.end, func(b batch.Batch) bool { // the next fetch meets the error
			r.bytes -= len(b)
			return r.bytes > 0 && f.ctx.Err() == nil
		})
	}
}

func (f *fetch) read() []kmsg.FetchResponseTopic {
	for {
		topics := f.readOnce()
		if len(*f.records) > 0 || f.neededBytes == 0 || f.share.acquire(f.ctx, f.cost(f.neededBytes)) != nil {
			return topics
		}
	}
}

// cost counts records twice, since the response's frame is a copy of them.
func (f *fetch) cost(recordBytes int) int { return f.base + 2*recordBytes }

func (f *fetch) readOnce() []kmsg.FetchResponseTopic {
	*f.records = (*f.records)[:0]
	f.names = f.names[:0]
	f.failed = false
	f.full = false
	f.neededBytes = 0
	f.backlogs = f.backlogs[:0]
	topics := make([]kmsg.FetchResponseTopic, len(f.req.Topics))
	find := f.topicsByID()
	for i, asked := range f.req.Topics {
		var t *topiclog.Topic
		var missing error
		if f.req.Version >= 13 {
			t, missing = find(asked.TopicID)
		} else {
			t, missing = f.db.Log().Topic(asked.Topic)
		}
		if missing == nil {
			f.names = append(f.names, t.Name())
		}
		answers := make([]kmsg.FetchResponseTopicPartition, len(asked.Partitions))
		for j, p := range asked.Partitions {
			f.answerPartition(t, missing, p, &answers[j])
		}
		topics[i] = kmsg.FetchResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers}
	}
	return topics
}

// answerPartition fills in answer. If the topic could not be found, err says why.
func (f *fetch) answerPartition(t *topiclog.Topic, err error, p kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
	answer.Default()
	answer.Partition = p.Partition
	answer.HighWatermark = -1
	answer.RecordBatches = []byte{} // null breaks librdkafka
	if err == nil {
		deletions := t.Deletions(int(p.Partition))
		err = f.readPartition(t, p, answer)
		if f.forMirror {
			// Applied is taken before the read, so that the records surely lack what it counts.
			// The others are taken after it, since tombstones may expire meanwhile.
			after := t.Deletions(int(p.Partition))
			deletions.Expired = after.Expired
			deletions.Intact = after.Intact
			settings.SetDeletions(&answer.UnknownTags, deletions)
		}
	}
	answer.ErrorCode = code(err, kerr.UnknownTopicOrPartition)
	f.failed = f.failed || err != nil
}

func (f *fetch) readPartition(t *topiclog.Topic, p kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) error {
	bounds, err := t.Bounds(int(p.Partition))
	if err != nil {
		return err
	}
	// There are no open transactions, so every record is stable.
	answer.LogStartOffset = bounds.Start
	answer.HighWatermark = bounds.End
	answer.LastStableOffset = bounds.End
	switch {
	case p.FetchOffset < bounds.Start || p.FetchOffset > bounds.End:
		return kerr.OffsetOutOfRange
	case p.FetchOffset == bounds.End || len(*f.records) > 0 && len(*f.records) >= f.limit:
		return nil
	}
	start := len(*f.records)
	next := p.FetchOffset
	err = t.Batches(int(p.Partition), p.FetchOffset, bounds.End, func(b batch.Batch) bool {
		have := len(*f.records)
		if b.Count() == 0 && have == start && likeKafkaGo(f.req, p) {
			b = batch.PaddedGap(p.FetchOffset-1, b.LastOffset()+1)
		}
		// No limit applies to a first batch, or a large record would stop the client for good.
		if have > 0 && have+len(b) > f.limit || have > start && have-start+len(b) > int(p.PartitionMaxBytes) {
			f.full = true
			return false
		}
		if !f.share.resize(max(f.share.wanted, f.cost(have+len(b)))) {
			f.full = true
			f.neededBytes = len(b)
			return false
		}
		if cap(*f.records)-have < len(b) {
			*f.records = slices.Grow(*f.records, max(len(b), have)) // doubling copies less than append's steps
		}
		*f.records = append(*f.records, b...)
		next = b.LastOffset() + 1
		return true
	})
	if err != nil {
		*f.records = (*f.records)[:start]
		return err
	}
	end := max(bounds.End, next)
	taken := len(*f.records) - start
	answer.HighWatermark = end
	answer.LastStableOffset = end
	if taken > 0 {
		answer.RecordBatches = (*f.records)[start:]
	}
	if taken > 0 && next < end {
		f.backlogs = append(f.backlogs, backlog{t, int(p.Partition), next, end, taken})
	}
	return nil
}

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) {
	for _, asked := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			answer := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, Timestamp: -1, Offset: -1, LeaderEpoch: noEpoch}
			t, err := c.partition(asked.Topic, p.Partition)
			if err == nil {
				err = c.locate(t, p.Timestamp, &answer)
			}
			answer.ErrorCode = code(err, kerr.UnknownTopicOrPartition)
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// locate leaves the answer alone if no record is as late as the time.
func (c *call) locate(t *topiclog.Topic, time int64, answer *kmsg.ListOffsetsResponseTopicPartition) error {
	const latest, earliest = -1, -2
	partition := int(answer.Partition)
	bounds, err := t.Bounds(partition)
	switch {
	case err != nil:
		return err
	case time == latest:
		answer.Offset = bounds.End
		return nil
	case time == earliest:
		answer.Offset = bounds.Start
		return nil
	case time < 0:
		return kerr.UnsupportedVersion
	}
	offset, err := t.OffsetAt(c.ctx, partition, time)
	if err != nil {
		return err
	}
	reader, err := t.NewReader(partition, offset)
	if err != nil {
		return err
	}
	record, err := reader.Next(bounds.End)
	if record != nil {
		answer.Offset = record.Offset
		answer.Timestamp = record.Time
	}
	return err
}
