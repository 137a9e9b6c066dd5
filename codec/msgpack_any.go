package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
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
	switch code := r.peek(); {
	case code == msgpcode.Nil:
		return nil, r.dec.DecodeNil()
	case code == msgpcode.False, code == msgpcode.True:
		return r.dec.DecodeBool()
	case code == msgpcode.Float, code == msgpcode.Double:
		return r.dec.DecodeFloat64()
	case isInteger(code):
		n, large, err := r.integer()
		if large {
			return uint64(n), err
		}
		return n, err
	case msgpcode.IsString(code):
		b, err := r.bytes()
		return string(b), err
	case msgpcode.IsBin(code):
		b, err := r.bytes()
		return clone(b), err
	case isArray(code):
		return r.plainArray()
	case isMap(code):
		return r.plainMap()
	case r.outlining:
		return r.next()
	}
	return r.timestamp()
}

func (r *reader) plainArray() ([]any, error) {
	n, err := r.arrayLen()
	if err != nil {
		return nil, err
	}
	elements := make([]any, n)
	for i := range elements {
		if elements[i], err = r.plain(); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

// plainMap prints keys that are not strings, so that a tool can show any map.
func (r *reader) plainMap() (map[string]any, error) {
	n, err := r.mapLen()
	if err != nil {
		return nil, err
	}
	entries := make(map[string]any, n)
	for i := range n {
		name, err := r.plainKey()
		if err != nil {
			return nil, err
		}
		if entries[name], err = r.plain(); err != nil {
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
	if msgpcode.IsString(r.peek()) {
		b, err := r.bytes()
		return string(b), err
	}
	if r.printing {
		return "", errors.New("a map's key holds a map whose keys are not strings")
	}
	r.printing = true
	key, err := r.plain()
	r.printing = false
	return fmt.Sprint(key), err
}
