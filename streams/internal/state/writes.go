package state

import (
	"bytes"
	"iter"
	"slices"

	"github.com/streambed/streambed/internal/ground/store"
)

// Writes are changes to state, as the op that commits them.
type Writes struct {
	data    []byte // each key, then its value
	entries []write
	// borrowed has the ends of large values, which stay in the cache. See Set.Flush.
	borrowed      [][]byte
	borrowedBytes int
}

type write struct {
	keyEnd, valueEnd int
	deletes          bool
	// borrows says that the value goes on in the next of Writes.borrowed.
	borrows bool
}

// Put adds a change. A nil value deletes the key.
func (w *Writes) Put(prefix, key, value []byte) {
	w.data = append(append(w.data, prefix...), key...)
	keyEnd := len(w.data)
	w.data = append(w.data, value...)
	w.entries = append(w.entries, write{keyEnd: keyEnd, valueEnd: len(w.data), deletes: value == nil})
}

// putBorrowed is Put for a value in two parts, of which it does not copy the second.
func (w *Writes) putBorrowed(prefix, key, start, rest []byte) {
	w.Put(prefix, key, start)
	w.entries[len(w.entries)-1].borrows = true
	w.borrowed = append(w.borrowed, rest)
	w.borrowedBytes += len(rest)
}

func (w *Writes) grow(changes, bytes int) {
	w.entries = slices.Grow(w.entries, changes)
	w.data = slices.Grow(w.data, bytes)
}

// Len returns the number of changes.
func (w *Writes) Len() int { return len(w.entries) }

// Size returns the bytes of their keys and values.
func (w *Writes) Size() int { return len(w.data) + w.borrowedBytes }

// each visits the changes until visit returns false. A value is in two parts, of which the first is nil for a deletion.
func (w *Writes) each(visit func(key, value, rest []byte) bool) {
	start, borrowed := 0, w.borrowed
	for _, e := range w.entries {
		key, value := w.data[start:e.keyEnd], w.data[e.keyEnd:e.valueEnd]
		start = e.valueEnd
		var rest []byte
		switch {
		case e.deletes:
			value = nil
		case e.borrows:
			rest, borrowed = borrowed[0], borrowed[1:]
		}
		if !visit(key, value, rest) {
			return
		}
	}
}

// Under yields the changes to keys that begin with prefix, without it. A value is valid until the next is yielded.
func (w *Writes) Under(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var whole []byte
		w.each(func(key, value, rest []byte) bool {
			key, ok := bytes.CutPrefix(key, prefix)
			if ok && len(rest) > 0 {
				whole = append(append(whole[:0], value...), rest...)
				value = whole
			}
			return !ok || yield(key, value)
		})
	}
}

// Check implements store.Op.
func (w *Writes) Check(to *store.Writer) error {
	to.Reserve(w.Size() + 8*len(w.entries))
	return nil
}

// Apply implements store.Op.
func (w *Writes) Apply(to *store.Writer) {
	w.each(func(key, value, rest []byte) bool {
		if value == nil {
			to.Delete(key)
		} else {
			to.Set(key, value, rest)
		}
		return true
	})
}

// Publish implements store.Op.
func (*Writes) Publish() {}
