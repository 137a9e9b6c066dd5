package op

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/sortkey"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A rankOrder writes the operand in one variable as a rank: bytes that sort the best first, and of which
// none is a prefix of another. A number takes 8 bytes, and anything else is written as a key.
type rankOrder struct {
	keys     *state.Keys
	variable untyped.Ref
	operand  reflect.Value
	isNumber bool
	// flip is all ones if the largest is the best.
	flip    uint64
	encoded []byte
}

func newRankOrder(keys *state.Keys, variable untyped.Ref, descending bool) rankOrder {
	o := rankOrder{keys: keys, variable: variable, operand: keys.Type.Reflect(variable)}
	o.isNumber = o.operand.CanInt() || o.operand.CanUint() || o.operand.CanFloat()
	if descending {
		o.flip = math.MaxUint64
	}
	return o
}

func (o *rankOrder) append(dst []byte) (_ []byte, err error) {
	if o.isNumber {
		return binary.BigEndian.AppendUint64(dst, o.number()), nil
	}
	o.encoded, err = o.keys.Append(o.encoded[:0], o.variable)
	if err != nil {
		return dst, fmt.Errorf("the rank: %w", err)
	}
	if o.flip != 0 && o.keys.Codec.Name == "msgpack" {
		sortkey.LowerNaNs(o.encoded) // so that they are still last after the flip
	}
	from := len(dst)
	dst = layout.AppendKey(dst, o.encoded)
	for i := from; i < len(dst); i++ {
		dst[i] ^= byte(o.flip)
	}
	return dst, nil
}

// number puts NaN last in both directions, and has the two zeros tie.
func (o *rankOrder) number() uint64 {
	const sign = 1 << 63
	switch {
	case o.operand.CanInt():
		return uint64(o.operand.Int()) ^ sign ^ o.flip
	case o.operand.CanUint():
		return o.operand.Uint() ^ o.flip
	}
	switch f := o.operand.Float(); {
	case math.IsNaN(f):
		return math.MaxUint64
	case f < 0:
		return ^math.Float64bits(f) ^ o.flip
	default:
		return (math.Float64bits(f) | sign) ^ o.flip
	}
}

// rankOf returns the rank that a sort key begins with.
func (o *rankOrder) rankOf(key []byte) []byte {
	size := 8
	if !o.isNumber {
		end := [...]byte{byte(o.flip), 1 ^ byte(o.flip)} // as AppendKey marks it
		size = bytes.Index(key, end[:]) + len(end)
	}
	return key[:min(size, len(key))]
}
