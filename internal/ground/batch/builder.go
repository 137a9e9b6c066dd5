package batch

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/streambed/streambed/log"
)

// minCompressBytes is the size of records below which compression's fixed costs
// outweigh what it could save.
const minCompressBytes = 128

// Builder encodes records into a batch. The zero value is ready to use. It is
// not safe for concurrent use.
type Builder struct {
	records                []byte // encoded, not compressed
	count                  int
	baseOffset, lastOffset int64
	baseTime, maxTime      int64
}

// Add appends a copy of r. The first record's offset becomes the base offset.
//
// The caller sees to it that offsets increase (gaps are allowed) and differ by no
// more than an int32, and keeps to [MaxBytes] and [MaxHeaders]. Otherwise the
// batch cannot be read.
func (b *Builder) Add(r *log.Entry) {
	if b.count == 0 {
		b.baseOffset = r.Offset
		b.baseTime = r.Time
		b.maxTime = r.Time
	}
	b.count++
	b.lastOffset = r.Offset
	b.maxTime = max(b.maxTime, r.Time)

	// The length comes first and varies in width, so it is worked out beforehand.
	timeDelta := r.Time - b.baseTime
	offsetDelta := r.Offset - b.baseOffset
	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		fieldSize(len(r.Key)) + fieldSize(len(r.Value)) + varintSize(int64(len(r.Headers)))
	for _, h := range r.Headers {
		size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}

	buf := b.records
	if need := binary.MaxVarintLen32 + size; need > cap(buf)-len(buf) {
		buf = slices.Grow(buf, max(need, len(buf))) // Doubling copies less than append's quarter steps.
	}
	buf = binary.AppendVarint(buf, int64(size))
	buf = append(buf, 0) // the unused byte
	buf = binary.AppendVarint(buf, timeDelta)
	buf = binary.AppendVarint(buf, offsetDelta)
	buf = binary.AppendVarint(buf, fieldLen(r.Key))
	buf = append(buf, r.Key...)
	buf = binary.AppendVarint(buf, fieldLen(r.Value))
	buf = append(buf, r.Value...)
	buf = binary.AppendVarint(buf, int64(len(r.Headers)))
	for _, h := range r.Headers {
		buf = binary.AppendVarint(buf, int64(len(h.Key)))
		buf = append(buf, h.Key...)
		buf = binary.AppendVarint(buf, fieldLen(h.Value))
		buf = append(buf, h.Value...)
	}
	b.records = buf
}

// Len returns the number of records added.
func (b *Builder) Len() int { return b.count }

// Size returns the uncompressed size of the records added: what [MaxBytes]
// bounds. The finished batch is at most [HeaderSize] bytes larger.
func (b *Builder) Size() int { return len(b.records) }

// Reset forgets the records and keeps the buffer.
func (b *Builder) Reset() { *b = Builder{records: b.records[:0]} }

// Finish builds the batch in dst[:0], growing it as needed, and leaves the
// Builder as it is. All of dst's capacity may be overwritten. The result never
// aliases the Builder.
//
// The records are stored uncompressed if they are tiny or c does not shrink
// them. The batch has no producer id and no leader epoch. With no records, it
// covers the single offset 0.
func (b *Builder) Finish(dst []byte, c Compression) Batch {
	if len(b.records) < minCompressBytes {
		c = None
	}
	batch, c := withRecords(dst, b.records, c)
	if c != None && len(batch)-HeaderSize >= len(b.records) {
		batch, c = withRecords(batch, b.records, None)
	}
	return b.withHeader(batch, c)
}

// FinishAs is like [Builder.Finish], but compresses with c even if that saves nothing.
func (b *Builder) FinishAs(dst []byte, c Compression) Batch {
	return b.withHeader(withRecords(dst, b.records, c))
}

// withRecords returns, in dst[:0], room for a header and then records. They are compressed
// with the compression that it returns, which is c unless that fails.
func withRecords(dst, records []byte, c Compression) (Batch, Compression) {
	out := slices.Grow(dst[:0], HeaderSize+len(records))[:HeaderSize]
	if c != None {
		if compressed, err := c.compress(out, records); err == nil {
			return compressed, c
		}
	}
	return append(out, records...), None
}

func (b *Builder) withHeader(batch Batch, c Compression) Batch {
	batch.putInt64(atBaseOffset, b.baseOffset)
	batch.putInt32(atLeaderEpoch, -1)
	batch[atMagic] = magic
	batch.putAttributes(uint16(c))
	batch.putInt32(atLastOffsetDelta, int32(b.lastOffset-b.baseOffset))
	batch.putInt64(atBaseTime, b.baseTime)
	batch.putInt64(atMaxTime, b.maxTime)
	copy(batch[atProducerID:atCount], noProducer)
	batch.putInt32(atCount, int32(b.count))
	batch.setLengthAndCRC()
	return batch
}

// noProducer is -1 as the producer id, the producer epoch and the base sequence.
const noProducer = "\xff\xff\xff\xff\xff\xff\xff\xff" + "\xff\xff" + "\xff\xff\xff\xff"

// fieldLen returns the length that is written for a field, which is -1 for null.
func fieldLen(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}

// fieldSize returns the size of n bytes with their length. A null field is as
// long as an empty one.
func fieldSize(n int) int { return varintSize(int64(n)) + n }

func varintSize(v int64) int {
	zigzag := uint64(v<<1 ^ v>>63)
	// Nearly all are this small, and counting bits is slow on some processors.
	switch {
	case zigzag < 1<<7:
		return 1
	case zigzag < 1<<14:
		return 2
	}
	return int(uint(bits.Len64(zigzag)+6) / 7)
}
