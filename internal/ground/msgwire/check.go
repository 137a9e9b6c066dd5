// Package msgwire walks msgpack without knowing its Go type. Package codec builds Go values
// from a [Reader], and package render writes JSON from one. Package sortkey, which must keep
// every byte, walks by [Header].
//
// Scalars and headers are read and written straight from and to slices, and fuzz targets hold
// that to the msgpack library. The library's own walk cannot be given stored bytes, which may
// be damaged or come from any Kafka client:
//
//   - Skip and DecodeInterface recurse without a bound, and a stack overflow ends the
//     process. They fail TestNestingIsBounded.
//   - DecodeInterface allocates for whatever length an array claims, and fails
//     TestClaimedLengthsAreNotAllocated.
//   - DecodeTime takes an application's extension 13 for a time, and carries surplus
//     nanoseconds into the seconds. It fails codec's TestOnlyATimestampIsATime.
package msgwire

import (
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// MaxDepth bounds the nesting of arrays and maps. Writers keep to it too, so that what
// is written can be read.
const MaxDepth = 1000

// ErrTooDeep reports nesting beyond [MaxDepth].
var ErrTooDeep = errors.New("nested too deeply, or cyclic")

// A Kind is a sort of msgpack value.
type Kind uint8

// The kinds.
const (
	invalid Kind = iota
	Nil
	Bool
	Integer
	Float32
	Float64
	String
	Binary
	Array
	Map
	Extension
)

// String names k for a message, as in "an integer".
func (k Kind) String() string {
	return [...]string{
		invalid: "an invalid code", Nil: "nil", Bool: "a bool", Integer: "an integer", Float32: "a float", Float64: "a float",
		String: "a string", Binary: "bytes", Array: "an array", Map: "a map", Extension: "an extension",
	}[k]
}

// A layout is what a value's first byte, its code, says about the rest.
type layout struct {
	kind Kind
	// lengthBytes is the size of the length that follows the code. If it is zero, the
	// code itself gives the length.
	lengthBytes uint8
	// length counts the elements of an array, the entries of a map, and otherwise bytes.
	length uint8
}

var layouts = func() (all [256]layout) {
	for code := range all {
		all[code] = layoutOf(byte(code))
	}
	return all
}()

func layoutOf(code byte) layout {
	within := func(first, last byte) bool { return first <= code && code <= last }
	switch {
	case code == msgpcode.Nil:
		return layout{kind: Nil}
	case code == msgpcode.False, code == msgpcode.True:
		return layout{kind: Bool}
	case msgpcode.IsFixedNum(code):
		return layout{kind: Integer}
	case within(msgpcode.Uint8, msgpcode.Int64):
		return layout{kind: Integer, length: 1 << ((code - msgpcode.Uint8) % 4)}
	case code == msgpcode.Float:
		return layout{kind: Float32, length: 4}
	case code == msgpcode.Double:
		return layout{kind: Float64, length: 8}
	case msgpcode.IsFixedString(code):
		return layout{kind: String, length: code & msgpcode.FixedStrMask}
	case within(msgpcode.Str8, msgpcode.Str32):
		return layout{kind: String, lengthBytes: 1 << (code - msgpcode.Str8)}
	case within(msgpcode.Bin8, msgpcode.Bin32):
		return layout{kind: Binary, lengthBytes: 1 << (code - msgpcode.Bin8)}
	case msgpcode.IsFixedArray(code):
		return layout{kind: Array, length: code & msgpcode.FixedArrayMask}
	case within(msgpcode.Array16, msgpcode.Array32):
		return layout{kind: Array, lengthBytes: 2 << (code - msgpcode.Array16)}
	case msgpcode.IsFixedMap(code):
		return layout{kind: Map, length: code & msgpcode.FixedMapMask}
	case within(msgpcode.Map16, msgpcode.Map32):
		return layout{kind: Map, lengthBytes: 2 << (code - msgpcode.Map16)}
	case within(msgpcode.FixExt1, msgpcode.FixExt16):
		return layout{kind: Extension, length: 1 << (code - msgpcode.FixExt1)}
	case within(msgpcode.Ext8, msgpcode.Ext32):
		return layout{kind: Extension, lengthBytes: 1 << (code - msgpcode.Ext8)}
	}
	return layout{kind: invalid}
}

// KindOf returns the kind of the value that src begins with. src must not be empty.
func KindOf(src []byte) Kind { return layouts[src[0]].kind }

// Header describes the value that src begins with, which [Check] has accepted. After size
// bytes come length elements of an array, entries of a map, or else bytes.
func Header(src []byte) (kind Kind, size, length int) {
	l := layouts[src[0]]
	size, length = 1+int(l.lengthBytes), int(l.length)
	for _, b := range src[1:size] {
		length = length<<8 | int(b)
	}
	if l.kind == Extension {
		size++ // for its number
	}
	return l.kind, size, length
}

// Check reports why src is not exactly one value that fits inside depth arrays and maps.
// Once it has succeeded, every length in src is backed by bytes and safe to allocate for.
func Check(src []byte, depth int) error {
	size, err := measure(src, depth)
	if err == nil && size < len(src) {
		return fmt.Errorf("%d trailing bytes", len(src)-size)
	}
	return err
}

// measure returns the size of the value that src begins with. It does not allocate.
func measure(src []byte, depth int) (int, error) {
	if len(src) == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	l := layouts[src[0]]
	if l.kind == invalid {
		return 0, fmt.Errorf("invalid code %#x", src[0])
	}
	size := 1 + int(l.lengthBytes)
	if l.kind == Extension {
		size++ // for its number
	}
	if size > len(src) {
		return 0, io.ErrUnexpectedEOF
	}
	length := uint64(l.length)
	for _, b := range src[1 : 1+l.lengthBytes] {
		length = length<<8 | uint64(b)
	}
	if length > uint64(len(src)-size) {
		return 0, io.ErrUnexpectedEOF
	}
	if l.kind != Array && l.kind != Map {
		return size + int(length), nil
	}
	if depth >= MaxDepth {
		return 0, ErrTooDeep
	}
	if l.kind == Map {
		length *= 2
	}
	for range length {
		n, err := measure(src[size:], depth+1)
		if err != nil {
			return 0, err
		}
		size += n
	}
	return size, nil
}
