package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/msgwire"
	"github.com/streambed/streambed/internal/ground/shape"
)

// JSON returns the codec named "json", which writes as [encoding/json] does, without its
// HTML escapes. It refuses a type or a value that would not come back whole.
//
// It reads as that package does too, except that it loses nothing: a number that would be
// rounded, an array of another length, a repeated name and a string that is not Unicode
// are errors. An empty interface is allowed in a value. It comes back as [json.Unmarshal]
// fills it, but an integer that a float64 cannot hold is an int64, a uint64 or, beyond
// those, a [json.Number].
func JSON[T any]() Codec[T] { return of[T](jsonFormats) }

var jsonFormats = &formatCache{build: newJSON}

func newJSON(t reflect.Type) *format {
	checked, err := checkJSON(t, false)
	if err != nil {
		return refuse("json", t, err)
	}
	encode := jsonEncoder{checked.needsInspection}.encode
	f := &format{name: "json", typ: t, encode: encode, decode: jsonPlanner{}.plan(t).decodeAll, needsNewValue: checked.callsMethods}
	if checked, err := checkJSON(t, true); err != nil {
		f.key = refuse("json", t, err)
	} else {
		f.key = canonicalKey(f, checked.opaque)
	}
	return f
}

// jsonMaxDepth is the nesting that encoding/json reads. It writes any.
const jsonMaxDepth = 10000

type jsonEncoder struct{ alwaysInspect bool }

func (e jsonEncoder) encode(dst []byte, from *slot) ([]byte, error) {
	out := appender{dst}
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	// Through a pointer, so that methods with pointer receivers are called.
	if err := enc.Encode(from.value.Addr().Interface()); err != nil {
		return nil, err
	}
	text := out.buf[len(dst):]
	if isTooDeep(text) {
		return nil, msgwire.ErrTooDeep
	}
	// The escape is what encoding/json puts for invalid UTF-8.
	if e.alwaysInspect || bytes.Contains(text, []byte(`\ufffd`)) || hasZoneOffset(text) {
		if err := inspectJSON(from.value); err != nil {
			return nil, err
		}
	}
	return bytes.TrimSuffix(out.buf, []byte("\n")), nil
}

// isTooDeep reports whether encoding/json would refuse to read text, which it wrote.
func isTooDeep(text []byte) bool {
	if len(text) <= jsonMaxDepth {
		return false
	}
	brackets := bytes.Count(text, []byte("[")) + bytes.Count(text, []byte("{"))
	return brackets > jsonMaxDepth && !json.Valid(text)
}

// hasZoneOffset reports whether some string in text ends as a time outside UTC does, in +hh:mm.
func hasZoneOffset(text []byte) bool {
	for at := 0; ; {
		colon := bytes.IndexByte(text[at:], ':')
		if colon < 0 {
			return false
		}
		colon += at
		if colon >= 3 && colon+3 < len(text) && text[colon+3] == '"' && (text[colon-3] == '+' || text[colon-3] == '-') {
			return true
		}
		at = colon + 1
	}
}

// A jsonChecker follows encoding/json through a type, looking for what it loses.
type jsonChecker struct {
	key bool
	// inAny is set for a type in an interface, which is read back as plain data, by no method.
	inAny bool
	seen  map[jsonPlace]bool

	opaque opaqueTypes
	// needsInspection says that some values of the type would be changed: see [inspectJSON].
	needsInspection bool
	// callsMethods says that some type reads itself, and so may point into its own memory.
	callsMethods bool
}

// A jsonPlace is a type together with whether the encoder can take its address,
// without which it passes over methods that have pointer receivers.
type jsonPlace struct {
	typ         reflect.Type
	addressable bool
	// readByMethod is set within a type that has UnmarshalJSON, where our tags have no effect.
	readByMethod bool
}

var jsonLayout = layout{
	tag:        jsonTag,
	allowsName: isJSONName,
	inline: func(t reflect.Type) bool {
		return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
	},
}

