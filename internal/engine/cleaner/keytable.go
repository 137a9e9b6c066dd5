package cleaner

import (
	"hash/maphash"
	"math"
	"math/bits"
)

// A keyTable with maxTableKeys takes 50 MB.
const maxTableKeys = 2_000_000

// A keyTable holds the latest offset of each of a bounded number of keys.
//
// It stores 128 bits of each key's hash in place of the key. If two keys had the same hash, the
// older one would lose its record. The seeds are random and never leave memory, so nobody can
// choose such keys, and the chance that a full table has a pair is one in 10^26.
type keyTable struct {
	seeds [2]maphash.Seed
	slots []slot // open addressing, at most four fifths full
	room  int    // how many more keys fit
	base  int64
}

type slot struct {
	hash [4]uint32 // not [2]uint64, which would pad the slot to 24 bytes
	// after is one more than the offset's distance from base. Zero means free.
	after uint32
}

func newKeyTable(keys int) *keyTable {
	return &keyTable{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, slots: make([]slot, keys+keys/4+1)}
}

// reset empties the table, for offsets from base on.
func (t *keyTable) reset(base int64) {
	clear(t.slots)
	t.base = base
	t.room = max(1, (len(t.slots)-1)*4/5)
}

// put records key's latest offset, unless the table has no room for it.
func (t *keyTable) put(key []byte, offset int64) bool {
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
func (t *keyTable) supersedes(key []byte, offset int64) bool {
	latest, ok := t.get(key)
	return ok && latest > offset
}

// get returns what put last recorded for key.
func (t *keyTable) get(key []byte) (offset int64, ok bool) {
	s, _ := t.find(key)
	return t.base + int64(s.after) - 1, s.after != 0
}

// find returns key's slot, or the free one where it belongs.
func (t *keyTable) find(key []byte) (*slot, [4]uint32) {
	a := maphash.Bytes(t.seeds[0], key)
	b := maphash.Bytes(t.seeds[1], key)
	hash := [4]uint32{uint32(a), uint32(a >> 32), uint32(b), uint32(b >> 32)}
	size := uint64(len(t.slots))
	i, _ := bits.Mul64(a, size)
	for {
		if s := &t.slots[i]; s.after == 0 || s.hash == hash {
			return s, hash
		}
		i++
		if i == size {
			i = 0
		}
	}
}
