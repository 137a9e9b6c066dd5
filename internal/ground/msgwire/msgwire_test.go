package msgwire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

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

// readParts reads one value by the method for its kind, down to its scalars, and has the library read each part too.
func readParts(t *testing.T, r *Reader) {
	theirs := msgpack.NewDecoder(bytes.NewReader(r.Unread()))
	var got, want any
	var parts int
	var err, theirErr error
	switch r.Kind() {
	case Bool:
		got, err = r.Bool()
		want, theirErr = theirs.DecodeBool()
	case Integer:
		unsigned := r.Unread()[0] == msgpcode.Uint64
		n, large, ourErr := r.Integer()
		expect.Equal(t, large, unsigned && n < 0, "whether it is large")
		got, err = n, ourErr
		want, theirErr = theirs.DecodeInt64()
	case Float32, Float64:
		got, err = r.Float()
		want, theirErr = theirs.DecodeFloat64()
	case String, Binary:
		got, err = r.Bytes()
		want, theirErr = theirs.DecodeBytes()
	case Extension:
		id, body, ourErr := r.Extension()
		theirID, length, headerErr := theirs.DecodeExtHeader()
		theirBody := make([]byte, length)
		got, err = []any{id, body}, ourErr
		want, theirErr = []any{theirID, theirBody}, errors.Join(headerErr, theirs.ReadFull(theirBody))
	case Array:
		parts, err = r.ArrayLen()
		got = parts
		want, theirErr = theirs.DecodeArrayLen()
	case Map:
		parts, err = r.MapLen()
		got = parts
		want, theirErr = theirs.DecodeMapLen()
		parts *= 2
	default:
		r.Skip()
	}
	expect.OK(t, errors.Join(err, theirErr))
	expect.Equal(t, fmt.Sprint(got), fmt.Sprint(want))
	for range parts {
		readParts(t, r)
	}
}

// FuzzAppend checks that each value is written as the library writes it.
func FuzzAppend(f *testing.F) {
	for _, shift := range []int{0, 4, 5, 7, 8, 15, 16, 31, 32, 34, 63} {
		for _, n := range []int64{1<<shift - 1, 1 << shift, -1 << shift, -1<<shift - 1} {
			f.Add(n, uint32(shift%2), "text")
		}
	}
	f.Fuzz(func(t *testing.T, n int64, nanos uint32, s string) {
		var theirs bytes.Buffer
		e := msgpack.NewEncoder(&theirs)
		same := func(ours []byte, err error) {
			t.Helper()
			expect.OK(t, err)
			expect.Equal(t, ours, theirs.Bytes())
			theirs.Reset()
		}
		length, at := int(n&math.MaxInt32), time.Unix(n, int64(nanos))
		long := strings.Repeat("x", length%(1<<17))
		narrow, wide := math.Float32frombits(uint32(n)), math.Float64frombits(uint64(n))
		same(AppendBool(nil, n < 0), e.EncodeBool(n < 0))
		same(AppendInt(nil, n), e.EncodeInt(n))
		same(AppendUint(nil, uint64(n)), e.EncodeUint(uint64(n)))
		same(AppendFloat32(nil, narrow), e.EncodeFloat32(narrow))
		same(AppendFloat64(nil, wide), e.EncodeFloat64(wide))
		same(AppendString(nil, s), e.EncodeString(s))
		same(AppendString(nil, long), e.EncodeString(long))
		same(AppendHeader(nil, Binary, length), e.EncodeBytesLen(length))
		same(AppendHeader(nil, Array, length), e.EncodeArrayLen(length))
		same(AppendHeader(nil, Map, length), e.EncodeMapLen(length))
		same(AppendTimestamp(nil, uint64(at.Unix()), uint64(at.Nanosecond())), e.EncodeTime(at))
	})
}

// FuzzReader checks that a Reader accepts what the library does, and then reads the same.
func FuzzReader(f *testing.F) {
	for code := range 256 {
		if code >= 0xc0 && code < 0xe0 || code%16 == 1 {
			f.Add(append([]byte{byte(code)}, strings.Repeat("\x00", 17)...))
			f.Add(append([]byte{byte(code)}, strings.Repeat("\x81", 200)...))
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
		readParts(t, &r)
		expect.Equal(t, len(r.Unread()), 0, "unread bytes")
	})
}
