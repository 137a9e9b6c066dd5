package untyped

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// traits are what the runtime may assume about all the values of a type.
type traits struct {
	// flat says that there is no map, slice or pointer in a value, other than in a time.Time.
	flat bool
	// plain says that a value is data alone: the built-in codecs write all of it, by
	// their own rules, and reflection can copy it.
	plain bool
	// hasTime says that there is a time.Time in it, whose zone a codec need not keep.
	hasTime bool
}

var timeType = reflect.TypeFor[time.Time]()

// traitsOf is given the types that t is inside of.
func traitsOf(t reflect.Type, enclosing map[reflect.Type]bool) traits {
	if t == timeType {
		return traits{flat: true, plain: true, hasTime: true}
	}
	if enclosing[t] {
		return traits{} // a value may be a cycle
	}
	enclosing[t] = true
	defer delete(enclosing, t)

	all := traits{flat: true, plain: !mayMarshal(t)}
	add := func(part reflect.Type) {
		other := traitsOf(part, enclosing)
		all = traits{all.flat && other.flat, all.plain && other.plain, all.hasTime || other.hasTime}
	}
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return traits{}
	case reflect.Complex64, reflect.Complex128, reflect.Uintptr:
		all.plain = false // msgpack cannot write them
	case reflect.Array:
		add(t.Elem())
	case reflect.Slice, reflect.Pointer:
		add(t.Elem())
		all.flat = false
	case reflect.Map:
		add(t.Key())
		add(t.Elem())
		all.flat = false
	case reflect.Struct:
		for field := range t.Fields() {
			add(field.Type)
			isSkipped := !field.IsExported() || field.Tag.Get("json") == "-" || field.Tag.Get("msgpack") == "-"
			all.plain = all.plain && !isSkipped
		}
	}
	return all
}

// marshalers are the interfaces by which a type can take over from a built-in codec.
var marshalers = []reflect.Type{
	reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[json.Marshaler](),
	reflect.TypeFor[encoding.BinaryUnmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](), reflect.TypeFor[json.Unmarshaler](),
	reflect.TypeFor[msgpack.Marshaler](), reflect.TypeFor[msgpack.CustomEncoder](),
	reflect.TypeFor[msgpack.Unmarshaler](), reflect.TypeFor[msgpack.CustomDecoder](),
}

func mayMarshal(t reflect.Type) bool {
	return slices.ContainsFunc(marshalers, reflect.PointerTo(t).Implements)
}

// CanDeepCopy reports whether DeepCopy may be called.
func (t *Type) CanDeepCopy() bool { return t.traits.flat || t.traits.plain }

// DeepCopy is an assignment after which the two values share nothing that could be changed.
// It returns about how many bytes the value refers to.
func (t *Type) DeepCopy(to, from Ref) (bytes int) {
	t.copy(to, from)
	return unshare(reflect.NewAt(t.reflect, to.pointer).Elem())
}

// unshare replaces all that v refers to with copies, and returns their size.
func unshare(v reflect.Value) (bytes int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Struct:
		if v.Type() == timeType {
			return 0
		}
		for i := range v.NumField() {
			bytes += unshare(v.Field(i))
		}
	case reflect.Array:
		return unshareElements(v)
	case reflect.Slice:
		if !v.IsNil() {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		return v.Len()*int(v.Type().Elem().Size()) + unshareElements(v)
	case reflect.Pointer:
		if !v.IsNil() {
			var clone reflect.Value
			clone, bytes = deepClone(v.Elem())
			v.Set(clone.Addr())
		}
	case reflect.Map:
		if !v.IsNil() {
			return unshareMap(v)
		}
	}
	return bytes
}

func unshareElements(list reflect.Value) (bytes int) {
	if list.Type().Elem().Kind() < reflect.Array {
		return 0 // they are numbers
	}
	for i := range list.Len() {
		bytes += unshare(list.Index(i))
	}
	return bytes
}

func unshareMap(v reflect.Value) (bytes int) {
	clone := reflect.MakeMapWithSize(v.Type(), v.Len())
	for key, element := range v.Seq2() {
		key, keyBytes := deepClone(key)
		element, elementBytes := deepClone(element)
		clone.SetMapIndex(key, element)
		bytes += keyBytes + elementBytes
	}
	v.Set(clone)
	return bytes
}

func deepClone(v reflect.Value) (clone reflect.Value, bytes int) {
	clone = reflect.New(v.Type()).Elem()
	clone.Set(v)
	return clone, int(v.Type().Size()) + unshare(clone)
}
