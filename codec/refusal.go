package codec

import (
	"fmt"
	"reflect"
)

// A path says where in a type a refusal applies, as in "Lines[].price".
type path string

const root path = ""

func (p path) field(name string) path {
	if p == root {
		return path(name)
	}
	return p + "." + path(name)
}

func (p path) element() path { return p + "[]" }

// refuse completes a sentence whose subject is the place p.
func (p path) refuse(format string, args ...any) error {
	subject := "it"
	if p != root {
		subject = "field " + string(p)
	}
	return fmt.Errorf("%s %s", subject, fmt.Sprintf(format, args...))
}

// checkKind refuses the kinds that neither JSON nor msgpack brings back, and for
// a key those that have several encodings.
func checkKind(t reflect.Type, at path, key bool) error {
	const leaveOut = "change its type, or leave it out with the tag `json:\"-\"`"
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return at.refuse("is a %v, which the format cannot hold; %s", t, leaveOut)
	case reflect.Pointer:
		if t.Elem().Kind() == reflect.Pointer {
			return at.refuse("is a pointer to a pointer, whose two nils are stored alike; %s", leaveOut)
		}
	case reflect.Interface:
		if t.NumMethod() > 0 && at == root {
			return at.refuse("is an interface, so decoding cannot tell which type to make; use codec.Union")
		}
		if t.NumMethod() > 0 {
			return at.refuse("is the interface %v, so decoding cannot tell which type to make; %s", t, leaveOut)
		}
		if key {
			return at.refuse("is an interface, which a key cannot hold: its type would not come back; use a concrete type")
		}
	case reflect.Map:
		if key {
			return at.refuse("is a map, which a key cannot hold: its order is not fixed; use a struct or a sorted slice")
		}
	}
	return nil
}

func refuseHalf(t reflect.Type, at path, has method) error {
	return at.refuse("is a %v, which has %v but no method to read that back; add the one that unmarshals it", t, has)
}
