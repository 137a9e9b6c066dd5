package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/errs"
)

const maxKeyBytes = 1 << 20

// A Key is an encoded key, and the hash that chooses its task and shard.
type Key struct {
	Bytes []byte
	Hash  uint32
}

// The seed differs from process to process, which no result depends on.
var seed = maphash.MakeSeed()

// KeyOf returns the key with these bytes.
func KeyOf(b []byte) Key { return Key{Bytes: b, Hash: uint32(maphash.Bytes(seed, b))} }

// A Keyer turns typed keys into stored ones and back.
type Keyer[K any] interface {
	// Name is recorded with the store.
	Name() string
	// Key encodes k in the room of buffer, which it may outgrow.
	Key(buffer []byte, k K) (Key, error)
	// Decode does not change or keep stored.
	Decode(stored []byte) (K, Key, error)
}

// NewKeyer returns a keyer that stores what c encodes, except that numbers are
// made to sort by value.
func NewKeyer[K any](c codec.Codec[K]) Keyer[K] { return codecKeyer[K]{c, OrderOf(c.Name())} }

type codecKeyer[K any] struct {
	codec codec.Codec[K]
	order Order
}

func (c codecKeyer[K]) Name() string { return c.codec.Name() }

func (c codecKeyer[K]) Key(buffer []byte, k K) (Key, error) {
	b, err := c.codec.Append(buffer[:0], k)
	if err != nil {
		return Key{}, fmt.Errorf("cannot encode the key: %w", err)
	}
	if len(b) > maxKeyBytes {
		return Key{}, errs.Bare(errs.New(errs.TooLarge,
			"a key of %d bytes is over a store's limit of %d; key the records by a hash of it", len(b), maxKeyBytes))
	}
	b = append(buffer[:0], b...) // the codec may have returned memory of its own
	c.order.Apply(b)
	return KeyOf(b), nil
}

func (c codecKeyer[K]) Decode(stored []byte) (K, Key, error) {
	k, err := c.codec.Decode(c.order.Undo(stored))
	return k, KeyOf(stored), err
}

// An Order changes a codec's bytes so that they sort as its values do.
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

// Apply changes b in place.
func (o Order) Apply(b []byte) {
	if o != asEncoded && len(b) > 0 {
		o.flip(b, b[0]&0x80 != 0)
	}
}

// Undo returns what stored was before Apply, and leaves it alone.
func (o Order) Undo(stored []byte) []byte {
	if o == asEncoded || len(stored) == 0 {
		return stored
	}
	b := bytes.Clone(stored)
	o.flip(b, b[0]&0x80 == 0)
	return b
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

// AppendKey appends key so that more can follow it: keys keep their order, and
// none begins another.
func AppendKey(dst, key []byte) []byte {
	for {
		before, after, found := bytes.Cut(key, []byte{0})
		if dst = append(dst, before...); !found {
			return append(dst, 0, 1)
		}
		dst, key = append(dst, 0, 0xff), after
	}
}

var errKey = errors.New("a stored key is malformed")

// CutKey undoes AppendKey, into a new slice.
func CutKey(b []byte) (key, rest []byte, err error) {
	key = []byte{}
	for {
		before, after, _ := bytes.Cut(b, []byte{0})
		if key = append(key, before...); len(after) == 0 || after[0] != 1 && after[0] != 0xff {
			return nil, nil, errKey
		}
		if after[0] == 1 {
			return key, after[1:], nil
		}
		key, b = append(key, 0), after[1:]
	}
}

// AppendInt appends a time or a count in 8 bytes that sort by value.
func AppendInt(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
}

// CutInts undoes AppendInt for each of into, and returns what follows them.
func CutInts(b []byte, into ...*int64) (rest []byte, err error) {
	if len(b) < 8*len(into) {
		return nil, errKey
	}
	for _, n := range into {
		*n, b = int64(binary.BigEndian.Uint64(b)^1<<63), b[8:]
	}
	return b, nil
}
