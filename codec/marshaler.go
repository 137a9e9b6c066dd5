package codec

import (
	"errors"
	"reflect"
)

// Binary returns the codec named "binary", for a type with AppendBinary or
// MarshalBinary, and UnmarshalBinary. T may be the type or a pointer to it,
// whatever the methods' receivers. A nil pointer cannot be encoded.
func Binary[T any]() Codec[T] { return of[T](binaryFormats) }

// Text returns the codec named "text". It is [Binary] for a type with AppendText
// or MarshalText, and UnmarshalText.
func Text[T any]() Codec[T] { return of[T](textFormats) }

var (
	binaryFormats = &formatCache{build: func(t reflect.Type) *format { return newMarshaler("binary", t, binaryMethods) }}
	textFormats   = &formatCache{build: func(t reflect.Type) *format { return newMarshaler("text", t, textMethods) }}
)

var errNilPointer = errors.New("the pointer is nil")

func newMarshaler(name string, whole reflect.Type, methods methodSet) *format {
	t := whole
	isPointer := t.Kind() == reflect.Pointer && t.Name() == ""
	if isPointer {
		t = t.Elem()
	}
	write, writtenBy, err := chooseMethod(t, methods.writers)
	if err != nil {
		return refuse(name, whole, err)
	}
	read, _, err := chooseMethod(t, methods.readers)
	if err != nil {
		return refuse(name, whole, err)
	}
	f := &format{name: name, typ: whole, needsNewValue: !isPointer}
	guard := embeddingOf(t, write, read)
	f.encode = func(dst []byte, from *slot) ([]byte, error) {
		v := from.value
		if isPointer && v.IsNil() {
			return nil, errNilPointer
		}
		if isPointer {
			v = v.Elem()
		}
		if t == timeType && name == "text" {
			if err := checkTimeAsText(v); err != nil {
				return nil, err
			}
		}
		if err := guard.check(v); err != nil {
			return nil, err
		}
		return appendBy(write, v.Addr().Interface(), dst)
	}
	f.decode = func(src []byte, to reflect.Value, _ *reader) error {
		if !isPointer {
			return unmarshalBy(read, to.Addr().Interface(), src)
		}
		to.Set(reflect.New(t))
		return unmarshalBy(read, to.Interface(), src)
	}
	f.key = canonicalKey(f, opaqueTypes{writtenBy: true})
	return f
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
			return m, nil, root.Errorf("has no %v method; add one, or use another codec", methods[len(methods)-1])
		}
		if _, err := m.declarer(t, root); err != nil {
			return m, nil, err
		}
		from, _ := m.promotedFrom(inner)
		inner = from.Type
	}
}
