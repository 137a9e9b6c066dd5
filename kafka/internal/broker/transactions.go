package broker

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/errs"
)

// coordinatorCode is code for a request to the transaction coordinator. Only the later versions
// of a request know PRODUCER_FENCED.
func coordinatorCode(err error, knowsFenced bool) int16 {
	switch {
	case errors.Is(err, transaction.ErrFenced) && knowsFenced:
		return kerr.ProducerFenced.Code
	case errors.Is(err, transaction.ErrSendAgain):
		return kerr.ConcurrentTransactions.Code
	}
	switch code := code(err, kerr.InvalidRequest); code {
	case kerr.KafkaStorageError.Code, kerr.BrokerNotAvailable.Code, kerr.RequestTimedOut.Code:
		return kerr.CoordinatorNotAvailable.Code // after which every client tries again
	default:
		return code
	}
}

func (c *call) transactionRequest(id string, producer int64, epoch int16, version2 bool) transaction.Request {
	return transaction.Request{ID: id, Producer: transaction.Producer{ID: producer, Epoch: epoch}, Version2: version2, Connection: c.transactions}
}

func (c *call) initProducerID(req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) {
	p, err := c.initProducer(req)
	resp.ErrorCode = coordinatorCode(err, req.Version >= 4)
	if err != nil {
		p = transaction.NoProducer
	}
	resp.ProducerID = p.ID
	resp.ProducerEpoch = p.Epoch
}

func (c *call) initProducer(req *kmsg.InitProducerIDRequest) (transaction.Producer, error) {
	expiry := c.expiryScan.next(c.db.Store())
	was := transaction.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	switch {
	case req.TransactionalID == nil && c.db.Store().ReadOnly(): // It refuses the records later, and says why.
		return transaction.NewProducer(), nil
	case req.TransactionalID == nil:
		return transaction.NewProducer(), c.db.Store().Commit(c.ctx, expiry)
	case was != transaction.NoProducer && (was.ID < 0 || was.Epoch < 0):
		return was, kerr.InvalidRequest
	}
	timeout := time.Duration(req.TransactionTimeoutMillis) * time.Millisecond
	return c.db.Transactions().Init(c.ctx, *req.TransactionalID, timeout, was, expiry)
}

// addPartitionsToTxn adds all partitions or none.
func (c *call) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse) {
	var partitions []transaction.Partition
	var pending []*int16 // the error codes that the commit decides
	var outcome error
	for _, asked := range req.Topics {
		answers := make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(asked.Partitions))
		for i, index := range asked.Partitions {
			t, err := c.partition(asked.Topic, index)
			answers[i].Partition = index
			answers[i].ErrorCode = code(err, kerr.UnknownTopicOrPartition)
			if err != nil {
				outcome = kerr.OperationNotAttempted
				continue
			}
			partitions = append(partitions, transaction.Partition{Topic: t, Index: index})
			pending = append(pending, &answers[i].ErrorCode)
		}
		resp.Topics = append(resp.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	if outcome == nil && len(partitions) > 0 {
		r := c.transactionRequest(req.TransactionalID, req.ProducerID, req.ProducerEpoch, false)
		outcome = c.db.Transactions().Add(c.ctx, r, distinct(partitions, itself)...)
	}
	for _, code := range pending {
		*code = coordinatorCode(outcome, req.Version >= 2)
	}
}

// addOffsetsToTxn only begins the transaction, since all groups are in the same store.
func (c *call) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest, resp *kmsg.AddOffsetsToTxnResponse) {
	err := c.db.Transactions().Add(c.ctx, c.transactionRequest(req.TransactionalID, req.ProducerID, req.ProducerEpoch, false))
	resp.ErrorCode = coordinatorCode(err, req.Version >= 2)
}

func (c *call) txnOffsetCommit(req *kmsg.TxnOffsetCommitRequest, resp *kmsg.TxnOffsetCommitResponse) {
	var offsets []group.Offset
	var pending []*int16 // the error codes that the commit decides
	held := c.groups.HeldTopics(req.Group, req.MemberID)
	for _, asked := range req.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(asked.Partitions))
		for i, p := range asked.Partitions {
			offset, err := c.committable(held, asked.Topic, p.Partition, p.Offset, p.Metadata)
			answers[i].Partition = p.Partition
			answers[i].ErrorCode = code(err, kerr.UnknownTopicOrPartition)
			if err == nil {
				offsets = append(offsets, offset)
				pending = append(pending, &answers[i].ErrorCode)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: asked.Topic, Partitions: answers})
	}
	if len(offsets) == 0 {
		return
	}
	r := c.transactionRequest(req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Version >= 5)
	op, done := c.db.Transactions().AddOffsets(r, req.Group, offsets)
	defer done()
	err := c.groups.CommitInTransaction(c.ctx, req, op)
	switch {
	case errors.Is(err, transaction.ErrSendAgain):
		err = kerr.CoordinatorLoadInProgress
	case errors.Is(err, errs.Invalid):
		err = kerr.InvalidGroupID
	}
	for _, code := range pending {
		*code = coordinatorCode(err, false)
	}
}

func (c *call) endTxn(req *kmsg.EndTxnRequest, resp *kmsg.EndTxnResponse) {
	r := c.transactionRequest(req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Version >= 5)
	next, err := c.db.Transactions().End(c.ctx, r, req.Commit)
	resp.ErrorCode = coordinatorCode(err, req.Version >= 2)
	resp.ProducerID = next.ID
	resp.ProducerEpoch = next.Epoch
}
