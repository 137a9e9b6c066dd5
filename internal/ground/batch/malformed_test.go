package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// forge puts a valid header, CRC included, before any body.
func forge(c Compression, count int, body []byte) Batch {
	b := append(build(None), body...)
	b.putAttributes(uint16(c))
	b.putInt32(atLastOffsetDelta, int32(max(count-1, 0)))
	b.putInt32(atCount, int32(count))
	b.setLengthAndCRC()
	return b
}

// rawRecord encodes numbers as the fields of one record, from its time delta on.
func rawRecord(fields ...int64) []byte {
	body := []byte{0}
	for _, f := range fields {
		body = binary.AppendVarint(body, f)
	}
	return append(binary.AppendVarint(nil, fieldLen(body)), body...)
}

func TestParseRefusesBadHeaders(t *testing.T) {
	for name, damage := range map[string]func(Batch){
		"old magic":               func(b Batch) { b[atMagic] = 1 },
		"unknown compression":     func(b Batch) { b.putAttributes(5) },
		"negative base":           func(b Batch) { b.SetBaseOffset(-1) },
		"offsets overflow":        func(b Batch) { b.SetBaseOffset(math.MaxInt64 - 1) },
		"negative span":           func(b Batch) { b.putInt32(atLastOffsetDelta, -1); b.putInt32(atCount, 0) },
		"negative count":          func(b Batch) { b.putInt32(atCount, -1) },
		"more records than slots": func(b Batch) { b.putInt32(atCount, 4) },
		"more records than bytes": func(b Batch) { b.putInt32(atLastOffsetDelta, 999); b.putInt32(atCount, 999) },
	} {
		b := build(None, sample(3)...)
		damage(b)
		b.setLengthAndCRC()
		if _, err := Parse(b); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestParseNoticesDamage(t *testing.T) {
	b := build(None, sample(3)...)
	for i := range b {
		if _, err := Parse(b[:i]); !errors.Is(err, ErrMalformed) {
			t.Errorf("cut to %d bytes: %v", i, err)
		}
		// The base offset and the leader epoch are the format's unprotected fields.
		protected := i >= atMagic || i >= atLength && i < atLeaderEpoch
		b[i] ^= 0x10
		if _, err := Parse(b); errors.Is(err, ErrMalformed) != protected {
			t.Errorf("byte %d flipped: %v", i, err)
		}
		b[i] ^= 0x10
	}
	if _, err := Parse(append(b, 0)); !errors.Is(err, ErrMalformed) {
		t.Errorf("with a trailing byte: %v", err)
	}
}

func TestReaderRefusesBadRecords(t *testing.T) {
	good := rawRecord(0, 0, -1, -1, 0)
	one := func(fields ...int64) Batch { return forge(None, 1, rawRecord(fields...)) }
	var r Reader
	for name, b := range map[string]Batch{
		"no header":           nil,
		"null record":         forge(None, 1, bytes.Repeat(binary.AppendVarint(nil, -1), 7)),
		"empty record":        forge(None, 1, make([]byte, 7)),
		"endless varint":      forge(None, 1, bytes.Repeat([]byte{0xff}, 20)),
		"missing record":      forge(None, 2, build(None, sample(1)...)[HeaderSize:]),
		"uncounted record":    forge(None, 1, slices.Concat(good, good)),
		"repeated offset":     forge(None, 2, slices.Concat(good, good)),
		"compressed too few":  forge(Snappy, 9, xerial(good)),
		"negative offset":     one(0, -1, -1, -1, 0),
		"offset past the end": one(0, 1, -1, -1, 0),
		"key of length -2":    one(0, 0, -2, -1, 0),
		"huge value":          one(0, 0, -1, math.MaxInt64, 0),
		"negative headers":    one(0, 0, -1, -1, -1),
		"absent headers":      one(0, 0, -1, -1, 1000),
		"null header key":     one(0, 0, -1, -1, 1, -1, -1),
		"long header value":   one(0, 0, -1, -1, 1, 0, 5),
		"spare field":         one(0, 0, -1, -1, 0, 0),
		"too many headers":    build(None, log.Entry{Headers: make([]log.Header, MaxHeaders+1)}),
	} {
		if _, err := readAll(&r, b); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
		if r.Next(new(log.Entry)) || !errors.Is(r.Err(), ErrMalformed) {
			t.Errorf("%s: the error did not last: %v", name, r.Err())
		}
		checkRecords(t, &r, forge(None, 1, good), []log.Entry{{}})
	}
}

func TestTruncatedCompression(t *testing.T) {
	records := sample(20)
	var r Reader
	for _, c := range compressions {
		b := build(c, records...)
		for end := HeaderSize; end < len(b); end++ {
			if _, err := readAll(&r, forge(c, len(records), b[HeaderSize:end])); !errors.Is(err, ErrMalformed) {
				t.Errorf("%v cut to %d of %d bytes: %v", c, end, len(b), err)
			}
		}
		checkRecords(t, &r, b, records) // The pooled decoder has recovered.
	}
}

// FuzzCompression takes its input both as records and as a compressed body.
func FuzzCompression(f *testing.F) {
	records := []byte(build(None, sample(5)...)[HeaderSize:])
	for c := Gzip; c <= Zstd; c++ {
		body, err := c.compress(nil, records)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(c-Gzip), body)
	}
	f.Add(uint8(Snappy-Gzip), xerial(records))
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		c := Gzip + Compression(kind%4)
		if out, _ := c.decompress(nil, data); len(out) > MaxBytes {
			t.Errorf("%v gave %d bytes", c, len(out))
		}
		body, err := c.compress(nil, data)
		expect.OK(t, err)
		if out, err := c.decompress(nil, body); err != nil || !bytes.Equal(out, data) {
			t.Errorf("%v gave back %q: %v", c, out, err)
		}
	})
}

// FuzzRead checks that any bytes either fail cleanly or survive a round trip.
func FuzzRead(f *testing.F) {
	for _, c := range recordedBatches(f) {
		f.Add([]byte(c.Hex))
	}
	for _, c := range compressions {
		f.Add([]byte(build(c, sample(5)...)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, err := Cut(data); err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatalf("Cut: %v", err)
		}
		if len(data) < HeaderSize {
			return
		}
		// Mend the length and the CRC, or no mutation would get any further.
		b := Batch(bytes.Clone(data))
		b.setLengthAndCRC()
		records, err := readAll(new(Reader), b)
		if err != nil {
			if !errors.Is(err, ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		if _, err := Parse(b); err != nil || len(records) != b.Count() {
			t.Fatalf("read %d of %d records; Parse: %v", len(records), b.Count(), err)
		}
		checkRecords(t, new(Reader), build(b.Compression(), records...), records)
		if rest := records[len(records)/2:]; len(rest) > 0 {
			recoded, err := new(Reader).Recode(nil, b, rest[0].Offset, None)
			expect.OK(t, err)
			checkRecords(t, new(Reader), recoded, rest)
		}
	})
}
