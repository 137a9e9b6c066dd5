package codec

import (
	"reflect"
	"time"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

// opaqueTypes holds the types that write themselves. Their insides are left
// alone: moving the time in a calendar date to UTC could change the day.
type opaqueTypes map[reflect.Type]bool

// canonicalKey returns f's variant for keys, for formats whose encoder is not
// ours. It encodes the one representative of all the keys equal to its argument.
func canonicalKey(f *format, opaque opaqueTypes) *format {
	encode := func(dst []byte, from *slot) ([]byte, error) {
		if err := canonicalize(from.value, opaque, 0); err != nil {
			return nil, err
		}
		return f.encode(dst, from)
	}
	return &format{name: f.name, typ: f.typ, encode: encode, decode: f.decode, needsNewValue: f.needsNewValue, isKey: true}
}

// canonicalize moves the times in v to UTC, drops the sign of zeros and makes
// empty slices nil. It changes v, but copies whatever v points to.
func canonicalize(v reflect.Value, opaque opaqueTypes, depth int) error {
	if depth > msgwire.MaxDepth {
		return msgwire.ErrTooDeep
	}
	switch t, kind := v.Type(), v.Kind(); {
	case !v.CanSet() && kind != reflect.Struct:
		// Only an embedded struct is unexported and yet has fields that can be set.
	case t == timeType:
		if v.CanSet() {
			instant := v.Addr().Interface().(*time.Time)
			*instant = instant.UTC()
		}
	case v.CanFloat():
		v.SetFloat(canonicalFloat(v.Float()))
	case opaque[t]:
	case kind == reflect.Pointer && !v.IsNil():
		p := reflect.New(t.Elem())
		p.Elem().Set(v.Elem())
		v.Set(p)
		return canonicalize(p.Elem(), opaque, depth+1)
	case kind == reflect.Slice && v.Len() == 0:
		v.SetZero()
	case kind == reflect.Slice, kind == reflect.Array:
		if kind == reflect.Slice {
			v.Set(reflect.AppendSlice(reflect.Zero(t), v))
		}
		for i := range v.Len() {
			if err := canonicalize(v.Index(i), opaque, depth+1); err != nil {
				return err
			}
		}
	case kind == reflect.Struct:
		for f, value := range v.Fields() {
			if ignored(f, jsonTag(f)) {
				continue
			}
			if err := canonicalize(value, opaque, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
