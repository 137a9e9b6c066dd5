package msgwire

import (
	"encoding/binary"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// These functions append a value in its shortest form. FuzzAppend holds them to the library's
// bytes. Its encoder takes several times as long, since it calls an io.Writer for each part.

// AppendBool appends true or false.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, msgpcode.True)
	}
	return append(dst, msgpcode.False)
}

// AppendUint appends an integer that is not negative.
func AppendUint(dst []byte, n uint64) []byte {
	switch {
	case n <= math.MaxInt8:
		return append(dst, byte(n))
	case n <= math.MaxUint8:
		return append(dst, msgpcode.Uint8, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, msgpcode.Uint16), uint16(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, msgpcode.Uint32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Uint64), n)
}

// AppendInt appends an integer, in the form of [AppendUint] unless it is negative.
func AppendInt(dst []byte, n int64) []byte {
	const leastFixed = -32
	switch {
	case n >= 0:
		return AppendUint(dst, uint64(n))
	case n >= leastFixed:
		return append(dst, byte(n))
	case n >= math.MinInt8:
		return append(dst, msgpcode.Int8, byte(n))
	case n >= math.MinInt16:
		return binary.BigEndian.AppendUint16(append(dst, msgpcode.Int16), uint16(n))
	case n >= math.MinInt32:
		return binary.BigEndian.AppendUint32(append(dst, msgpcode.Int32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Int64), uint64(n))
}

// AppendFloat32 appends a float of 4 bytes.
func AppendFloat32(dst []byte, f float32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, msgpcode.Float), math.Float32bits(f))
}

// AppendFloat64 appends a float of 8 bytes.
func AppendFloat64(dst []byte, f float64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Double), math.Float64bits(f))
}

// AppendString appends a string with its header.
func AppendString(dst []byte, s string) []byte {
	return append(AppendHeader(dst, String, len(s)), s...)
}

// AppendHeader begins a String or a Binary of n bytes, an Array of n elements or a Map of n entries.
func AppendHeader(dst []byte, kind Kind, n int) []byte {
	var code16 byte // the codes for lengths of 8 and 32 bits are beside it
	switch {
	case kind == String && n <= int(msgpcode.FixedStrMask):
		return append(dst, msgpcode.FixedStrLow|byte(n))
	case kind == Array && n <= int(msgpcode.FixedArrayMask):
		return append(dst, msgpcode.FixedArrayLow|byte(n))
	case kind == Map && n <= int(msgpcode.FixedMapMask):
		return append(dst, msgpcode.FixedMapLow|byte(n))
	case kind == String:
		code16 = msgpcode.Str16
	case kind == Binary:
		code16 = msgpcode.Bin16
	case kind == Array:
		code16 = msgpcode.Array16
	default:
		code16 = msgpcode.Map16
	}
	switch {
	case n <= math.MaxUint8 && (kind == String || kind == Binary):
		return append(dst, code16-1, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, code16), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, code16+1), uint32(n))
}

// AppendTimestamp appends a Unix time. Seconds before 1970 are in two's complement.
func AppendTimestamp(dst []byte, seconds, nanos uint64) []byte {
	const id = 0xff // which is -1
	switch {
	case seconds>>32 == 0 && nanos == 0:
		return binary.BigEndian.AppendUint32(append(dst, msgpcode.FixExt4, id), uint32(seconds))
	case seconds>>34 == 0:
		return binary.BigEndian.AppendUint64(append(dst, msgpcode.FixExt8, id), nanos<<34|seconds)
	}
	dst = binary.BigEndian.AppendUint32(append(dst, msgpcode.Ext8, 12, id), uint32(nanos))
	return binary.BigEndian.AppendUint64(dst, seconds)
}
