package producer_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/alloctest"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

func TestRecordsComeBackAsSent(t *testing.T) {
	now := time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)
	db := streambedtest.Open(t, streambedtest.WithClock(streambedtest.NewClock(now)))
	p := newProducer(t, db, events(1), nil)

	pos, err := p.Send(t.Context(), "ada", "tea")
	expect.OK(t, err)
	expect.Equal(t, pos, at(0, 0))
	pos, err = p.Delete(t.Context(), "ada")
	expect.OK(t, err)
	expect.Equal(t, pos, at(0, 1))
	headers := []streambed.Header{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte{}}, {Key: ""}}
	positions, err := p.SendBatch(t.Context(),
		message{},
		message{Key: "ignored", NoKey: true, Value: "ignored", Tombstone: true},
		message{Headers: headers, Time: time.Unix(-5, 1_999_999).In(time.FixedZone("east", 3600))})
	expect.OK(t, err)
	expect.Equal(t, positions, []streambed.Position{at(0, 2), at(0, 3), at(0, 4)})

	expect.Equal(t, scan(t, db, events(1), 0), []message{
		{Key: "ada", Value: "tea", Time: now},
		{Key: "ada", Tombstone: true, Time: now},
		{Time: now},
		{NoKey: true, Tombstone: true, Time: now},
		{Headers: headers, Time: time.UnixMilli(-4999).UTC()},
	})
}

func TestEnqueueKeepsNothingOfTheMessage(t *testing.T) {
	db := streambedtest.Open(t)
	topic := streambed.Topic[[]byte, []byte]{Name: "events"}
	p := newProducer(t, db, topic, nil)
	resume := stall(t, db)
	data := []byte("old")
	_, err := p.Enqueue(t.Context(), streambed.Message[[]byte, []byte]{
		Key: data, Value: data, Headers: []streambed.Header{{Value: data}},
	})
	expect.OK(t, err)
	copy(data, "new")
	resume()
	expect.OK(t, p.Flush(t.Context()))
	m := scan(t, db, topic, 0)[0]
	expect.Equal(t, fmt.Sprintf("%s %s %s", m.Key, m.Value, m.Headers[0].Value), "old old old")
}

func TestPartitioning(t *testing.T) {
	var kafkaKeys []message
	for i := range 10 {
		kafkaKeys = append(kafkaKeys, message{Key: fmt.Sprint("key", i)})
	}
	keyless := message{NoKey: true}
	byLength := events(4)
	byLength.Partitioner = func(key []byte, n int) int {
		if key == nil {
			return n - 1
		}
		return len(key)
	}
	for name, test := range map[string]struct {
		topic    textTopic
		messages []message
		want     []int
	}{
		"murmur2":                {events(2), kafkaKeys, []int{0, 0, 1, 1, 1, 1, 0, 1, 1, 1}},
		"round-robin":            {events(3), []message{keyless, keyless, keyless, keyless}, []int{0, 1, 2, 0}},
		"an empty key is hashed": {events(4), []message{{}, {}}, slices.Repeat([]int{partition.Hash(nil, 4)}, 2)},
		"explicit":               {events(2), []message{{Key: "key2", To: partition.At(0)}, {NoKey: true, To: partition.At(1)}}, []int{0, 1}},
		"partitioner":            {byLength, []message{{Key: "ab"}, {}, keyless, {Key: "ab", To: partition.At(1)}}, []int{2, 0, 3, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			positions, err := newProducer(t, db, test.topic, nil).SendBatch(t.Context(), test.messages...)
			expect.OK(t, err)
			var got []int
			for i, pos := range positions {
				got = append(got, pos.Partition)
				expect.Equal(t, scan(t, db, test.topic, pos.Partition)[pos.Offset].Key, test.messages[i].Key)
			}
			expect.Equal(t, got, test.want)
		})
	}
}

