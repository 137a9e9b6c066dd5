package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Rows is a part that is read and written by exact key. A row is a time and an encoded value.
type Rows struct {
	// BeforeFlush, if set, may still change rows.
	BeforeFlush func()

	store  *Store
	set    *Set
	prefix []byte
	finds  *iterator
	undoer UndoerID

	cells cells
	dirty []RowID
	// whole says that every row is cached, so a key that is not has none.
	whole       bool
	cachedBytes int64
	hand        int // where eviction goes on

	prefetchers []Prefetcher
	guessed     []RowID
	prefetched  uint32

	codec *untyped.Codec
	// values has decoded values by RowID. It is nil unless they are flat and worth keeping.
	values *untyped.Column
}

// Rows returns the given part of s as rows. Decode needs c, which is otherwise nil.
func (s *Store) Rows(part byte, c *untyped.Codec) *Rows {
	const wordBytes = 8
	r := &Rows{store: s, set: s.set, prefix: s.partPrefix(part), codec: c}
	r.finds = s.set.newIterator(r.prefix)
	r.whole = r.finds.empty()
	r.undoer = s.set.Journal.Register(r.undo)
	if c != nil && c.Type.Flat() && c.Type.Size() > wordBytes {
		r.values = c.Type.NewColumn()
	}
	s.set.parts = append(s.set.parts, r)
	return r
}

// Open returns a key's place in the cache, whether or not it has a row.
func (r *Rows) Open(key []byte) RowID { return r.OpenHashed(Hash(key), key) }

// OpenHashed is Open for a caller who has the key's Hash.
func (r *Rows) OpenHashed(hash uint32, key []byte) RowID {
	id, c := r.cells.find(hash, key)
	if c == nil {
		return r.load(hash, key)
	}
	c.flags |= hot
	return id
}

func (r *Rows) load(hash uint32, key []byte) RowID {
	var time int64
	var row []byte
	var found bool
	if !r.whole {
		row, found = r.finds.find(key)
	}
	if found {
		var err error
		time, row, err = layout.SplitRow(row)
		found = r.store.Check(err)
	}
	id, c := r.cells.add(hash, key, row)
	if found {
		c.time = time
		c.flags |= live | stored
	}
	r.account(r.size(c))
	return id
}

func (r *Rows) size(c *cell) int {
	if c.flags&decoded == 0 {
		return r.cells.size(c)
	}
	// The strings in a decoded value take about as much as its encoding.
	return r.cells.size(c) + r.codec.Type.Size() + len(r.cells.value(c))
}

func (r *Rows) account(bytes int) {
	r.cachedBytes += int64(bytes)
	r.set.cachedBytes += int64(bytes)
}

// Key returns the key of a place, valid until it changes.
func (r *Rows) Key(id RowID) []byte { return r.cells.key(r.cells.at(id)) }

// Get returns a row, whose value is valid until it changes.
func (r *Rows) Get(id RowID) (encoded []byte, time int64, exists bool) {
	c := r.cells.at(id)
	return r.cells.value(c), c.time, c.flags&live != 0
}

// Exists reports whether there is a row.
func (r *Rows) Exists(id RowID) bool { return r.cells.at(id).flags&live != 0 }

// HasChanged reports whether the row has been written or deleted since the last Flush.
func (r *Rows) HasChanged(id RowID) bool { return r.cells.at(id).flags&dirty != 0 }

// Decode is Get for a value that belongs to the caller. Without a row it leaves the variable alone.
func (r *Rows) Decode(id RowID, into untyped.Ref) (time int64, exists bool) {
	c := r.cells.at(id)
	switch {
	case c.flags&live == 0:
		return 0, false
	case c.flags&decoded != 0:
		r.codec.Type.Copy(into, r.values.At(int(id)))
	case !r.store.Check(r.codec.Decode(r.cells.value(c), into)):
		r.codec.Type.Clear(into)
		return 0, false
	case r.values != nil && c.flags&hot != 0:
		r.keepDecoded(id, c, into)
	}
	return c.time, true
}

