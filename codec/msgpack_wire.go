package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxDepth bounds the nesting of arrays and maps, since a stack overflow cannot
// be recovered. Writing has the same bound, so what is written can be read.
const maxDepth = 1000

var errTooDeep = errors.New("nested too deeply, or cyclic")

// measure returns the size of the msgpack value that src begins with, found
// inside depth others. It does not allocate. Once it has succeeded, every length
// in that value is backed by bytes and safe to allocate for.
func measure(src []byte, depth int) (int, error) {
	if len(src) == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	var (
		code     = src[0]
		lenBytes int    // the size of the length after the code
		length   uint64 // in bytes, or in entries if perEntry is set
		perEntry uint64 // the values in each entry of an array or map
		size     = 1
	)
	switch {
	case msgpcode.IsFixedNum(code), code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True:
		return 1, nil
	case msgpcode.IsFixedString(code):
		length = uint64(code & msgpcode.FixedStrMask)
	case msgpcode.IsFixedArray(code):
		length = uint64(code & msgpcode.FixedArrayMask)
		perEntry = 1
	case msgpcode.IsFixedMap(code):
		length = uint64(code & msgpcode.FixedMapMask)
		perEntry = 2
	case code >= msgpcode.Uint8 && code <= msgpcode.Int64:
		length = 1 << ((code - msgpcode.Uint8) % 4)
	case code == msgpcode.Float, code == msgpcode.Double:
		length = 4 << (code - msgpcode.Float)
	case code >= msgpcode.Str8 && code <= msgpcode.Str32:
		lenBytes = 1 << (code - msgpcode.Str8)
	case code >= msgpcode.Bin8 && code <= msgpcode.Bin32:
		lenBytes = 1 << (code - msgpcode.Bin8)
	case code >= msgpcode.FixExt1 && code <= msgpcode.FixExt16:
		length = 1 << (code - msgpcode.FixExt1)
		size = 2
	case code >= msgpcode.Ext8 && code <= msgpcode.Ext32:
		lenBytes = 1 << (code - msgpcode.Ext8)
		size = 2
	case code == msgpcode.Array16, code == msgpcode.Array32:
		lenBytes = 2 << (code - msgpcode.Array16)
		perEntry = 1
	case code == msgpcode.Map16, code == msgpcode.Map32:
		lenBytes = 2 << (code - msgpcode.Map16)
		perEntry = 2
	default:
		return 0, fmt.Errorf("invalid code %#x", code)
	}
	size += lenBytes
	if size > len(src) {
		return 0, io.ErrUnexpectedEOF
	}
	for _, b := range src[1 : 1+lenBytes] {
		length = length<<8 | uint64(b)
	}
	if length > uint64(len(src)-size) {
		return 0, io.ErrUnexpectedEOF
	}
	if perEntry == 0 {
		return size + int(length), nil
	}
	if depth >= maxDepth {
		return 0, errTooDeep
	}
	for range length * perEntry {
		n, err := measure(src[size:], depth+1)
		if err != nil {
			return 0, err
		}
		size += n
	}
	return size, nil
}

func isArray(code byte) bool {
	return msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32
}

func isMap(code byte) bool {
	return msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32
}

func isInteger(code byte) bool {
	return msgpcode.IsFixedNum(code) || code >= msgpcode.Uint8 && code <= msgpcode.Int64
}

// An appender is a writer that appends to the caller's slice.
type appender struct{ buf []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.buf = append(a.buf, p...)
	return len(p), nil
}

func (a *appender) WriteByte(b byte) error {
	a.buf = append(a.buf, b)
	return nil
}

// A writer is the state of one encoding. enc writes to the appender.
type writer struct {
	appender
	enc     *msgpack.Encoder
	depth   int    // the arrays and maps now open
	scratch []byte // holds what a type's own method wrote until its length is known
}

// openArray and openMap write a header. Each is paired with a close, unless the
// encoding fails.
func (w *writer) openArray(n int) error { return w.opened(w.enc.EncodeArrayLen(n)) }
func (w *writer) openMap(n int) error   { return w.opened(w.enc.EncodeMapLen(n)) }
func (w *writer) close()                { w.depth-- }

func (w *writer) opened(err error) error {
	w.depth++
	if w.depth > maxDepth {
		return errTooDeep
	}
	return err
}

