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

// A change is something that happens to an entry.
type change struct {
	partition *partition
	entry
	kind changeKind
}

type changeKind int

const (
	added changeKind = iota
	removed
	givenKey // it leaves its block
)

func (b *batch) change(p *partition, e entry, kind changeKind) {
	b.changes = append(b.changes, change{p, e, kind})
}

// changedBlocks returns the blocks that the changes touch, as they are to be, by their first offsets.
func (b *batch) changedBlocks() (blocks map[place]*block, err error) {
	blocks = map[place]*block{}
	for _, c := range b.changes {
		if !c.inBlock {
			continue
		}
		at := place{c.partition, blockStart(c.offset)}
		if blocks[at] == nil {
			if blocks[at], err = c.partition.block(at.offset); err != nil {
				return nil, err
			}
		}
		if c.kind == added {
			blocks[at].add(c.offset)
		} else {
			blocks[at].remove(c.offset)
		}
	}
	return blocks, nil
}

// apply leaves the blocks to the batch.
func (c *change) apply(w *store.Writer) {
	switch {
	case c.kind == givenKey, c.kind == added && !c.inBlock:
		w.Set(c.partition.entryKey(c.offset))
	case c.kind == removed && !c.inBlock:
		w.Delete(c.partition.entryKey(c.offset))
	}
}

// tallies returns what the batch changes in the tally of each partition.
func (b *batch) tallies() map[*partition]*tally {
	tallies := map[*partition]*tally{}
	for p := range b.moved {
		tallies[p] = &tally{position: p.position}
	}
	for _, c := range b.changes {
		if tallies[c.partition] == nil {
			tallies[c.partition] = &tally{}
		}
		switch c.kind {
		case added:
			tallies[c.partition].count(c.retry, 1)
		case removed:
			tallies[c.partition].count(c.retry, -1)
		case givenKey:
		}
	}
	return tallies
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
func (b *batch) apply(w *store.Writer, blocks map[place]*block, spillPrefix []byte) {
	for _, c := range b.changes {
		if c.partition.topic.Err() == nil {
			c.apply(w)
		}
	}
	for at, changed := range blocks {
		switch key := at.partition.blockKey(at.offset); {
		case at.partition.topic.Err() != nil:
		case *changed == block{}:
			w.Delete(key)
		default:
			w.Set(key, changed[:])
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
