package untyped

import (
	"encoding"
	"reflect"
)

// Kind is that of the type.
func (t *Type) Kind() reflect.Kind { return t.reflect.Kind() }

// Reflect returns a variable of the type as a value that can be read and set.
func (t *Type) Reflect(r Ref) reflect.Value { return reflect.NewAt(t.reflect, r.pointer).Elem() }

// MarshalledNumber returns a type in t that stands for a number, but is stored in a form of its own, and so does not
// sort by value. That is one with a method Cmp, as big numbers and decimals have, or a part of t that is a
// number and writes itself as text. It returns nil if there is none.
func (t *Type) MarshalledNumber() reflect.Type {
	if isNumber(t.reflect) {
		return nil // on its own it is stored by its kind
	}
	return marshalledNumber(t.reflect, map[reflect.Type]bool{})
}

func isNumber(t reflect.Type) bool { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Float64 }

func marshalledNumber(t reflect.Type, seen map[reflect.Type]bool) reflect.Type {
	if seen[t] {
		return nil
	}
	seen[t] = true
	methods := reflect.PointerTo(t)
	_, hasCmp := methods.MethodByName("Cmp")
	switch kind := t.Kind(); {
	case isNumber(t) && methods.Implements(reflect.TypeFor[encoding.TextMarshaler]()), !isNumber(t) && hasCmp && mayMarshal(t):
		return t
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array:
		return marshalledNumber(t.Elem(), seen)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if !field.IsExported() && !field.Anonymous {
				continue
			}
			if found := marshalledNumber(field.Type, seen); found != nil {
				return found
			}
		}
	}
	return nil
}
