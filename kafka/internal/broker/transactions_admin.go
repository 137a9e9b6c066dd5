package broker

import (
	"encoding/binary"
	"errors"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	// maxListedBytes bounds the memory of a list of ids or producers, each of which takes about listedBytes.
	maxListedBytes = 64 << 20
	listedBytes    = 128

	maxPatternBytes = 1024
)

var (
	stateNames = []string{
		transaction.Empty: "Empty", transaction.Ongoing: "Ongoing", transaction.Committed: "CompleteCommit", transaction.Aborted: "CompleteAbort",
	}
	// otherStateNames are Kafka's states that no transaction has here.
	otherStateNames = []string{"PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead"}

	errListTooLong = errs.New(errs.TooLarge, "the list would take over %d bytes; ask for less at a time", maxListedBytes)
)

func (c *call) listTransactions(req *kmsg.ListTransactionsRequest, resp *kmsg.ListTransactionsResponse) {
	states := distinct(req.StateFilters, itself)
	var known []string
	for _, name := range states {
		if slices.Contains(stateNames, name) || slices.Contains(otherStateNames, name) {
			known = append(known, name)
		} else {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	matches, err := idMatcher(req.TransactionalIDPattern)
	if err != nil {
		resp.ErrorCode = kerr.InvalidRegularExpression.Code
		return
	}
	slices.Sort(req.ProducerIDFilters)
	now := c.db.Clock().Now().UnixMilli()
	size := 0
	err = c.db.Transactions().List(c.ctx, func(d transaction.Description) error {
		_, isNamed := slices.BinarySearch(req.ProducerIDFilters, d.Producer.ID)
		switch {
		case len(states) > 0 && !slices.Contains(known, stateNames[d.State]),
			len(req.ProducerIDFilters) > 0 && !isNamed,
			req.DurationFilterMillis >= 0 && now-d.Began <= req.DurationFilterMillis,
			!matches(d.ID):
			return nil
		case size > maxListedBytes:
			return errListTooLong
		}
		size += listedBytes + len(d.ID)
		resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: d.ID, ProducerID: d.Producer.ID, TransactionState: stateNames[d.State],
		})
		return nil
	})
	if err != nil {
		resp.ErrorCode = coordinatorCode(err, true)
		resp.TransactionStates = nil
	}
}

// idMatcher returns whether a whole id matches the pattern, if there is one.
func idMatcher(pattern *string) (func(id string) bool, error) {
	if pattern == nil || *pattern == "" {
		return func(string) bool { return true }, nil
	}
	if len(*pattern) > maxPatternBytes {
		return nil, errors.New("the pattern is too long")
	}
	compiled, err := regexp.Compile(*pattern)
	if err != nil {
		return nil, err
	}
	compiled.Longest()
	return func(id string) bool { return slices.Equal(compiled.FindStringIndex(id), []int{0, len(id)}) }, nil
}

func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest, resp *kmsg.DescribeTransactionsResponse) {
	for _, id := range distinct(req.TransactionalIDs, itself) {
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		d, found, err := c.db.Transactions().Describe(c.ctx, id)
		if err == nil && !found {
			err = kerr.TransactionalIDNotFound
		}
		answer.ErrorCode = coordinatorCode(err, true)
		if err == nil {
			answer.State = stateNames[d.State]
			answer.TimeoutMillis = int32(d.Timeout.Milliseconds())
			answer.StartTimestamp = d.Began
			answer.ProducerID = d.Producer.ID
			answer.ProducerEpoch = d.Producer.Epoch
		}
		for i, p := range d.Partitions {
			if i == 0 || p.Topic != d.Partitions[i-1].Topic {
				answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: p.Topic.Name()})
			}
			topic := &answer.Topics[len(answer.Topics)-1]
			topic.Partitions = append(topic.Partitions, p.Index)
		}
		resp.TransactionStates = append(resp.TransactionStates, answer)
	}
}

// A producerList gathers the answer to a DescribeProducers request.
type producerList struct {
	from   store.Source
	starts map[producerPlace]int64 // the first offsets of open transactions
	size   int
}

type producerPlace struct {
	topic     *topiclog.Topic
	partition int
	producer  int64
}

func (c *call) describeProducers(req *kmsg.DescribeProducersRequest, resp *kmsg.DescribeProducersResponse) {
	list := producerList{from: c.db.Store(), starts: map[producerPlace]int64{}}
	for _, open := range c.db.Transactions().OpenTransactions() {
		for _, p := range open.Written {
			if !open.Aborting {
				list.starts[producerPlace{p.Topic, p.Partition, open.Producer.ID}] = p.First
			}
		}
	}
	for _, asked := range req.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: asked.Topic}
		for _, index := range asked.Partitions {
			answer := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
			t, err := c.partition(asked.Topic, index)
			if err == nil {
				answer.ActiveProducers, err = list.of(t, int(index))
			}
			answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err, kerr.UnknownTopicOrPartition)
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// of returns the producers that have a history in a partition.
func (l *producerList) of(t *topiclog.Topic, partition int) (producers []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, _ error) {
	prefix := keyspace.Producers.Partition(t.ID(), partition)
	err := store.ScanPrefix(l.from, prefix, func(key, history []byte) error {
		l.size += listedBytes
		latest, ok := newest(history)
		switch {
		case l.size > maxListedBytes:
			return errListTooLong
		case !ok || len(key) != len(prefix)+8:
			return errDamagedHistory
		}
		id := int64(binary.BigEndian.Uint64(key[len(prefix):]))
		start, isOpen := l.starts[producerPlace{t, partition, id}]
		if !isOpen {
			start = -1
		}
		producers = append(producers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: id, ProducerEpoch: int32(latest.Epoch), LastSequence: latest.Last, LastTimestamp: latest.Time, CurrentTxnStartOffset: start,
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return producers, nil
}

// writeTxnMarkers is how Kafka's tools abort a transaction. They name one partition of it. All of it
// is aborted here, and its producer is fenced, or the rest of it could still commit.
func (c *call) writeTxnMarkers(req *kmsg.WriteTxnMarkersRequest, resp *kmsg.WriteTxnMarkersResponse) {
	ids := map[int64]string{}
	for _, open := range c.db.Transactions().OpenTransactions() {
		if !open.Aborting {
			ids[open.Producer.ID] = open.ID
		}
	}
	for _, marker := range req.Markers {
		var err error = kerr.InvalidTxnState // only its producer can commit a transaction
		if id, isOpen := ids[marker.ProducerID]; isOpen && !marker.Committed {
			err = c.db.Transactions().Abort(c.ctx, id, transaction.Producer{ID: marker.ProducerID, Epoch: marker.ProducerEpoch})
		}
		if errors.Is(err, errs.NotFound) {
			err = kerr.InvalidTxnState
		}
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID}
		for _, asked := range marker.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: asked.Topic}
			for _, index := range asked.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{
					Partition: index, ErrorCode: code(err, kerr.InvalidRequest),
				})
			}
			answer.Topics = append(answer.Topics, topic)
		}
		resp.Markers = append(resp.Markers, answer)
	}
}
