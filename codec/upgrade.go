package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/streambed/streambed/internal/ground/shape"
)

// Upgrade returns a codec for values whose type or meaning has changed. It writes with
// next. It reads a value from before the change with old, and passes that to convert.
// A nil codec means its type's default. For a further change, give the result to
// another Upgrade as old.
//
// Each new value begins with a short mark, such as "\xc1v2:float64:", by which it is told
// from an old one. Once one is written, programs that lack the upgrade are refused, unless
// they read the bytes as they are. The codec keeps old's name.
//
// Keys cannot be upgraded. Nor can values that were first stored by [Bytes], [Binary] or
// a codec of your own, since those may begin with anything. Upgrade does its analysis on
// every call: keep the result.
//
//go:noinline
func Upgrade[Old, New any](old Codec[Old], next Codec[New], convert func(Old) (New, error)) Codec[New] {
	old, oldErr := ForValue(old)
	next, nextErr := ForValue(next)
	u := &upgrade{
		append: func(dst []byte, from any) ([]byte, error) { return next.Append(dst, *from.(*New)) },
		decode: func(src []byte, to any) (err error) {
			*to.(*New), err = next.Decode(src)
			return err
		},
		convert: func(src []byte, to any) error {
			v, err := old.Decode(src)
			if err == nil {
				*to.(*New), err = convert(v)
			}
			return err
		},
	}
	return (*builtin[New])(u.format(reflect.TypeFor[New](), old, next, convert != nil, cmp.Or(oldErr, nextErr)))
}

// An upgrade is the part of [Upgrade] that has no types. Its functions take a pointer to
// a value of the new type.
type upgrade struct {
	append          func(dst []byte, from any) ([]byte, error)
	decode, convert func(src []byte, to any) error

	version  int    // of the values that it writes, from 2 on
	markedAs string // the format that their mark names
	mark     string
}

// named is a codec of any type.
type named interface{ Name() string }

func (u *upgrade) format(t reflect.Type, old, next named, hasFunction bool, refusal error) *format {
	if refusal != nil {
		return &format{name: "upgrade", typ: t, refusal: refusal}
	}
	before := shape.Of(old)
	after := shape.Of(next)
	switch name := old.Name(); {
	case !hasFunction:
		return refuse("upgrade", t, errors.New("it has no function to convert old values"))
	case after.Versions() > 1:
		return refuse("upgrade", t, errors.New("the new codec is itself an upgrade; give the earlier upgrade as the first argument"))
	case before.Versions() == 1 && (!before.Builtin() || name == "bytes" || name == "binary"):
		return refuse("upgrade", t, fmt.Errorf("the old codec, %s, may have written any bytes, so new values could not be told from them; "+
			"copy the values to a new topic or store", name))
	}
	u.version = before.Versions() + 1
	u.markedAs = "bytes"
	if after.Builtin() {
		u.markedAs = next.Name()
	}
	u.mark = shape.Mark(u.version, u.markedAs)
	return &format{
		name: next.Name(), firstName: old.Name(), typ: t, encode: u.encodeSlot, decode: u.decodeAny, described: shape.Upgraded(before, after),
		key: refuse("upgrade", t, errors.New("a key cannot be upgraded, since equal keys must give equal bytes; copy the data to a new topic or store")),
	}
}

func (u *upgrade) encodeSlot(dst []byte, from *slot) ([]byte, error) {
	dst = append(dst, u.mark...)
	value, err := u.append(dst[len(dst):], from.value.Addr().Interface())
	return append(dst, value...), err
}

// decodeAny decodes a value of this version or an earlier one.
func (u *upgrade) decodeAny(src []byte, to reflect.Value, _ *reader) error {
	version, format, value := shape.CutMark(src)
	switch {
	case version > u.version:
		return errors.New("the value was written after a later codec.Upgrade; add that to this codec")
	case version == u.version && format != u.markedAs:
		return fmt.Errorf("the upgraded value is stored as %.40s; give this codec the same codec.Upgrade as the writer", format)
	case version == u.version:
		return u.decode(value, to.Addr().Interface())
	}
	if err := u.convert(src, to.Addr().Interface()); err != nil {
		return fmt.Errorf("upgrading an old value: %w", err)
	}
	return nil
}
