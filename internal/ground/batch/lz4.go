package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/pierrec/lz4/v4"
)

const (
	lz4Magic = "\x04\x22\x4d\x18"

	// lz4FrameHeader is the one that Kafka writes: the magic, independent blocks
	// (its Java client reads no others) without checksums, 64 KiB to a block,
	// and a checksum of those two settings.
	lz4FrameHeader = lz4Magic + "\x60\x40" + "\x82"
	lz4BlockBytes  = 64 << 10
	lz4StoredBit   = 1 << 31 // in a block's size: the block is not compressed
)

// The flags of a frame that add fields to it.
const (
	lz4ContentChecksumFlag = 0x04
	lz4ContentSizeFlag     = 0x08
	lz4BlockChecksumFlag   = 0x10
	lz4DictionaryFlag      = 0x01
)

// lz4IndependentFlag says that no block refers to an earlier one.
const lz4IndependentFlag = 0x20

var errLZ4Framing = errors.New("not exactly one standard frame of independent blocks")

type lz4Decoder struct {
	r  *lz4.Reader
	in bytes.Reader
}

var (
	lz4Encoders = sync.Pool{New: func() any { return new(lz4.Compressor) }}
	lz4Decoders = sync.Pool{New: func() any { return &lz4Decoder{r: lz4.NewReader(nil)} }}
)

// compressLZ4 does its own framing, so that blocks go straight into dst.
func compressLZ4(dst, src []byte) ([]byte, error) {
	c := lz4Encoders.Get().(*lz4.Compressor)
	defer lz4Encoders.Put(c)
	dst = append(dst, lz4FrameHeader...)
	for block := range slices.Chunk(src, lz4BlockBytes) {
		bound := lz4.CompressBlockBound(len(block))
		dst = slices.Grow(dst, 4+bound)
		room := dst[len(dst)+4 : len(dst)+4+bound]
		n, err := c.CompressBlock(block, room)
		if err != nil {
			return dst, err
		}
		size := uint32(n)
		if n == 0 || n >= len(block) {
			n = copy(room, block)
			size = uint32(n) | lz4StoredBit
		}
		dst = binary.LittleEndian.AppendUint32(dst, size)
		dst = dst[:len(dst)+n]
	}
	return binary.LittleEndian.AppendUint32(dst, 0), nil
}

func decompressLZ4(buf, src []byte) ([]byte, error) {
	if !isOneLZ4Frame(src) {
		return nil, errLZ4Framing
	}
	d := lz4Decoders.Get().(*lz4Decoder)
	defer lz4Decoders.Put(d)
	d.in.Reset(src)
	defer d.in.Reset(nil)
	d.r.Reset(&d.in)
	return drain(buf, d.r)
}

// isOneLZ4Frame reports whether src has the outline of one standard frame of
// independent blocks, which is all that Kafka reads. The library would go on to
// legacy frames, where it recurses once for each repeat of the magic and can
// exhaust the stack.
func isOneLZ4Frame(src []byte) bool {
	if len(src) < len(lz4FrameHeader) || !bytes.HasPrefix(src, []byte(lz4Magic)) {
		return false
	}
	flags := src[len(lz4Magic)]
	optional := func(flag byte, size int64) int64 {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	if flags&lz4DictionaryFlag != 0 || flags&lz4IndependentFlag == 0 {
		return false
	}
	at := int64(len(lz4FrameHeader)) + optional(lz4ContentSizeFlag, 8)
	end := int64(len(src))
	for at+4 <= end {
		size := binary.LittleEndian.Uint32(src[at:])
		at += 4
		if size == 0 {
			return at+optional(lz4ContentChecksumFlag, 4) == end
		}
		at += int64(size&^lz4StoredBit) + optional(lz4BlockChecksumFlag, 4)
	}
	return false
}
