package codec

import (
	"reflect"

	"github.com/streambed/streambed/internal/ground/shape"
)

// root is the path of a whole value.
const root shape.Path = ""

// checkKind refuses the kinds that neither JSON nor msgpack brings back, and for
// a key those that have several encodings.
func checkKind(t reflect.Type, at shape.Path, key bool) error {
	const leaveOut = "change its type, or leave it out with the tag `json:\"-\"`"
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return at.Errorf("is a %v, which the format cannot hold; %s", t, leaveOut)
	case reflect.Pointer:
		if t.Elem().Kind() == reflect.Pointer {
			return at.Errorf("is a pointer to a pointer, whose two nils are stored alike; %s", leaveOut)
		}
	case reflect.Interface:
		if t.NumMethod() > 0 && at == root {
			return at.Errorf("is an interface, so decoding cannot tell which type to make; use codec.Union")
		}
		if t.NumMethod() > 0 {
			return at.Errorf("is the interface %v, so decoding cannot tell which type to make; %s", t, leaveOut)
		}
		if key {
			return at.Errorf("is an interface, which a key cannot hold: its type would not come back; use a concrete type")
		}
	case reflect.Map:
		if key {
			return at.Errorf("is a map, which a key cannot hold: its order is not fixed; use a struct or a sorted slice")
		}
	}
	return nil
}

func refuseHalf(t reflect.Type, at shape.Path, has method) error {
	return at.Errorf("is a %v, which has %v but no method to read that back; add the one that unmarshals it", t, has)
}