func (r *Rows) keepDecoded(id RowID, c *cell, v untyped.Ref) {
	before := r.size(c)
	r.values.Grow(int(id) + 1)
	r.codec.Type.Copy(r.values.At(int(id)), v)
	c.flags |= decoded
	r.account(r.size(c) - before)
}

// Set writes a row. It copies encoded.
func (r *Rows) Set(id RowID, time int64, encoded []byte) {
	c := r.change(id)
	r.set.dirtyBytes += int64(r.replace(id, c, time, encoded))
	c.flags |= live
	if c.flags&hot == 0 && len(encoded) >= minBorrowedBytes {
		r.set.coldBytes += int64(len(encoded))
	}
}

// SetDecoded is Set for a caller who has the value too, which may spare the next Decode its work.
func (r *Rows) SetDecoded(id RowID, time int64, encoded []byte, v untyped.Ref) {
	c := r.cells.at(id)
	isRead := c.flags&decoded != 0
	r.Set(id, time, encoded)
	if isRead && r.codec.Exact() {
		r.keepDecoded(id, c, v)
	}
}

// Increment adds one to a row that is a big-endian count, or makes one, and gives it the later of its time and
// another. It returns the row's count and time.
func (r *Rows) Increment(id RowID, time int64) (count, latest int64) {
	return r.increment(id, r.change(id), time)
}

// IncrementForGood is Increment for work that is never undone.
func (r *Rows) IncrementForGood(id RowID, time int64) {
	c := r.cells.at(id)
	r.increment(id, c, time)
	r.markDirty(id, c)
}

func (r *Rows) increment(id RowID, c *cell, time int64) (count, latest int64) {
	const countBytes = 8
	encoded := r.cells.value(c)
	switch {
	case c.flags&live == 0:
		r.Set(id, time, []byte{countBytes - 1: 1})
		return 1, time
	case len(encoded) != countBytes:
		r.store.Check(fmt.Errorf("a count has %d bytes", len(encoded)))
		return 0, time
	}
	count = int64(binary.BigEndian.Uint64(encoded)) + 1
	binary.BigEndian.PutUint64(encoded, uint64(count))
	c.time = max(c.time, time)
	return count, c.time
}

// Delete removes a row.
func (r *Rows) Delete(id RowID) {
	c := r.change(id)
	r.replace(id, c, 0, nil)
	c.flags &^= live
}

// replace returns by how much the cell has grown.
func (r *Rows) replace(id RowID, c *cell, time int64, encoded []byte) (grown int) {
	c.time = time
	if c.flags&(large|decoded) == 0 && int(c.keyLen)+len(encoded) <= inlineBytes {
		c.valueLen = uint8(copy(c.inline[c.keyLen:], encoded))
		return 0
	}
	r.forgetDecoded(id, c)
	before := r.cells.size(c)
	r.cells.setValue(c, encoded)
	grown = r.cells.size(c) - before
	r.account(grown)
	return grown
}

func (r *Rows) forgetDecoded(id RowID, c *cell) {
	if c.flags&decoded != 0 {
		r.account(r.cells.size(c) - r.size(c))
		r.codec.Type.Clear(r.values.At(int(id)))
		c.flags &^= decoded
	}
}

// change notes a cell in the journal, and marks it dirty.
func (r *Rows) change(id RowID) *cell {
	c, journal := r.cells.at(id), &r.set.Journal
	// The epoch of a clean cell may be old enough to have come round again.
	if epoch := uint32(journal.Epoch()); c.epoch != epoch || c.flags&dirty == 0 {
		c.epoch = epoch
		journal.Record(r.undoer, uint32(id), c.time)
		journal.data = append(append(journal.data, byte(c.flags)), r.cells.value(c)...)
	}
	r.markDirty(id, c)
	return c
}

func (r *Rows) markDirty(id RowID, c *cell) {
	if c.flags&dirty == 0 {
		c.flags |= dirty
		r.dirty = append(r.dirty, id)
		r.set.dirtyBytes += int64(r.size(c))
	}
}

