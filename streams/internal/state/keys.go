package state

import (
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/untyped"
)

const (
	// MaxKeyBytes bounds a key as its codec writes it.
	MaxKeyBytes = 1 << 20
	// MaxRowBytes bounds a key and its value, as a changelog takes them.
	MaxRowBytes = 60 << 20
	// MaxValueBytes leaves room for a key with every byte escaped.
	MaxValueBytes = MaxRowBytes - 4*MaxKeyBytes
)

// Keys turns typed keys into stored ones, which sort by value, and back. It is safe for
// concurrent use.
type Keys struct {
	Type *untyped.Type
	// Codec is that of the keys inside any windows.
	Codec *untyped.Codec
	// Inner is set if the keys are windows. They sort by the key inside, then start, then end.
	Inner *Keys

	order           layout.Order
	key, start, end untyped.Field // of a window
}

// NewKeys returns the keys that c encodes.
func NewKeys(c *untyped.Codec) *Keys {
	return &Keys{Type: c.Type, Codec: c, order: layout.OrderOf(c.Name)}
}

// Windowed returns the keys that are windows over k. Their type is a streams.Windowed.
func (k *Keys) Windowed(window *untyped.Type) *Keys {
	return &Keys{Type: window, Codec: k.Codec, Inner: k, key: window.Field(0), start: window.Field(1), end: window.Field(2)}
}

// Windows returns how many windows there are around the codec's keys.
func (k *Keys) Windows() int {
	if k.Inner == nil {
		return 0
	}
	return 1 + k.Inner.Windows()
}

// Append appends the stored form of a key.
func (k *Keys) Append(dst []byte, key untyped.Ref) ([]byte, error) {
	if k.Inner != nil {
		return k.appendWindow(dst, key)
	}
	from := len(dst)
	dst, err := k.Codec.Append(dst, key)
	if size := len(dst) - from; size > MaxKeyBytes {
		return dst[:from], errs.Bare(errs.New(errs.TooLarge,
			"a key of %d bytes is over a store's limit of %d; key the records by a hash of it", size, MaxKeyBytes))
	}
	if err == nil && !k.order.Verbatim() {
		var both []byte
		if both, err = k.order.Append(dst, dst[from:]); err == nil {
			dst = append(both[:from], both[len(dst):]...)
		}
	}
	if err != nil {
		return dst[:from], fmt.Errorf("cannot encode the key: %w", err)
	}
	return dst, nil
}

func (k *Keys) appendWindow(dst []byte, window untyped.Ref) ([]byte, error) {
	start := untyped.As[time.Time](k.start.Of(window)).UnixMilli()
	end := untyped.As[time.Time](k.end.Of(window)).UnixMilli()
	if end < start {
		return dst, errors.New("the window ends before it starts; give it both Start and End")
	}
	from := len(dst)
	dst, err := k.Inner.Append(dst, k.key.Of(window))
	if err != nil {
		return dst, err
	}
	both := layout.AppendWindow(dst, dst[from:], start, end)
	return append(both[:from], both[len(dst):]...), nil
}

// SetWindow makes a variable the window over a key.
func (k *Keys) SetWindow(window, key untyped.Ref, start, end int64) {
	k.Inner.Type.Copy(k.key.Of(window), key)
	k.setBounds(window, start, end)
}

func (k *Keys) setBounds(window untyped.Ref, start, end int64) {
	*untyped.As[time.Time](k.start.Of(window)) = clock.Time(start)
	*untyped.As[time.Time](k.end.Of(window)) = clock.Time(end)
}

// Decode undoes Append. It does not change or keep stored.
func (k *Keys) Decode(stored []byte, into untyped.Ref) error {
	if k.Inner == nil {
		encoded, err := k.order.Undo(stored)
		if err != nil {
			return err
		}
		return k.Codec.Decode(encoded, into)
	}
	inner, start, end, err := layout.CutWindow(stored)
	if err != nil {
		return err
	}
	k.setBounds(into, start, end)
	return k.Inner.Decode(inner, k.key.Of(into))
}

// Encoded returns what the codec wrote of a stored key, without any windows.
func (k *Keys) Encoded(stored []byte) ([]byte, error) {
	if k.Inner == nil {
		return k.order.Undo(stored)
	}
	inner, _, _, err := layout.CutWindow(stored)
	if err != nil {
		return nil, err
	}
	return k.Inner.Encoded(inner)
}

// AppendValue appends the encoding of a value that a store can take.
func AppendValue(dst []byte, c *untyped.Codec, v untyped.Ref) ([]byte, error) {
	extended, err := c.Append(dst, v)
	if err != nil {
		return dst, fmt.Errorf("cannot encode the value: %w", err)
	}
	if size := len(extended) - len(dst); size > MaxValueBytes {
		return dst, errs.Bare(errs.New(errs.TooLarge, "a value of %d bytes is over a store's limit of %d", size, MaxValueBytes))
	}
	return extended, nil
}
