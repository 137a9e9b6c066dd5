package consumer_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

var rawEvents = streambed.Topic[[]byte, []byte]{Name: "events"}

// numbered returns n messages, whose values have the sizes in turn.
func numbered(n int, sizes ...int) (messages []message) {
	for i := range n {
		key := fmt.Sprintf("%08d", i)
		size := sizes[i%len(sizes)]
		messages = append(messages, message{Key: key, Value: strings.Repeat(key, size/len(key)+1)[:size]})
	}
	return messages
}

func TestPolledBytesAreTheCallersToChange(t *testing.T) {
	db := streambedtest.Open(t)
	sent := numbered(200, 5, 0, 100, 256, 257, 1)
	send(t, db, sent...)
	c := newConsumer(t, db, rawEvents, &consumer.Options{MaxPollRecords: 7})
	var kept []streambed.Record[[]byte, []byte]
	for len(kept) < len(sent) {
		records, err := c.Poll(t.Context())
		expect.OK(t, err)
		kept = append(kept, records...)
	}
	for i, r := range kept {
		expect.Equal(t, message{Key: string(r.Key), Value: string(r.Value)}, sent[i])
		expect.Equal(t, r.Value != nil, true, "an empty value is not nil")
		clear(r.Key[:cap(r.Key)])
		clear(r.Value[:cap(r.Value)])
	}
}

func TestAKeptRecordPinsLittleMemory(t *testing.T) {
	db := streambedtest.Open(t)
	sent := numbered(20_000, 200)
	send(t, db, sent...)
	c := newConsumer(t, db, events(0), nil)
	var kept []string
	for n := 0; n < len(sent); {
		records, err := c.Poll(t.Context())
		expect.OK(t, err)
		for i := 0; i < len(records); i += 50 {
			kept = append(kept, records[i].Key, records[i].Value)
		}
		n += len(records)
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // pools last for two collections
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	with := live()
	records := int64(len(kept) / 2)
	runtime.KeepAlive(kept)
	if each := (with - live()) / records; each > 2<<10 {
		t.Errorf("a kept record pins %d bytes", each)
	}
}

func TestPollIntoReusesBytesAndLeavesNothingOfEarlierRecords(t *testing.T) {
	db := streambedtest.Open(t)
	headers := []streambed.Header{{Key: "h", Value: []byte("1")}}
	send(t, db, message{Key: "a", Value: "first", Headers: headers}, message{Key: "b", Value: "other"},
		message{NoKey: true, Value: ""}, message{Key: "c", Tombstone: true})
	c := newConsumer(t, db, rawEvents, &consumer.Options{MaxPollRecords: 1})
	var buffer consumer.Buffer[[]byte, []byte]
	next := func() *streambed.Record[[]byte, []byte] {
		records, err := c.PollInto(t.Context(), &buffer)
		expect.OK(t, err)
		expect.Equal(t, len(records), 1)
		return &records[0]
	}
	type raw = streambed.Message[[]byte, []byte]
	slot := next()
	first := *slot
	expect.Equal(t, string(append(first.Key, '!'))+string(first.Value), "a!first")
	for _, want := range []raw{{Key: []byte("b"), Value: []byte("other")}, {NoKey: true, Value: []byte{}}, {Key: []byte("c"), Tombstone: true}} {
		r := next()
		want.Time = r.Time
		expect.Equal(t, r.Message, want)
		expect.Equal(t, r == slot, true, "the slice is reused")
	}
	expect.Equal(t, bytes.Equal(first.Value, []byte("other")), true, "the value's memory is reused")
	expect.Equal(t, first.Headers, headers)

	_, err := c.PollInto(t.Context(), nil)
	expect.Error(t, err, streambed.ErrInvalid)
}

func TestPollIntoNeverChangesAString(t *testing.T) {
	db := streambedtest.Open(t)
	sent := numbered(100, 5, 300, 0)
	send(t, db, sent...)
	c := newConsumer(t, db, events(0), &consumer.Options{MaxPollRecords: 7})
	var buffer consumer.Buffer[string, string]
	var kept []message
	for len(kept) < len(sent) {
		records, err := c.PollInto(t.Context(), &buffer)
		expect.OK(t, err)
		for _, r := range records {
			kept = append(kept, message{Key: r.Key, Value: r.Value})
		}
	}
	expect.Equal(t, kept, sent)
}
