package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

var compressions = []Compression{None, Gzip, Snappy, LZ4, Zstd}

func build(c Compression, records ...log.Entry) Batch {
	var b Builder
	for i := range records {
		b.Add(&records[i])
	}
	return b.Finish(nil, c)
}

// sample returns n records that compress well, of about 100 bytes each.
func sample(n int) []log.Entry {
	records := make([]log.Entry, n)
	for i := range records {
		records[i] = log.Entry{
			Offset: int64(i),
			Time:   1_700_000_000_000 + int64(i),
			Key:    fmt.Appendf(nil, "customer-%d", i*7919%1000),
			Value:  fmt.Appendf(nil, `{"order":%d,"region":"north","status":"shipped","cents":%d,"note":""}`, i, i*i%9973),
		}
	}
	return records
}

func readAll(r *Reader, b Batch) ([]log.Entry, error) {
	if err := r.Reset(b); err != nil {
		return nil, err
	}
	var records []log.Entry
	for rec := (log.Entry{}); r.Next(&rec); {
		kept := rec
		kept.Headers = append([]log.Header(nil), rec.Headers...)
		records = append(records, kept)
	}
	return records, r.Err()
}

// checkRecords compares deeply, so that null and empty differ.
func checkRecords(t testing.TB, r *Reader, b Batch, want []log.Entry) {
	t.Helper()
	if _, err := Parse(b); err != nil {
		t.Errorf("%v: %v", b.Compression(), err)
	}
	got, err := readAll(r, b)
	if err != nil || len(got) != len(want) {
		t.Errorf("%v: read %d records, want %d: %v", b.Compression(), len(got), len(want), err)
		return
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("%v: record %d:\n got %#v\nwant %#v", b.Compression(), i, got[i], want[i])
			return
		}
	}
}

func randomField(rng *rand.Rand) []byte {
	if rng.IntN(5) == 0 {
		return nil
	}
	field := make([]byte, rng.IntN(1<<rng.IntN(15)))
	alphabet := 1 << rng.IntN(9)
	for i := range field {
		field[i] = byte(rng.IntN(alphabet))
	}
	return field
}

func TestRoundTrip(t *testing.T) {
	var (
		builder Builder
		reader  Reader
		b       Batch
	)
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		builder.Reset()
		records := make([]log.Entry, 1+rng.IntN(1<<rng.IntN(9)))
		offset := rng.Int64N(1 << 50)
		maxTime := int64(math.MinInt64)
		for i := range records {
			offset += 1 + rng.Int64N(1<<rng.IntN(20))
			rec := log.Entry{Offset: offset, Time: int64(rng.Uint64()) >> rng.IntN(64), Key: randomField(rng), Value: randomField(rng)}
			for range rng.IntN(3) {
				rec.Headers = append(rec.Headers, log.Header{Key: string(randomField(rng)), Value: randomField(rng)})
			}
			records[i] = rec
			maxTime = max(maxTime, rec.Time)
			builder.Add(&rec)
		}
		for _, c := range compressions {
			b = builder.Finish(b, c)
			checkRecords(t, &reader, b, records)
			if b.LastOffset() != offset || b.MaxTime() != maxTime || b.Count() != builder.Len() || len(b) > HeaderSize+builder.Size() {
				t.Errorf("%v: wrong header %x", c, b[:HeaderSize])
			}
		}
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestExtremeOffsetsAndTimes(t *testing.T) {
	const last = math.MaxInt64 - 1
	records := []log.Entry{{Offset: last - math.MaxInt32, Time: math.MaxInt64}, {Offset: last, Time: math.MinInt64}}
	checkRecords(t, new(Reader), build(None, records...), records)
}

func TestEmptyBatch(t *testing.T) {
	for _, c := range compressions {
		b := build(c)
		checkRecords(t, new(Reader), b, nil)
		b.putAttributes(uint16(c))
		b.setLengthAndCRC()
		checkRecords(t, new(Reader), b, nil)
	}
}

func TestSetBaseOffsetAndStampAppendTime(t *testing.T) {
	records := sample(5)
	b := build(Snappy, records...)
	b.SetBaseOffset(1 << 40)
	for i := range records {
		records[i].Offset += 1 << 40
	}
	checkRecords(t, new(Reader), b, records)
	b.StampAppendTime(42)
	for i := range records {
		records[i].Time = 42
	}
	checkRecords(t, new(Reader), b, records)
}

func TestRecordSize(t *testing.T) {
	r := log.Entry{Key: []byte("k"), Value: []byte("vv"), Headers: []log.Header{{Key: "four", Value: []byte("8 bytes.")}, {}}}
	if got := r.Size(); got != 15 {
		t.Errorf("Size = %d, want 15", got)
	}
}

func TestCut(t *testing.T) {
	first := build(None, sample(2)...)
	second := build(Gzip, sample(9)...)
	rest := []byte(slices.Concat(first, second, second[:len(second)-1]))
	for _, want := range []Batch{first, second} {
		got, after, err := Cut(rest)
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("Cut = %x, %v; want %x", got, err, want)
		}
		rest = after
	}
	if _, _, err := Cut(rest); !errors.Is(err, ErrMalformed) {
		t.Errorf("Cut of a truncated batch: %v", err)
	}
	if _, rest, err := Cut(first); err != nil || len(rest) != 0 {
		t.Errorf("Cut of one batch left %d bytes: %v", len(rest), err)
	}
}

func TestWhatAReaderShares(t *testing.T) {
	b := build(None, log.Entry{Key: []byte("k"), Value: []byte("v"), Headers: []log.Header{{Key: "name"}}})
	var r Reader
	var rec log.Entry
	expect.OK(t, r.Reset(b))
	clear(b)
	if !r.Next(&rec) {
		t.Fatalf("the Reader still needed the batch: %v", r.Err())
	}
	if key := append(rec.Key, "xx"...); string(key) != "kxx" || string(rec.Value) != "v" {
		t.Errorf("after appending, the key is %q and the value %q", key, rec.Value)
	}
	clear(r.buf)
	if got := rec.Headers[0].Key; got != "name" {
		t.Errorf("the header key changed with the buffer, to %q", got)
	}
}

func TestWhatAReaderKeepsIsBounded(t *testing.T) {
	var r Reader
	records := sample(3 * maxNames)
	for i := range records {
		records[i].Headers = []log.Header{{Key: fmt.Sprint(i)}}
	}
	records[0].Value = make([]byte, 2*maxIdleBytes)
	for _, records := range [][]log.Entry{records, sample(1), sample(1)} {
		checkRecords(t, &r, build(None, records...), records)
	}
	if cap(r.buf) > maxIdleBytes || len(r.names) > maxNames {
		t.Errorf("kept %d bytes and %d header keys", cap(r.buf), len(r.names))
	}
}
