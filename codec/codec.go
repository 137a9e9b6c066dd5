package codec

import (
	"reflect"
	"unsafe"

	"github.com/streambed/streambed/internal/ground/shape"
)

// A Codec turns keys or values of type T into bytes and back. Its methods must
// be safe for concurrent use.
type Codec[T any] interface {
	// Name identifies the stored format. It is recorded with topics and
	// stores, and tools decode by it.
	Name() string

	// Append appends the encoding of v to dst and returns the extended slice.
	// It keeps neither.
	Append(dst []byte, v T) ([]byte, error)

	// Decode returns the value that all of src encodes. It must not keep or
	// change src; the result belongs to the caller.
	Decode(src []byte) (T, error)
}

// ForValue returns the codec to use for values: T's default if c is nil, and
// otherwise c. It reports a type that the codec cannot bring back whole. A codec
// of your own is returned as it is.
//
// Each type is analysed once; later calls do not allocate.
func ForValue[T any](c Codec[T]) (Codec[T], error) { return resolve(c, false) }

// ForKey is [ForValue] for keys. It returns a codec of the same name under which
// equal keys give equal bytes, or reports why T cannot be a key. A codec of
// your own is returned as it is, and must keep that promise itself.
func ForKey[T any](c Codec[T]) (Codec[T], error) { return resolve(c, true) }

func resolve[T any](c Codec[T], key bool) (Codec[T], error) {
	if c == nil {
		c = of[T](defaults)
	}
	b, ok := c.(*builtin[T])
	if !ok {
		if ours, ok := c.(shape.Resolver); ok {
			resolved, err := ours.Resolve(key)
			c, _ = resolved.(Codec[T])
			return c, err
		}
		return c, nil
	}
	if key && b.key != nil {
		b = (*builtin[T])(b.key)
	}
	if b.refusal != nil {
		return nil, b.refusal
	}
	return b, nil
}

// of returns the codec that a cache has for T.
func of[T any](f *formatCache) Codec[T] { return (*builtin[T])(f.formatOf(reflect.TypeFor[T]())) }

// builtin is every codec of this package: the format of T, with types put on it. This is
// all that a program compiles for each type that it stores.
type builtin[T any] format

func (b *builtin[T]) Name() string { return (*format)(b).recordedName() }

// Shape is for [shape.Of].
func (b *builtin[T]) Shape() *shape.Shape { return (*format)(b).shape() }

func (b *builtin[T]) Append(dst []byte, v T) ([]byte, error) {
	if b.scalar.kind != notScalar {
		return b.scalar.append(dst, unsafe.Pointer(&v)), nil
	}
	if b.flat != nil {
		return b.flat.append(dst, unsafe.Pointer(&v)), nil
	}
	s := (*format)(b).takeSlot()
	*(*T)(s.address) = v
	return (*format)(b).appendSlot(dst, s)
}

func (b *builtin[T]) Decode(src []byte) (v T, err error) {
	f := (*format)(b)
	if b.scalar.kind != notScalar {
		if err := b.scalar.decode(src, unsafe.Pointer(&v)); err != nil {
			return v, f.undecodable(src, err)
		}
		return v, nil
	}
	if b.flat != nil && len(src) > 0 && b.flat.read(src, unsafe.Pointer(&v)) == len(src) {
		return v, nil
	}
	s, err := f.decodeSlot(src)
	if err != nil {
		var zero T
		return zero, err
	}
	v = *(*T)(s.address)
	f.freeSlot(s)
	return v, nil
}
