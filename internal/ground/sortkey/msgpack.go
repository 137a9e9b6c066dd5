package sortkey

import (
	"bytes"
	"math"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

const (
	// timeExtension is the number of msgpack's timestamp, -1.
	timeExtension = 0xff
	// maxSpelling is the size of the longest usual spelling, which is a time's.
	maxSpelling = 15
)

// FromMsgpack appends the sort key of src, which must not lie in dst's spare room.
func FromMsgpack(dst, src []byte) []byte {
	if msgwire.Check(src, 0) != nil {
		return appendRaw(dst, src)
	}
	dst, _ = appendMsgpack(dst, src)
	return dst
}

// appendMsgpack rewrites the value that src begins with, and returns what follows it. The
// spelling of a string, an array or a map is only its header.
func appendMsgpack(dst, src []byte) (_, rest []byte) {
	kind, header, length := msgwire.Header(src)
	var room [maxSpelling]byte
	var spelling, usual []byte
	switch kind {
	case msgwire.Array, msgwire.Map:
		spelling, usual = src[:header], spellLength(room[:0], kind, length)
		dst, rest = appendElements(dst, kind, length, src[header:])
	case msgwire.String, msgwire.Binary:
		spelling, usual = src[:header], spellLength(room[:0], kind, length)
		tag := byte(tagString)
		if kind == msgwire.Binary {
			tag = tagBinary
		}
		dst, rest = appendText(dst, tag, src[header:header+length]), src[header+length:]
	case msgwire.Integer:
		spelling, rest = src[:header+length], src[header+length:]
		n, negative := integerOf(spelling)
		usual = spellInteger(room[:0], n, negative)
		if negative {
			dst = appendInt(dst, int64(n))
		} else {
			dst = appendUint(dst, n)
		}
	case msgwire.Extension:
		spelling, rest = src[:header+length], src[header+length:]
		seconds, nanos, ok := timeOf(src[header-1], spelling[header:])
		if !ok {
			return appendText(dst, tagExtension, spelling), rest
		}
		usual = spellTime(room[:0], seconds, nanos)
		dst = appendUint(appendInt(append(dst, tagTime), int64(seconds)), nanos)
	default:
		return appendFixed(dst, src[0], src[header:header+length]), src[header+length:]
	}
	if !bytes.Equal(spelling, usual) {
		dst = appendText(dst, markSpelling, spelling)
	}
	return dst, rest
}

func appendElements(dst []byte, kind msgwire.Kind, n int, src []byte) (_, rest []byte) {
	tag := byte(tagArray)
	if kind == msgwire.Map {
		tag = tagMap
		n *= 2
	}
	dst = append(dst, tag)
	for range n {
		dst, src = appendMsgpack(dst, src)
	}
	return append(dst, tagEnd), src
}

// appendFixed rewrites nil, a bool or a float, each of which has one spelling.
func appendFixed(dst []byte, code byte, body []byte) []byte {
	switch code {
	case msgpcode.Nil:
		return append(dst, tagNil)
	case msgpcode.False:
		return append(dst, tagFalse)
	case msgpcode.True:
		return append(dst, tagTrue)
	case msgpcode.Float:
		dst = append(dst, tagFloat32)
	default:
		dst = append(dst, tagFloat64)
	}
	return appendFlipped(dst, body, body[0]&0x80 != 0)
}

// appendFlipped appends a float with all its bits inverted if it is negative, and else its sign.
func appendFlipped(dst, float []byte, negative bool) []byte {
	start := len(dst)
	dst = append(dst, float...)
	if negative {
		invert(dst[start:])
	} else {
		dst[start] ^= 0x80
	}
	return dst
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}

// integerOf returns the value of an integer. A negative one is in two's complement.
func integerOf(spelling []byte) (n uint64, negative bool) {
	code, body := spelling[0], spelling[1:]
	switch {
	case len(body) == 0:
		return uint64(int8(code)), code >= msgpcode.NegFixedNumLow
	case code >= msgpcode.Int8 && body[0]&0x80 != 0:
		return shiftIn(math.MaxUint64, body), true
	}
	return shiftIn(0, body), false
}

// timeOf returns the time that an extension holds, if it is a timestamp.
func timeOf(number byte, body []byte) (seconds, nanos uint64, ok bool) {
	switch {
	case number != timeExtension:
	case len(body) == 4, len(body) == 8:
		both := shiftIn(0, body)
		return both & (1<<34 - 1), both >> 34, true
	case len(body) == 12:
		return shiftIn(0, body[4:]), shiftIn(0, body[:4]), true
	}
	return 0, 0, false
}

// The usual spelling of a value is its shortest, which is what package codec writes.

func spellInteger(dst []byte, n uint64, negative bool) []byte {
	if negative && int64(n) >= -32 || n <= math.MaxInt8 {
		return append(dst, byte(n))
	}
	code, magnitude := msgpcode.Uint8, n
	if negative {
		code, magnitude = msgpcode.Int8, ^n<<1 // one bit is the sign's
	}
	size := 1
	for size < 8 && magnitude>>(8*size) != 0 {
		size *= 2
		code++
	}
	return appendBigEndian(append(dst, code), n, size)
}

func spellLength(dst []byte, kind msgwire.Kind, n int) []byte {
	var code16 byte // the codes for lengths of 8 and 32 bits are beside it
	switch {
	case kind == msgwire.String && n < 32:
		return append(dst, msgpcode.FixedStrLow|byte(n))
	case kind == msgwire.Array && n < 16:
		return append(dst, msgpcode.FixedArrayLow|byte(n))
	case kind == msgwire.Map && n < 16:
		return append(dst, msgpcode.FixedMapLow|byte(n))
	case kind == msgwire.String:
		code16 = msgpcode.Str16
	case kind == msgwire.Binary:
		code16 = msgpcode.Bin16
	case kind == msgwire.Array:
		code16 = msgpcode.Array16
	default:
		code16 = msgpcode.Map16
	}
	switch {
	case n <= math.MaxUint8 && (kind == msgwire.String || kind == msgwire.Binary):
		return append(dst, code16-1, byte(n))
	case n <= math.MaxUint16:
		return appendBigEndian(append(dst, code16), uint64(n), 2)
	}
	return appendBigEndian(append(dst, code16+1), uint64(n), 4)
}

func spellTime(dst []byte, seconds, nanos uint64) []byte {
	switch {
	case seconds>>32 == 0 && nanos == 0:
		return appendBigEndian(append(dst, msgpcode.FixExt4, timeExtension), seconds, 4)
	case seconds>>34 == 0:
		return appendBigEndian(append(dst, msgpcode.FixExt8, timeExtension), nanos<<34|seconds, 8)
	}
	dst = appendBigEndian(append(dst, msgpcode.Ext8, 12, timeExtension), nanos, 4)
	return appendBigEndian(dst, seconds, 8)
}

// ToMsgpack undoes [FromMsgpack], and appends the result to dst.
func ToMsgpack(dst, key []byte) ([]byte, error) {
	r := reader{rest: key}
	if r.skip(tagRaw) {
		return append(dst, r.rest...), nil
	}
	return r.finish(r.msgpack(dst, 0))
}

// msgpack appends the next value, which lies inside depth arrays and maps.
func (r *reader) msgpack(dst []byte, depth int) []byte {
	start := len(dst)
	switch tag := r.tag(); tag {
	case tagNil:
		return append(dst, msgpcode.Nil)
	case tagFalse:
		return append(dst, msgpcode.False)
	case tagTrue:
		return append(dst, msgpcode.True)
	case tagFloat32:
		return r.float(append(dst, msgpcode.Float), 4)
	case tagFloat64:
		return r.float(append(dst, msgpcode.Double), 8)
	case tagExtension:
		return append(dst, r.text()...)
	case tagString:
		return r.content(dst, msgwire.String)
	case tagBinary:
		return r.content(dst, msgwire.Binary)
	case tagArray:
		return r.elements(dst, msgwire.Array, depth)
	case tagMap:
		return r.elements(dst, msgwire.Map, depth)
	case tagTime:
		seconds, _ := r.integer(r.tag())
		nanos, _ := r.integer(r.tag())
		return r.respell(spellTime(dst, seconds, nanos), start)
	default:
		n, negative := r.integer(tag)
		return r.respell(spellInteger(dst, n, negative), start)
	}
}

func (r *reader) float(dst []byte, size int) []byte {
	flipped := r.take(size)
	if r.failed {
		return dst
	}
	return appendFlipped(dst, flipped, flipped[0]&0x80 == 0)
}

func (r *reader) content(dst []byte, kind msgwire.Kind) []byte {
	text := r.text()
	start := len(dst)
	dst = r.respell(spellLength(dst, kind, len(text)), start)
	return append(dst, text...)
}

func (r *reader) elements(dst []byte, kind msgwire.Kind, depth int) []byte {
	if depth >= msgwire.MaxDepth {
		r.fail()
	}
	start := len(dst)
	dst = append(dst, 0) // most headers are one byte
	n := 0
	for ; r.more(); n++ {
		dst = r.msgpack(dst, depth+1)
	}
	if kind == msgwire.Map {
		n /= 2
	}
	var room [maxSpelling]byte
	header := r.respell(spellLength(room[:0], kind, n), 0)
	return slices.Replace(dst, start, start+1, header...)
}
