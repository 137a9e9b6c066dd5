package layout

import (
	"bytes"
	"strings"

	"github.com/streambed/streambed/internal/ground/sortkey"
)

// An Order turns a codec's bytes into a stored form that sorts as its values do, and back.
type Order int

const (
	asEncoded Order = iota
	signed
	float
	msgpack
	jsonText
)

// OrderOf returns the order for the codec with the given name. Any bytes have a stored
// form in every order, so a user's codec is safe under any name.
func OrderOf(codec string) Order {
	switch codec {
	case "msgpack":
		return msgpack
	case "json":
		return jsonText
	}
	return format1OrderOf(codec)
}

// format1OrderOf returns the order of format 1, in which only plain numbers sort by value.
func format1OrderOf(codec string) Order {
	switch strings.TrimRight(codec, "0123456789") {
	case "int":
		return signed
	case "float":
		return float
	}
	return asEncoded
}

// KeyOrder returns the order in which the store has its keys now.
func (s Store) KeyOrder() Order {
	if s.Format1Keys {
		return format1OrderOf(s.Codecs[Keys])
	}
	return OrderOf(s.Codecs[Keys])
}

// Verbatim reports whether the stored form of every key is its encoded form.
func (o Order) Verbatim() bool { return o == asEncoded }

// Append appends the stored form of an encoded key, which must not lie in dst's spare room.
func (o Order) Append(dst, encoded []byte) ([]byte, error) {
	switch o {
	case msgpack:
		return sortkey.FromMsgpack(dst, encoded), nil
	case jsonText:
		return sortkey.FromJSON(dst, encoded), nil
	default:
		start := len(dst)
		dst = append(dst, encoded...)
		if o != asEncoded && len(encoded) > 0 {
			o.flip(dst[start:], encoded[0]&0x80 != 0)
		}
		return dst, nil
	}
}

// Undo returns the encoded form of a stored key. It does not change stored, but may return it.
func (o Order) Undo(stored []byte) ([]byte, error) {
	switch {
	case o == msgpack:
		return sortkey.ToMsgpack(roomFor(stored), stored)
	case o == jsonText:
		return sortkey.ToJSON(roomFor(stored), stored)
	case o == asEncoded || len(stored) == 0:
		return stored, nil
	}
	b := bytes.Clone(stored)
	o.flip(b, b[0]&0x80 == 0)
	return b, nil
}

// roomFor returns a buffer that most keys fit in when they change their form.
func roomFor(key []byte) []byte { return make([]byte, 0, len(key)+16) }

func (o Order) flip(b []byte, negative bool) {
	if o == signed || !negative {
		b[0] ^= 0x80
		return
	}
	for i := range b {
		b[i] = ^b[i]
	}
}
