//go:build linux

package clients

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

var scenarios = map[string]func(*testing.T, client){
	"defaults":  runsAsShipped,
	"produce":   produces,
	"consume":   consumes,
	"rebalance": rebalances,
	"resume":    resumes,

	"gaps/erased":     crossesGaps(erase(0, 7, 8, 150)),
	"gaps/all-erased": crossesGaps(erase()),
	"gaps/compacted":  crossesGaps(compact),
	"gaps/resumed":    crossesGaps(resumeInGap),
	"gaps/aborted":    crossesGaps(abort),

	"login/PLAIN":         logsIn("PLAIN"),
	"login/SCRAM-SHA-256": logsIn("SCRAM-SHA-256"),
	"login/SCRAM-SHA-512": logsIn("SCRAM-SHA-512"),
}

// compressions are in the order of the protocol's numbers.
var compressions = []streambed.Compression{streambed.Uncompressed, streambed.Gzip, streambed.Snappy, streambed.LZ4, streambed.Zstd}

// shapes returns a record of every shape, for offsets from first on.
func shapes(first int) []record {
	key := []byte("key")
	value := []byte("värde")
	empty := []byte{}
	records := []record{
		{key: key, value: bytes.Repeat(value, 20_000)}, // a client may decline to compress less; snappy frames it in several blocks
		{key: key, value: value},
		{key: nil, value: value},
		{key: empty, value: value},
		{key: key, value: empty},
		{key: key, value: nil},
		{key: nil, value: nil},
		{key: key, value: value, headers: []streambed.Header{
			{Key: "twice", Value: value}, {Key: "null"}, {Key: "empty", Value: empty}, {Key: "twice", Value: key},
		}},
	}
	for i := range records {
		records[i].offset = int64(first + i)
	}
	return records
}

// runsAsShipped has no setting changed. A new group then starts at the end with most clients,
// and kafka-go's writes are not acknowledged.
func runsAsShipped(t *testing.T, c client) {
	b := newBroker(t)
	b.asShipped = true
	b.create(streambed.TopicConfig{})
	m := b.join(c)
	b.await("a fetch that waits for records", b.tap.resting)
	want := c.shapes(0)
	expect.OK(t, c.produce(b.ctx, b.endpoint, "", want))
	m.expect(want)
	m.leave()
	wantRecords(t, b.stored(), want)
}

// produces has the client create the topic by using it.
func produces(t *testing.T, c client) {
	b := newBroker(t)
	var want []record
	for _, compression := range c.compressions() {
		records := c.shapes(len(want))
		expect.OK(t, c.produce(b.ctx, b.endpoint, compression, records))
		if !b.tap.saw(compression) {
			t.Errorf("the client sent no batch in %s", compression)
		}
		want = append(want, records...)
	}
	wantRecords(t, b.stored(), want)
	expect.OK(t, b.db.Compact(b.ctx, topic)) // merges its small batches
	m := b.join(c)
	m.expect(want)
	m.leave()
}

func consumes(t *testing.T, c client) {
	b := newBroker(t)
	b.create(streambed.TopicConfig{})
	var want []record
	for _, compression := range slices.Concat(c.compressions(), []streambed.Compression{streambed.ProducerCompression}) {
		expect.OK(t, b.db.ConfigureTopic(b.ctx, topic, func(config *streambed.TopicConfig) { config.Compression = compression }))
		want = append(want, b.write(shapes(len(want)))...)
	}
	m := b.join(c)
	m.expect(want)
	m.leave()
}

// round returns the records at one offset in each of four partitions.
func round(offset int64) (records []record) {
	for p := range 4 {
		records = append(records, record{partition: p, offset: offset, value: fmt.Append(nil, "round ", offset)})
	}
	return records
}

// startGroup gives the group offsets in four partitions, so that its members can run as shipped.
func (b *broker) startGroup() {
	b.asShipped = true
	b.create(streambed.TopicConfig{Partitions: 4})
	expect.OK(b.t, b.db.ResetGroup(b.ctx, group, topic, streambed.AtOffset(0)))
}

func rebalances(t *testing.T, c client) {
	b := newBroker(t)
	b.startGroup()
	first := b.join(c)
	first.expect(b.write(round(0)))

	second := b.join(c)
	oldest := b.awaitShares(2, 2)
	var kept, taken []record
	for _, r := range b.write(round(1)) {
		if slices.Contains(oldest, r.partition) {
			kept = append(kept, r)
		} else {
			taken = append(taken, r)
		}
	}
	first.expect(kept)
	second.expect(taken)

	second.leave()
	b.wantMembers(1)
	b.awaitShares(4)
	first.expect(b.write(round(2)))
	first.leave()
	b.wantCommitted(3)
}

func resumes(t *testing.T, c client) {
	b := newBroker(t)
	b.startGroup()
	written := b.write(slices.Concat(round(0), round(1)))
	m := b.join(c)
	m.expect(written)
	m.leave()
	b.wantMembers(0)
	b.wantCommitted(2)

	b.restart()
	written = b.write(round(2))
	expect.OK(t, b.db.Compact(b.ctx, topic)) // merges the batches, so that the member starts inside one
	m = b.join(c)
	m.expect(written)
	m.leave()
	b.wantCommitted(3)
}

// sparseEnd is the end of a topic with gaps, of which the last reaches it.
const sparseEnd = 300

// crossesGaps takes a function that fills the topic, and returns what the group has to read.
func crossesGaps(fill func(*broker) []record) func(*testing.T, client) {
	return func(t *testing.T, c client) {
		b := newBroker(t)
		want := fill(b)
		m := b.join(c)
		m.expect(want)
		b.await("a fetch that waits for records", b.tap.resting)
		if n := b.tap.promptFetches(); n > 5 {
			t.Errorf("the client took %d fetches to come to rest", n)
		}
		m.expect(b.write([]record{{offset: sparseEnd, key: []byte("later"), value: []byte("v")}}))
		m.leave()
		b.wantCommitted(sparseEnd + 1)
	}
}

