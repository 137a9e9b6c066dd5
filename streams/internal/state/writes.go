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
}

type write struct {
	keyEnd, valueEnd int
	deletes          bool
}

// Put adds a change. A nil value deletes the key.
func (w *Writes) Put(prefix, key, value []byte) {
	w.data = append(append(w.data, prefix...), key...)
	keyEnd := len(w.data)
	w.data = append(w.data, value...)
	w.entries = append(w.entries, write{keyEnd: keyEnd, valueEnd: len(w.data), deletes: value == nil})
}

func (w *Writes) grow(changes, bytes int) {
	w.entries = slices.Grow(w.entries, changes)
	w.data = slices.Grow(w.data, bytes)
}

// Len returns the number of changes.
func (w *Writes) Len() int { return len(w.entries) }

// Size returns the bytes of their keys and values.
func (w *Writes) Size() int { return len(w.data) }

// Under yields the changes to keys that begin with prefix, without it.
func (w *Writes) Under(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		start := 0
		for _, e := range w.entries {
			key, ok := bytes.CutPrefix(w.data[start:e.keyEnd], prefix)
			value := w.data[e.keyEnd:e.valueEnd]
			if start = e.valueEnd; e.deletes {
				value = nil
			}
			if ok && !yield(key, value) {
				return
			}
		}
	}
}

// Check implements store.Op.
func (w *Writes) Check(to *store.Writer) error {
	to.Reserve(len(w.data) + 8*len(w.entries))
	return nil
}

// Apply implements store.Op.
func (w *Writes) Apply(to *store.Writer) {
	for key, value := range w.Under(nil) {
		if value == nil {
			to.Delete(key)
		} else {
			to.Set(key, value)
		}
	}
}

// Publish implements store.Op.
func (*Writes) Publish() {}