func (r *Rows) undo(id uint32, time int64, data []byte) {
	c, before := r.cells.at(RowID(id)), cellFlags(data[0])
	r.replace(RowID(id), c, time, data[1:])
	c.flags = c.flags&^(live|dirty) | before&(live|dirty)
	if before&dirty == 0 {
		r.dirty = r.dirty[:len(r.dirty)-1]
	}
}

// A sortable has the start of a cell's key, so that most comparisons leave the cell alone.
type sortable struct {
	high, low uint64
	id        RowID
}

func (r *Rows) compare(a, b sortable) int {
	switch {
	case a.high != b.high:
		return cmp.Compare(a.high, b.high)
	case a.low != b.low:
		return cmp.Compare(a.low, b.low)
	}
	return bytes.Compare(r.Key(a.id), r.Key(b.id))
}

// minBorrowedBytes is the size from which a value goes from the cache to its commit without a copy in between.
const minBorrowedBytes = 128

// flush writes in key order, which the memtable takes faster.
func (r *Rows) flush(w *Writes) {
	if r.BeforeFlush != nil {
		r.BeforeFlush()
	}
	sorted, size := make([]sortable, len(r.dirty)), 0
	for i, id := range r.dirty {
		c := r.cells.at(id)
		var start [16]byte
		copy(start[:], r.cells.key(c))
		sorted[i] = sortable{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), id}
		size += len(r.prefix) + len(r.cells.key(c)) + binary.MaxVarintLen64
		if value := r.cells.value(c); len(value) < minBorrowedBytes {
			size += len(value)
		}
	}
	slices.SortFunc(sorted, r.compare)
	w.grow(len(sorted), size)
	var row []byte
	for _, next := range sorted {
		c := r.cells.at(next.id)
		if c.flags&live != 0 {
			row = layout.AppendRowTime(row[:0], c.time)
			if value := r.cells.value(c); len(value) < minBorrowedBytes {
				row = append(row, value...)
				w.Put(r.prefix, r.cells.key(c), row)
			} else {
				w.putBorrowed(r.prefix, r.cells.key(c), row, value)
			}
			c.flags = c.flags&^dirty | stored
			continue
		}
		if c.flags&stored != 0 {
			w.Put(r.prefix, r.cells.key(c), nil)
		}
		r.drop(next.id)
	}
	r.dirty = r.dirty[:0]
	r.shrink()
}

func (r *Rows) drop(id RowID) {
	c := r.cells.at(id)
	r.forgetDecoded(id, c)
	r.account(-r.cells.size(c))
	r.cells.remove(id)
}

// shrink starts afresh when the cache is mostly empty cells, since those are not counted.
func (r *Rows) shrink() {
	const fewCells = 1 << 14
	if r.cells.allocated < fewCells || r.cells.len() > r.cells.allocated/4 {
		return
	}
	old := r.cells
	r.cells, r.dirty, r.hand = cells{}, nil, 0
	r.account(-int(r.cachedBytes))
	if r.values != nil {
		r.values.Free()
	}
	for id := range RowID(old.allocated) {
		if from := old.at(id); from.flags&used != 0 {
			_, c := r.cells.add(from.hash, old.key(from), old.value(from))
			c.time = from.time
			c.flags |= from.flags & (live | stored)
			r.account(r.size(c))
		}
	}
}

// evict gives a cell that was used again a second chance.
func (r *Rows) evict(share float64) {
	target := int64(float64(r.cachedBytes) * (1 - share))
	for range 2 * r.cells.allocated {
		if r.cachedBytes <= target || r.cells.len() == len(r.dirty) {
			return
		}
		r.hand = (r.hand + 1) % r.cells.allocated
		c := r.cells.at(RowID(r.hand))
		if c.flags&(used|dirty|hot) == used {
			r.whole = r.whole && c.flags&live == 0
			r.drop(RowID(r.hand))
		}
		c.flags &^= hot
	}
}
