package state

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/streambed/streambed/streams/internal/flow"
)

func (r *Rows[V]) sizes() (cached, dirty int64) {
	for _, shard := range r.shards {
		cached, dirty = cached+shard.cachedBytes, dirty+shard.dirtyBytes
	}
	return cached, dirty
}

// A sortable has the start of a cell's key, so that most comparisons leave the cell alone.
type sortable[V any] struct {
	high, low uint64
	cell      *Cell[V]
}

// takeDirty returns the changed cells, and about how many bytes they write. In key order
// the memtable takes them faster, and a changelog is the same for any number of tasks.
func (r *Rows[V]) takeDirty() (dirty []sortable[V], bytes int) {
	const smallValueBytes = 16
	for _, shard := range r.shards {
		dirty = slices.Grow(dirty, len(shard.dirty))
		for _, c := range shard.dirty {
			var start [16]byte
			copy(start[:], c.key)
			dirty = append(dirty, sortable[V]{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), c})
			bytes += len(r.prefix) + len(c.key) + max(len(c.encoded), smallValueBytes)
		}
		shard.dirty, shard.dirtyBytes = flow.Reuse(shard.dirty), 0
	}
	slices.SortFunc(dirty, func(a, b sortable[V]) int {
		switch {
		case a.high != b.high:
			return cmp.Compare(a.high, b.high)
		case a.low != b.low:
			return cmp.Compare(a.low, b.low)
		}
		return strings.Compare(a.cell.key, b.cell.key)
	})
	return dirty, bytes
}

func (r *Rows[V]) flush(w *Writes) {
	dirty, bytes := r.takeDirty()
	w.data, w.entries = slices.Grow(w.data, bytes), slices.Grow(w.entries, len(dirty))
	var scratch []byte
	for _, next := range dirty {
		c := next.cell
		c.serial = 0
		switch {
		case !c.live:
			if c.stored {
				w.Put(r.prefix, c.key, nil)
			}
			r.drop(c)
		case c.encoded != nil:
			w.Put(r.prefix, c.key, c.encoded)
		default:
			var err error
			if scratch, err = r.encode(scratch[:0], c.row); err != nil {
				r.store.Fail(err)
				return
			}
			w.Put(r.prefix, c.key, scratch)
			r.resize(c, r.textBytes(&c.row.Value))
		}
		c.stored = c.live
	}
}

func (r *Rows[V]) drop(c *Cell[V]) {
	shard := r.shards[c.shard]
	shard.cells.Remove(digestOfString(c.key), c)
	shard.cachedBytes -= int64(c.size)
}

// evict gives a cell that was used again a second chance.
func (r *Rows[V]) evict(share float64) {
	for _, shard := range r.shards {
		target := max(int64(float64(shard.cachedBytes)*(1-share)), shard.dirtyBytes)
		for pass := 0; pass < 4 && shard.cachedBytes > target; pass++ { // a sweep may miss a few
			for c := range shard.cells.Sweep() {
				if !c.dirty() && !c.hot {
					r.drop(c)
					shard.whole = shard.whole && !c.live
				}
				if c.hot = false; shard.cachedBytes <= target {
					break
				}
			}
		}
	}
}
