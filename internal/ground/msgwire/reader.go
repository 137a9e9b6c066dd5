package msgwire

import (
	"encoding/binary"
	"fmt"
	"time"
)

// A Reader reads one msgpack value part by part. After the length of an array come its
// elements, and after that of a map its keys and values in turn. The caller must not read
// past the last part. The slices that a Reader returns are parts of its input.
//
// The zero value is ready for Reset.
type Reader struct {
	src  []byte
	next int
}

// Reset starts on src, if [Check] accepts it.
func (r *Reader) Reset(src []byte) error {
	if err := Check(src, 0); err != nil {
		return err
	}
	*r = Reader{src: src}
	return nil
}

// Release drops the input, so that a Reader in a pool does not keep it alive.
func (r *Reader) Release() { *r = Reader{} }

// Unread returns the rest of the input.
func (r *Reader) Unread() []byte { return r.src[r.next:] }

// Take passes over n bytes, which must be whole parts, and returns them.
func (r *Reader) Take(n int) []byte {
	r.next += n
	return r.src[r.next-n : r.next]
}

// advance passes over a scalar, whose size is zero if it is not what was wanted.
func (r *Reader) advance(size int, want string) error {
	if size == 0 {
		return r.Mismatch(want)
	}
	r.next += size
	return nil
}

// Kind returns the kind of the next value.
func (r *Reader) Kind() Kind { return KindOf(r.Unread()) }

// Mismatch returns the error that says what the next value is, and what was wanted.
func (r *Reader) Mismatch(want string) error { return fmt.Errorf("got %v, want %s", r.Kind(), want) }

// Skip passes over a whole value, and returns its encoding.
func (r *Reader) Skip() []byte {
	n, _ := measure(r.Unread(), 0) // Reset has checked it.
	return r.Take(n)
}

// Bool reads true or false.
func (r *Reader) Bool() (bool, error) {
	b, size := ReadBool(r.Unread())
	return b, r.advance(size, "a bool")
}

// Integer reads an integer of any width. If it exceeds an int64, large is set and n holds its bits.
func (r *Reader) Integer() (n int64, large bool, err error) {
	n, large, size := ReadInteger(r.Unread())
	return n, large, r.advance(size, "an integer")
}

// Float reads a float of either width.
func (r *Reader) Float() (float64, error) {
	f, size := ReadFloat(r.Unread())
	return f, r.advance(size, "a number")
}

// Bytes reads the content of a string or of a binary value.
func (r *Reader) Bytes() ([]byte, error) {
	content, size := ReadBytes(r.Unread())
	return content, r.advance(size, "a string")
}

// ArrayLen enters an array, and returns the number of its elements.
func (r *Reader) ArrayLen() (int, error) { return r.enter(Array) }

// MapLen enters a map, and returns the number of its entries.
func (r *Reader) MapLen() (int, error) { return r.enter(Map) }

func (r *Reader) enter(want Kind) (int, error) {
	kind, size, length := Header(r.Unread())
	if kind != want {
		return 0, r.Mismatch(want.String())
	}
	r.next += size
	return length, nil
}

// Extension reads the number and the content of an extension.
func (r *Reader) Extension() (id int8, body []byte, err error) {
	id, body, size := ReadExtension(r.Unread())
	return id, body, r.advance(size, "an extension")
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
