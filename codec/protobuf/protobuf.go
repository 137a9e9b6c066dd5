// Package protobuf stores Protocol Buffers messages as keys and values.
//
//	var Orders = streambed.Topic[string, *shoppb.Order]{Name: "orders", Value: protobuf.Codec[*shoppb.Order]()}
//
// The bytes are the plain message. One with no field set is stored as no bytes, which is a
// value and not a tombstone.
//
// A topic or a store records the message's fields by number, and refuses a program that would
// misread them. Adding, renaming and widening a field are free. To remove one, reserve its number.
//
// Protobuf does not promise that equal messages give equal bytes, so keys are written by this
// package, in one form that does not depend on the library's version. A message with a map, an
// Any or room for extensions has no such form, and is refused as a key.
package protobuf

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/shape"
)

// generated has the codec of each generated type.
var generated sync.Map

// Codec returns the codec named "protobuf", for a pointer to a generated message.
func Codec[M proto.Message]() codec.Codec[M] {
	t := reflect.TypeFor[M]()
	c, ok := generated.Load(t)
	if !ok {
		c, _ = generated.LoadOrStore(t, newCodec[M](func() (protoreflect.MessageType, error) { return typeOf(t) }))
	}
	return c.(codec.Codec[M])
}

// Dynamic is [Codec] for messages whose type is known only at run time. It analyses the
// descriptor for every call: keep the result.
func Dynamic(descriptor protoreflect.MessageDescriptor) codec.Codec[*dynamicpb.Message] {
	return newCodec[*dynamicpb.Message](func() (protoreflect.MessageType, error) {
		if descriptor == nil {
			return nil, errors.New("codec: protobuf.Dynamic was given no descriptor")
		}
		return dynamicpb.NewMessageType(descriptor), nil
	})
}

func typeOf(t reflect.Type) (protoreflect.MessageType, error) {
	if t.Kind() == reflect.Pointer && t != reflect.TypeFor[*dynamicpb.Message]() {
		if m := reflectNew(t); m != nil && reflect.TypeOf(m.Interface()) == t {
			return m.Type(), nil
		}
	}
	return nil, fmt.Errorf("codec: protobuf cannot store %v: it is no pointer to a generated message; name one, or use protobuf.Dynamic", t)
}

// reflectNew returns a new message, or nil if t gets its methods from a field that is nil.
func reflectNew(t reflect.Type) protoreflect.Message {
	defer func() { _ = recover() }()
	return reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect()
}

// A typed is a format with a type put on it.
type typed[M proto.Message] struct {
	// format does the analysis at its first call. A codec may be declared at package level beside
	// the generated code, whose descriptors are not ready until its init has run.
	format func() *format
	key    *typed[M] // the variant for keys; nil in that variant
}

func newCodec[M proto.Message](find func() (protoreflect.MessageType, error)) *typed[M] {
	return &typed[M]{format: formatOnce(find, false), key: &typed[M]{format: formatOnce(find, true)}}
}

func (c *typed[M]) Name() string { return shape.Protobuf }

// Shape is for [shape.Of].
func (c *typed[M]) Shape() *shape.Shape { return c.format().shape }

// Resolve is for [codec.ForKey] and [codec.ForValue].
func (c *typed[M]) Resolve(key bool) (shape.Described, error) {
	if key && c.key != nil {
		c = c.key
	}
	if err := c.format().refusal; err != nil {
		return nil, err
	}
	return c, nil
}

func (c *typed[M]) Append(dst []byte, m M) ([]byte, error) { return c.format().append(dst, m) }

func (c *typed[M]) Decode(src []byte) (M, error) {
	decoded, err := c.format().decode(src)
	m, _ := decoded.(M)
	return m, err
}
