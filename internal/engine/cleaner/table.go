package cleaner

import (
	"hash/maphash"
	"math"
	"math/bits"
)

// maxTableKeys makes a table of 50 MB.
const maxTableKeys = 2_000_000

// A table holds the latest offset of each of a bounded number of keys.
//
// It knows a key by 128 bits of hash, for two keys with one hash would cost the
// older its record. The seeds are random and never leave memory, so nobody can
// choose such keys, and chance gives a full table a pair once in 10^26.
type table struct {
	seeds [2]maphash.Seed
	slots []slot // open addressing, at most four fifths full
	room  int    // for so many more keys
	base  int64
}

type slot struct {
	hash [4]uint32 // in words that need no padding
	// after is one more than the offset's distance from base. Zero means free.
	after uint32
}

func newTable(keys int) *table {
	return &table{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, slots: make([]slot, keys+keys/4+1)}
}

// reset empties the table, for offsets from base on.
func (t *table) reset(base int64) {
	clear(t.slots)
	t.base = base
	t.room = max(1, (len(t.slots)-1)*4/5)
}

// put records key's latest offset, unless the table has no room for it.
func (t *table) put(key []byte, offset int64) bool {
	s, hash := t.find(key)
	if offset-t.base >= math.MaxUint32 || s.after == 0 && t.room == 0 {
		return false
	}
	if s.after == 0 {
		t.room--
	}
	*s = slot{hash, uint32(offset-t.base) + 1}
	return true
}

// supersedes reports whether key has a record after offset.
func (t *table) supersedes(key []byte, offset int64) bool {
	latest, ok := t.get(key)
	return ok && latest > offset
}

// get returns what put last recorded for key.
func (t *table) get(key []byte) (offset int64, ok bool) {
	s, _ := t.find(key)
	return t.base + int64(s.after) - 1, s.after != 0
}

// find returns key's slot, or the free one where it belongs.
func (t *table) find(key []byte) (*slot, [4]uint32) {
	a := maphash.Bytes(t.seeds[0], key)
	b := maphash.Bytes(t.seeds[1], key)
	hash := [4]uint32{uint32(a), uint32(a >> 32), uint32(b), uint32(b >> 32)}
	size := uint64(len(t.slots))
	for i, _ := bits.Mul64(a, size); ; {
		if s := &t.slots[i]; s.after == 0 || s.hash == hash {
			return s, hash
		}
		i++
		if i == size {
			i = 0
		}
	}
}
