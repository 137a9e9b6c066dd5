package protobuf

import (
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// check refuses the bytes for which Unmarshal would give a wrong message and no error. It cuts
// a number to its field's width, and takes a field of another wire type for an unknown one.
func (p *plan) check(src []byte, depth int) error {
	_, err := p.checkFields(src, 0, depth)
	return err
}

// checkFields checks all of src or, if group is not zero, up to the end of that group. It
// returns what follows.
func (p *plan) checkFields(src []byte, group protowire.Number, depth int) (rest []byte, err error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	for len(src) > 0 || group != 0 {
		number, wire, size := protowire.ConsumeTag(src)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		src = src[size:]
		if wire == protowire.EndGroupType && number == group {
			break
		}
		if f := p.find(number); f != nil {
			src, err = f.check(src, wire, depth)
		} else {
			src, err = skip(src, protowire.ConsumeFieldValue(number, wire, src))
		}
		if err != nil {
			return nil, err
		}
	}
	return src, nil
}

// skip returns what follows a size that protowire gave, or the error that it stands for.
func skip(src []byte, size int) ([]byte, error) {
	if size < 0 {
		return nil, protowire.ParseError(size)
	}
	return src[size:], nil
}

// check checks what follows one of the field's tags, and returns the rest.
func (f *field) check(src []byte, wire protowire.Type, depth int) (rest []byte, err error) {
	isPacked := f.isList && f.message == nil && wire == protowire.BytesType && f.wire != wire
	switch {
	case wire != f.wire && !isPacked:
		return nil, fmt.Errorf("field %s is declared as %v, but is stored with the wire type %d", f.descriptor.FullName(), f.kind, wire)
	case wire == protowire.VarintType:
		return f.checkVarint(src)
	case wire == protowire.StartGroupType:
		return f.message.checkFields(src, f.number, depth+1)
	case wire != protowire.BytesType:
		return skip(src, protowire.ConsumeFieldValue(f.number, wire, src))
	}
	body, size := protowire.ConsumeBytes(src)
	if f.message != nil {
		err = f.message.check(body, depth+1)
	}
	for f.wire == protowire.VarintType && len(body) > 0 && err == nil {
		body, err = f.checkVarint(body)
	}
	if err != nil {
		return nil, err
	}
	return skip(src, size)
}

func (f *field) checkVarint(src []byte) (rest []byte, _ error) {
	n, size := protowire.ConsumeVarint(src)
	fits := true
	switch f.kind {
	case protoreflect.BoolKind:
		fits = n <= 1
	case protoreflect.Int32Kind, protoreflect.EnumKind:
		fits = int64(n) == int64(int32(n))
	case protoreflect.Uint32Kind, protoreflect.Sint32Kind:
		fits = n <= math.MaxUint32
	}
	if !fits {
		return nil, fmt.Errorf("field %s has a number that %v cannot hold; use a wider type", f.descriptor.FullName(), f.kind)
	}
	return skip(src, size)
}
