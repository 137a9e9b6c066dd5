package broker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/internal/ground/store"
)

// maxProduceBytes bounds the records of one request once they are decompressed.
const maxProduceBytes = 128 << 20

var (
	decoders pool.Of[batch.Reader]

	errRequestTooLarge = errs.New(errs.TooLarge, "a request's records decompress to over %d bytes; send fewer at a time", maxProduceBytes)
)

// A write is one partition's part of a produce request. A request is one commit, but each
// of its writes is refused or accepted alone, so a write is a store op that never fails.
type write struct {
	partition int
	records   []byte
	answer    *kmsg.ProduceResponseTopicPartition

	append        *topiclog.Append
	first         topiclog.Slot
	sequence      *sequence          // nil unless the producer is idempotent
	inTransaction *transaction.Write // nil unless the batch is transactional

	err      error
	repeat   bool // the batch was written before
	position position
}

// position is where and when a batch was written.
type position struct{ Offset, Time int64 }

func (c *call) produce(req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) {
	var writes []*write
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i, topic := range req.Topics {
		answers := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: answers}
		for j, p := range topic.Partitions {
			w := &write{partition: int(p.Partition), records: p.Records, answer: &answers[j]}
			if t, err := c.partition(topic.Topic, p.Partition); err != nil {
				w.err = err
			} else {
				w.append = t.NewAppend()
			}
			writes = append(writes, w)
		}
	}

	var commit *store.Commit
	var err error
	if req.Acks < -1 || req.Acks > 1 {
		err = kerr.InvalidRequiredAcks
	} else {
		commit, err = c.submit(req, writes)
	}
	c.noResponse = req.Acks == 0
	c.finish = func() {
		if commit != nil {
			err = commit.Wait()
		}
		for _, w := range writes {
			w.err = cmp.Or(w.err, err)
			w.report()
			if c.noResponse && w.err != nil {
				c.closeReason = w.err // nothing else can tell the client
			}
		}
	}
}

// submit returns a nil commit if there is nothing to write.
func (c *call) submit(req *kmsg.ProduceRequest, writes []*write) (*store.Commit, error) {
	select {
	case c.decoding <- struct{}{}:
		defer func() { <-c.decoding }()
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
	decoder := decoders.Get()
	defer decoders.Put(decoder)

	type place struct {
		topic     *topiclog.Topic
		partition int
	}
	var ops []store.Op
	seen := make(map[place]bool, len(writes))
	size := 0
	for _, w := range writes {
		if w.err != nil {
			continue
		}
		switch at := (place{w.append.Topic(), w.partition}); {
		case seen[at]:
			w.err = refuse(kerr.InvalidRequest, errors.New("the partition is in the request twice"))
		case size > maxProduceBytes:
			w.err = errRequestTooLarge
		default:
			w.err = w.prepare(c.db.Store(), decoder)
			seen[at] = true
			decoded, _ := decoder.Size()
			size += decoded
		}
		if w.err == nil {
			w.err = c.joinTransaction(req, w)
		}
		if w.err == nil {
			ops = append(ops, w)
		}
	}
	if len(ops) == 0 {
		return nil, nil
	}
	return c.db.Store().Submit(c.ctx, ops...)
}

func (w *write) prepare(s *store.Store, decoder *batch.Reader) error {
	b, rest, err := batch.Cut(w.records)
	switch {
	case err != nil:
		return err
	case len(rest) > 0:
		return refuse(kerr.InvalidRecord, errors.New("a request takes one batch for each partition"))
	case b.Control():
		return refuse(kerr.InvalidRecord, errors.New("a client cannot write a control batch"))
	case b.ProducerID() >= 0 && (b.ProducerEpoch() < 0 || b.BaseSequence() < 0):
		return refuse(kerr.InvalidRecord, fmt.Errorf("a batch of producer %d has no epoch or no sequence number", b.ProducerID()))
	}
	w.first, err = w.append.AddBatch(w.partition, b, decoder)
	if err != nil {
		return err
	}
	w.append.Seal()
	if b.ProducerID() >= 0 {
		w.sequence = newSequence(s, w.append.Topic(), w.partition, b)
	}
	return nil
}

// joinTransaction makes a prepared write part of its producer's transaction, if its batch says so.
func (c *call) joinTransaction(req *kmsg.ProduceRequest, w *write) error {
	b := batch.Batch(w.records)
	switch {
	case !b.Transactional():
		return nil
	case req.TransactionID == nil || w.sequence == nil:
		return refuse(kerr.InvalidRecord, errors.New("a transactional batch needs a transactional id and a producer id"))
	}
	r := c.transactionRequest(*req.TransactionID, b.ProducerID(), b.ProducerEpoch(), req.Version >= 12)
	w.inTransaction = c.db.Transactions().NewWrite(r, w.append, int32(w.partition), b.BaseSequence())
	return w.append.Topic().AdmitTransaction()
}

// Check implements store.Op.
func (w *write) Check(to *store.Writer) error {
	w.err = w.check(to)
	return nil
}

func (w *write) check(to *store.Writer) (err error) {
	if w.inTransaction != nil {
		if err := w.inTransaction.Check(to); err != nil {
			return err
		}
		w.sequence.startsAtZero = w.inTransaction.StartsAtZero()
	}
	err = w.append.Check(to)
	if err == nil && w.sequence != nil {
		w.position, w.repeat, err = w.sequence.check()
	}
	return err
}

func (w *write) writes() bool { return w.err == nil && !w.repeat }

// Apply implements store.Op.
func (w *write) Apply(to *store.Writer) {
	if !w.writes() {
		return
	}
	if w.inTransaction != nil {
		w.inTransaction.Apply(to)
	}
	w.append.Apply(to)
	_, offset := w.first.Position()
	w.position = position{offset, to.Time}
	if w.sequence != nil {
		w.sequence.save(to, w.position)
	}
}

// Publish implements store.Op.
func (w *write) Publish() {
	if w.writes() {
		w.append.Publish()
	}
}

func (w *write) report() {
	a := w.answer
	a.Default()
	a.Partition = int32(w.partition)
	a.BaseOffset = -1
	a.ErrorCode, a.ErrorMessage = codeAndMessage(w.err, kerr.InvalidRecord)
	if w.err != nil {
		a.ErrorRecords = refusedRecords(w.err)
		return
	}
	t := w.append.Topic()
	a.BaseOffset = w.position.Offset
	if t.Config().ArrivalTime {
		a.LogAppendTime = w.position.Time
	}
	if bounds, err := t.Bounds(w.partition); err == nil {
		a.LogStartOffset = bounds.Start
	}
}
