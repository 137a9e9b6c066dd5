package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// JSON returns the codec named "json", which uses [encoding/json] without its
// HTML escapes. It refuses a type that would not come back whole. An empty
// interface is allowed in a value, and comes back as [json.Unmarshal] fills it.
func JSON[T any]() Codec[T] { return of[T](jsonFormats) }

var jsonFormats = &family{build: newJSON}

func newJSON(t reflect.Type) *format {
	if _, err := checkJSON(t, false); err != nil {
		return refuse("json", t, err)
	}
	f := &format{name: "json", typ: t, encode: encodeJSON, decode: decodeJSON, fresh: true}
	if opaque, err := checkJSON(t, true); err != nil {
		f.key = refuse("json", t, err)
	} else {
		f.key = canonicalKey(f, opaque)
		f.key.isKey = true
	}
	return f
}

// jsonMaxDepth is the nesting that encoding/json reads. It writes any.
const jsonMaxDepth = 10000

func encodeJSON(dst []byte, from *slot) ([]byte, error) {
	out := appender{dst}
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	// Through a pointer, so that methods with pointer receivers are called.
	if err := enc.Encode(from.value.Addr().Interface()); err != nil {
		return nil, err
	}
	text := out.buf[len(dst):]
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > jsonMaxDepth && !json.Valid(text) {
		return nil, errTooDeep
	}
	return bytes.TrimSuffix(out.buf, []byte("\n")), nil
}

func decodeJSON(src []byte, to reflect.Value, _ *reader) error {
	// A copy, because a type's UnmarshalJSON may keep what it is given.
	return json.Unmarshal(clone(src), to.Addr().Interface())
}

// A jsonChecker follows encoding/json through a type, looking for what it loses.
type jsonChecker struct {
	key    bool
	seen   map[jsonPlace]bool
	opaque opaqueTypes
}

// A jsonPlace is a type together with whether the encoder can take its address,
// without which it passes over methods that have pointer receivers.
type jsonPlace struct {
	typ         reflect.Type
	addressable bool
}

var jsonLayout = layout{
	tag: jsonTag,
	inline: func(t reflect.Type) bool {
		return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
	},
}

func checkJSON(t reflect.Type, key bool) (opaqueTypes, error) {
	c := jsonChecker{key: key, seen: map[jsonPlace]bool{}, opaque: opaqueTypes{}}
	return c.opaque, c.check(t, root, true)
}

func (c *jsonChecker) check(t reflect.Type, at path, addressable bool) error {
	if c.seen[jsonPlace{t, addressable}] {
		return nil
	}
	c.seen[jsonPlace{t, addressable}] = true
	if writesItself, err := c.checkMethods(t, at, addressable); writesItself || err != nil {
		return err
	}
	if err := checkKind(t, at, c.key); err != nil {
		return err
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.check(t.Elem(), at, true)
	case reflect.Slice:
		return c.check(t.Elem(), at.element(), true)
	case reflect.Array:
		return c.check(t.Elem(), at.element(), addressable)
	case reflect.Map:
		if err := checkJSONMapKey(t.Key(), at); err != nil {
			return err
		}
		return c.check(t.Elem(), at.element(), false)
	case reflect.Struct:
		fields, err := jsonLayout.fields(t, at)
		if err != nil {
			return err
		}
		for _, f := range fields {
			if err := c.check(f.typ, f.at, addressable); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *jsonChecker) checkMethods(t reflect.Type, at path, addressable bool) (writesItself bool, _ error) {
	write, writes := firstOn(t, marshalJSON, marshalText)
	read, reads := firstOn(t, unmarshalJSON, unmarshalText)
	if reads {
		if _, err := read.declarer(t, at); err != nil {
			return false, err
		}
	}
	switch {
	case !writes && read == unmarshalText && t.Kind() != reflect.String:
		return false, at.refuse("is a %v, which reads only text but does not write it; add MarshalText", t)
	case !writes:
		// UnmarshalJSON alone usually validates or fills in the plain form.
		return false, nil
	case !reads:
		return false, refuseHalf(t, at, write)
	case !addressable && !t.Implements(write.iface):
		return false, at.refuse("is a %v inside a map, where encoding/json does not call its %v; use a pointer", t, write)
	}
	declarer, err := write.declarer(t, at)
	c.opaque[declarer] = true
	return true, err
}

func checkJSONMapKey(t reflect.Type, at path) error {
	zero := reflect.Zero(t)
	writes, reads := t.Implements(marshalText.iface), unmarshalText.on(t)
	switch {
	case t.Kind() == reflect.String, !writes && !reads && (zero.CanInt() || zero.CanUint()):
		return nil
	case writes && reads:
		if _, err := marshalText.declarer(t, at); err != nil {
			return err
		}
		_, err := unmarshalText.declarer(t, at)
		return err
	}
	return at.refuse("is a map keyed by %v; use a string, an integer, or a type with MarshalText and UnmarshalText", t)
}