// A reader is the state of one decoding, of bytes that measure has accepted. dec
// reads through it without buffering, so the two can take turns.
type reader struct {
	src []byte
	pos int
	dec *msgpack.Decoder
	// printing is set inside a map's key that is read as text.
	printing bool
	// outlining makes an extension read as its bytes, where there is no type to read it.
	outlining bool

	json jsonReader // serves instead if the bytes are JSON
}

func (r *reader) Read(p []byte) (int, error) {
	if r.pos == len(r.src) {
		return 0, io.EOF
	}
	n := copy(p, r.src[r.pos:])
	r.pos += n
	return n, nil
}

func (r *reader) ReadByte() (byte, error) {
	if r.pos == len(r.src) {
		return 0, io.EOF
	}
	r.pos++
	return r.src[r.pos-1], nil
}

func (r *reader) UnreadByte() error {
	r.pos = max(r.pos-1, 0)
	return nil
}

// peek returns the code of the next value, which must exist.
func (r *reader) peek() byte { return r.src[r.pos] }

// next passes over one value and returns its encoding, a part of src.
func (r *reader) next() ([]byte, error) {
	n, err := measure(r.src[r.pos:], 0)
	r.pos += n
	return r.src[r.pos-n : r.pos], err
}

// bytes reads a string or binary value and returns its content, a part of src.
func (r *reader) bytes() ([]byte, error) {
	if code := r.peek(); !msgpcode.IsString(code) && !msgpcode.IsBin(code) {
		return nil, r.mismatch("a string")
	}
	n, err := r.dec.DecodeBytesLen()
	r.pos += n
	return r.src[r.pos-n : r.pos], err
}

func (r *reader) arrayLen() (int, error) {
	if !isArray(r.peek()) {
		return 0, r.mismatch("an array")
	}
	return r.dec.DecodeArrayLen()
}

// mapLen checks the code first: the library would step into an extension and
// take a length from its payload, which measure has not vouched for.
func (r *reader) mapLen() (int, error) {
	if !isMap(r.peek()) {
		return 0, r.mismatch("a map")
	}
	return r.dec.DecodeMapLen()
}

// integer reads an integer of any width. If it exceeds an int64, large is set and
// n holds its bits.
func (r *reader) integer() (n int64, large bool, err error) {
	code := r.peek()
	if !isInteger(code) {
		return 0, false, r.mismatch("an integer")
	}
	n, err = r.dec.DecodeInt64()
	return n, code == msgpcode.Uint64 && uint64(n) > math.MaxInt64, err
}

// timestamp reads the extension for times, in UTC. The library would also take an
// application's extension 13 for one, and carry surplus nanoseconds into the seconds.
func (r *reader) timestamp() (time.Time, error) {
	if !msgpcode.IsExt(r.peek()) {
		return time.Time{}, r.mismatch("a time")
	}
	id, n, err := r.dec.DecodeExtHeader()
	if err != nil {
		return time.Time{}, err
	}
	body := r.src[r.pos:]
	r.pos += n
	var seconds, nanos uint64
	switch {
	case id != -1:
		return time.Time{}, fmt.Errorf("got extension %d, which only a type's own methods can read", id)
	case n == 4:
		seconds = uint64(binary.BigEndian.Uint32(body))
	case n == 8:
		both := binary.BigEndian.Uint64(body)
		seconds = both & (1<<34 - 1)
		nanos = both >> 34
	case n == 12:
		seconds = binary.BigEndian.Uint64(body[4:])
		nanos = uint64(binary.BigEndian.Uint32(body))
	default:
		return time.Time{}, fmt.Errorf("got a timestamp of %d bytes, want 4, 8 or 12", n)
	}
	if nanos >= 1e9 {
		return time.Time{}, fmt.Errorf("got a timestamp with %d nanoseconds", nanos)
	}
	return time.Unix(int64(seconds), int64(nanos)).UTC(), nil
}

// mismatch says that the next value is not of the wanted sort.
func (r *reader) mismatch(want string) error {
	got := "an extension"
	switch code := r.peek(); {
	case code == msgpcode.Nil:
		got = "nil"
	case code == msgpcode.False, code == msgpcode.True:
		got = "a bool"
	case isInteger(code):
		got = "an integer"
	case code == msgpcode.Float, code == msgpcode.Double:
		got = "a float"
	case msgpcode.IsString(code):
		got = "a string"
	case msgpcode.IsBin(code):
		got = "bytes"
	case isArray(code):
		got = "an array"
	case isMap(code):
		got = "a map"
	}
	return fmt.Errorf("got %s, want %s", got, want)
}
