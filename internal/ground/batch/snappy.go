package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"
)

// Kafka's Java client frames snappy as the xerial library does: a header of a
// magic string and two versions, then blocks, each after its 32-bit size. Most
// other clients write one raw block, and all read both.
//
// The library's package xerial refuses concatenated streams, and allocates whatever a block
// claims. It fails TestReadsOtherClientsFraming and TestClaimedSizesAreNotAllocated.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = len(xerialMagic) + 8
)

// maxSnappyRatio bounds what a block can claim to hold: snappy's densest
// element turns 3 bytes into 64.
const maxSnappyRatio = 22

var (
	errXerialFraming = errors.New("truncated xerial framing")
	errSnappyLength  = errors.New("a block claims more bytes than it can hold")
)

// compressSnappy writes one raw block.
func compressSnappy(dst, src []byte) ([]byte, error) {
	bound := s2.MaxEncodedLen(len(src))
	if bound < 0 {
		return dst, errTooLarge
	}
	dst = slices.Grow(dst, bound)
	block := s2.EncodeSnappy(dst[len(dst):cap(dst)], src)
	return dst[:len(dst)+len(block)], nil
}

func decompressSnappy(buf, src []byte) ([]byte, error) {
	// No raw block starts like the magic, which would be a copy from nothing.
	if !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return appendSnappyBlock(buf, src)
	}
	for len(src) > 0 {
		// Streams may be concatenated, so a header can come again.
		if len(src) >= xerialHeaderSize && bytes.HasPrefix(src, []byte(xerialMagic)) {
			src = src[xerialHeaderSize:]
			continue
		}
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return nil, errXerialFraming
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		var err error
		buf, err = appendSnappyBlock(buf, src[4:end])
		if err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return buf, nil
}

func appendSnappyBlock(buf, block []byte) ([]byte, error) {
	n, err := s2.DecodedLen(block)
	switch {
	case err != nil:
		return nil, err
	case n > MaxBytes-len(buf):
		return nil, errTooLarge
	case n/maxSnappyRatio > len(block):
		return nil, errSnappyLength
	}
	start := len(buf)
	buf = slices.Grow(buf, n)[:start+n]
	if _, err := s2.Decode(buf[start:], block); err != nil {
		return nil, err
	}
	return buf, nil
}
