package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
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
	f := &fetch{call: c, req: req, records: c.share.buffer(0), base: c.share.wanted, limit: min(int(req.MaxBytes), maxFetchBytes)}
	c.afterResponse = f.readAhead
	defer func() { c.lastFetchBytes = len(*f.records) }()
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
		f.dropRecords() // they are read again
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
	noRoom      bool // the response takes no more, of any partition
	neededBytes int  // what the share must cover for the last batch that was tried
	backlogs    []backlog
}

// A backlog is the records of a partition that did not fit into the response.
type backlog struct {
	topic     *topiclog.Topic
	partition int
	from, end int64
	bytes     int // how much of the partition the response has, as stored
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
		if len(*f.records) > 0 || !f.noRoom || f.share.acquire(f.ctx, f.neededBytes) != nil {
			return topics
		}
	}
}

func (f *fetch) readOnce() []kmsg.FetchResponseTopic {
	*f.records = (*f.records)[:0]
	f.names = f.names[:0]
	f.failed = false
	f.full = false
	f.noRoom = false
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
	f.pointAtRecords(topics)
	return topics
}

// pointAtRecords gives each answer its part of the records, which move as they grow.
func (f *fetch) pointAtRecords(topics []kmsg.FetchResponseTopic) {
	rest := *f.records
	for _, t := range topics {
		for i := range t.Partitions {
			size := len(t.Partitions[i].RecordBatches)
			t.Partitions[i].RecordBatches = rest[:size]
			rest = rest[size:]
		}
	}
}

// answerPartition fills in answer. If the topic could not be found, err says why.
func (f *fetch) answerPartition(t *topiclog.Topic, err error, p kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
	answer.Default()
	answer.Partition = p.Partition
	answer.HighWatermark = -1
	answer.RecordBatches = []byte{} // null breaks librdkafka
	if err == nil {
		deletions := t.Deletions(int(p.Partition))
		if f.forMirror {
			p.FetchOffset = pastAborted(t, p)
		}
		err = f.readPartition(t, p, answer)
		if f.forMirror {
			// Applied is taken before the read, so that the records surely lack what it counts.
			// The others are taken after it, since tombstones may expire meanwhile.
			after := t.Deletions(int(p.Partition))
			deletions.Expired = after.Expired
			deletions.Intact = after.Intact
			settings.SetDeletions(&answer.UnknownTags, deletions)
		}
		if err == nil {
			err = f.answerHistory(t, p, answer)
		}
	}
	answer.ErrorCode = code(err, kerr.UnknownTopicOrPartition)
	f.failed = f.failed || err != nil
}

// ends are a partition's bounds for a request.
type ends struct {
	log.Bounds
	stable   int64 // where the oldest open transaction begins, or End
	readable int64 // stable or End, by the request's isolation level
}

func endsOf(t *topiclog.Topic, partition int, isolation int8) (e ends, err error) {
	const readCommitted = 1
	e.Bounds, e.stable, err = t.StableBounds(partition)
	e.readable = e.End
	if isolation == readCommitted {
		e.readable = e.stable
	}
	return e, err
}

// readPartition lists no aborted transactions. Their records are gone before the stable end passes them.
func (f *fetch) readPartition(t *topiclog.Topic, p kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) error {
	ends, err := endsOf(t, int(p.Partition), f.req.IsolationLevel)
	if err != nil {
		return err
	}
	answer.LogStartOffset = ends.Start
	answer.HighWatermark = ends.End
	answer.LastStableOffset = ends.stable
	switch {
	case p.FetchOffset < ends.Start || p.FetchOffset > ends.End:
		return kerr.OffsetOutOfRange
	case p.FetchOffset >= ends.readable || f.noRoom:
		return nil
	}
	start := len(*f.records)
	rest, err := f.addBatches(t, p, ends.readable)
	if err != nil {
		*f.records = (*f.records)[:start]
		return err
	}
	if rest.end == p.FetchOffset { // it waits before a gap
		answer.HighWatermark = rest.end
		answer.LastStableOffset = rest.end
	}
	if len(*f.records) == start {
		return nil
	}
	answer.RecordBatches = (*f.records)[start:]
	if rest.from > ends.readable { // a batch that has just been merged, which has no open records
		answer.HighWatermark = max(ends.End, rest.from)
		answer.LastStableOffset = rest.from
	}
	if rest.from < rest.end {
		f.backlogs = append(f.backlogs, rest)
	}
	return nil
}

// addBatches adds to the records as many of a partition's batches as fit, and returns what is left.
func (f *fetch) addBatches(t *topiclog.Topic, p kmsg.FetchRequestTopicPartition, end int64) (backlog, error) {
	rest := backlog{topic: t, partition: int(p.Partition), from: p.FetchOffset, end: end}
	start := len(*f.records)
	add := func(b batch.Batch) bool {
		taken := len(*f.records) - start
		if taken > 0 && taken+len(b) > int(p.PartitionMaxBytes) {
			f.full = true
			return false
		}
		return f.add(b)
	}
	var recodeErr error
	err := t.Batches(rest.partition, p.FetchOffset, end, func(b batch.Batch) (added bool) {
		switch {
		case b.Count() > 0:
			added, recodeErr = f.recode(t, b, p.FetchOffset, add)
		case waitsBeforeGaps(f.req, p):
			rest.end = rest.from
		default:
			added = add(gapFor(f.req, b))
		}
		if added {
			rest.from = b.LastOffset() + 1
			rest.bytes += len(b)
		}
		return added
	})
	if rest.from == p.FetchOffset { // otherwise the next fetch meets it
		err = cmp.Or(err, recodeErr)
	}
	return rest, err
}

// add copies b to the records, if the request's limit and the budget allow.
func (f *fetch) add(b batch.Batch) bool {
	have := len(*f.records)
	// No limit applies to a first batch, or a large record would stop the client for good.
	if have > 0 && have+len(b) > f.limit || !f.makeRoom(have+len(b)) {
		f.full = true
		f.noRoom = true
		return false
	}
	*f.records = append(*f.records, b...)
	batch.Batch((*f.records)[have:]).SetFromClient(false)
	return true
}

// makeRoom gets the records so many bytes of memory, unless that means waiting for the budget.
func (f *fetch) makeRoom(size int) bool {
	// The response's frame is a copy of the records, so they count once more.
	covers := func(capacity int) bool {
		f.neededBytes = f.base + capacity + size
		return f.share.resize(max(f.share.wanted, f.neededBytes))
	}
	if size <= cap(*f.records) {
		return covers(cap(*f.records))
	}
	likely := min(max(2*size, f.lastFetchBytes), f.limit)
	for _, capacity := range [...]int{max(size, likely), size} {
		if covers(capacity) {
			resizeBuffer(f.records, capacity)
			return true
		}
	}
	return false
}

// dropRecords gives up the records' memory, and its share of the budget.
func (f *fetch) dropRecords() {
	*f.records = (*f.records)[:0]
	if cap(*f.records) > minBufferBytes {
		resizeBuffer(f.records, 0)
	}
	f.share.resize(f.base)
}
