package sortkey

import (
	"bytes"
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
		spelling, usual = src[:header], msgwire.AppendHeader(room[:0], kind, length)
		dst, rest = appendElements(dst, kind, length, src[header:])
	case msgwire.String, msgwire.Binary:
		spelling, usual = src[:header], msgwire.AppendHeader(room[:0], kind, length)
		tag := byte(tagString)
		if kind == msgwire.Binary {
			tag = tagBinary
		}
		dst, rest = appendText(dst, tag, src[header:header+length]), src[header+length:]
	case msgwire.Integer:
		spelling, rest = src[:header+length], src[header+length:]
		n, large, _ := msgwire.ReadInteger(spelling)
		usual = spellInteger(room[:0], uint64(n), n < 0 && !large)
		if large {
			dst = appendUint(dst, uint64(n))
		} else {
			dst = appendInt(dst, n)
		}
	case msgwire.Extension:
		spelling, rest = src[:header+length], src[header+length:]
		seconds, nanos, ok := timeOf(src[header-1], spelling[header:])
		if !ok {
			return appendText(dst, tagExtension, spelling), rest
		}
		usual = msgwire.AppendTimestamp(room[:0], seconds, nanos)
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

// spellInteger appends the usual spelling. That of any value is its shortest, which is what package codec writes.
func spellInteger(dst []byte, n uint64, negative bool) []byte {
	if negative {
		return msgwire.AppendInt(dst, int64(n))
	}
	return msgwire.AppendUint(dst, n)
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
		return r.respell(msgwire.AppendTimestamp(dst, seconds, nanos), start)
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
	dst = r.respell(msgwire.AppendHeader(dst, kind, len(text)), start)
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
	header := r.respell(msgwire.AppendHeader(room[:0], kind, n), 0)
	return slices.Replace(dst, start, start+1, header...)
}
