package kafka_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestTransactionsAreListedAndDescribed(t *testing.T) {
	network, _ := startWithInput(t)
	newTransactor(t, network, "idle", true)
	done := newTransactor(t, network, "done", true)
	done.write("a", "1")
	done.commit()
	p := newTransactor(t, network, "open", false)
	p.write("b", "2")
	wantCode(t, p.add("a"), nil)

	list := func(edit func(*kmsg.ListTransactionsRequest)) (text string) {
		req := kmsg.NewPtrListTransactionsRequest()
		req.Version = 2
		edit(req)
		resp := ask[*kmsg.ListTransactionsResponse](p.wire, req)
		for _, s := range resp.TransactionStates {
			text += s.TransactionalID + ":" + s.TransactionState + " "
		}
		return fmt.Sprint(text, resp.UnknownStateFilters, resp.ErrorCode)
	}
	type request = kmsg.ListTransactionsRequest
	expect.Equal(t, list(func(*request) {}), "done:CompleteCommit idle:Empty open:Ongoing [] 0")
	expect.Equal(t, list(func(r *request) { r.StateFilters = []string{"Ongoing", "PrepareAbort", "Odd"} }), "open:Ongoing [Odd] 0")
	expect.Equal(t, list(func(r *request) { r.ProducerIDFilters = []int64{done.producer} }), "done:CompleteCommit [] 0")
	expect.Equal(t, list(func(r *request) { r.TransactionalIDPattern = new("i|i.*|pen") }), "idle:Empty [] 0")
	expect.Equal(t, list(func(r *request) { r.TransactionalIDPattern = new("(") }), fmt.Sprint("[] ", kerr.InvalidRegularExpression.Code))
	expect.Equal(t, list(func(r *request) { r.DurationFilterMillis = 3_600_000 }), "idle:Empty [] 0") // as in Kafka

	described := ask[*kmsg.DescribeTransactionsResponse](p.wire, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"open", "none"}})
	s := described.TransactionStates[0]
	expect.Equal(t, fmt.Sprintln(s.State, s.TimeoutMillis, s.ProducerID == p.producer, s.Topics[0].Topic, s.Topics[1].Topic, s.Topics[1].Partitions),
		"Ongoing 3600000 true a b [0]\n")
	wantCode(t, described.TransactionStates[1].ErrorCode, kerr.TransactionalIDNotFound)
}

// The requests are those of kafka-transactions abort.
func TestAToolAbortsATransactionByItsFirstOffset(t *testing.T) {
	network, db := startWithInput(t)
	p := newTransactor(t, network, "x", true)
	p.write("in", "4", "5")
	p.write("a", "6")
	write(t, db, "a", "k=plain")
	tool := dialNetwork(t, network)
	producer := ask[*kmsg.DescribeProducersResponse](tool, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "in", Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ActiveProducers[0]
	expect.Equal(t, fmt.Sprint(producer.CurrentTxnStartOffset, producer.LastSequence), "3 1")
	mark := func(epoch int32, commit bool) int16 {
		return ask[*kmsg.WriteTxnMarkersResponse](tool, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: producer.ProducerID, ProducerEpoch: int16(epoch), Committed: commit,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "in", Partitions: []int32{0}}},
		}}}).Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, mark(producer.ProducerEpoch, true), kerr.InvalidTxnState)
	wantCode(t, mark(producer.ProducerEpoch+1, false), kerr.InvalidProducerEpoch)
	wantCode(t, mark(producer.ProducerEpoch, false), nil)
	wantCode(t, p.end(true), kerr.ProducerFenced)
	expect.Equal(t, settled(t, db, "a"), "a/1:plain")
}
