package state

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"
)

// A RowID stands for a key in the cache of one Rows. It is valid until the next Trim or, if the row has
// changed, until the next Flush.
type RowID uint32

// A cell is one key's place in the cache. It fills one line of the processor's cache, and has no
// pointers for the garbage collector to follow.
type cell struct {
	time  int64
	hash  uint32
	epoch uint32 // the low half of the journal's, when the cell was last recorded in it
	flags cellFlags
	// inline has the key and then the value, of these lengths. In a large cell it has the
	// index of their memory in cells.large, and the length of the key.
	keyLen, valueLen uint8
	inline           [inlineBytes]byte
}

type cellFlags uint8

const (
	used    cellFlags = 1 << iota // the cell has a key
	live                          // the row exists
	stored                        // the store has some row under the key
	dirty                         // it has changed in this round
	hot                           // it was opened again since eviction last passed it
	decoded                       // Rows.values has its value
	large
)

const (
	inlineBytes = 45
	// cellBytes is a cell with its share of an index that is half full.
	cellBytes = 64 + 16
	pageCells = 128
)

// cells is a hash table from keys to cells, which never move. It is used in place of a map because a
// look-up touches two lines of memory, and waiting for memory is most of an operator's time.
type cells struct {
	// slots are probed in a row. Each is zero, or a hash and then 1 + a RowID. There is a power of two of them.
	slots     []uint64
	pages     [][]cell // not arrays, whose check for nil would read another line of memory
	allocated int      // how many RowIDs have been given out
	free      []RowID
	large     [][]byte
	freeLarge []uint32
}

// The seed differs from process to process, which no result depends on.
var seed = maphash.MakeSeed()

// Hash is that by which rows are found. Any goroutine may call it.
func Hash(key []byte) uint32 { return uint32(maphash.Bytes(seed, key) >> 32) }

func slotOf(hash uint32, id RowID) uint64 { return uint64(hash)<<32 | uint64(id+1) }

func (t *cells) at(id RowID) *cell { return &t.pages[id/pageCells][id%pageCells] }

func (t *cells) len() int { return t.allocated - len(t.free) }

func (t *cells) memory(c *cell) *[]byte { return &t.large[binary.LittleEndian.Uint32(c.inline[:])] }

func (t *cells) key(c *cell) []byte {
	if c.flags&large == 0 {
		return c.inline[:c.keyLen]
	}
	return (*t.memory(c))[:binary.LittleEndian.Uint32(c.inline[4:])]
}

func (t *cells) value(c *cell) []byte {
	if c.flags&large == 0 {
		return c.inline[c.keyLen : c.keyLen+c.valueLen]
	}
	return (*t.memory(c))[binary.LittleEndian.Uint32(c.inline[4:]):]
}

// size returns the memory that a cell takes.
func (t *cells) size(c *cell) int {
	const sliceBytes = 24
	if c.flags&large == 0 {
		return cellBytes
	}
	return cellBytes + sliceBytes + cap(*t.memory(c))
}

func (t *cells) find(hash uint32, key []byte) (RowID, *cell) {
	mask := uint32(len(t.slots) - 1)
	for i := hash; len(t.slots) > 0 && t.slots[i&mask] != 0; i++ {
		if slot := t.slots[i&mask]; uint32(slot>>32) == hash {
			id := RowID(slot) - 1
			if c := t.at(id); bytes.Equal(t.key(c), key) {
				return id, c
			}
		}
	}
	return 0, nil
}

// guess appends the cells that keys with these hashes are likely to have, and reads no cell.
func (t *cells) guess(ids []RowID, hashes []uint32) []RowID {
	var firstSlots [PrefetchRows]uint64
	mask := uint32(len(t.slots) - 1)
	for i, hash := range hashes {
		firstSlots[i] = t.slots[hash&mask]
	}
	for i, hash := range hashes {
		slot := firstSlots[i]
		for next := hash + 1; slot != 0 && uint32(slot>>32) != hash; next++ {
			slot = t.slots[next&mask]
		}
		if slot != 0 {
			ids = append(ids, RowID(slot)-1)
		}
	}
	return ids
}

