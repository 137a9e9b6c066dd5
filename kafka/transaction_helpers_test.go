package kafka_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// A transactor is a transactional producer that sends each request by hand.
type transactor struct {
	wire
	network   *kafkatest.Network
	id        string
	version2  bool
	producer  int64
	epoch     int16
	sequences map[string]int32 // by topic
}

// eachVersion runs a test as a client from before KIP-890, and as one from after it.
func eachVersion(t *testing.T, test func(t *testing.T, version2 bool)) {
	for _, version2 := range []bool{false, true} {
		t.Run(fmt.Sprint("version2=", version2), func(t *testing.T) { test(t, version2) })
	}
}

func createTopics(t *testing.T, db *streambed.DB, names ...string) {
	t.Helper()
	for _, name := range names {
		expect.OK(t, db.CreateTopic(t.Context(), name, streambed.TopicConfig{}))
	}
}

func dialNetwork(t testing.TB, network *kafkatest.Network) wire {
	conn, err := network.Dial("tcp", network.Addr())
	expect.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	return wire{conn, t}
}

// newTransactor returns a producer whose transactions time out after an hour.
func newTransactor(t *testing.T, network *kafkatest.Network, id string, version2 bool) *transactor {
	t.Helper()
	p := &transactor{wire: dialNetwork(t, network), network: network, id: id, version2: version2, producer: -1, epoch: -1}
	wantCode(t, p.init(time.Hour), nil)
	return p
}

// through returns the producer as it is now, on a new connection.
func (p *transactor) through(network *kafkatest.Network) *transactor {
	other := *p
	other.network = network
	other.wire = dialNetwork(p.t, network)
	ask[*kmsg.ApiVersionsResponse](other.wire, &kmsg.ApiVersionsRequest{})
	other.sequences = map[string]int32{}
	for topic, next := range p.sequences {
		other.sequences[topic] = next
	}
	return &other
}

func (p *transactor) version(older, newer int16) int16 {
	if p.version2 {
		return newer
	}
	return older
}

func (p *transactor) become(producer int64, epoch int16) {
	p.producer = producer
	p.epoch = epoch
	p.sequences = map[string]int32{}
}

func (p *transactor) init(timeout time.Duration) int16 {
	resp := ask[*kmsg.InitProducerIDResponse](p.wire, &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: &p.id, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: p.producer, ProducerEpoch: p.epoch,
	})
	if resp.ErrorCode == 0 {
		p.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode
}

func (p *transactor) add(topic string) int16 {
	return ask[*kmsg.AddPartitionsToTxnResponse](p.wire, &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ErrorCode
}

// produce sends one batch, and adds nothing first.
func (p *transactor) produce(topic string, values ...string) int16 {
	req := produceRequest(topic, newBatch(func(b *kmsg.RecordBatch) {
		b.Attributes |= 0x10
		b.ProducerID = p.producer
		b.ProducerEpoch = p.epoch
		b.FirstSequence = p.sequences[topic]
	}, values...))
	req.Version = p.version(11, 12)
	req.TransactionID = &p.id
	code := ask[*kmsg.ProduceResponse](p.wire, req).Topics[0].Partitions[0].ErrorCode
	if code == 0 {
		p.sequences[topic] += int32(len(values))
	}
	return code
}

func (p *transactor) write(topic string, values ...string) {
	p.t.Helper()
	if !p.version2 {
		wantCode(p.t, p.add(topic), nil)
	}
	wantCode(p.t, p.produce(topic, values...), nil)
}

// sendOffset commits an offset of the topic "in", and adds nothing first.
func (p *transactor) sendOffset(group string, offset int64) int16 {
	return ask[*kmsg.TxnOffsetCommitResponse](p.wire, &kmsg.TxnOffsetCommitRequest{
		Version: p.version(4, 5), TransactionalID: p.id, Group: group, ProducerID: p.producer, ProducerEpoch: p.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "in", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (p *transactor) move(group string, offset int64) {
	p.t.Helper()
	if !p.version2 {
		req := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Group: group}
		wantCode(p.t, ask[*kmsg.AddOffsetsToTxnResponse](p.wire, req).ErrorCode, nil)
	}
	wantCode(p.t, p.sendOffset(group, offset), nil)
}

func (p *transactor) end(commit bool) int16 {
	resp := ask[*kmsg.EndTxnResponse](p.wire, &kmsg.EndTxnRequest{
		Version: p.version(4, 5), TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Commit: commit,
	})
	if resp.ErrorCode == 0 && p.version2 {
		p.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode
}

func (p *transactor) commit() {
	p.t.Helper()
	wantCode(p.t, p.end(true), nil)
}

func (p *transactor) abort() {
	p.t.Helper()
	wantCode(p.t, p.end(false), nil)
}

// offsetOf returns a group's offset in a topic's first partition, or the name of the error.
func (w wire) offsetOf(group, topic string, requireStable bool) string {
	p := ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{
		Version: 7, Group: group, RequireStable: requireStable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
	if p.ErrorCode != 0 {
		return kerr.TypedErrorForCode(p.ErrorCode).Message
	}
	return fmt.Sprint(p.Offset)
}

// settled lists the records that the program's readers get, as topic/offset:value.
func settled(t *testing.T, db *streambed.DB, topics ...string) string {
	t.Helper()
	var records []string
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}, topics...) {
		expect.OK(t, err)
		records = append(records, fmt.Sprintf("%s/%d:%s", r.Topic, r.Offset, r.Value))
	}
	return strings.Join(records, " ")
}
