package render

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxDepth is the nesting that package codec writes.
const maxDepth = 1000

// A transcoder writes msgpack as JSON, in the order stored. It allocates nothing
// for a length that the input claims, so its output is a small multiple of its input.
type transcoder struct {
	src  []byte
	rest *bytes.Reader // dec reads it without buffering, so the two can take turns
	dec  *msgpack.Decoder
	out  []byte
	// inKey is set inside a map's key that is not a string.
	inKey bool
}

func msgpackToJSON(data []byte) (text []byte, ok bool) {
	t := transcoder{src: data, rest: bytes.NewReader(data), out: make([]byte, 0, len(data)+len(data)/2)}
	t.dec = msgpack.NewDecoder(t.rest)
	ok = t.value(0) && t.rest.Len() == 0
	return t.out, ok
}

// value transcodes one value that is inside depth others, and reports whether it could.
func (t *transcoder) value(depth int) bool {
	code, err := t.dec.PeekCode()
	switch {
	case err != nil:
		return false
	case msgpcode.IsString(code), msgpcode.IsBin(code):
		b, ok := t.take(t.dec.DecodeBytesLen())
		if msgpcode.IsString(code) && utf8.Valid(b) {
			t.out = appendQuoted(t.out, string(b))
		} else {
			t.out = appendBytes(t.out, b)
		}
		return ok
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		n, err := t.dec.DecodeArrayLen()
		return err == nil && t.each(n, depth, "[]", t.value)
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		n, err := t.dec.DecodeMapLen()
		return err == nil && t.each(n, depth, "{}", t.entry)
	case msgpcode.IsExt(code):
		return t.extension()
	}
	return t.scalar(code) == nil
}

func (t *transcoder) scalar(code byte) error {
	switch code {
	case msgpcode.Nil:
		t.out = append(t.out, "null"...)
		return t.dec.DecodeNil()
	case msgpcode.False, msgpcode.True:
		b, err := t.dec.DecodeBool()
		t.out = strconv.AppendBool(t.out, b)
		return err
	case msgpcode.Float:
		f, err := t.dec.DecodeFloat32()
		t.out = appendFloat(t.out, float64(f), 32)
		return err
	case msgpcode.Double:
		f, err := t.dec.DecodeFloat64()
		t.out = appendFloat(t.out, f, 64)
		return err
	case msgpcode.Uint64:
		n, err := t.dec.DecodeUint64()
		t.out = strconv.AppendUint(t.out, n, 10)
		return err
	}
	n, err := t.dec.DecodeInt64()
	t.out = strconv.AppendInt(t.out, n, 10)
	return err
}

// take returns the next n bytes of the input, given the result of reading n.
func (t *transcoder) take(n int, err error) ([]byte, bool) {
	rest := t.src[len(t.src)-t.rest.Len():]
	if err != nil || n < 0 || n > len(rest) {
		return nil, false
	}
	t.rest.Reset(rest[n:])
	return rest[:n], true
}

func (t *transcoder) each(n, depth int, brackets string, element func(depth int) bool) bool {
	if n < 0 || depth >= maxDepth {
		return false
	}
	t.out = append(t.out, brackets[0])
	for i := range n {
		if i > 0 {
			t.out = append(t.out, ',')
		}
		if !element(depth + 1) {
			return false
		}
	}
	t.out = append(t.out, brackets[1])
	return true
}

// entry quotes a key that is not a string. It refuses to do so within another such
// key, which no Go map has, since each level would double the escapes.
func (t *transcoder) entry(depth int) bool {
	start, nested := len(t.out), t.inKey
	t.inKey = true
	ok := t.value(depth)
	t.inKey = nested
	if !ok {
		return false
	}
	if t.out[start] != '"' {
		if nested {
			return false
		}
		t.out = appendQuoted(t.out[:start], string(t.out[start:]))
	}
	t.out = append(t.out, ':')
	return t.value(depth)
}

func (t *transcoder) extension() bool {
	id, n, err := t.dec.DecodeExtHeader()
	body, ok := t.take(n, err)
	if at, isTime := timestamp(id, body); isTime {
		t.out = append(at.AppendFormat(append(t.out, '"'), time.RFC3339Nano), '"')
	} else {
		t.out = append(appendBytes(fmt.Appendf(t.out, `{"extension":%d,"data":`, id), body), '}')
	}
	return ok
}

// timestamp decodes an extension if it is a time that RFC 3339 can express.
func timestamp(id int8, body []byte) (_ time.Time, ok bool) {
	const year0, year10000 = -62167219200, 253402300800
	var seconds, nanos int64
	switch len(body) {
	case 4:
		seconds = int64(binary.BigEndian.Uint32(body))
	case 8:
		both := binary.BigEndian.Uint64(body)
		seconds = int64(both & (1<<34 - 1))
		nanos = int64(both >> 34)
	case 12:
		seconds = int64(binary.BigEndian.Uint64(body[4:]))
		nanos = int64(binary.BigEndian.Uint32(body))
	default:
		return time.Time{}, false
	}
	return time.Unix(seconds, nanos).UTC(), id == -1 && nanos < 1e9 && seconds >= year0 && seconds < year10000
}

func appendBytes(dst, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, `"`+base64Prefix...), b), '"')
}
