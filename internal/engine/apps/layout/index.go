package layout

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// The parts of an index.
const (
	// PartIndexed has, under AppendKey of each row's key, a row whose value is the index key.
	PartIndexed = PartLeft
	// PartIndexEntries has what AppendIndexEntry makes for each row, with no value.
	PartIndexEntries = PartRight
)

// AppendIndexEntry appends the entry by which an index finds a row. CutKey undoes it.
func AppendIndexEntry(dst, indexKey, rowKey []byte) []byte {
	return append(AppendKey(dst, indexKey), rowKey...)
}

// EraseFromIndex returns the op that removes some rows from the index whose store has the given prefix.
func EraseFromIndex(s *store.Store, prefix []byte, rows KeyRange) store.Op {
	indexed, entries := partPrefix(prefix, PartIndexed), partPrefix(prefix, PartIndexEntries)
	return editing(func(put Put) error {
		var damage error
		err := rows.Entries().Scan(s, indexed, func(key, value []byte) bool {
			rowKey, _, keyErr := CutKey(key)
			_, indexKey, valueErr := SplitRow(value)
			damage = cmp.Or(keyErr, valueErr)
			put(indexed, key, nil)
			put(entries, AppendIndexEntry(nil, indexKey, rowKey), nil)
			return damage == nil
		})
		if damage != nil {
			return errs.New(errs.Corrupt, "an index is damaged: %w; reset its application", damage)
		}
		return err
	})
}

func partPrefix(storePrefix []byte, part byte) []byte {
	return slices.Concat(storePrefix, []byte{part})
}

// A Put sets the key that follows a prefix, or deletes it if the value is nil. It keeps none of the slices.
type Put func(prefix, key, value []byte)

// editing returns an op whose writes are worked out under the commit lock, so no commit comes between them and its reads.
func editing(edit func(Put) error) store.Op {
	type write struct{ key, value []byte }
	var writes []write
	return store.Funcs{
		OnCheck: func(*store.Writer) error {
			writes = nil
			return edit(func(prefix, key, value []byte) {
				writes = append(writes, write{slices.Concat(prefix, key), slices.Clone(value)})
			})
		},
		OnApply: func(w *store.Writer) {
			for _, next := range writes {
				if next.value == nil {
					w.Delete(next.key)
				} else {
					w.Set(next.key, next.value)
				}
			}
		},
	}
}
