package layout

import (
	"bytes"
	"strings"
)

// An Order turns a codec's bytes into a stored form that sorts as its values do, and back.
type Order int

const (
	asEncoded Order = iota
	signed
	float
)

// OrderOf returns the order for the codec with the given name.
func OrderOf(codec string) Order {
	switch strings.TrimRight(codec, "0123456789") {
	case "int":
		return signed
	case "float":
		return float
	}
	return asEncoded
}

// Verbatim reports whether the stored form of every key is its encoded form.
func (o Order) Verbatim() bool { return o == asEncoded }

// Append appends the stored form of an encoded key, which must not lie in dst's spare room.
func (o Order) Append(dst, encoded []byte) ([]byte, error) {
	start := len(dst)
	dst = append(dst, encoded...)
	if o != asEncoded && len(encoded) > 0 {
		o.flip(dst[start:], encoded[0]&0x80 != 0)
	}
	return dst, nil
}

// Undo returns the encoded form of a stored key. It does not change stored, but may return it.
func (o Order) Undo(stored []byte) ([]byte, error) {
	if o == asEncoded || len(stored) == 0 {
		return stored, nil
	}
	b := bytes.Clone(stored)
	o.flip(b, b[0]&0x80 == 0)
	return b, nil
}

func (o Order) flip(b []byte, negative bool) {
	if o == signed || !negative {
		b[0] ^= 0x80
		return
	}
	for i := range b {
		b[i] = ^b[i]
	}
}
