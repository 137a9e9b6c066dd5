package untyped

import (
	"reflect"
	"slices"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/msgwire"
	"github.com/streambed/streambed/internal/ground/shape"
)

// InList returns the codec for slices of c's values, given their type. A slice is a msgpack array, each of whose elements
// has c's encoding as a string of bytes. It also returns the codec that writes one such element, and cannot read.
func (c *Codec) InList(slice *Type) (element, list *Codec) {
	element = &Codec{Type: c.Type, Name: c.Name, encode: c.appendElement}
	l := listCodec{c, slice}
	return element, &Codec{Type: slice, Name: l.Name(), Shape: shape.Of(l), Decode: l.decode, encode: l.encode}
}

func (c *Codec) appendElement(dst []byte, from Ref) ([]byte, error) {
	encoded, err := c.Append(dst, from)
	if err != nil {
		return dst, err
	}
	var room [5]byte
	return slices.Insert(encoded, len(dst), msgwire.AppendHeader(room[:0], msgwire.Binary, len(encoded)-len(dst))...), nil
}

type listCodec struct {
	of    *Codec
	slice *Type
}

func (l listCodec) Name() string { return "list of " + l.of.Name }

func elementOf(list reflect.Value, i int) Ref { return Ref{list.Index(i).Addr().UnsafePointer()} }

func (l listCodec) encode(dst []byte, from Ref) (_ []byte, err error) {
	list := l.slice.Reflect(from)
	dst = msgwire.AppendHeader(dst, msgwire.Array, list.Len())
	for i := 0; i < list.Len() && err == nil; i++ {
		dst, err = l.of.appendElement(dst, elementOf(list, i))
	}
	return dst, err
}

func (l listCodec) decode(stored []byte, into Ref) error {
	encoded, err := codec.Msgpack[[][]byte]().Decode(stored)
	list := reflect.MakeSlice(l.slice.reflect, len(encoded), len(encoded))
	for i := 0; i < len(encoded) && err == nil; i++ {
		err = l.of.Decode(encoded[i], elementOf(list, i))
	}
	l.slice.Reflect(into).Set(list)
	return err
}
