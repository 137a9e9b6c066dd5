package layout

import (
	"bytes"

	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/internal/ground/store"
)

// A SampleSize bounds what Sample reads of one part of a store.
type SampleSize struct{ entries, bytes int }

// The sizes of a sample.
var (
	SmallSample = SampleSize{entries: 256, bytes: 4 << 20}
	LargeSample = SampleSize{entries: 1 << 16, bytes: 64 << 20}
)

// A location is where in a store the encoded values of some role lie.
type location struct {
	part byte
	// extract takes such a value out of an entry, whose key is given without its prefix.
	// It returns nil if the entry has none.
	extract func(key, value []byte) []byte
}

// Sample returns some of the store's keys or values, as their codec wrote them. The
// value of a row has the row's timestamp.
func (s Store) Sample(src store.Source, app uint64, role Role, limit SampleSize) (sample []shape.Record, _ error) {
	for _, at := range s.locations(role) {
		prefix := append(StorePrefix(app, s.ID), at.part)
		var entries, size int
		err := store.ScanPrefix(src, prefix, func(key, value []byte) error {
			if found := at.extract(key[len(prefix):], value); found != nil {
				record := shape.Record{Bytes: bytes.Clone(found)}
				if role == Values {
					record.Time, _, _ = SplitRow(value)
				}
				sample = append(sample, record)
			}
			entries++
			size += len(key) + len(value)
			if entries == limit.entries || size >= limit.bytes {
				return store.Stop
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return sample, nil
}

func (s Store) locations(role Role) []location {
	switch {
	case s.Kind == KindSort || s.Kind == KindWaiting || s.Kind == KindIndex:
		return nil // their shapes are recorded with their first record
	case role == Keys && s.Kind == KindStreamJoin:
		return []location{{PartLeft, s.keyInside(1)}, {PartRight, s.keyInside(1)}}
	case s.Kind == KindDeduplication:
		return []location{{PartLeft, s.rememberedID(role)}}
	case role == Keys && (!s.HasRows() || s.Kind == KindSuppression):
		return []location{{PartRows, s.keyInside(0)}, {PartLeft, s.keyInside(0)}}
	case role == Keys:
		return []location{{PartRows, s.keyInside(0)}}
	case role == Values && s.Kind == KindSuppression:
		return []location{{PartRows, rowValue}, {PartLeft, heldValue}}
	case role == Values:
		return []location{{PartRows, rowValue}}
	case role == LeftValues:
		return []location{{PartLeft, afterFlag}}
	case role == RightValues:
		return []location{{PartRight, afterFlag}}
	case role == InputValues:
		return []location{{PartLeft, func(_, value []byte) []byte { return value }}}
	}
	return nil
}

// keyInside returns a function that takes the windows off a stored key: those of the store's
// key type, and more of them if the operator adds its own.
func (s Store) keyInside(more int) func(key, value []byte) []byte {
	return func(key, _ []byte) []byte {
		for range s.KeyWindows + more {
			key, _, _, _ = CutWindow(key) // nil if it is malformed
		}
		key, _ = s.KeyOrder().Undo(key) // likewise
		return key
	}
}

// rememberedID returns a function that takes the key or the id out of an entry of a deduplication.
func (s Store) rememberedID(role Role) func(key, value []byte) []byte {
	return func(key, _ []byte) []byte {
		for range s.KeyWindows + 1 {
			key, _, _ = CutKey(key) // nil if it is malformed
		}
		key, _ = OrderOf(s.Codecs[role]).Undo(key) // likewise
		return key
	}
}

func rowValue(_, stored []byte) []byte {
	_, value, _ := SplitRow(stored) // nil if it is malformed
	return value
}

// heldValue returns the value of an update that a suppression holds back.
func heldValue(_, stored []byte) []byte {
	_, value, _ := CutHeld(rowValue(nil, stored), 0) // nil if it is malformed
	return value
}

func afterFlag(_, stored []byte) []byte {
	if len(stored) == 0 {
		return nil
	}
	return stored[1:]
}