// erase leaves only the records at some offsets.
func erase(except ...int64) func(*broker) []record {
	return func(b *broker) []record {
		b.create(streambed.TopicConfig{})
		var records []record
		for offset := range int64(sparseEnd) {
			r := record{offset: offset, key: []byte("gone"), value: []byte("v")}
			if slices.Contains(except, offset) {
				r.key = []byte("kept")
			}
			records = append(records, r)
		}
		b.write(records)
		expect.OK(b.t, events.Erase(b.ctx, b.db, "gone"))
		return slices.DeleteFunc(records, func(r record) bool { return string(r.key) == "gone" })
	}
}

func resumeInGap(b *broker) []record {
	erase(0, 7)(b)
	expect.OK(b.t, b.db.ResetGroup(b.ctx, group, topic, streambed.AtOffset(100)))
	return nil
}

// compact leaves the last record of two keys. A third fills the rest, and ends in a tombstone that expires.
func compact(b *broker) []record {
	b.create(streambed.TopicConfig{Compact: true, RetainTombstonesFor: time.Millisecond})
	var records []record
	for offset := range int64(sparseEnd) {
		records = append(records, record{offset: offset, key: fmt.Append(nil, min(offset/50, 2)), value: []byte("v")})
	}
	records[sparseEnd-1].value = nil
	b.write(records)
	b.await("the tombstone's expiry", func() bool {
		expect.OK(b.t, b.db.Compact(b.ctx, topic))
		return len(b.stored()) == 2
	})
	return []record{records[49], records[99]}
}

// abort leaves the records on both sides of an aborted transaction. Another one fills the rest.
func abort(b *broker) (kept []record) {
	b.create(streambed.TopicConfig{})
	writer, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.DefaultProduceTopic(topic), kgo.TransactionalID("writer"))
	expect.OK(b.t, err)
	defer writer.Close()
	for offset := int64(0); offset < sparseEnd; offset += sparseEnd / 2 {
		kept = append(kept, b.write([]record{{offset: offset, key: []byte("kept"), value: []byte("v")}})...)
		var aborted []*kgo.Record
		for range sparseEnd/2 - 1 {
			aborted = append(aborted, kgo.StringRecord("aborted"))
		}
		expect.OK(b.t, writer.BeginTransaction())
		expect.OK(b.t, writer.ProduceSync(b.ctx, aborted...).FirstErr())
		expect.OK(b.t, writer.EndTransaction(b.ctx, kgo.TryAbort))
	}
	b.await("the aborted records' removal", func() bool { return len(b.stored()) == len(kept) })
	return kept
}

func TestKafkaGoReadsFromInsideAMergedBatch(t *testing.T) {
	b := newBroker(t)
	b.create(streambed.TopicConfig{})
	conn, err := kafka.DialLeader(b.ctx, "tcp", b.addr, topic, 0)
	expect.OK(t, err)
	defer conn.Close()
	for i := range 300 {
		_, err := conn.Write(fmt.Append(nil, i))
		expect.OK(t, err)
	}
	expect.OK(t, b.db.Compact(b.ctx, topic))
	_, err = conn.Seek(100, kafka.SeekAbsolute)
	expect.OK(t, err)
	var got []string
	for value := make([]byte, 10); len(got) < 5; {
		n, err := conn.Read(value)
		expect.OK(t, err)
		got = append(got, string(value[:n]))
	}
	expect.Equal(t, fmt.Sprint(got), "[100 101 102 103 104]")
}

func TestKafkaGoReadsNoRecordFromAGap(t *testing.T) {
	b := newBroker(t)
	erase(0, 7)(b)
	conn, err := kafka.DialLeader(b.ctx, "tcp", b.addr, topic, 0)
	expect.OK(t, err)
	defer conn.Close()
	_, err = conn.Seek(8, kafka.SeekAbsolute)
	expect.OK(t, err)
	value := make([]byte, 10)
	_, err = conn.ReadBatchWith(kafka.ReadBatchConfig{MinBytes: 1, MaxBytes: 100, MaxWait: time.Millisecond}).Read(value)
	expect.Error(t, err, kafka.RequestTimedOut)
}

func TestKcatExitsAtAnEndWithNoRecord(t *testing.T) {
	b := newBroker(t)
	want := erase(0, 7)(b)
	var got []record
	expect.OK(t, kcat{}.run(b.ctx, b.endpoint, fromStart, "", func(r record) { got = append(got, r) }, "-C", "-t", topic, "-e", "-J"))
	expect.OK(t, b.ctx.Err())
	wantRecords(t, got, want)
}

func logsIn(mechanism string) func(*testing.T, client) {
	refusal := regexp.MustCompile(`(?i)password is wrong|SASL.*Authentication ?failed`)
	return func(t *testing.T, c client) {
		b := newSecureBroker(t, mechanism)
		b.create(streambed.TopicConfig{})
		want := []record{{key: []byte("k"), value: []byte("v")}}
		expect.OK(t, c.produce(b.ctx, b.endpoint, streambed.Uncompressed, want))
		m := b.join(c)
		m.expect(want)
		m.leave()
		b.wantNoWarnings()

		guess := b.endpoint
		guess.password = "a guess"
		if err := c.produce(b.ctx, guess, streambed.Uncompressed, want); !refusal.MatchString(fmt.Sprint(err)) {
			t.Errorf("with a wrong password, got %v", err)
		}
		wantRecords(t, b.stored(), want)
	}
}
