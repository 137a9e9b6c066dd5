package protobuf

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streambed/streambed/internal/ground/shape"
)

// maxDepth bounds the nesting of messages, as package codec does that of structs.
const maxDepth = 1000

var errTooDeep = fmt.Errorf("messages are nested over %d deep, or in a cycle", maxDepth)

// A plan is what the codec needs to know of one type of message.
type plan struct {
	fields []field // in the order of their numbers
	// recursive is set if a message of this type can be nested to any depth.
	recursive bool
	complete  bool // the planner has been through all its fields
}

// A field has what its descriptor would take calls to tell.
type field struct {
	descriptor protoreflect.FieldDescriptor
	number     protowire.Number
	kind       protoreflect.Kind
	wire       protowire.Type // of one value
	isList     bool
	message    *plan // of a message, a group or a map's entry
}

// find returns the field that has a number, or nil.
func (p *plan) find(number protowire.Number) *field {
	if i := int(number) - 1; i < len(p.fields) && p.fields[i].number == number {
		return &p.fields[i]
	}
	i, found := slices.BinarySearchFunc(p.fields, number, func(f field, n protowire.Number) int { return cmp.Compare(f.number, n) })
	if !found {
		return nil
	}
	return &p.fields[i]
}

// A planner makes the plans of a message and of all that it can hold.
type planner struct {
	isKey bool
	plans map[protoreflect.FullName]*plan
}

func (r *planner) plan(message protoreflect.MessageDescriptor, at shape.Path) (*plan, error) {
	if p, known := r.plans[message.FullName()]; known {
		return p, nil
	}
	if r.isKey {
		if err := checkKeyType(message, at); err != nil {
			return nil, err
		}
	}
	p := &plan{}
	r.plans[message.FullName()] = p
	for i := range message.Fields().Len() {
		d := message.Fields().Get(i)
		f := field{descriptor: d, number: d.Number(), kind: d.Kind(), wire: wireType(d.Kind()), isList: d.IsList()}
		if d.Message() != nil {
			var err error
			f.message, err = r.plan(d.Message(), at.Field(string(d.Name())))
			if err != nil {
				return nil, err
			}
			p.recursive = p.recursive || f.message.recursive || !f.message.complete
		}
		p.fields = append(p.fields, f)
	}
	slices.SortFunc(p.fields, func(a, b field) int { return cmp.Compare(a.number, b.number) })
	p.complete = true
	return p, nil
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	}
	return protowire.VarintType
}

// checkDepth refuses a message that is nested too deep.
func (p *plan) checkDepth(m protoreflect.Message, depth int) error {
	if !p.recursive {
		return nil
	}
	if depth > maxDepth {
		return errTooDeep
	}
	for i := range p.fields {
		f := &p.fields[i]
		if f.message == nil || !f.message.recursive || !m.Has(f.descriptor) {
			continue
		}
		if err := f.checkDepth(m.Get(f.descriptor), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (f *field) checkDepth(v protoreflect.Value, depth int) (err error) {
	switch {
	case f.descriptor.IsMap():
		const valueNumber = 2
		v.Map().Range(func(_ protoreflect.MapKey, value protoreflect.Value) bool {
			err = f.message.find(valueNumber).checkDepth(value, depth+1)
			return err == nil
		})
	case f.isList:
		list := v.List()
		for i := 0; i < list.Len() && err == nil; i++ {
			err = f.message.checkDepth(list.Get(i).Message(), depth)
		}
	default:
		err = f.message.checkDepth(v.Message(), depth)
	}
	return err
}