// add gives a cell to a key that has none.
func (t *cells) add(hash uint32, key, value []byte) (RowID, *cell) {
	id := t.allocate()
	c := t.at(id)
	*c = cell{hash: hash, flags: used}
	if len(key)+len(value) <= inlineBytes {
		c.keyLen = uint8(copy(c.inline[:], key))
		c.valueLen = uint8(copy(c.inline[len(key):], value))
	} else {
		t.enlarge(c, key, value)
	}
	if 4*t.len() > 3*len(t.slots) {
		t.growIndex()
	}
	t.place(slotOf(hash, id))
	return id, c
}

func (t *cells) allocate() RowID {
	if last := len(t.free) - 1; last >= 0 {
		id := t.free[last]
		t.free = t.free[:last]
		return id
	}
	if t.allocated == len(t.pages)*pageCells {
		t.pages = append(t.pages, make([]cell, pageCells))
	}
	t.allocated++
	return RowID(t.allocated - 1)
}

func (t *cells) growIndex() {
	old := t.slots
	t.slots = make([]uint64, max(2*len(old), 16))
	for _, slot := range old {
		if slot != 0 {
			t.place(slot)
		}
	}
}

func (t *cells) place(slot uint64) {
	mask := uint32(len(t.slots) - 1)
	i := uint32(slot >> 32)
	for t.slots[i&mask] != 0 {
		i++
	}
	t.slots[i&mask] = slot
}

// setValue copies value, which is not a part of the cell.
func (t *cells) setValue(c *cell, value []byte) {
	switch key := t.key(c); {
	case c.flags&large != 0:
		memory, size := t.memory(c), len(key)+len(value)
		if size > cap(*memory) || size < cap(*memory)/4 {
			*memory = concat(key, value, len(value)/8)
		} else {
			*memory = append(key, value...)
		}
	case len(key)+len(value) <= inlineBytes:
		c.valueLen = uint8(copy(c.inline[len(key):], value))
	default:
		t.enlarge(c, key, value)
	}
}

// concat leaves room for the value to grow. The result's capacity is all that was allocated, and so is what is counted.
func concat(key, value []byte, room int) []byte {
	return append(append(slices.Grow([]byte(nil), len(key)+len(value)+room), key...), value...)
}

func (t *cells) enlarge(c *cell, key, value []byte) {
	memory, index := concat(key, value, 0), uint32(len(t.large))
	if last := len(t.freeLarge) - 1; last >= 0 {
		index = t.freeLarge[last]
		t.freeLarge = t.freeLarge[:last]
	} else {
		t.large = append(t.large, nil)
	}
	t.large[index] = memory
	c.flags |= large
	binary.LittleEndian.PutUint32(c.inline[:], index)
	binary.LittleEndian.PutUint32(c.inline[4:], uint32(len(key)))
}

func (t *cells) remove(id RowID) {
	c, mask := t.at(id), uint32(len(t.slots)-1)
	hole := c.hash
	for t.slots[hole&mask] != slotOf(c.hash, id) {
		hole++
	}
	// Whatever had to pass the hole on its way in moves back into it.
	for i := hole + 1; t.slots[i&mask] != 0; i++ {
		if slot := t.slots[i&mask]; (i-uint32(slot>>32))&mask >= (i-hole)&mask {
			t.slots[hole&mask] = slot
			hole = i
		}
	}
	t.slots[hole&mask] = 0
	if c.flags&large != 0 {
		*t.memory(c) = nil
		t.freeLarge = append(t.freeLarge, binary.LittleEndian.Uint32(c.inline[:]))
	}
	c.flags = 0
	t.free = append(t.free, id)
}
