package state

import (
	"reflect"
	"strings"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/shape"
)

// traits says how a cache may treat values of V under a codec: see the fields of Rows.
// Nothing is known of a user's codec, whatever it calls itself.
func traits[V any](c codec.Codec[V]) (shared, exact bool) {
	shared, exact = typeTraits(reflect.TypeFor[V]())
	if !shape.Of(c).Builtin() {
		return shared, false
	}
	switch strings.TrimRight(c.Name(), "0123456789") {
	case "string", "bool", "int", "uint", "float", "msgpack":
		return shared, exact
	}
	return shared, false
}

func typeTraits(t reflect.Type) (shared, exact bool) {
	switch t.Kind() {
	case reflect.Map, reflect.Slice, reflect.Pointer, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false, false
	case reflect.Array:
		shared, exact = typeTraits(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return true, false // its pointer is to something that never changes
		}
		shared, exact = true, true
		for f := range t.Fields() {
			fieldShared, fieldExact := typeTraits(f.Type)
			skipped := !f.IsExported() || f.Tag.Get("json") == "-" || f.Tag.Get("msgpack") == "-"
			shared, exact = shared && fieldShared, exact && fieldExact && !skipped && !f.Anonymous
		}
	default:
		shared, exact = true, true
	}
	// A type with methods may marshal itself. Asking for their names would keep
	// the linker from dropping any method in the program.
	return shared, exact && reflect.PointerTo(t).NumMethod() == 0
}

// stringOffsets appends where the strings are in a value of type t that lies at base.
func stringOffsets(offsets []uintptr, t reflect.Type, base uintptr) []uintptr {
	switch t.Kind() {
	case reflect.String:
		offsets = append(offsets, base)
	case reflect.Array:
		for i := range t.Len() {
			offsets = stringOffsets(offsets, t.Elem(), base+uintptr(i)*t.Elem().Size())
		}
	case reflect.Struct:
		for f := range t.Fields() {
			offsets = stringOffsets(offsets, f.Type, base+f.Offset)
		}
	}
	return offsets
}
