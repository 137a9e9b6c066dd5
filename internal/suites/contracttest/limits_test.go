package contracttest

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

type rawMessage = streambed.Message[[]byte, []byte]

func sendAll[K, V any](t *testing.T, db *streambed.DB, to streambed.Topic[K, V], messages ...streambed.Message[K, V]) error {
	p, err := producer.New(db, to, nil)
	if err != nil {
		return err
	}
	_, err = p.SendBatch(t.Context(), messages...)
	return errors.Join(err, p.Close())
}

// filling returns messages that count for size bytes of a batch or transaction.
func filling(size int) []rawMessage {
	const each, framing = 1 << 20, 16
	messages := slices.Repeat([]rawMessage{{NoKey: true, Value: make([]byte, each-framing)}}, size/each)
	messages[0].Value = make([]byte, each-framing+size%each)
	return messages
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// A limit is a row of docs/limits.md. try takes a new database to n of the thing.
type limit struct {
	name    string
	most    int
	kind    error
	mention string
	try     func(t *testing.T, db *streambed.DB, n int) error
}

var limits = []limit{
	{"topic name", 249, streambed.ErrInvalid, "1 to 249", func(t *testing.T, db *streambed.DB, n int) error {
		return db.CreateTopic(t.Context(), strings.Repeat("t", n), streambed.TopicConfig{})
	}},
	{"group name", 249, streambed.ErrInvalid, "1 to 249", func(t *testing.T, db *streambed.DB, n int) error {
		_, err := consumer.New(db, testdb.RawTopic{Name: "t"}, &consumer.Options{Group: strings.Repeat("g", n)})
		return err
	}},
	{"producer name", 249, streambed.ErrInvalid, "at most 249", func(t *testing.T, db *streambed.DB, n int) error {
		_, err := producer.New(db, testdb.RawTopic{Name: "t"}, &producer.Options{Name: strings.Repeat("p", n)})
		return err
	}},
	{"partitions", 10_000, streambed.ErrInvalid, "1 to 10000", func(t *testing.T, db *streambed.DB, n int) error {
		return db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Partitions: n})
	}},
	{"added partitions", 10_000, streambed.ErrInvalid, "1 to 10000", func(t *testing.T, db *streambed.DB, n int) error {
		expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
		return db.AddPartitions(t.Context(), "t", n)
	}},
	{"headers", 10_000, streambed.ErrTooLarge, "limit of 10000", func(t *testing.T, db *streambed.DB, n int) error {
		return sendAndRead(t, db, streambed.TopicConfig{}, rawMessage{Headers: make([]streambed.Header, n)})
	}},
	{"record", 16 << 20, streambed.ErrTooLarge, "limit of 16777216", func(t *testing.T, db *streambed.DB, n int) error {
		header := []streambed.Header{{Key: "h", Value: []byte("v")}}
		return sendAndRead(t, db, streambed.TopicConfig{}, rawMessage{Key: []byte("k"), Value: make([]byte, n-3), Headers: header})
	}},
	{"MaxRecordBytes", 60 << 20, streambed.ErrInvalid, "1 to 62914560", func(t *testing.T, db *streambed.DB, n int) error {
		largest := rawMessage{Value: make([]byte, n), Headers: make([]streambed.Header, 10_000)}
		return sendAndRead(t, db, streambed.TopicConfig{MaxRecordBytes: n}, largest)
	}},
	{"batch", 256 << 20, streambed.ErrTooLarge, "limit of 268435456", func(t *testing.T, db *streambed.DB, n int) error {
		return sendAll(t, db, testdb.RawTopic{Name: "t"}, filling(n)...)
	}},
	{"transaction", 256 << 20, streambed.ErrTooLarge, "limit of 268435456", func(t *testing.T, db *streambed.DB, n int) error {
		return testdb.TryWrite(t, db, testdb.RawTopic{Name: "t"}, filling(n)...)
	}},
	{"expectations", 100_000, streambed.ErrTooLarge, "limit of 100000", func(t *testing.T, db *streambed.DB, n int) error {
		indexed := testdb.RawTopic{Name: "t", Config: streambed.TopicConfig{IndexKeys: true}}
		return db.Update(t.Context(), func(tx *streambed.Tx) error {
			for range n {
				_ = indexed.Expect(tx, []byte("k"), 0) // Update reports it
			}
			return nil
		})
	}},
	{"offsets", 100_000, streambed.ErrTooLarge, "limit of 100000", commitOffsets},
}

func sendAndRead(t *testing.T, db *streambed.DB, config streambed.TopicConfig, m rawMessage) error {
	if err := sendAll(t, db, testdb.RawTopic{Name: "t", Config: config}, m); err != nil {
		return err
	}
	got, err := testdb.ScanRaw(db, "t", 0)
	if err != nil || len(got) != 1 || len(got[0].Value) != len(m.Value) || len(got[0].Headers) != len(m.Headers) {
		t.Errorf("the record did not come back whole: %v", err)
	}
	return nil
}

func commitOffsets(t *testing.T, db *streambed.DB, n int) error {
	expect.OK(t, testdb.WriteRaw(db, "input", testdb.Value("v")))
	c, err := consumer.New(db, testdb.RawTopic{Name: "input"}, &consumer.Options{Group: "g"})
	expect.OK(t, err)
	_, err = c.Poll(t.Context())
	expect.OK(t, err)
	err = db.Update(t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(c.CommitIn(tx, make([]streambed.Position, n-1)...), c.CommitIn(tx))
	})
	if next, _ := c.Offset(0); (next == 1) != (err == nil) {
		t.Errorf("the consumer goes on from offset %d after the outcome %v", next, err)
	}
	return err
}

func TestLimitsAreExact(t *testing.T) {
	for _, l := range limits {
		t.Run(l.name, func(t *testing.T) {
			if testing.Short() && l.most > 16<<20 {
				t.Skip("takes much memory")
			}
			expect.OK(t, l.try(t, streambedtest.Open(t), l.most))
			db := streambedtest.Open(t)
			expect.Error(t, l.try(t, db, l.most+1), l.kind, l.mention)
			if records, _ := testdb.ScanRaw(db, "t", 0); len(records) > 0 {
				t.Errorf("%d records were written", len(records))
			}
		})
	}
}

func TestAnOversizedValueIsNotCopied(t *testing.T) {
	db := streambedtest.Open(t)
	huge := make([]byte, 32<<20)
	text := streambed.Message[string, string]{Key: string(huge)}
	if n := allocatedBy(func() {
		expect.Error(t, sendAll(t, db, testdb.RawTopic{Name: "t"}, rawMessage{Value: huge}), streambed.ErrTooLarge)
		expect.Error(t, testdb.TryWrite(t, db, testdb.RawTopic{Name: "t"}, rawMessage{Value: huge}), streambed.ErrTooLarge)
		expect.Error(t, sendAll(t, db, streambed.Topic[string, string]{Name: "t"}, text), streambed.ErrTooLarge)
	}); n >= 32<<20 {
		t.Errorf("refusing took %d bytes", n)
	}
	expect.OK(t, sendAll(t, db, testdb.RawTopic{Name: "t"}, rawMessage{Key: huge, NoKey: true, Value: huge, Tombstone: true}))
}
