package msgwire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A Reader reads one msgpack value part by part. After the length of an array come its
// elements, and after that of a map its keys and values in turn. The caller must not read
// past the last part. The slices that a Reader returns are parts of its input.
//
// The zero value is ready for Reset, and must not be copied after that.
type Reader struct {
	src  []byte
	rest bytes.Reader // dec reads it without buffering, so the two can take turns
	dec  *msgpack.Decoder
}

// Reset starts on src, if [Check] accepts it.
func (r *Reader) Reset(src []byte) error {
	if err := Check(src, 0); err != nil {
		return err
	}
	if r.dec == nil {
		r.dec = msgpack.NewDecoder(&r.rest)
	}
	r.src = src
	r.rest.Reset(src)
	return nil
}

// Release drops the input, so that a Reader in a pool does not keep it alive.
func (r *Reader) Release() {
	r.src = nil
	r.rest.Reset(nil)
}

func (r *Reader) unread() []byte { return r.src[len(r.src)-r.rest.Len():] }

func (r *Reader) take(n int) []byte {
	taken := r.unread()[:n]
	_, _ = r.rest.Seek(int64(n), io.SeekCurrent) // It fails only before the start.
	return taken
}

// Kind returns the kind of the next value.
func (r *Reader) Kind() Kind { return KindOf(r.unread()) }

// Mismatch returns the error that says what the next value is, and what was wanted.
func (r *Reader) Mismatch(want string) error { return fmt.Errorf("got %v, want %s", r.Kind(), want) }

// Skip passes over a whole value, and returns its encoding.
func (r *Reader) Skip() []byte {
	n, _ := measure(r.unread(), 0) // Reset has checked it.
	return r.take(n)
}

// Bool reads true or false.
func (r *Reader) Bool() (bool, error) {
	if r.Kind() != Bool {
		return false, r.Mismatch("a bool")
	}
	return r.dec.DecodeBool()
}

// Integer reads an integer of any width. If it exceeds an int64, large is set and n holds its bits.
func (r *Reader) Integer() (n int64, large bool, err error) {
	if r.Kind() != Integer {
		return 0, false, r.Mismatch("an integer")
	}
	unsigned := r.unread()[0] == msgpcode.Uint64
	n, err = r.dec.DecodeInt64()
	return n, unsigned && n < 0, err
}

// Float reads a float of either width.
func (r *Reader) Float() (float64, error) {
	if kind := r.Kind(); kind != Float32 && kind != Float64 {
		return 0, r.Mismatch("a number")
	}
	return r.dec.DecodeFloat64()
}

// Bytes reads the content of a string or of a binary value.
func (r *Reader) Bytes() ([]byte, error) {
	if kind := r.Kind(); kind != String && kind != Binary {
		return nil, r.Mismatch("a string")
	}
	n, err := r.dec.DecodeBytesLen()
	return r.take(n), err
}

// ArrayLen enters an array, and returns the number of its elements.
func (r *Reader) ArrayLen() (int, error) {
	if r.Kind() != Array {
		return 0, r.Mismatch("an array")
	}
	return r.dec.DecodeArrayLen()
}

// MapLen enters a map, and returns the number of its entries.
func (r *Reader) MapLen() (int, error) {
	// The library would step into an extension, and take a length from its unchecked content.
	if r.Kind() != Map {
		return 0, r.Mismatch("a map")
	}
	return r.dec.DecodeMapLen()
}

// Extension reads the number and the content of an extension.
func (r *Reader) Extension() (id int8, body []byte, err error) {
	if r.Kind() != Extension {
		return 0, nil, r.Mismatch("an extension")
	}
	id, n, err := r.dec.DecodeExtHeader()
	return id, r.take(n), err
}

// Timestamp returns the time that an extension holds, in UTC.
func Timestamp(id int8, body []byte) (time.Time, error) {
	var seconds, nanos uint64
	switch {
	case id != -1:
		return time.Time{}, fmt.Errorf("got extension %d, which only a type's own methods can read", id)
	case len(body) == 4:
		seconds = uint64(binary.BigEndian.Uint32(body))
	case len(body) == 8:
		both := binary.BigEndian.Uint64(body)
		seconds = both & (1<<34 - 1)
		nanos = both >> 34
	case len(body) == 12:
		seconds = binary.BigEndian.Uint64(body[4:])
		nanos = uint64(binary.BigEndian.Uint32(body))
	default:
		return time.Time{}, fmt.Errorf("got a timestamp of %d bytes, want 4, 8 or 12", len(body))
	}
	if nanos >= 1e9 {
		return time.Time{}, fmt.Errorf("got a timestamp with %d nanoseconds", nanos)
	}
	return time.Unix(int64(seconds), int64(nanos)).UTC(), nil
}
