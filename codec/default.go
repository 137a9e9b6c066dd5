package codec

import "reflect"

// newDefault picks T's codec. The kind comes before the methods, so that giving
// an enumeration a MarshalText does not change how it is stored.
func newDefault[T any]() *builtin[T] {
	if b := newScalar[T](); b != nil {
		return b
	}
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == timeType, msgpackMethods.declaredBy(t):
		// A msgpack timestamp, unlike a time's own methods, is readable by tools.
	case binaryMethods.declaredBy(t):
		return cached(&binaryCodecs, newBinary[T])
	case textMethods.declaredBy(t):
		return cached(&textCodecs, newText[T])
	case jsonMethods.declaredBy(t):
		return cached(&jsonCodecs, newJSON[T])
	}
	return cached(&msgpackCodecs, newMsgpack[T])
}
