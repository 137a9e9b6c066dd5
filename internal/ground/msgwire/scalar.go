package msgwire

import (
	"encoding/binary"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// These functions read the value that src begins with, and return how many bytes it takes. That is
// zero if the value is of another kind or is cut short, so src need not have passed [Check].

// ReadBool reads true or false.
func ReadBool(src []byte) (b bool, size int) {
	if len(src) == 0 || KindOf(src) != Bool {
		return false, 0
	}
	return src[0] == msgpcode.True, 1
}

// ReadInteger reads an integer of any width. If it exceeds an int64, large is set and n holds its bits.
func ReadInteger(src []byte) (n int64, large bool, size int) {
	if len(src) == 0 {
		return 0, false, 0
	}
	code, body := src[0], src[1:]
	l := layouts[code]
	if l.kind != Integer || len(body) < int(l.length) {
		return 0, false, 0
	}
	switch l.length {
	case 0:
		return int64(int8(code)), false, 1
	case 1:
		n = int64(body[0])
	case 2:
		n = int64(binary.BigEndian.Uint16(body))
	case 4:
		n = int64(binary.BigEndian.Uint32(body))
	default:
		n = int64(binary.BigEndian.Uint64(body))
	}
	size = 1 + int(l.length)
	if code < msgpcode.Int8 {
		return n, n < 0, size
	}
	unused := 64 - 8*l.length
	return n << unused >> unused, false, size
}

// ReadFloat reads a float of either width.
func ReadFloat(src []byte) (f float64, size int) {
	switch {
	case len(src) > 8 && src[0] == msgpcode.Double:
		return math.Float64frombits(binary.BigEndian.Uint64(src[1:])), 9
	case len(src) > 4 && src[0] == msgpcode.Float:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(src[1:]))), 5
	}
	return 0, 0
}

// ReadBytes reads the content of a string or of a binary value, which is a part of src.
func ReadBytes(src []byte) (content []byte, size int) {
	if len(src) == 0 || KindOf(src) != String && KindOf(src) != Binary {
		return nil, 0
	}
	return readContent(src, 0)
}

// ReadExtension reads the number and the content of an extension.
func ReadExtension(src []byte) (id int8, content []byte, size int) {
	if len(src) == 0 || KindOf(src) != Extension {
		return 0, nil, 0
	}
	content, size = readContent(src, 1)
	if size == 0 {
		return 0, nil, 0
	}
	return int8(src[size-len(content)-1]), content, size
}

// readContent is told how many bytes lie between the length and the content.
func readContent(src []byte, between int) (content []byte, size int) {
	l := layouts[src[0]]
	header := 1 + int(l.lengthBytes) + between
	if header > len(src) {
		return nil, 0
	}
	length := uint64(l.length)
	for _, b := range src[1 : header-between] {
		length = length<<8 | uint64(b)
	}
	if length > uint64(len(src)-header) {
		return nil, 0
	}
	size = header + int(length)
	return src[header:size], size
}
