package protobuf

import (
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streambed/streambed/internal/ground/shape"
)

// Every NaN in a key is written as one of these.
const (
	nan32 = 0x7fc00000
	nan64 = 0x7ff8000000000000
)

// checkKeyType refuses a message whose equal values could differ in their bytes.
func checkKeyType(message protoreflect.MessageDescriptor, at shape.Path) error {
	switch {
	case message.IsMapEntry():
		return at.Errorf("is a map, which a key cannot hold: its order is not fixed; use a message or a sorted list")
	case message.FullName() == "google.protobuf.Any":
		return at.Errorf("is an Any, which a key cannot hold: its bytes depend on who packed it; use the message itself")
	case message.ExtensionRanges().Len() > 0:
		return at.Errorf("has room for extensions, which a key cannot hold: not every program knows them; use a message without")
	}
	return nil
}

// appendKey writes the one form that a key has: its fields in the order of their numbers, each
// as short as it can be. Stored keys depend on this form, so it must never change.
func (p *plan) appendKey(dst []byte, m protoreflect.Message) (_ []byte, err error) {
	if len(m.GetUnknown()) > 0 {
		return nil, fmt.Errorf("%s has unknown fields, which a key cannot hold; declare them, or discard them", m.Descriptor().FullName())
	}
	for i := range p.fields {
		f := &p.fields[i]
		switch {
		case !m.Has(f.descriptor):
			if f.descriptor.Cardinality() == protoreflect.Required {
				err = fmt.Errorf("the required field %s is not set", f.descriptor.FullName())
			}
		case f.isList:
			dst, err = f.appendList(dst, m.Get(f.descriptor).List())
		case !f.isNegativeZero(m):
			dst, err = f.appendTagged(dst, m.Get(f.descriptor))
		}
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// isNegativeZero reports whether a field counts as set only for the sign of its zero.
func (f *field) isNegativeZero(m protoreflect.Message) bool {
	isFloat := f.kind == protoreflect.FloatKind || f.kind == protoreflect.DoubleKind
	return isFloat && !f.descriptor.HasPresence() && m.Get(f.descriptor).Float() == 0
}

func (f *field) appendList(dst []byte, list protoreflect.List) (_ []byte, err error) {
	if f.descriptor.IsPacked() {
		var packed []byte
		for i := range list.Len() {
			packed = f.appendNumber(packed, list.Get(i))
		}
		return protowire.AppendBytes(protowire.AppendTag(dst, f.number, protowire.BytesType), packed), nil
	}
	for i := 0; i < list.Len() && err == nil; i++ {
		dst, err = f.appendTagged(dst, list.Get(i))
	}
	return dst, err
}

func (f *field) appendTagged(dst []byte, v protoreflect.Value) ([]byte, error) {
	dst = protowire.AppendTag(dst, f.number, f.wire)
	switch f.kind {
	case protoreflect.StringKind:
		if !utf8.ValidString(v.String()) {
			return nil, fmt.Errorf("field %s is not UTF-8; declare it as bytes", f.descriptor.FullName())
		}
		return protowire.AppendString(dst, v.String()), nil
	case protoreflect.BytesKind:
		return protowire.AppendBytes(dst, v.Bytes()), nil
	case protoreflect.MessageKind:
		body, err := f.message.appendKey(nil, v.Message())
		return protowire.AppendBytes(dst, body), err
	case protoreflect.GroupKind:
		dst, err := f.message.appendKey(dst, v.Message())
		return protowire.AppendTag(dst, f.number, protowire.EndGroupType), err
	}
	return f.appendNumber(dst, v), nil
}

func (f *field) appendNumber(dst []byte, v protoreflect.Value) []byte {
	bits := bitsOf(f.kind, v)
	switch f.wire {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(dst, uint32(bits))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(dst, bits)
	}
	return protowire.AppendVarint(dst, bits)
}

func bitsOf(kind protoreflect.Kind, v protoreflect.Value) uint64 {
	switch kind {
	case protoreflect.BoolKind:
		return protowire.EncodeBool(v.Bool())
	case protoreflect.EnumKind:
		return uint64(v.Enum())
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return protowire.EncodeZigZag(v.Int())
	case protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Sfixed32Kind, protoreflect.Sfixed64Kind:
		return uint64(v.Int())
	case protoreflect.FloatKind:
		return floatBits(v.Float(), uint64(math.Float32bits(float32(v.Float()))), nan32)
	case protoreflect.DoubleKind:
		return floatBits(v.Float(), math.Float64bits(v.Float()), nan64)
	}
	return v.Uint()
}

// floatBits returns the bits of x, but gives both zeros one form, and all NaNs another.
func floatBits(x float64, bits, nan uint64) uint64 {
	switch {
	case x == 0:
		return 0
	case math.IsNaN(x):
		return nan
	}
	return bits
}
