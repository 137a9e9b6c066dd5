package untyped

import (
	"strings"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/shape"
)

// A Codec is a codec.Codec that works on Refs. It is safe for concurrent use.
type Codec struct {
	Type  *Type
	Name  string
	Shape *shape.Shape
	// Decode is that of the codec. After an error the variable may hold anything.
	Decode func(stored []byte, into Ref) error

	encode func(dst []byte, from Ref) ([]byte, error)
	// faithful says that the codec can write every value, and that what it reads back differs
	// at most in the zones of times.
	faithful bool
}

// CodecOf returns c for the values of t, which describes T.
//
//go:noinline
func CodecOf[T any](t *Type, c codec.Codec[T]) *Codec {
	encode := func(dst []byte, from Ref) ([]byte, error) { return c.Append(dst, *(*T)(from.pointer)) }
	decode := func(stored []byte, into Ref) (err error) {
		*(*T)(into.pointer), err = c.Decode(stored)
		return err
	}
	return newCodec(&Codec{Type: t, Name: c.Name(), Shape: shape.Of(c), Decode: decode, encode: encode})
}

//go:noinline
func newCodec(c *Codec) *Codec {
	// Nothing is known of a user's codec, whatever it calls itself.
	switch strings.TrimRight(c.Name, "0123456789") {
	case "string", "bytes", "bool", "int", "uint", "float", "msgpack":
		c.faithful = c.Shape.Builtin() && c.Type.traits.plain
	}
	return c
}

// Append appends a value's encoding, even if the codec ignores the slice that it is given.
func (c *Codec) Append(dst []byte, from Ref) ([]byte, error) {
	room := dst[len(dst):]
	encoded, err := c.encode(room, from)
	if err != nil {
		return dst, err
	}
	if len(encoded) > 0 && cap(room) > 0 && &encoded[0] == &room[:1][0] {
		return dst[:len(dst)+len(encoded)], nil
	}
	return append(dst, encoded...), nil
}

// Faithful reports whether a value may be kept decoded, and be encoded later.
func (c *Codec) Faithful() bool { return c.faithful }

// Exact reports whether a value can stand for the result of decoding its encoding.
func (c *Codec) Exact() bool { return c.faithful && !c.Type.traits.hasTime }

// ReadsAnything reports whether Decode cannot fail.
func (c *Codec) ReadsAnything() bool {
	return c.faithful && (c.Name == "string" || c.Name == "bytes")
}
