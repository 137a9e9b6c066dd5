package work

import (
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/store"
)

// maxBatchWrites is about how many keys one commit of the dispatcher writes.
const maxBatchWrites = 2048

// A batch is what the dispatcher has yet to commit.
type batch struct {
	changes []change
	moved   map[*partition]bool // their positions are to be stored
	offsets []group.Offset
	// spilled has keys of the spill, with nil for those to delete. clearSpill deletes all the others.
	spilled    map[string][]byte
	clearSpill bool
}

// A change adds an entry, or removes one.
type change struct {
	partition *partition
	entry
	adds bool
}

func (b *batch) isFull() bool { return len(b.changes)+len(b.spilled) >= maxBatchWrites }

func (b *batch) isEmpty() bool {
	return len(b.changes)+len(b.moved)+len(b.offsets)+len(b.spilled) == 0 && !b.clearSpill
}

func (b *batch) reset() {
	clear(b.moved)
	clear(b.spilled)
	*b = batch{changes: b.changes[:0], moved: b.moved, spilled: b.spilled}
}

// apply passes over the partitions of dead letters whose topic has been deleted.
func (b *batch) apply(w *store.Writer, spillPrefix []byte) {
	for _, c := range b.changes {
		switch p := c.partition; {
		case p.topic.Err() != nil:
		case c.adds:
			w.Set(p.entryKey(c.offset))
			p.input.count(untried, 1)
		default:
			w.Delete(p.entryKey(c.offset))
			p.input.count(c.retry, -1)
		}
	}
	for p := range b.moved {
		if p.topic.Err() == nil {
			p.setOffset(w, partPosition, p.position)
		}
	}
	if b.clearSpill {
		w.DeletePrefix(spillPrefix)
	}
	for key, value := range b.spilled {
		if value == nil {
			w.Delete([]byte(key))
		} else {
			w.Set([]byte(key), value)
		}
	}
}
