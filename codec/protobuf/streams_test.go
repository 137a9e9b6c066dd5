package protobuf_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec/protobuf"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type number = *wrapperspb.Int64Value

var numbers = protobuf.Codec[number]()

func topic(name string) streambed.Topic[number, number] {
	return streambed.Topic[number, number]{Name: name, Key: numbers, Value: numbers, Config: streambed.TopicConfig{Compact: true}}
}

func show(records []streambed.Record[number, number]) (text string) {
	for _, r := range records {
		if r.NoKey || r.Tombstone {
			text += "missing "
		} else {
			text += fmt.Sprintf("%d=%d ", r.Key.Value, r.Value.Value)
		}
	}
	return text
}

// Zero is an empty message, both as a key and as a value.
func TestEmptyMessagesPassThroughTopicsAndStores(t *testing.T) {
	in, prices, sums, joined, inOrder := topic("in"), topic("prices"), topic("sums"), topic("joined"), topic("in-order")
	add := func(_, a, b number) number { return wrapperspb.Int64(a.Value + b.GetValue()) }
	stored := streams.ValueCodec(numbers)
	topology := streams.New("sums")
	input, priceTable := streams.From(topology, in), streams.Table(topology, prices)
	sumTable := streams.Aggregate(input.GroupByKey(), "sum", add, stored)
	sumTable.ToStream().To(sums)
	streams.JoinTable(input, priceTable, add).To(joined)
	sorted := streams.SortByTime(input, "sorted", time.Second)
	sorted.To(inOrder)
	d := streambedtest.Start(t, topology, nil)

	zero := wrapperspb.Int64(0)
	streambedtest.Send(d, prices, zero, zero)
	for _, n := range []int64{0, 2, -2} {
		streambedtest.Send(d, in, zero, wrapperspb.Int64(n))
	}
	d.AdvanceTo(d.Now().Add(time.Hour))
	expect.Equal(t, show(streambedtest.Read(d, sums)), "0=0 0=2 0=0 ")
	expect.Equal(t, show(streambedtest.Read(d, joined)), "0=0 0=2 0=-2 ")
	expect.Equal(t, show(streambedtest.Read(d, inOrder)), "0=0 0=2 0=-2 ")
	for _, table := range []streams.KTable[number, number]{sumTable, priceTable} {
		row, found, err := table.Get(d.App(), zero)
		if err != nil || !found || row == nil || row.Value != 0 {
			t.Errorf("got %v, %v, %v; want an empty row", row, found, err)
		}
	}

	streambedtest.Delete(d, prices, zero)
	expect.Equal(t, len(streambedtest.Rows(d, priceTable)), 0)

	texts := streambed.Topic[number, *wrapperspb.StringValue]{Name: in.Name, Key: numbers, Value: protobuf.Codec[*wrapperspb.StringValue]()}
	err := d.DB().Update(t.Context(), func(tx *streambed.Tx) error { return texts.Append(tx, zero, wrapperspb.String("a")) })
	expect.Error(t, err, streambed.ErrInvalid, "field value is stored as int64, but is declared as string")
}

func TestErasureFollowsAKeyThatAProcessorHasCopied(t *testing.T) {
	in, copied, moved := topic("in"), topic("copied"), topic("moved")
	topology := streams.New("copies")
	input := streams.From(topology, in)
	adding := func(n int64) func(*streams.Context[number, number], streambed.Record[number, number]) error {
		return func(c *streams.Context[number, number], r streambed.Record[number, number]) error {
			c.Forward(wrapperspb.Int64(r.Key.Value+n), r.Value)
			return nil
		}
	}
	streams.Process(input, "copy", adding(0)).To(copied)
	streams.Process(input, "move", adding(1)).To(moved)
	d := streambedtest.Start(t, topology, nil)
	for key := range int64(2) {
		streambedtest.Send(d, in, wrapperspb.Int64(key), wrapperspb.Int64(7))
	}

	var report streambed.ErasureReport
	expect.OK(t, in.Erase(t.Context(), d.DB(), wrapperspb.Int64(1), streambed.ReportTo(&report)))
	expect.Equal(t, fmt.Sprint(report.Erased, report.Unreached), "[topic copied] [topic moved]")
	expect.Equal(t, show(streambedtest.Read(d, copied)), "0=7 ")
	expect.Equal(t, show(streambedtest.Read(d, moved)), "1=7 2=7 ")
}
