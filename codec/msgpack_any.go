package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

// writeAny writes what an empty interface holds, if that is plain data. A struct
// or a pointer is an error here, where it can be fixed, and not a surprise for
// the reader.
func writeAny(w *writer, v reflect.Value) error {
	if v.Kind() == reflect.Interface {
		if v.IsNil() {
			return w.enc.EncodeNil()
		}
		v = v.Elem()
	}
	elements := plan{write: writeAny}
	switch t, kind := v.Type(), v.Kind(); {
	case kind == reflect.String, kind == reflect.Bool, v.CanInt(), v.CanUint(), v.CanFloat():
		return writeScalar(w, v)
	case t == timeType:
		return writeTime(w, v)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return writeBytes(w, v)
	case kind == reflect.Slice:
		return elements.writeEach(w, v)
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		return entryPlan{key: &elements, elem: &elements}.write(w, v)
	}
	return fmt.Errorf("a %v in an interface would not come back as that type; use a concrete type, or codec.Union", v.Type())
}

func readAny(r *reader, v reflect.Value) error {
	plain, err := r.plain()
	if err == nil {
		v.Set(reflect.ValueOf(plain))
	}
	return err
}

// plain reads a value without knowing its type.
func (r *reader) plain() (any, error) {
	switch r.Kind() {
	case msgwire.Nil:
		r.Skip()
		return nil, nil
	case msgwire.Bool:
		return r.Bool()
	case msgwire.Float32, msgwire.Float64:
		return r.Float()
	case msgwire.Integer:
		n, large, err := r.Integer()
		if large {
			return uint64(n), err
		}
		return n, err
	case msgwire.String:
		b, err := r.Bytes()
		return string(b), err
	case msgwire.Binary:
		b, err := r.Bytes()
		return clone(b), err
	case msgwire.Array:
		return r.plainArray()
	case msgwire.Map:
		return r.plainMap()
	}
	if r.keepExtensions {
		return r.Skip(), nil
	}
	return r.timestamp()
}

func (r *reader) plainArray() ([]any, error) {
	n, err := r.ArrayLen()
	if err != nil {
		return nil, err
	}
	elements := make([]any, n)
	for i := range elements {
		elements[i], err = r.plain()
		if err != nil {
			return nil, err
		}
	}
	return elements, nil
}

// plainMap prints keys that are not strings, so that a tool can show any map.
func (r *reader) plainMap() (map[string]any, error) {
	n, err := r.MapLen()
	if err != nil {
		return nil, err
	}
	entries := make(map[string]any, n)
	for i := range n {
		name, err := r.plainKey()
		if err != nil {
			return nil, err
		}
		entries[name], err = r.plain()
		if err != nil {
			return nil, err
		}
		if len(entries) <= i {
			return nil, repeatedKey(name)
		}
	}
	return entries, nil
}

// plainKey refuses to print a key within a printed key, which no Go map can have:
// every level would copy all that lies inside it.
func (r *reader) plainKey() (string, error) {
	if r.Kind() == msgwire.String {
		b, err := r.Bytes()
		return string(b), err
	}
	if r.inKey {
		return "", errors.New("a map's key holds a map whose keys are not strings")
	}
	r.inKey = true
	key, err := r.plain()
	r.inKey = false
	return fmt.Sprint(key), err
}
