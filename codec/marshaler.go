package codec

import (
	"errors"
	"reflect"
)

// Binary returns the codec named "binary", for a type with AppendBinary or
// MarshalBinary, and UnmarshalBinary. T may be the type or a pointer to it,
// whatever the methods' receivers. A nil pointer cannot be encoded.
func Binary[T any]() Codec[T] { return cached(&binaryCodecs, newBinary[T]) }

// Text returns the codec named "text". It is [Binary] for a type with AppendText
// or MarshalText, and UnmarshalText.
func Text[T any]() Codec[T] { return cached(&textCodecs, newText[T]) }

func newBinary[T any]() *builtin[T] { return newMarshaler[T]("binary", binaryMethods) }
func newText[T any]() *builtin[T]   { return newMarshaler[T]("text", textMethods) }

var errNilPointer = errors.New("the pointer is nil")

func newMarshaler[T any](name string, methods methodSet) *builtin[T] {
	t := reflect.TypeFor[T]()
	isPointer := t.Kind() == reflect.Pointer && t.Name() == ""
	if isPointer {
		t = t.Elem()
	}
	write, writtenBy, err := chooseMethod(t, methods.writers)
	if err != nil {
		return refuse[T](name, err)
	}
	read, _, err := chooseMethod(t, methods.readers)
	if err != nil {
		return refuse[T](name, err)
	}
	b := &builtin[T]{name: name}
	b.encode = func(dst []byte, v T) (_ []byte, err error) {
		defer contain(&err)
		if !isPointer {
			return appendBy(write, &v, dst)
		}
		if reflect.ValueOf(v).IsNil() {
			return nil, errNilPointer
		}
		return appendBy(write, v, dst)
	}
	b.decode = func(src []byte) (v T, err error) {
		defer contain(&err)
		var self any = &v
		if isPointer {
			self = reflect.New(t).Interface()
			v = self.(T)
		}
		err = unmarshalBy(read, self, src)
		return v, err
	}
	b.key = canonicalKey(b, opaqueTypes{writtenBy: true})
	return b
}

// chooseMethod returns the one of methods to call on t, and the type that
// declares it. A declared method beats a promoted one: a struct that embeds a
// time and overrides MarshalText still has the time's AppendText.
func chooseMethod(t reflect.Type, methods []method) (method, reflect.Type, error) {
	for inner := t; ; {
		if m, ok := firstDeclared(inner, methods...); ok {
			declarer, err := m.declarer(t, root)
			return m, declarer, err
		}
		m, ok := firstOn(inner, methods...)
		if !ok {
			return m, nil, root.refuse("has no %v method; add one, or use another codec", methods[len(methods)-1])
		}
		if _, err := m.declarer(t, root); err != nil {
			return m, nil, err
		}
		from, _ := m.promotedFrom(inner)
		inner = from.Type
	}
}
