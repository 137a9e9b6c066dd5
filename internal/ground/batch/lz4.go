package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/pierrec/lz4/v4"
)

const (
	lz4Magic       = "\x04\x22\x4d\x18"
	lz4HeaderBytes = len(lz4Magic) + 3 // with the flags, the size of blocks, and a checksum of both
	lz4StoredBit   = 1 << 31           // in a block's size: the block is not compressed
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

type lz4Encoder struct {
	w   *lz4.Writer
	out sink
}

type lz4Decoder struct {
	r  *lz4.Reader
	in source
}

var (
	lz4Encoders sync.Pool // *lz4Encoder
	lz4Decoders = sync.Pool{New: func() any { return &lz4Decoder{r: lz4.NewReader(nil)} }}
)

// compressLZ4 writes a frame as Kafka does: independent blocks of 64 KiB, without checksums.
func compressLZ4(dst, src []byte) ([]byte, error) {
	e, ok := lz4Encoders.Get().(*lz4Encoder)
	if !ok {
		e = &lz4Encoder{w: lz4.NewWriter(nil)}
		if err := e.w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)); err != nil {
			return dst, err
		}
	}
	defer lz4Encoders.Put(e)
	e.w.Reset(&e.out)
	return e.out.compress(dst, src, e.w)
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
	return d.in.decompress(buf, d.r)
}

// isOneLZ4Frame reports whether src has the framing of one standard frame of
// independent blocks, which is all that Kafka reads. The library would go on to
// legacy frames, where it recurses once for each repeat of the magic and can
// exhaust the stack. It fails TestLegacyLZ4IsRefused and TestLinkedLZ4BlocksAreRefused.
func isOneLZ4Frame(src []byte) bool {
	if len(src) < lz4HeaderBytes || !bytes.HasPrefix(src, []byte(lz4Magic)) {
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
	at := int64(lz4HeaderBytes) + optional(lz4ContentSizeFlag, 8)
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
