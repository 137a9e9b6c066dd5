package broker

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/expect"
)

// conversations returns the fuzzer's seeds that get past the first checks: requests that succeed, in order.
func conversations() [][]kmsg.Request {
	older := func(commit bool) []kmsg.Request {
		return []kmsg.Request{
			&kmsg.AddPartitionsToTxnRequest{
				TransactionalID: "x", ProducerID: someProducer, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			},
			produceInTransaction(3, 0),
			&kmsg.AddOffsetsToTxnRequest{TransactionalID: "x", ProducerID: someProducer, Group: "g"},
			offsetInTransaction(0, 0),
			&kmsg.EndTxnRequest{TransactionalID: "x", ProducerID: someProducer, Commit: commit},
			fetchCommitted(),
		}
	}
	return [][]kmsg.Request{
		older(true), older(false), plainConversation(), groupConversation(), toolConversation(),
		{
			produceInTransaction(12, 0), offsetInTransaction(5, 0),
			&kmsg.EndTxnRequest{Version: 5, TransactionalID: "x", ProducerID: someProducer, Commit: true},
			produceInTransaction(12, 1),
			&kmsg.InitProducerIDRequest{Version: 4, TransactionalID: new("x"), TransactionTimeoutMillis: 9, ProducerID: someProducer, ProducerEpoch: 1},
			&kmsg.OffsetFetchRequest{Version: 9, RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", MemberEpoch: -1}}},
			offsetInTransaction(5, 2),
			&kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}},
			&kmsg.EndTxnRequest{Version: 5, TransactionalID: "x", ProducerID: someProducer, ProducerEpoch: 2, Commit: true},
		},
	}
}

func produceInTransaction(version, epoch int16) kmsg.Request {
	req := produce([]byte("value"))
	req.Version = version
	req.TransactionID = new("x")
	records := &req.Topics[0].Partitions[0].Records
	var b kmsg.RecordBatch
	_ = b.ReadFrom(*records) // the server checks the result
	b.Attributes |= 0x10
	b.ProducerID = someProducer
	b.ProducerEpoch = epoch
	b.FirstSequence = 0
	b.CRC = someChecksum
	*records = b.AppendTo(nil)
	return req
}

func offsetInTransaction(version, epoch int16) kmsg.Request {
	return &kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: "x", Group: "g", ProducerID: someProducer, ProducerEpoch: epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1, Metadata: new("m")}}}},
	}
}

func fetchCommitted() kmsg.Request {
	return &kmsg.FetchRequest{Version: 4, IsolationLevel: 1, MaxWaitMillis: 9, MinBytes: 999, MaxBytes: 999, Topics: []kmsg.FetchRequestTopic{
		{Topic: "t", Partitions: make([]kmsg.FetchRequestTopicPartition, 1)},
	}}
}

func plainConversation() []kmsg.Request {
	return []kmsg.Request{
		produce([]byte("value")),
		fetchCommitted(),
		&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic: "u", NumPartitions: 2, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.bytes", Value: new("9")}},
		}}},
		&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "u", Count: 3}}},
		&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: "t", Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)}}},
	}
}

func groupConversation() []kmsg.Request {
	return []kmsg.Request{
		&kmsg.JoinGroupRequest{
			Group: "g", SessionTimeoutMillis: 999, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p"}},
		},
		&kmsg.OffsetCommitRequest{Version: 2, Group: "h", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)},
		}},
		&kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "i", MemberID: "m", RebalanceTimeoutMillis: 999, SubscribedTopicNames: []string{"t"}, SubscribedTopicRegex: new("t.*"),
			Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		},
		&kmsg.ConsumerGroupDescribeRequest{Groups: []string{"i"}},
		&kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "i", MemberID: "m", MemberEpoch: -1, RebalanceTimeoutMillis: -1},
		&kmsg.DeleteGroupsRequest{Groups: []string{"h"}},
	}
}

func toolConversation() []kmsg.Request {
	return []kmsg.Request{
		produceInTransaction(12, 0),
		&kmsg.ListOffsetsRequest{Version: 2, IsolationLevel: 1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, 1)},
		}},
		&kmsg.ListTransactionsRequest{
			Version: 2, StateFilters: []string{"Ongoing"}, ProducerIDFilters: []int64{someProducer}, DurationFilterMillis: -1, TransactionalIDPattern: new("x+"),
		},
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"x"}},
		&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}}},
		&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
			{ProducerID: someProducer, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}}},
		}},
	}
}

func TestTheFuzzersConversationsSucceed(t *testing.T) {
	failure := regexp.MustCompile(`ErrorCode:[^0]`)
	for _, requests := range conversations() {
		synctest.Test(t, func(t *testing.T) {
			var answers bytes.Buffer
			converse(t, frames(requests), &answers)
			for _, req := range requests {
				body := answers.Next(int(binary.BigEndian.Uint32(answers.Next(4))))[4:] // after the correlation id
				resp := req.ResponseKind()
				if resp.IsFlexible() {
					body = body[1:]
				}
				expect.OK(t, resp.ReadFrom(body))
				if text := fmt.Sprintf("%+v", resp); failure.MatchString(text) {
					t.Errorf("%s was answered %s", kmsg.NameForKey(req.Key()), text)
				}
			}
		})
	}
}
