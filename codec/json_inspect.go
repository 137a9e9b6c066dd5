package codec

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unicode/utf8"
)

var errInvalidUTF8 = errors.New("a string is not valid UTF-8, which JSON cannot hold; use a []byte, or codec.Msgpack")

// inspectJSON looks through a value that encoding/json has written, for the losses that its
// type alone does not show. The value has no cycle, or it would not have been written.
func inspectJSON(v reflect.Value) error {
	if v.Type() == timeType {
		return checkTimeAsText(v)
	}
	facts := jsonFactsOf(v.Type())
	if facts.writer != (method{}) {
		return facts.inspectSelf(v)
	}
	switch v.Kind() {
	case reflect.String:
		return inspectString(v.String())
	case reflect.Interface:
		return inspectAny(v.Interface())
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		if elem := v.Elem(); canBeNil(elem.Kind()) && elem.IsNil() && jsonFactsOf(elem.Type()).writer == (method{}) {
			return errPointerToNil
		}
		return inspectJSON(v.Elem())
	case reflect.Slice, reflect.Array:
		if isBase64(v.Type()) {
			return nil
		}
		for i := range v.Len() {
			if err := inspectJSON(v.Index(i)); err != nil {
				return err
			}
		}
	case reflect.Map:
		return inspectMap(v)
	case reflect.Struct:
		for i := range facts.fields {
			f := &facts.fields[i]
			value, err := v.FieldByIndexErr(f.index)
			if err != nil || f.omitZero && isZero(value) {
				continue // It was left out, or the embedded pointer that holds it is nil.
			}
			if err := inspectJSON(value); err != nil {
				return f.wrap(err)
			}
		}
	}
	return nil
}

// isZero follows the option omitzero, which asks a type's own method if there is one.
func isZero(v reflect.Value) bool {
	if v.IsZero() {
		return true
	}
	if v.CanAddr() && v.Kind() != reflect.Pointer {
		v = v.Addr()
	}
	self, ok := reflect.TypeAssert[interface{ IsZero() bool }](v)
	return ok && self.IsZero()
}

func canBeNil(kind reflect.Kind) bool {
	return kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface
}

func inspectString(s string) error {
	if !utf8.ValidString(s) {
		return errInvalidUTF8
	}
	return nil
}

// inspectAny inspects what an interface holds, whose type no checker has seen.
func inspectAny(held any) error {
	switch held := held.(type) {
	case nil, bool, float64, int, int64:
		return nil
	case string:
		return inspectString(held)
	case map[string]any:
		for name, entry := range held {
			if err := cmp.Or(inspectString(name), inspectAny(entry)); err != nil {
				return err
			}
		}
		return nil
	case json.Number:
		read, err := plainNumber([]byte(held))
		if f, isFloat := read.(float64); held != "" && (err != nil || isFloat && !spells([]byte(held), f, 64)) {
			return fmt.Errorf("the number %.40s in an interface would come back rounded; use a field of type json.Number", held)
		}
		return nil
	}
	v := reflect.ValueOf(held)
	if err := jsonFactsOf(v.Type()).refusalInAny(); err != nil {
		return fmt.Errorf("a %v in an interface: %w", v.Type(), err)
	}
	return inspectJSON(v)
}

func inspectMap(v reflect.Value) error {
	keyType := v.Type().Key()
	var texts map[string]bool // of the keys, if different ones can have the same
	if keyType.Kind() != reflect.String && keyType.Implements(marshalText.iface) {
		texts = make(map[string]bool, v.Len())
	}
	for key, elem := range v.Seq2() {
		var text string
		switch {
		case keyType.Kind() == reflect.String:
			text = key.String()
		case texts != nil:
			b, _ := key.Interface().(encoding.TextMarshaler).MarshalText() // It has just succeeded.
			text = string(b)
			if texts[text] {
				return mergedKeys(keyType)
			}
			texts[text] = true
		}
		if err := cmp.Or(inspectString(text), inspectJSON(elem)); err != nil {
			return err
		}
	}
	return nil
}

// jsonFacts is what inspectJSON needs to know of a type.
type jsonFacts struct {
	writer       method     // by which it writes itself, if it does
	embedding    *embedding // if that method might be an embedded field's
	fields       []field    // of any other struct
	refusalInAny func() error
}

var jsonFactsByType sync.Map

func jsonFactsOf(t reflect.Type) *jsonFacts {
	if known, ok := jsonFactsByType.Load(t); ok {
		return known.(*jsonFacts)
	}
	facts := &jsonFacts{refusalInAny: sync.OnceValue(func() error { return checkJSONInAny(t) })}
	write, writes := firstOn(t, marshalJSON, marshalText)
	read, _ := firstOn(t, unmarshalJSON, unmarshalText)
	if writes {
		facts.writer = write
		facts.embedding = embeddingOf(t, write, read)
	} else if t.Kind() == reflect.Struct {
		members, _ := jsonLayout.members(t, root) // A checker has accepted t.
		facts.fields = members.fields
	}
	known, _ := jsonFactsByType.LoadOrStore(t, facts)
	return known.(*jsonFacts)
}

func (f *jsonFacts) inspectSelf(v reflect.Value) error {
	if f.writer == marshalJSON && f.embedding == nil {
		return nil
	}
	copied := reflect.New(v.Type()) // v may not be addressable
	copied.Elem().Set(v)
	if err := f.embedding.check(copied.Elem()); err != nil || f.writer == marshalJSON {
		return err
	}
	text, _ := appendBy(marshalText, copied.Interface(), nil) // It has just succeeded.
	return inspectString(string(text))
}
