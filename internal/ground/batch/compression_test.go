package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// lz4FrameHeader is the one that Kafka writes.
const lz4FrameHeader = lz4Magic + "\x60\x40" + "\x82"

func TestLZ4FramesBeginAsKafkas(t *testing.T) {
	for range 2 { // The second has an encoder from the pool.
		expect.Equal(t, string(build(LZ4, sample(9)...)[HeaderSize:][:lz4HeaderBytes]), lz4FrameHeader)
	}
}

func noise(n int) []byte {
	rng := rand.New(rand.NewPCG(1, 2))
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

func TestCompressesOnlyWhenItPays(t *testing.T) {
	for _, c := range compressions {
		for name, test := range map[string]struct {
			records []log.Entry
			want    Compression
		}{
			"repetitive": {sample(100), c},
			"mixed":      {[]log.Entry{{Key: noise(200 << 10), Value: make([]byte, 2<<20)}}, c},
			"tiny":       {[]log.Entry{{Value: make([]byte, 100)}}, None},
			"random":     {[]log.Entry{{Value: noise(100 << 10)}}, None},
		} {
			b := build(c, test.records...)
			if b.Compression() != test.want {
				t.Errorf("%v, %s: stored as %v", c, name, b.Compression())
			}
			checkRecords(t, new(Reader), b, test.records)
		}
	}
	if got := build(Zstd+1, sample(100)...).Compression(); got != None {
		t.Errorf("an unknown compression was stored as %v", got)
	}
}

func xerial(blocks ...[]byte) []byte {
	out := []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01")
	for _, block := range blocks {
		block = s2.EncodeSnappy(nil, block)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

func TestReadsOtherClientsFraming(t *testing.T) {
	records := sample(50)
	for i := range records {
		records[i].Time = 0 // as in a forged header
	}
	plain := build(None, records...)[HeaderSize:]

	streams := slices.Concat(xerial(plain[:10], plain[10:99]), xerial(plain[99:]))
	checkRecords(t, new(Reader), forge(Snappy, len(records), streams), records)

	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	err := w.Apply(lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(plain))))
	if _, writeErr := w.Write(plain); errors.Join(err, writeErr, w.Close()) != nil {
		t.Fatal("cannot write the frame")
	}
	checkRecords(t, new(Reader), forge(LZ4, len(records), frame.Bytes()), records)
}

// A batch may be stored as it came, and Java's consumer could never get past this one.
func TestLinkedLZ4BlocksAreRefused(t *testing.T) {
	const linked = lz4Magic + "\x40\x40" + "\xc0"
	blocks := build(LZ4, sample(9)...)[HeaderSize+len(lz4FrameHeader):]
	if _, err := LZ4.decompress(nil, append([]byte(linked), blocks...)); !errors.Is(err, errLZ4Framing) {
		t.Errorf("got %v", err)
	}
}

func TestLegacyLZ4IsRefused(t *testing.T) {
	legacy := bytes.Repeat([]byte("\x02\x21\x4c\x18"), 100)
	frame := build(LZ4, sample(9)...)[HeaderSize:]
	for _, body := range [][]byte{legacy, slices.Concat(frame, legacy)} {
		if _, err := LZ4.decompress(nil, body); !errors.Is(err, errLZ4Framing) {
			t.Errorf("%x: %v", body[:4], err)
		}
	}
}

func TestMaxBytesIsExact(t *testing.T) {
	if testing.Short() {
		t.Skip("compresses 64 MiB many times")
	}
	const framing = 13 // two 4-byte lengths and five 1-byte fields
	value := make([]byte, MaxBytes-framing+1)
	var (
		builder Builder
		r       Reader
		rec     log.Entry
		b       Batch
	)
	for _, value := range [][]byte{value[1:], value} {
		builder.Reset()
		builder.Add(&log.Entry{Value: value})
		for _, c := range compressions {
			b = builder.Finish(b, c)
			err := r.Reset(b)
			switch builder.Size() {
			case MaxBytes:
				if err != nil || !r.Next(&rec) || !bytes.Equal(rec.Value, value) {
					t.Errorf("%v at the limit: %v", c, r.Err())
				}
			case MaxBytes + 1:
				if !errors.Is(err, ErrMalformed) {
					t.Errorf("%v over the limit: %v", c, err)
				}
			default:
				t.Fatalf("built %d bytes", builder.Size())
			}
		}
	}
}

func TestClaimedSizesAreNotAllocated(t *testing.T) {
	const zstdFrame = "\x28\xb5\x2f\xfd\xa0" // one segment, with a 4-byte size
	const zstdEmptyBlock = "\x01\x00\x00"
	for name, b := range map[string]Batch{
		"snappy, over the limit":   forge(Snappy, 1, binary.AppendUvarint(nil, 1<<30)),
		"snappy, within the limit": forge(Snappy, 1, binary.AppendUvarint(nil, MaxBytes)),
		"xerial block":             forge(Snappy, 1, append(xerial(), 0xff, 0xff, 0xff, 0xff)),
		"lz4 block":                forge(LZ4, 1, []byte(lz4FrameHeader+"\xff\xff\xff\x7f")),
		"zstd, over the limit":     forge(Zstd, 1, []byte(zstdFrame+"\x00\x00\x00\x40"+zstdEmptyBlock)),
		"zstd, within the limit":   forge(Zstd, 1, []byte(zstdFrame+"\x00\x00\x00\x03"+zstdEmptyBlock)),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := new(Reader).Reset(b)
		runtime.ReadMemStats(&after)
		if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 || !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: allocated %d bytes; error %v", name, n, err)
		}
	}
}

// A failure here is a fatal error of the runtime, or a bubble that does not end.
func TestPoolsCrossBubbles(t *testing.T) {
	records := sample(2000) // several blocks in every format
	work := func(t *testing.T) {
		var wg sync.WaitGroup
		for _, c := range compressions {
			for range 2 {
				wg.Go(func() { checkRecords(t, new(Reader), build(c, records...), records) })
			}
		}
		wg.Wait()
	}
	// Two collections empty every pool, so the first bubble makes its own.
	runtime.GC()
	runtime.GC()
	for range 2 {
		synctest.Test(t, work)
		synctest.Test(t, work)
		work(t)
	}
	stacks := make([]byte, 1<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	for _, library := range []string{"github.com/klauspost", "github.com/pierrec"} {
		if strings.Contains(string(stacks), "created by "+library) {
			t.Errorf("a goroutine of %s is left:\n%s", library, stacks)
		}
	}
}