// isJSONName reports whether encoding/json takes a tag's name, and not the field's instead.
func isJSONName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		if r < utf8.RuneSelf {
			return unicode.IsControl(r) || strings.ContainsRune("\"'`\\", r)
		}
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

func checkJSON(t reflect.Type, key bool) (*jsonChecker, error) {
	c := &jsonChecker{key: key, seen: map[jsonPlace]bool{}, opaque: opaqueTypes{}}
	return c, c.check(jsonPlace{typ: t, addressable: true}, root)
}

func checkJSONInAny(t reflect.Type) error {
	c := &jsonChecker{inAny: true, seen: map[jsonPlace]bool{}, opaque: opaqueTypes{}}
	return c.check(jsonPlace{typ: t}, root)
}

func (c *jsonChecker) check(place jsonPlace, at shape.Path) error {
	if c.seen[place] {
		return nil
	}
	c.seen[place] = true
	t := place.typ
	if writesItself, err := c.checkMethods(t, at, place.addressable); writesItself || err != nil {
		return err
	}
	if c.inAny && t.Kind() == reflect.Interface {
		return nil
	}
	if err := checkKind(t, at, c.key); err != nil {
		return err
	}
	readByMethod := place.readByMethod || unmarshalJSON.on(t)
	switch t.Kind() {
	case reflect.Interface:
		c.needsInspection = true
	case reflect.Pointer:
		c.needsInspection = c.needsInspection || canBeNil(t.Elem().Kind())
		return c.check(jsonPlace{t.Elem(), true, readByMethod}, at)
	case reflect.Slice:
		return c.check(jsonPlace{t.Elem(), true, readByMethod}, at.Element())
	case reflect.Array:
		return c.check(jsonPlace{t.Elem(), place.addressable, readByMethod}, at.Element())
	case reflect.Map:
		if err := checkJSONMapKey(t.Key(), at); err != nil {
			return err
		}
		c.needsInspection = c.needsInspection || t.Key().Implements(marshalText.iface)
		return c.check(jsonPlace{t.Elem(), false, readByMethod}, at.Element())
	case reflect.Struct:
		members, err := jsonLayout.members(t, at)
		if err != nil {
			return err
		}
		for _, f := range members.fields {
			if readByMethod && len(f.aliases) > 0 {
				return f.at.Errorf("has a former name, but is read by an UnmarshalJSON, which would not know it; keep the stored name with a json tag")
			}
			if err := c.check(jsonPlace{f.typ, place.addressable, readByMethod}, f.at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *jsonChecker) checkMethods(t reflect.Type, at shape.Path, addressable bool) (writesItself bool, _ error) {
	write, writes := firstOn(t, marshalJSON, marshalText)
	read, reads := firstOn(t, unmarshalJSON, unmarshalText)
	if reads && !c.inAny {
		c.callsMethods = true
		if _, err := read.declarer(t, at); err != nil {
			return false, err
		}
	}
	switch {
	case !writes && read == unmarshalText && t.Kind() != reflect.String && !c.inAny:
		return false, at.Errorf("is a %v, which reads only text but does not write it; add MarshalText", t)
	case !writes:
		// UnmarshalJSON alone usually validates or fills in the plain form.
		return false, nil
	case !reads && !c.inAny:
		return false, refuseHalf(t, at, write)
	case !addressable && !t.Implements(write.iface):
		return false, at.Errorf("is a %v inside a map or an interface, where encoding/json does not call its %v; use a pointer", t, write)
	}
	declarer, err := write.declarer(t, at)
	c.opaque[declarer] = true
	c.needsInspection = c.needsInspection || embeddingOf(t, write, read) != nil
	return true, err
}

func checkJSONMapKey(t reflect.Type, at shape.Path) error {
	zero := reflect.Zero(t)
	writes := t.Implements(marshalText.iface)
	reads := unmarshalText.on(t)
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
	return at.Errorf("is a map keyed by %v; use a string, an integer, or a type with MarshalText and UnmarshalText", t)
}
