package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"unsafe"
)

// String returns the codec named "string", which stores a string as it is.
func String() Codec[string] { return of[string](defaults) }

// Bytes returns the codec named "bytes", which stores a byte slice as it is.
// Empty input decodes to an empty slice that is not nil.
func Bytes() Codec[[]byte] { return of[[]byte](defaults) }

// Number returns a codec that stores a number at a fixed width and big-endian,
// as Kafka's serializers do. Its name is that of T's kind, such as "int32" or
// "float64". An int or a uint is stored as "int64" or "uint64" on every machine;
// where it has 32 bits, decoding a larger number is an error.
func Number[T ~int | ~int8 | ~int16 | ~int32 | ~int64 |
	~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64]() Codec[T] {
	return of[T](defaults)
}

// A scalar stores a value without reflection, which would move it to the heap.
type scalar struct {
	kind   scalarKind
	number fixed
}

type scalarKind uint8

const (
	notScalar scalarKind = iota
	stringScalar
	bytesScalar
	boolScalar
	numberScalar
)

// newScalar returns the format for t's kind, or nil if t is not a scalar.
func newScalar(t reflect.Type) *format {
	number := func(name string, f fixed) *format {
		made := &format{name: name, typ: t, scalar: scalar{numberScalar, f}}
		f.floatKey = reflect.Zero(t).CanFloat()
		made.key = &format{name: name, typ: t, scalar: scalar{numberScalar, f}, isKey: true}
		return made
	}
	switch kind, size := t.Kind(), int(t.Size()); kind {
	case reflect.String:
		return &format{name: "string", typ: t, scalar: scalar{kind: stringScalar}}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return &format{name: "bytes", typ: t, scalar: scalar{kind: bytesScalar}}
		}
	case reflect.Bool:
		return &format{name: "bool", typ: t, scalar: scalar{kind: boolScalar}}
	case reflect.Int8, reflect.Uint8, reflect.Int16, reflect.Uint16, reflect.Int32, reflect.Uint32, reflect.Int64, reflect.Uint64:
		return number(kind.String(), fixed{size: size, width: size})
	case reflect.Int, reflect.Uint:
		return number(kind.String()+"64", fixed{size: size, width: 8, signed: kind == reflect.Int})
	case reflect.Float32, reflect.Float64:
		return number(kind.String(), fixed{size: size, width: size})
	}
	return nil
}

func (s *scalar) append(dst []byte, value unsafe.Pointer) []byte {
	switch s.kind {
	case stringScalar:
		return append(dst, *(*string)(value)...)
	case bytesScalar:
		return append(dst, *(*[]byte)(value)...)
	case boolScalar:
		return append(dst, *(*byte)(value))
	default:
		return s.number.encode(dst, value)
	}
}

// decode leaves the value alone if it fails.
func (s *scalar) decode(src []byte, value unsafe.Pointer) error {
	switch {
	case s.kind == stringScalar:
		*(*string)(value) = string(src)
	case s.kind == bytesScalar:
		*(*[]byte)(value) = clone(src)
	case s.kind == numberScalar:
		return s.number.decode(src, value)
	case len(src) != 1:
		return fmt.Errorf("got %d bytes, want 1", len(src))
	case src[0] > 1:
		return fmt.Errorf("got the byte %d, want 0 or 1", src[0])
	default:
		*(*bool)(value) = src[0] == 1
	}
	return nil
}

// clone copies b to a slice that is never nil.
func clone(b []byte) []byte { return append([]byte{}, b...) }

// A fixed stores the bits of a number that has size bytes in width bytes. They differ
// only for an int or a uint on a 32-bit machine.
type fixed struct {
	size, width      int
	signed, floatKey bool
}

func (f fixed) encode(dst []byte, number unsafe.Pointer) []byte {
	switch {
	case f.floatKey && f.size == 8:
		return binary.BigEndian.AppendUint64(dst, math.Float64bits(canonicalFloat(*(*float64)(number))))
	case f.floatKey:
		return binary.BigEndian.AppendUint32(dst, math.Float32bits(float32(canonicalFloat(float64(*(*float32)(number))))))
	case f.size == 8:
		return binary.BigEndian.AppendUint64(dst, *(*uint64)(number))
	case f.width == 8:
		return binary.BigEndian.AppendUint64(dst, f.widen(*(*uint32)(number)))
	case f.size == 4:
		return binary.BigEndian.AppendUint32(dst, *(*uint32)(number))
	case f.size == 2:
		return binary.BigEndian.AppendUint16(dst, *(*uint16)(number))
	}
	return append(dst, *(*byte)(number))
}

func (f fixed) widen(bits uint32) uint64 {
	if f.signed {
		return uint64(int32(bits))
	}
	return uint64(bits)
}

func (f fixed) decode(src []byte, number unsafe.Pointer) error {
	switch {
	case len(src) != f.width:
		return fmt.Errorf("got %d bytes, want %d", len(src), f.width)
	case f.size == 8:
		*(*uint64)(number) = binary.BigEndian.Uint64(src)
	case f.width == 8:
		n := binary.BigEndian.Uint64(src)
		if f.widen(uint32(n)) != n {
			return fmt.Errorf("%#x is out of range on a 32-bit machine; use a 64-bit type", n)
		}
		*(*uint32)(number) = uint32(n)
	case f.size == 4:
		*(*uint32)(number) = binary.BigEndian.Uint32(src)
	case f.size == 2:
		*(*uint16)(number) = binary.BigEndian.Uint16(src)
	default:
		*(*byte)(number) = src[0]
	}
	return nil
}

// canonicalFloat picks one of the two zeros, and one of the many NaNs: Java's.
func canonicalFloat(f float64) float64 {
	switch {
	case f == 0:
		return 0
	case math.IsNaN(f):
		return math.Float64frombits(0x7ff8 << 48)
	}
	return f
}
