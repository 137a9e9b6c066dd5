package codec

import "reflect"

var defaults = &formatCache{build: newDefault}

// newDefault picks a type's format. The kind comes before the methods, so that giving
// an enumeration a MarshalText does not change how it is stored.
func newDefault(whole reflect.Type) *format {
	if f := newScalar(whole); f != nil {
		return f
	}
	t := whole
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == timeType, msgpackMethods.declaredBy(t):
		// A msgpack timestamp, unlike a time's own methods, is readable by tools.
	case binaryMethods.declaredBy(t):
		return binaryFormats.formatOf(whole)
	case textMethods.declaredBy(t):
		return textFormats.formatOf(whole)
	case jsonMethods.declaredBy(t):
		return jsonFormats.formatOf(whole)
	}
	return msgpackFormats.formatOf(whole)
}
