package kafka_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// wantCode takes a nil error for success.
func wantCode(t testing.TB, code int16, want *kerr.Error) {
	t.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// deadline makes a test that would hang fail.
func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func newClient(t testing.TB, addr string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(addr), kgo.AllowAutoTopicCreation()}, opts...)...)
	expect.OK(t, err)
	t.Cleanup(client.Close)
	return client
}

func poll(t testing.TB, client *kgo.Client, n int) (records []*kgo.Record) {
	t.Helper()
	for ctx := deadline(t); len(records) < n; {
		fetches := client.PollRecords(ctx, n-len(records))
		expect.OK(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func textTopic(name string) streambed.Topic[string, string] {
	return streambed.Topic[string, string]{Name: name}
}

// write commits records given as key=value.
func write(t testing.TB, db *streambed.DB, topic string, pairs ...string) {
	t.Helper()
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) (err error) {
		for _, pair := range pairs {
			key, value, _ := strings.Cut(pair, "=")
			err = errors.Join(err, textTopic(topic).Append(tx, key, value))
		}
		return err
	}))
}

// stored lists the first partition as offset:value.
func stored(t testing.TB, db *streambed.DB, topic string) string {
	t.Helper()
	var records []string
	for r, err := range textTopic(topic).Scan(t.Context(), db, streambed.Position{}) {
		expect.OK(t, err)
		records = append(records, fmt.Sprint(r.Offset, ":", r.Value))
	}
	return strings.Join(records, " ")
}

// A wire is a bare connection, for requests that no client would send.
type wire struct {
	net.Conn
	t testing.TB
}

func dial(t testing.TB, addr string) wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	expect.OK(t, err)
	expect.OK(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() { conn.Close() })
	return wire{conn, t}
}

func frame(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 7) }

func (w wire) send(req kmsg.Request) {
	w.t.Helper()
	_, err := w.Write(frame(req))
	expect.OK(w.t, err)
}

func receive[R kmsg.Response](w wire, resp R) R {
	w.t.Helper()
	var size uint32
	expect.OK(w.t, binary.Read(w, binary.BigEndian, &size))
	body := make([]byte, size)
	_, err := io.ReadFull(w, body)
	expect.OK(w.t, err)
	expect.Equal(w.t, binary.BigEndian.Uint32(body), 7)
	body = body[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	expect.OK(w.t, resp.ReadFrom(body))
	return resp
}

func ask[R kmsg.Response](w wire, req kmsg.Request) R {
	w.t.Helper()
	w.send(req)
	return receive(w, req.ResponseKind().(R))
}

// wantDropped reads until the server ends the connection.
func (w wire) wantDropped() {
	w.t.Helper()
	if _, err := io.Copy(io.Discard, w); err != nil {
		if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
			w.t.Fatal("the connection stayed open")
		}
	}
}

// newBatch returns a batch of values, after edit has had its header.
func newBatch(edit func(*kmsg.RecordBatch), values ...string) []byte {
	var builder batch.Builder
	for i, v := range values {
		builder.Add(&log.Entry{Offset: int64(i), Time: 1000 + int64(i), Key: []byte("k"), Value: []byte(v)})
	}
	var b kmsg.RecordBatch
	_ = b.ReadFrom(builder.Finish(nil, batch.Snappy)) // the server checks the result
	if edit != nil {
		edit(&b)
	}
	const atAttributes = 21
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[atAttributes:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func produceRequest(topic string, batches ...[]byte) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}}}
	for i, b := range batches {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return req
}

func (w wire) produce(topic string, b []byte) kmsg.ProduceResponseTopicPartition {
	w.t.Helper()
	return ask[*kmsg.ProduceResponse](w, produceRequest(topic, b)).Topics[0].Partitions[0]
}

func fetchRequest(topic string, maxBytes int32, offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version = 12
	req.MinBytes = 1
	req.MaxBytes = maxBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition = int32(i)
		p.FetchOffset = offset
		p.PartitionMaxBytes = maxBytes
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

// fetched returns the offsets that a client takes from a response, and where it goes on.
func fetched(t testing.TB, p kmsg.FetchResponseTopicPartition, from int64) (offsets []int64, next int64) {
	t.Helper()
	result, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from}, &p, kgo.DefaultDecompressor(), nil)
	expect.OK(t, result.Err)
	for _, r := range result.Records {
		offsets = append(offsets, r.Offset)
	}
	return offsets, next
}
