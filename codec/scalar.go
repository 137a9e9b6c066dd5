package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"unsafe"
)

// String returns the codec named "string", which stores a string as it is.
func String() Codec[string] { return cached(&defaultCodecs, newDefault[string]) }

// Bytes returns the codec named "bytes", which stores a byte slice as it is.
// Empty input decodes to an empty slice that is not nil.
func Bytes() Codec[[]byte] { return cached(&defaultCodecs, newDefault[[]byte]) }

// Number returns a codec that stores a number at a fixed width and big-endian,
// as Kafka's serializers do. Its name is that of T's kind, such as "int32" or
// "float64". An int or a uint is stored as "int64" or "uint64" on every machine;
// where it has 32 bits, decoding a larger number is an error.
func Number[T ~int | ~int8 | ~int16 | ~int32 | ~int64 |
	~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64]() Codec[T] {
	return cached(&defaultCodecs, newDefault[T])
}

// newScalar returns the codec for T's kind, or nil if T is not a scalar.
func newScalar[T any]() *builtin[T] {
	t := reflect.TypeFor[T]()
	switch kind := t.Kind(); kind {
	case reflect.String:
		return newString[T]()
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return newBytes[T]()
		}
	case reflect.Bool:
		return newBool[T]()
	case reflect.Int8, reflect.Uint8, reflect.Int16, reflect.Uint16, reflect.Int32, reflect.Uint32, reflect.Int64, reflect.Uint64:
		return newFixed[T](kind.String(), fixed{size: int(t.Size()), width: int(t.Size())})
	case reflect.Int, reflect.Uint:
		return newFixed[T](kind.String()+"64", fixed{size: int(t.Size()), width: 8, signed: kind == reflect.Int})
	case reflect.Float32, reflect.Float64:
		form := fixed{size: int(t.Size()), width: int(t.Size())}
		b := newFixed[T](kind.String(), form)
		form.floatKey = true
		b.key = newFixed[T](kind.String(), form)
		return b
	}
	return nil
}

// cast reads v as a To, which must have the same layout. A conversion needs a
// constraint that a default codec's T lacks, and reflection would allocate.
func cast[To, From any](v From) To { return *(*To)(unsafe.Pointer(&v)) }

func newString[T any]() *builtin[T] {
	return &builtin[T]{
		name:   "string",
		encode: func(dst []byte, v T) ([]byte, error) { return append(dst, cast[string](v)...), nil },
		decode: func(src []byte) (T, error) { return cast[T](string(src)), nil },
	}
}

func newBytes[T any]() *builtin[T] {
	return &builtin[T]{
		name:   "bytes",
		encode: func(dst []byte, v T) ([]byte, error) { return append(dst, cast[[]byte](v)...), nil },
		decode: func(src []byte) (T, error) { return cast[T](clone(src)), nil },
	}
}

// clone copies b to a slice that is never nil.
func clone(b []byte) []byte { return append([]byte{}, b...) }

func newBool[T any]() *builtin[T] {
	return &builtin[T]{
		name: "bool",
		encode: func(dst []byte, v T) ([]byte, error) {
			if cast[bool](v) {
				return append(dst, 1), nil
			}
			return append(dst, 0), nil
		},
		decode: func(src []byte) (v T, err error) {
			if len(src) != 1 {
				return v, fmt.Errorf("got %d bytes, want 1", len(src))
			}
			if src[0] > 1 {
				return v, fmt.Errorf("got the byte %d, want 0 or 1", src[0])
			}
			return cast[T](src[0] == 1), nil
		},
	}
}

//go:noinline
func newFixed[T any](name string, form fixed) *builtin[T] {
	return &builtin[T]{
		name:   name,
		encode: func(dst []byte, v T) ([]byte, error) { return form.encode(dst, unsafe.Pointer(&v)), nil },
		decode: func(src []byte) (v T, err error) {
			err = form.decode(src, unsafe.Pointer(&v))
			return v, err
		},
	}
}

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
