// Package rawfile reads Pebble's tables and write-ahead logs (WALs) as plain files, without
// opening the database that they belong to.
package rawfile

import (
	"bytes"
	"hash/crc32"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// MetaPrefix is the first byte of the store's bookkeeping keys.
const MetaPrefix = 'm'

// CommitKey is the last key that each commit writes. Its value is the commit's number, in 8 bytes.
var CommitKey = []byte(string(MetaPrefix) + "commit")

// Castagnoli is the table for CRC-32C.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A KeyRange is the keys from Lower up to, but not including, Upper.
type KeyRange struct{ Lower, Upper []byte }

// AllKeys has every key that the store can hold.
var AllKeys = KeyRange{[]byte{}, []byte{0xff}}

// OnlyKey returns a new range that has one key.
func OnlyKey(key []byte) KeyRange {
	upper := Successor(key)
	return KeyRange{upper[:len(key):len(key)], upper}
}

// Successor returns the first key after key, in new memory.
func Successor(key []byte) []byte { return append(slices.Clip(key), 0) }

// Has reports whether key is in the range.
func (r KeyRange) Has(key []byte) bool {
	return bytes.Compare(r.Lower, key) <= 0 && bytes.Compare(key, r.Upper) < 0
}

// IsEmpty reports whether no key is in the range.
func (r KeyRange) IsEmpty() bool { return bytes.Compare(r.Lower, r.Upper) >= 0 }

// Contains reports whether all of other is in the range.
func (r KeyRange) Contains(other KeyRange) bool {
	return bytes.Compare(r.Lower, other.Lower) <= 0 && bytes.Compare(other.Upper, r.Upper) <= 0
}

// Overlaps reports whether some key is in both ranges.
func (r KeyRange) Overlaps(other KeyRange) bool {
	return bytes.Compare(r.Lower, other.Upper) < 0 && bytes.Compare(other.Lower, r.Upper) < 0
}

// Intersect returns the keys that are in both ranges.
func (r KeyRange) Intersect(other KeyRange) KeyRange {
	return KeyRange{
		Lower: slices.MaxFunc([][]byte{r.Lower, other.Lower}, bytes.Compare),
		Upper: slices.MinFunc([][]byte{r.Upper, other.Upper}, bytes.Compare),
	}
}

// Clone returns the same range in new memory.
func (r KeyRange) Clone() KeyRange { return KeyRange{bytes.Clone(r.Lower), bytes.Clone(r.Upper)} }

// An Entry is one write or deletion of a key.
type Entry struct {
	Key, Value []byte
	// SeqNum is Pebble's sequence number. Of two entries, the later has the larger one.
	SeqNum  pebble.SeqNum
	Deleted bool
}

func isSet(kind pebble.InternalKeyKind) bool {
	return kind == pebble.InternalKeyKindSet || kind == pebble.InternalKeyKindSetWithDelete
}

// A Deletion removes the entries in a range that have a smaller SeqNum.
type Deletion struct {
	KeyRange
	SeqNum pebble.SeqNum
}

// SortDeletions puts deletions in the order of their first keys.
func SortDeletions(deletions []Deletion) {
	slices.SortFunc(deletions, func(a, b Deletion) int { return bytes.Compare(a.Lower, b.Lower) })
}

// A DeletionFilter tells which entries are deleted, when it is asked about them in the order of their keys.
type DeletionFilter struct {
	ahead  []Deletion // those that begin after the latest key
	active []Deletion // those that have it
}

// NewDeletionFilter takes deletions in the order of SortDeletions, and does not change them.
func NewDeletionFilter(sorted []Deletion) *DeletionFilter { return &DeletionFilter{ahead: sorted} }

// IsDeleted reports whether a deletion removes the entry with this key and sequence number.
func (f *DeletionFilter) IsDeleted(key []byte, seqNum pebble.SeqNum) bool {
	for len(f.ahead) > 0 && bytes.Compare(f.ahead[0].Lower, key) <= 0 {
		f.active = append(f.active, f.ahead[0])
		f.ahead = f.ahead[1:]
	}
	f.active = slices.DeleteFunc(f.active, func(d Deletion) bool { return !d.Has(key) })
	return slices.ContainsFunc(f.active, func(d Deletion) bool { return d.SeqNum > seqNum })
}
