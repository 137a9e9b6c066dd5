package layout

import (
	"bytes"
	"slices"

	"github.com/streambed/streambed/internal/ground/store"
)

// A KeyRange is the keys of one part from Lower up to, but not including, Upper, and the direction in
// which they are read. A nil Upper is no bound, so the zero KeyRange has every key.
type KeyRange struct {
	Lower, Upper []byte
	Reverse      bool
}

// OnlyKey returns the range that has one key.
func OnlyKey(key []byte) KeyRange { return KeyRange{Lower: key, Upper: successor(key)} }

// WithPrefix returns the range of the keys that begin with prefix.
func WithPrefix(prefix []byte) KeyRange { return KeyRange{Lower: prefix, Upper: store.After(prefix)} }

// RowsOf returns the range of all the rows of a stored key, in a store that puts some windows around its keys.
func RowsOf(key []byte, windows int) KeyRange {
	if windows == 0 {
		return OnlyKey(key)
	}
	prefix := AppendKey(nil, key)
	for range windows - 1 {
		prefix = AppendKeyPrefix(nil, prefix)
	}
	return WithPrefix(prefix)
}

func successor(key []byte) []byte { return slices.Concat(key, []byte{0}) }

// Contains reports whether a key is in the range.
func (r KeyRange) Contains(key []byte) bool {
	return bytes.Compare(key, r.Lower) >= 0 && (r.Upper == nil || bytes.Compare(key, r.Upper) < 0)
}

// Within returns the keys of r that are in other too.
func (r KeyRange) Within(other KeyRange) KeyRange {
	if bytes.Compare(other.Lower, r.Lower) > 0 {
		r.Lower = other.Lower
	}
	if other.Upper != nil && (r.Upper == nil || bytes.Compare(other.Upper, r.Upper) < 0) {
		r.Upper = other.Upper
	}
	return r
}

// After returns the keys of r that are read after the given one.
func (r KeyRange) After(key []byte) KeyRange {
	if r.Reverse {
		return r.Within(KeyRange{Upper: append([]byte{}, key...)}) // never nil
	}
	return r.Within(KeyRange{Lower: successor(key)})
}

// Entries returns the range of the entries that begin with what AppendKey makes of a key in r.
func (r KeyRange) Entries() KeyRange {
	r.Lower = AppendKey(nil, r.Lower)
	if r.Upper != nil {
		r.Upper = AppendKey(nil, r.Upper)
	}
	return r
}

// Scan visits the range's keys in the part that has the given prefix, until visit returns false. The slices
// are valid during the call, and the key is without the prefix.
func (r KeyRange) Scan(src store.Source, prefix []byte, visit func(key, value []byte) bool) error {
	lower, upper := slices.Concat(prefix, r.Lower), store.After(prefix)
	if r.Upper != nil {
		upper = slices.Concat(prefix, r.Upper)
	}
	if bytes.Compare(lower, upper) >= 0 {
		return nil
	}
	scan := store.Scan
	if r.Reverse {
		scan = store.ScanReverse
	}
	return scan(src, lower, upper, func(key, value []byte) error {
		if !visit(key[len(prefix):], value) {
			return store.Stop
		}
		return nil
	})
}
