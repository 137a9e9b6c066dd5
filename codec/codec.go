package codec

import (
	"fmt"
	"reflect"
	"sync"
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
// from outside this package is returned as it is.
//
// Each type is analysed once; later calls do not allocate.
func ForValue[T any](c Codec[T]) (Codec[T], error) {
	b, ok := resolve(c)
	if !ok {
		return c, nil
	}
	return b.usable()
}

// ForKey is [ForValue] for keys. It returns a codec of the same name under which
// equal keys give equal bytes, or reports why T cannot be a key. A codec from
// outside this package is returned as it is, and must keep that promise itself.
func ForKey[T any](c Codec[T]) (Codec[T], error) {
	b, ok := resolve(c)
	if !ok {
		return c, nil
	}
	if b.key != nil {
		b = b.key
	}
	return b.usable()
}

func resolve[T any](c Codec[T]) (*builtin[T], bool) {
	if c == nil {
		return cached(&defaultCodecs, newDefault[T]), true
	}
	b, ok := c.(*builtin[T])
	return b, ok
}

// builtin is every codec of this package. Constructors return one value, so that
// they fit in a package-level declaration; a type that they refuse gives a
// builtin that carries the reason to whoever uses it first. It is immutable.
type builtin[T any] struct {
	name    string
	encode  func(dst []byte, v T) ([]byte, error)
	decode  func(src []byte) (T, error)
	refusal error       // if set, encode and decode are never called
	key     *builtin[T] // the variant for keys; nil if this one serves
}

func (b *builtin[T]) Name() string { return b.name }

func (b *builtin[T]) Append(dst []byte, v T) ([]byte, error) {
	if b.refusal != nil {
		return dst, b.refusal
	}
	out, err := b.encode(dst, v)
	if err != nil {
		return dst, fmt.Errorf("codec: encoding %v as %s: %w", reflect.TypeFor[T](), b.name, err)
	}
	return out, nil
}

func (b *builtin[T]) Decode(src []byte) (T, error) {
	var zero T
	if b.refusal != nil {
		return zero, b.refusal
	}
	v, err := b.decode(src)
	if err != nil {
		return zero, fmt.Errorf("codec: decoding %s as %v: %w", b.name, reflect.TypeFor[T](), err)
	}
	return v, nil
}

func (b *builtin[T]) usable() (Codec[T], error) {
	if b.refusal != nil {
		return nil, b.refusal
	}
	return b, nil
}

// refuse returns a codec that only reports why the named format cannot hold T.
func refuse[T any](name string, why error) *builtin[T] {
	err := fmt.Errorf("codec: %s cannot store %v: %w", name, reflect.TypeFor[T](), why)
	return &builtin[T]{name: name, refusal: err}
}

// Each of these maps a reflect.Type T to its *builtin[T].
var defaultCodecs, jsonCodecs, msgpackCodecs, binaryCodecs, textCodecs sync.Map

func cached[T any](codecs *sync.Map, build func() *builtin[T]) *builtin[T] {
	t := reflect.TypeFor[T]()
	b, ok := codecs.Load(t)
	if !ok {
		b, _ = codecs.LoadOrStore(t, build())
	}
	return b.(*builtin[T])
}

// contain, when deferred, turns a panic into an error. A type's own methods are
// rarely written with damaged input in mind, and run on our goroutines.
func contain(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
}
