package protobuf

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streambed/streambed/internal/ground/shape"
)

// A format is how one type of message is stored, as a key or as a value. It does not change
// once it is made.
type format struct {
	typ     protoreflect.MessageType
	plan    *plan
	isKey   bool
	shape   *shape.Shape
	refusal error
}

func formatOnce(find func() (protoreflect.MessageType, error), isKey bool) func() *format {
	return sync.OnceValue(func() *format {
		f := &format{isKey: isKey, shape: shape.Named(shape.Protobuf)}
		f.typ, f.refusal = find()
		if f.refusal != nil {
			return f
		}
		descriptor := f.typ.Descriptor()
		p := planner{isKey: isKey, plans: map[protoreflect.FullName]*plan{}}
		var err error
		f.plan, err = p.plan(descriptor, "")
		if err != nil {
			f.refusal = fmt.Errorf("codec: protobuf cannot store %s: %w", descriptor.FullName(), err)
			return f
		}
		f.shape = shape.New(shape.Protobuf, isKey, describe(descriptor), f)
		return f
	})
}

func (f *format) append(dst []byte, m proto.Message) ([]byte, error) {
	if f.refusal != nil {
		return dst, f.refusal
	}
	out, err := f.encode(dst, m)
	if err != nil {
		return dst, fmt.Errorf("codec: encoding %s as protobuf: %w", f.typ.Descriptor().FullName(), err)
	}
	if out == nil {
		return []byte{}, nil // Nil would be a tombstone.
	}
	return out, nil
}

func (f *format) encode(dst []byte, m proto.Message) (out []byte, err error) {
	if reflect.ValueOf(m).IsNil() {
		return nil, errors.New("the message is nil, and would come back empty; write an empty message, or a tombstone")
	}
	message := m.ProtoReflect()
	if message.Descriptor() != f.typ.Descriptor() {
		return nil, errors.New("the message has another descriptor than the codec; make it from the one that protobuf.Dynamic was given")
	}
	// Marshal would follow a cycle until the stack overflows.
	if err := f.plan.checkDepth(message, 0); err != nil {
		return nil, err
	}
	if f.isKey {
		out, err = f.plan.appendKey(dst, message)
	} else {
		out, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, m)
	}
	if err != nil {
		return nil, err
	}
	// What could not be read back is not written.
	return out, f.check(out[len(dst):])
}

func (f *format) decode(src []byte) (proto.Message, error) {
	if f.refusal != nil {
		return nil, f.refusal
	}
	m := f.typ.New().Interface()
	err := f.check(src)
	if err == nil {
		err = proto.Unmarshal(src, m)
	}
	if err != nil {
		return nil, fmt.Errorf("codec: decoding protobuf as %s: %w", f.typ.Descriptor().FullName(), err)
	}
	return m, nil
}

func (f *format) check(encoded []byte) error {
	if version, _, _ := shape.CutMark(encoded); version > 1 {
		return errors.New("the value has the mark of a codec.Upgrade; give this codec the same one")
	}
	return f.plan.check(encoded, 0)
}

// Recode is for [shape.SampleDecoder].
func (f *format) Recode(src []byte) ([]byte, error) {
	m, err := f.decode(src)
	if err != nil {
		return nil, err
	}
	again, _ := f.append(nil, m) // nil if it fails
	return again, nil
}

// DecodeUntyped is for [shape.SampleDecoder].
func (f *format) DecodeUntyped(src []byte) any {
	var numbers []int32
	for {
		number, _, size := protowire.ConsumeField(src)
		if size < 0 {
			return numbers
		}
		numbers = append(numbers, int32(number))
		src = src[size:]
	}
}
