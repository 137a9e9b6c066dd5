package msgwire

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/internal/ground/alloctest"
	"github.com/streambed/streambed/internal/ground/expect"
)

func nested(depth int) []byte { return append(bytes.Repeat([]byte{0x91}, depth), 1) }

func TestNestingIsBounded(t *testing.T) {
	expect.OK(t, Check(nested(MaxDepth), 0))
	expect.Error(t, Check(nested(MaxDepth), 1), ErrTooDeep)
	expect.Error(t, Check(nested(16<<20), 0), ErrTooDeep)
}

func TestClaimedLengthsAreNotAllocated(t *testing.T) {
	var r Reader
	for _, code := range []string{"\xc6", "\xc9", "\xdb", "\xdd", "\xdf"} {
		src := []byte(code + "\x00\xff\xff\xff\x00")
		expect.Error(t, r.Reset(src), io.ErrUnexpectedEOF)
		expect.Equal(t, alloctest.Fewest(10, func() { _ = r.Reset(src) }), 0, "allocations")
	}
}

// readParts reads one value by the method for its kind, down to its scalars.
func readParts(r *Reader) (err error) {
	var parts int
	switch r.Kind() {
	case Bool:
		_, err = r.Bool()
	case Integer:
		_, _, err = r.Integer()
	case Float32, Float64:
		_, err = r.Float()
	case String, Binary:
		_, err = r.Bytes()
	case Extension:
		_, _, err = r.Extension()
	case Array:
		parts, err = r.ArrayLen()
	case Map:
		parts, err = r.MapLen()
		parts *= 2
	default:
		r.Skip()
	}
	for range parts {
		err = errors.Join(err, readParts(r))
	}
	return err
}

// FuzzReader checks that a Reader accepts what the library does, and can then read all of it.
func FuzzReader(f *testing.F) {
	for code := range 256 {
		if code >= 0xc0 && code < 0xe0 || code%16 == 1 {
			f.Add(append([]byte{byte(code)}, strings.Repeat("\x00", 17)...))
		}
	}
	f.Add([]byte("\x82\x01\xc4\x01a\xa1\xff\xd6\xff\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, src []byte) {
		size, err := measure(src, 0)
		if errors.Is(err, ErrTooDeep) {
			return
		}
		theirs, theirErr := msgpack.NewDecoder(bytes.NewReader(src)).DecodeRaw()
		if (err == nil) != (theirErr == nil) || size != len(theirs) {
			t.Fatalf("measured %d bytes, %v; the library skips %d, %v", size, err, len(theirs), theirErr)
		}
		if err != nil {
			return
		}
		var r Reader
		expect.OK(t, r.Reset(src[:size]))
		expect.OK(t, readParts(&r))
		expect.Equal(t, len(r.unread()), 0, "unread bytes")
	})
}
