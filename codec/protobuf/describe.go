package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streambed/streambed/internal/ground/shape"
)

// describe returns what topics and stores record of a message.
func describe(message protoreflect.MessageDescriptor) shape.Type {
	d := describer{indexes: map[string]int{}}
	d.message(message)
	return d.nodes
}

// A describer lists the nodes of a message.
type describer struct {
	nodes   shape.Type
	indexes map[string]int // by name
}

// add returns the index of a named type's node, and builds that the first time.
func (d *describer) add(name string, build func() shape.Node) int {
	i, known := d.indexes[name]
	if !known {
		i = len(d.nodes)
		d.indexes[name] = i
		d.nodes = append(d.nodes, shape.Node{})
		node := build()
		d.nodes[i] = node
	}
	return i
}

func (d *describer) message(m protoreflect.MessageDescriptor) int {
	return d.add("."+string(m.FullName()), func() shape.Node {
		node := shape.Node{Kind: shape.Struct, Name: string(m.FullName())}
		for i := range m.Fields().Len() {
			node.Fields = append(node.Fields, d.field(m.Fields().Get(i)))
		}
		for i := range m.ReservedRanges().Len() {
			numbers := m.ReservedRanges().Get(i)
			node.Reserved = append(node.Reserved, [2]int32{int32(numbers[0]), int32(numbers[1]) - 1})
		}
		return node
	})
}

func (d *describer) field(f protoreflect.FieldDescriptor) shape.Field {
	described := shape.Field{
		Name: string(f.Name()), Number: int32(f.Number()), Optional: f.HasPresence(),
		Packed: f.IsPacked(), Group: f.Kind() == protoreflect.GroupKind,
	}
	if oneof := f.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		described.Oneof = string(oneof.Name())
	}
	if f.HasDefault() {
		described.Default = fmt.Sprint(f.Default().Interface())
	}
	switch {
	case f.IsMap():
		described.Node = d.add("."+string(f.FullName()), func() shape.Node {
			return shape.Node{Kind: shape.Map, Key: d.value(f.MapKey()), Elem: d.value(f.MapValue())}
		})
	case f.IsList():
		described.Node = d.add("."+string(f.FullName()), func() shape.Node { return shape.Node{Kind: shape.List, Elem: d.value(f)} })
	default:
		described.Node = d.value(f)
	}
	return described
}

// value returns the node of one of a field's values.
func (d *describer) value(f protoreflect.FieldDescriptor) int {
	switch {
	case f.Message() != nil:
		return d.message(f.Message())
	case f.Enum() != nil:
		return d.add("."+string(f.Enum().FullName()), func() shape.Node { return enum(f.Enum()) })
	}
	return d.add(f.Kind().String(), func() shape.Node {
		node := scalars[f.Kind()]
		node.Name = f.Kind().String()
		return node
	})
}

func enum(e protoreflect.EnumDescriptor) shape.Node {
	node := shape.Node{Kind: shape.Enum, Name: string(e.FullName())}
	for i := range e.Values().Len() {
		value := e.Values().Get(i)
		node.Fields = append(node.Fields, shape.Field{Name: string(value.Name()), Number: int32(value.Number())})
	}
	return node
}

var scalars = map[protoreflect.Kind]shape.Node{
	protoreflect.BoolKind:     {Kind: shape.Bool},
	protoreflect.StringKind:   {Kind: shape.String},
	protoreflect.BytesKind:    {Kind: shape.Bytes},
	protoreflect.FloatKind:    {Kind: shape.Float, Bits: 32},
	protoreflect.DoubleKind:   {Kind: shape.Float, Bits: 64},
	protoreflect.Int32Kind:    {Kind: shape.Int, Bits: 32},
	protoreflect.Sint32Kind:   {Kind: shape.Int, Bits: 32},
	protoreflect.Sfixed32Kind: {Kind: shape.Int, Bits: 32},
	protoreflect.Int64Kind:    {Kind: shape.Int, Bits: 64},
	protoreflect.Sint64Kind:   {Kind: shape.Int, Bits: 64},
	protoreflect.Sfixed64Kind: {Kind: shape.Int, Bits: 64},
	protoreflect.Uint32Kind:   {Kind: shape.Uint, Bits: 32},
	protoreflect.Fixed32Kind:  {Kind: shape.Uint, Bits: 32},
	protoreflect.Uint64Kind:   {Kind: shape.Uint, Bits: 64},
	protoreflect.Fixed64Kind:  {Kind: shape.Uint, Bits: 64},
}
