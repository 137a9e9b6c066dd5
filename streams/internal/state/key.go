package state

import (
	"fmt"
	"hash/maphash"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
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
	// Name is that of the codec, inside any windows. It is recorded with the store.
	Name() string
	// Windows is how many windows follow each key.
	Windows() int
	// Shape is that of the codec's keys, inside any windows.
	Shape() *shape.Shape
	// Key encodes k in the room of buffer, which it may outgrow.
	Key(buffer []byte, k K) (Key, error)
	// Decode does not change or keep stored.
	Decode(stored []byte) (K, Key, error)
}

// NewKeyer returns a keyer that stores what c encodes, in the form that sorts by value.
func NewKeyer[K any](c codec.Codec[K]) Keyer[K] { return codecKeyer[K]{c, layout.OrderOf(c.Name())} }

type codecKeyer[K any] struct {
	codec codec.Codec[K]
	order layout.Order
}

func (c codecKeyer[K]) Name() string { return c.codec.Name() }

func (c codecKeyer[K]) Windows() int { return 0 }

func (c codecKeyer[K]) Shape() *shape.Shape { return shape.Of(c.codec) }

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
	if c.order.Verbatim() {
		return KeyOf(b), nil
	}
	both, err := c.order.Append(b, b)
	if err != nil {
		return Key{}, fmt.Errorf("cannot encode the key: %w", err)
	}
	return KeyOf(both[:copy(both, both[len(b):])]), nil
}

func (c codecKeyer[K]) Decode(stored []byte) (k K, _ Key, _ error) {
	encoded, err := c.order.Undo(stored)
	if err == nil {
		k, err = c.codec.Decode(encoded)
	}
	return k, KeyOf(stored), err
}
