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
	case reflect.Int8, reflect.Uint8:
		return newFixed[T, uint8](kind.String(), 1)
	case reflect.Int16, reflect.Uint16:
		return newFixed[T, uint16](kind.String(), 2)
	case reflect.Int32, reflect.Uint32:
		return newFixed[T, uint32](kind.String(), 4)
	case reflect.Int64, reflect.Uint64:
		return newFixed[T, uint64](kind.String(), 8)
	case reflect.Int:
		return newFixed[T, int]("int64", 8)
	case reflect.Uint:
		return newFixed[T, uint]("uint64", 8)
	case reflect.Float32:
		return withFloatKey[T, float32](newFixed[T, uint32]("float32", 4))
	case reflect.Float64:
		return withFloatKey[T, float64](newFixed[T, uint64]("float64", 8))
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

// newFixed stores the bits of T, which has the size of Bits, in width bytes.
func newFixed[T any, Bits uint8 | uint16 | uint32 | uint64 | int | uint](name string, width int) *builtin[T] {
	return &builtin[T]{
		name: name,
		encode: func(dst []byte, v T) ([]byte, error) {
			var word [8]byte
			binary.BigEndian.PutUint64(word[:], uint64(cast[Bits](v)))
			return append(dst, word[8-width:]...), nil
		},
		decode: func(src []byte) (v T, err error) {
			if len(src) != width {
				return v, fmt.Errorf("got %d bytes, want %d", len(src), width)
			}
			var word [8]byte
			copy(word[8-width:], src)
			n := binary.BigEndian.Uint64(word[:])
			if uint64(Bits(n)) != n {
				return v, fmt.Errorf("%#x is out of range on a 32-bit machine; use a 64-bit type", n)
			}
			return cast[T](Bits(n)), nil
		},
	}
}

func withFloatKey[T any, F float32 | float64](b *builtin[T]) *builtin[T] {
	key := *b
	key.encode = func(dst []byte, v T) ([]byte, error) {
		return b.encode(dst, cast[T](F(canonicalFloat(float64(cast[F](v))))))
	}
	b.key = &key
	return b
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
