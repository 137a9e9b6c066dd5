package state

import (
	"hash/maphash"
	"iter"
)

// An Index finds items by the hashes of keys that it does not hold. It is used in place
// of a map because a look-up touches one line of memory and then the item, where a map
// with string keys touches three, and waiting for memory is most of an operator's time.
//
// Its zero value is empty. Slots are probed in a row, and never shrink.
type Index[T comparable] struct {
	slots []slot[T] // a power of two of them
	items int
	hand  uint32 // where Sweep goes on
}

type slot[T comparable] struct {
	hash Digest // zero if the slot is free
	item T
}

// A Digest is a hash of all of a key. A Key's own Hash is shared by its windows.
type Digest uint32

// DigestOf is never zero.
func DigestOf(key []byte) Digest { return Digest(maphash.Bytes(seed, key)>>32) | 1<<31 }

func digestOfString(key string) Digest { return Digest(maphash.String(seed, key)>>32) | 1<<31 }

// Len returns the number of items.
func (x *Index[T]) Len() int { return x.items }

func (x *Index[T]) mask() uint32 { return uint32(len(x.slots) - 1) }

// Find returns the item with this digest that is accepts.
func (x *Index[T]) Find(hash Digest, is func(T) bool) (_ T, ok bool) {
	for i := uint32(hash); x.items > 0; i++ {
		s := &x.slots[i&x.mask()]
		if s.hash == 0 {
			break
		}
		if s.hash == hash && is(s.item) {
			return s.item, true
		}
	}
	return *new(T), false
}

// Add adds an item that is not there.
func (x *Index[T]) Add(hash Digest, item T) {
	if x.items++; 4*x.items > 3*len(x.slots) {
		old := x.slots
		x.slots = make([]slot[T], max(2*len(old), 16))
		for _, s := range old {
			if s.hash != 0 {
				x.place(s)
			}
		}
	}
	x.place(slot[T]{hash, item})
}

func (x *Index[T]) place(s slot[T]) {
	i := uint32(s.hash)
	for x.slots[i&x.mask()].hash != 0 {
		i++
	}
	x.slots[i&x.mask()] = s
}

// Remove removes an item that is there.
func (x *Index[T]) Remove(hash Digest, item T) {
	mask, hole := x.mask(), uint32(hash)
	for x.slots[hole&mask] != (slot[T]{hash, item}) {
		hole++
	}
	// Whatever had to pass the hole on its way in moves back into it.
	for i := hole + 1; x.slots[i&mask].hash != 0; i++ {
		if s := x.slots[i&mask]; (i-uint32(s.hash))&mask >= (i-hole)&mask {
			x.slots[hole&mask], hole = s, i
		}
	}
	x.slots[hole&mask] = slot[T]{}
	x.items--
}

// Clear removes every item.
func (x *Index[T]) Clear() {
	if x.items < len(x.slots)/16 {
		x.slots = nil // so that one large round does not make every later one slow
	}
	clear(x.slots)
	x.items = 0
}

// Sweep yields about all the items, beginning where the last sweep was left. They may be
// removed meanwhile. It goes in long strides, since emptying one stretch after another
// would leave the rest crowded.
func (x *Index[T]) Sweep() iter.Seq[T] {
	const stride = 0x9e3779b9 // odd, so it reaches every slot
	return func(yield func(T) bool) {
		for range x.slots {
			x.hand += stride
			if s := x.slots[x.hand&x.mask()]; s.hash != 0 && !yield(s.item) {
				return
			}
		}
	}
}
