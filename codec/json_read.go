package codec

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A jsonPlan reads one type from JSON, into a zero value that is addressable.
//
// encoding/json writes the text and checks its syntax, but the walk that reads it is ours.
// That package's own rounds numbers, cuts arrays short, replaces what is not Unicode,
// lets a repeated name overwrite the first, and knows no former names. In all else a plan
// reads as it does, which FuzzJSONReadsAsTheLibraryDoes checks.
//
// These tests fail with that package's Unmarshal in a plan's place: TestANumberIsNeverRounded,
// TestJSONKeepsALargeIntegerInAnAny, TestJSONArraysKeepTheirLength,
// TestJSONRefusesInvalidUTF8, TestMapKeysAreNotMerged and TestAFormerNameIsRead.
type jsonPlan struct {
	read func(*jsonReader, reflect.Value) error
	// leaf is set for a type that is read from the text of one whole value.
	leaf jsonLeaf
}

func (p *jsonPlan) decodeAll(src []byte, to reflect.Value, state *reader) error {
	if !json.Valid(src) {
		return json.Unmarshal(src, new(json.RawMessage)) // says what is wrong
	}
	r := &state.json
	r.src = src
	r.pos = 0
	err := p.decode(r, to)
	r.src = nil
	return err
}

// decode takes null for the zero of any type that does not read itself.
func (p *jsonPlan) decode(r *jsonReader, v reflect.Value) error {
	switch {
	case p.leaf != nil:
		return p.leaf(r.next(), v)
	case r.peek() == 'n':
		r.next()
		return nil
	}
	return p.read(r, v)
}

// A jsonPlanner holds the plans for a type that a jsonChecker has accepted, and for those within it.
type jsonPlanner map[reflect.Type]*jsonPlan

// plan returns t's plan. Within a recursive type it is not yet filled in.
func (p jsonPlanner) plan(t reflect.Type) *jsonPlan {
	made := p[t]
	if made == nil {
		made = &jsonPlan{leaf: jsonLeafFor(t)}
		p[t] = made
		if made.leaf == nil {
			made.read = p.container(t)
		}
	}
	return made
}

func (p jsonPlanner) container(t reflect.Type) func(*jsonReader, reflect.Value) error {
	switch t.Kind() {
	case reflect.Pointer:
		elem := p.plan(t.Elem())
		return func(r *jsonReader, v reflect.Value) error {
			v.Set(reflect.New(t.Elem()))
			return elem.decode(r, v.Elem())
		}
	case reflect.Slice, reflect.Array:
		return p.plan(t.Elem()).readEach
	case reflect.Map:
		return p.plan(t.Elem()).readEntries
	case reflect.Struct:
		return p.structPlan(t).read
	}
	return func(r *jsonReader, v reflect.Value) error {
		plain, err := r.plain()
		if err == nil {
			v.Set(reflect.ValueOf(plain))
		}
		return err
	}
}

// readEach reads a slice or an array whose elements follow p.
func (p *jsonPlan) readEach(r *jsonReader, v reflect.Value) error {
	if err := r.open('[', "an array"); err != nil {
		return err
	}
	isSlice := v.Kind() == reflect.Slice
	n := 0
	for ; r.more(); n++ {
		if isSlice {
			v.Grow(1)
			v.SetLen(n + 1)
		}
		if n >= v.Len() {
			r.next()
		} else if err := p.decode(r, v.Index(n)); err != nil {
			return err
		}
	}
	if n != v.Len() {
		return fmt.Errorf("got %d elements, want %d", n, v.Len())
	}
	if isSlice && n == 0 {
		makeSlice(v, 0)
	}
	return nil
}

// readEntries reads a map whose values follow p.
func (p *jsonPlan) readEntries(r *jsonReader, v reflect.Value) error {
	if err := r.open('{', "an object"); err != nil {
		return err
	}
	t := v.Type()
	v.Set(reflect.MakeMap(t))
	for n := 1; r.more(); n++ {
		name, err := r.name()
		if err != nil {
			return err
		}
		// New memory each time, since a type that reads itself may point into its own.
		key := reflect.New(t.Key()).Elem()
		elem := reflect.New(t.Elem()).Elem()
		if err := readJSONMapKey(name, key); err != nil {
			return err
		}
		if err := p.decode(r, elem); err != nil {
			return err
		}
		v.SetMapIndex(key, elem)
		if v.Len() < n {
			return repeatedKey(string(name))
		}
	}
	return nil
}

// readJSONMapKey reads a key of string kind as it is, whatever its methods, since that is
// how encoding/json writes it.
func readJSONMapKey(name []byte, key reflect.Value) error {
	if key.Kind() == reflect.String {
		key.SetString(string(name))
		return nil
	}
	if self, ok := key.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return self.UnmarshalText(clone(name))
	}
	return parseJSONInteger(name, key)
}

type jsonStructPlan struct {
	fields []jsonFieldPlan
	// byName has the index of the field for each name and former name, and -1 for a dropped one.
	byName map[string]int
}

type jsonFieldPlan struct {
	field
	plan *jsonPlan
}

func (p jsonPlanner) structPlan(t reflect.Type) *jsonStructPlan {
	members, _ := jsonLayout.members(t, root) // The checker has accepted t.
	s := &jsonStructPlan{byName: map[string]int{}}
	for _, name := range members.dropped {
		s.byName[name] = -1
	}
	for i, f := range members.fields {
		s.fields = append(s.fields, jsonFieldPlan{f, p.plan(f.typ)})
		for _, name := range f.names() {
			s.byName[name] = i
		}
	}
	return s
}

func (s *jsonStructPlan) read(r *jsonReader, v reflect.Value) error {
	if err := r.open('{', "an object"); err != nil {
		return err
	}
	var seen fieldSet
	for position := 0; r.more(); position++ {
		name, err := r.name()
		if err != nil {
			return err
		}
		i := s.find(name, position)
		if i < 0 {
			r.next()
			continue
		}
		f := &s.fields[i]
		if !seen.add(i) {
			return f.wrap(repeatedField(string(name)))
		}
		if err := f.read(r, v); err != nil {
			return f.wrap(err)
		}
	}
	return nil
}

// find returns the index of the named field, which is most often its position, or -1. A
// name in another case counts if none is exact.
func (s *jsonStructPlan) find(name []byte, position int) int {
	if position < len(s.fields) && s.fields[position].name == string(name) {
		return position
	}
	if i, ok := s.byName[string(name)]; ok {
		return i
	}
	text := string(name)
	alike := func(other string) bool { return strings.EqualFold(text, other) }
	for i := range s.fields {
		if f := &s.fields[i]; alike(f.name) || slices.ContainsFunc(f.aliases, alike) {
			return i
		}
	}
	return -1
}

func (f *jsonFieldPlan) read(r *jsonReader, v reflect.Value) error {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer { // an embedded one
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if !f.quoted || r.peek() == 'n' {
		return f.plan.decode(r, v)
	}
	text, err := unquote(r.next())
	if err != nil {
		return err
	}
	if !json.Valid(text) && (len(text) == 0 || strings.Trim(string(text), "+-.0123456789Ee") != "") {
		return errors.New(`the string holds no JSON, as the option "string" requires`)
	}
	return f.plan.decode(&jsonReader{src: text}, v)
}
