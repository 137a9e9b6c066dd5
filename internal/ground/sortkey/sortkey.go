// Package sortkey rewrites msgpack and JSON keys as bytes that sort by value, field by
// field, and rewrites those as exactly the keys that they came from. It needs no Go type.
//
// A sort key is part of the stored format. It is one value, which begins with a tag:
//
//   - An integer's tag gives its sign and size, or is the integer itself.
//   - Text ends with a zero byte, and a zero within it is followed by 0xff.
//   - An array or a map has no length. Its elements follow, and then tagEnd, which sorts
//     before every value.
//
// Both formats can spell one value in several ways. A value that was not spelled in the
// usual way is followed by markSpelling and its spelling, and so still sorts by value.
// Bytes that are not in the format at all follow tagRaw, so every input has a sort key.
package sortkey

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
)

const (
	tagEnd   = 0x01
	tagNil   = 0x02
	tagFalse = 0x03
	tagTrue  = 0x04

	// The eight tags below tagSmall are for negative integers of 8 bytes down to 1, and the
	// eight from tagLarge on are for positive ones of 1 to 8.
	tagSmall = 0x10
	tagLarge = tagSmall + smallIntegers

	tagFloat32         = 0xa0
	tagFloat64         = 0xa1
	tagNegativeDecimal = 0xa2
	tagZeroDecimal     = 0xa3
	tagPositiveDecimal = 0xa4

	tagString    = 0xb0
	tagBinary    = 0xb1
	tagTime      = 0xb2
	tagExtension = 0xb3
	tagArray     = 0xc0
	tagMap       = 0xc1
	tagRaw       = 0xf0

	// A mark follows a value. Like the tags, it sorts below escapedZero.
	markUTC      = 0xfd
	markSpelling = 0xfe
	escapedZero  = 0xff

	smallIntegers = 128
)

var errMalformed = errors.New("a stored key is malformed")

func appendUint(dst []byte, n uint64) []byte {
	if n < smallIntegers {
		return append(dst, tagSmall+byte(n))
	}
	size := (bits.Len64(n) + 7) / 8
	return appendBigEndian(append(dst, byte(tagLarge-1+size)), n, size)
}

func appendInt(dst []byte, n int64) []byte {
	if n >= 0 {
		return appendUint(dst, uint64(n))
	}
	size := max(1, (bits.Len64(uint64(^n))+7)/8)
	return appendBigEndian(append(dst, byte(tagSmall-size)), uint64(n), size)
}

// appendBigEndian appends the low size bytes of n.
func appendBigEndian(dst []byte, n uint64, size int) []byte {
	return binary.BigEndian.AppendUint64(dst, n<<(64-8*size))[:len(dst)+size]
}

// shiftIn returns n with the bytes of b shifted in from the right.
func shiftIn(n uint64, b []byte) uint64 {
	for _, next := range b {
		n = n<<8 | uint64(next)
	}
	return n
}

func appendText(dst []byte, tag byte, text []byte) []byte {
	dst = append(dst, tag)
	for {
		zero := bytes.IndexByte(text, 0)
		if zero < 0 {
			return append(append(dst, text...), 0)
		}
		dst = append(append(dst, text[:zero]...), 0, escapedZero)
		text = text[zero+1:]
	}
}

func appendRaw(dst, src []byte) []byte { return append(append(dst, tagRaw), src...) }

// A reader takes a sort key apart. After a fault it has no more input, and returns zeros.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() {
	r.rest = nil
	r.failed = true
}

// finish returns what was made of the key, if all of it was read without a fault.
func (r *reader) finish(made []byte) ([]byte, error) {
	if r.failed || len(r.rest) > 0 {
		return nil, errMalformed
	}
	return made, nil
}

// peek returns the next byte, or zero, which is no tag, at the end.
func (r *reader) peek() byte {
	if len(r.rest) == 0 {
		return 0
	}
	return r.rest[0]
}

// skip passes over the next byte if it is b, which is not zero.
func (r *reader) skip(b byte) bool {
	if r.peek() != b {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) tag() byte {
	tag := r.peek()
	r.take(1)
	return tag
}

// more reports whether an array or a map has another element, and passes over its end if not.
func (r *reader) more() bool { return !r.failed && !r.skip(tagEnd) }

// integer reads what follows an integer's tag. A negative one is in two's complement.
func (r *reader) integer(tag byte) (n uint64, negative bool) {
	switch {
	case tag < tagSmall-8 || tag >= tagLarge+8:
		r.fail()
		return 0, false
	case tag < tagSmall:
		return shiftIn(^uint64(0), r.take(int(tagSmall-tag))), true
	case tag < tagLarge:
		return uint64(tag - tagSmall), false
	}
	return shiftIn(0, r.take(int(tag-tagLarge)+1)), false
}

// text undoes appendText, after the tag. The result may be a part of the key.
func (r *reader) text() []byte {
	var unescaped []byte
	for {
		zero := bytes.IndexByte(r.rest, 0)
		if zero < 0 {
			r.fail()
			return nil
		}
		piece := r.take(zero + 1)
		switch {
		case r.skip(escapedZero):
			unescaped = append(unescaped, piece...)
		case unescaped == nil:
			return piece[:zero]
		default:
			return append(unescaped, piece[:zero]...)
		}
	}
}

// respell replaces dst[start:] with the spelling that comes next, if one does.
func (r *reader) respell(dst []byte, start int) []byte {
	if r.skip(markSpelling) {
		return append(dst[:start], r.text()...)
	}
	return dst
}
