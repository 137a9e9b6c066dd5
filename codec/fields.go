package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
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

// A field is one stored member of a struct, perhaps of an embedded one.
type field struct {
	name     string
	index    []int
	typ      reflect.Type
	at       path
	omitZero bool
	quoted   bool     // it has JSON's option "string"
	aliases  []string // its former names
}

// A layout holds one format's rules for finding a struct's fields.
type layout struct {
	tag    func(reflect.StructField) string
	inline func(embedded reflect.Type) bool
}

func jsonTag(f reflect.StructField) string { return f.Tag.Get("json") }

// ignored reports whether leaving f out is intended or loses nothing.
func ignored(f reflect.StructField, tag string) bool {
	return tag == "-" || f.Name == "_" || !f.IsExported() && f.Type.Size() == 0
}

// fields lists what is stored of the struct t, in order of declaration. It
// refuses a struct of which something would be left out unasked.
func (l layout) fields(t reflect.Type, at path) ([]field, error) {
	fields, err := l.flatten([]reflect.Type{t}, nil, at)
	if err != nil {
		return nil, err
	}
	owners := make(map[string]path, len(fields))
	for _, f := range fields {
		if owner, taken := owners[f.name]; taken {
			return nil, f.at.refuse("and field %s are both stored as %q; rename one with a tag", owner, f.name)
		}
		owners[f.name] = f.at
	}
	return fields, nil
}

// flatten lists the fields of the last of outer, each of which embeds the next.
func (l layout) flatten(outer []reflect.Type, index []int, at path) ([]field, error) {
	var fields []field
	for f := range outer[len(outer)-1].Fields() {
		tag := l.tag(f)
		if ignored(f, tag) {
			continue
		}
		options := strings.Split(tag, ",")
		name, options := options[0], options[1:]
		at, index := at.field(f.Name), slices.Concat(index, f.Index)
		inline := f.Anonymous && name == "" && l.inline(f.Type)
		if !f.IsExported() && (!inline || f.Type.Kind() == reflect.Pointer) {
			return nil, at.refuse("is unexported and would be lost; export it, tag it `json:\"-\"`, or give its struct marshalling methods")
		}
		if !inline {
			if name == "" {
				name = f.Name
			}
			omitZero := slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
			fields = append(fields, field{name: name, index: index, typ: f.Type, at: at, omitZero: omitZero, quoted: slices.Contains(options, "string")})
			continue
		}
		embedded := f.Type
		if embedded.Kind() == reflect.Pointer {
			embedded = embedded.Elem()
		}
		if slices.Contains(outer, embedded) {
			return nil, at.refuse("embeds its own struct and would be lost; give the field a name")
		}
		inner, err := l.flatten(append(slices.Clip(outer), embedded), index, at)
		if err != nil {
			return nil, err
		}
		fields = append(fields, inner...)
	}
	return fields, nil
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