func TestBadMessageWritesNothing(t *testing.T) {
	type config = streambed.TopicConfig
	for name, test := range map[string]struct {
		config      config
		partitioner partition.Func
		bad         message
		kind        error
		mention     string
	}{
		"partition too high": {bad: message{To: partition.At(2)}, mention: "0 to 1"},
		"negative partition": {bad: message{To: partition.At(-1)}, mention: "0 to 1"},
		"partitioner out of range": {
			partitioner: func(key []byte, _ int) int { return len(key) - 1 }, mention: "Partitioner",
		},
		"time":              {bad: message{Time: time.Unix(1<<50, 0)}, mention: "9999"},
		"compacted, no key": {config: config{Compact: true}, bad: message{NoKey: true}, mention: "needs a key"},
		"compacted, key moved": {
			config: config{Compact: true}, bad: message{Key: "key0", To: partition.At(1)}, mention: "Message.To",
		},
		"indexed, key moved": {
			config: config{IndexKeys: true}, bad: message{Key: "key0", To: partition.At(1)}, mention: "Message.To",
		},
		"too large": {
			config: config{MaxRecordBytes: 1024}, kind: streambed.ErrTooLarge, mention: "MaxRecordBytes",
			bad: message{Key: "k", Value: strings.Repeat("v", 1022), Headers: []streambed.Header{{Key: "h", Value: []byte("1")}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.kind == nil {
				test.kind = streambed.ErrInvalid
			}
			test.config.Partitions = 2
			db := streambedtest.Open(t)
			p := newProducer(t, db, textTopic{Name: "events", Config: test.config, Partitioner: test.partitioner}, nil)
			good := message{Key: "k", Value: strings.Repeat("v", 1023)} // the most that "too large" allows

			_, err := p.SendBatch(t.Context(), good, test.bad, good)
			expect.Error(t, err, test.kind, test.mention, "message 1")
			receipt, err := p.Enqueue(t.Context(), test.bad)
			expect.Error(t, err, test.kind, test.mention)
			_, err = receipt.Wait(t.Context())
			expect.Error(t, err, streambed.ErrInvalid, "Enqueue")

			_, err = p.SendBatch(t.Context(), good)
			expect.OK(t, err)
			expect.Equal(t, stored(t, db), 1)
		})
	}
}

func TestNewRefuses(t *testing.T) {
	db := streambedtest.Open(t)
	p, err := producer.New(nil, events(1), nil)
	expect.Error(t, err, streambed.ErrInvalid, "Open")
	expect.Error(t, p.Close(), streambed.ErrInvalid, "the error of New")
	_, err = producer.New(db, textTopic{Name: "no spaces"}, nil)
	expect.Error(t, err, streambed.ErrInvalid, "no spaces")
	_, err = producer.New(db, events(1), &producer.Options{MaxBufferedBytes: -1})
	expect.Error(t, err, streambed.ErrInvalid, "MaxBufferedBytes")
	_, err = producer.New(db, streambed.Topic[string, struct{ Shown, hidden int }]{Name: "events"}, nil)
	expect.Error(t, err, streambed.ErrInvalid, "value", "hidden")
	_, err = producer.New(db, streambed.Topic[map[string]int, string]{Name: "events"}, nil)
	expect.Error(t, err, streambed.ErrInvalid, "key", "map")

	topics, err := db.Topics()
	expect.OK(t, err)
	expect.Equal(t, len(topics), 0)
}

func TestValueThatCannotBeEncoded(t *testing.T) {
	db := streambedtest.Open(t)
	p := newProducer(t, db, streambed.Topic[string, float64]{Name: "events", Value: codec.JSON[float64]()}, nil)
	_, err := p.Send(t.Context(), "k", math.NaN())
	expect.Error(t, err, streambed.ErrInvalid, "encode the value")
	expect.OK(t, p.Close())
	expect.Equal(t, stored(t, db), 0)
}

// carelessCodec returns the caller's slice, where it should append to dst.
type carelessCodec struct{}

func (carelessCodec) Name() string                       { return "careless" }
func (carelessCodec) Append(_, v []byte) ([]byte, error) { return v, nil }
func (carelessCodec) Decode(src []byte) ([]byte, error)  { return bytes.Clone(src), nil }

func TestCodecThatIgnoresItsBufferDamagesNothing(t *testing.T) {
	db := streambedtest.Open(t)
	topic := streambed.Topic[string, []byte]{Name: "events", Value: carelessCodec{}}
	p := newProducer(t, db, topic, nil)
	mine := []byte("a long value")
	for _, value := range [][]byte{mine, nil, []byte("x")} {
		_, err := p.Send(t.Context(), "key", value)
		expect.OK(t, err)
	}
	expect.Equal(t, values(t, db, 0), []string{"a long value", "", "x"})
	expect.Equal(t, scan(t, db, topic, 0)[1].Tombstone, false)
	expect.Equal(t, string(mine), "a long value")
}

func TestOrderAndReceiptsUnderManyGoroutines(t *testing.T) {
	const writers, each, partitions = 16, 400, 3
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(partitions), &producer.Options{MaxBufferedBytes: 512 << 10})
	var receipts [writers][each]producer.Receipt
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for i := range each {
				var err error
				m := message{Key: fmt.Sprint(w, i), Value: strings.Repeat("v", random.IntN(800))}
				receipts[w][i], err = p.Enqueue(t.Context(), m)
				if err == nil && random.IntN(200) == 0 {
					err = p.Flush(t.Context())
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	expect.OK(t, p.Flush(t.Context()))
	expect.Equal(t, stored(t, db), writers*each)

	var logs [partitions][]message
	for i := range logs {
		logs[i] = scan(t, db, events(0), i)
	}
	for w := range writers {
		var next [partitions]int64
		for i, receipt := range receipts[w] {
			pos, err := receipt.Wait(cancelled()) // the outcome is known, so the context does not matter
			expect.OK(t, err)
			expect.Equal(t, logs[pos.Partition][pos.Offset].Key, fmt.Sprint(w, i))
			if pos.Offset < next[pos.Partition] {
				t.Fatalf("writer %d: record %d, at %v, overtook an earlier one", w, i, pos)
			}
			next[pos.Partition] = pos.Offset + 1
		}
	}
}

func TestBatchesAppearWhole(t *testing.T) {
	db := streambedtest.Open(t)
	// Each batch is larger than the buffer.
	p := newProducer(t, db, events(2), &producer.Options{MaxBufferedBytes: 64})
	batch := slices.Repeat([]message{{To: partition.At(0)}, {To: partition.At(1)}}, 5)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 25 {
				positions, err := p.SendBatch(t.Context(), batch...)
				if err != nil || positions[8].Offset != positions[0].Offset+4 {
					t.Errorf("the batch went to %v, with error %v", positions, err)
				}
				info, err := db.DescribeTopic("events")
				if err != nil || info.Partitions[0].End != info.Partitions[1].End || info.Partitions[0].End%5 != 0 {
					t.Errorf("part of a batch is visible: %v, with error %v", info.Partitions, err)
				}
			}
		})
	}
	wg.Wait()
	positions, err := p.SendBatch(t.Context())
	expect.OK(t, err)
	expect.Equal(t, len(positions), 0)
	expect.Equal(t, stored(t, db), 8*25*10)
}

func TestEnqueueDoesNotAllocate(t *testing.T) {
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(8), nil)
	stall(t, db) // so that the commits' own allocations are not counted
	ctx := t.Context()
	m := message{Key: "key", Value: strings.Repeat("v", 100)}
	expect.Equal(t, alloctest.Fewest(20, func() {
		for range 10 {
			_, err := p.Enqueue(ctx, m)
			expect.OK(t, err)
		}
	}), 0)
}

func TestSendAllocatesOnlyItsCommit(t *testing.T) {
	p := newProducer(t, streambedtest.Open(t), events(8), nil)
	ctx := t.Context()
	value := strings.Repeat("v", 100)
	fewest := alloctest.Fewest(200, func() {
		_, err := p.Send(ctx, "key", value)
		expect.OK(t, err)
	})
	if fewest > 10 {
		t.Errorf("a Send allocates %v times, want at most 10", fewest)
	}
}
