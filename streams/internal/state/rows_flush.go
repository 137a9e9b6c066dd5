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
type sortable struct {
	high, low uint64
	index     int
}

func sortableOf(key string, index int) sortable {
	var start [16]byte
	copy(start[:], key)
	return sortable{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), index}
}

//go:noinline
func sortByKey(sorted []sortable, key func(index int) string) {
	slices.SortFunc(sorted, func(a, b sortable) int {
		switch {
		case a.high != b.high:
			return cmp.Compare(a.high, b.high)
		case a.low != b.low:
			return cmp.Compare(a.low, b.low)
		}
		return strings.Compare(key(a.index), key(b.index))
	})
}

// flush writes in key order: the memtable takes that faster, and a changelog is then the
// same for any number of tasks.
//
//go:noinline
func (r *Rows[V]) flush(w *Writes) {
	const smallValueBytes = 16
	var dirty []*Cell[V]
	for _, shard := range r.shards {
		dirty = append(dirty, shard.dirty...)
		shard.dirty, shard.dirtyBytes = flow.Reuse(shard.dirty), 0
	}
	sorted, bytes := make([]sortable, len(dirty)), 0
	for i, c := range dirty {
		sorted[i] = sortableOf(c.key, i)
		bytes += len(r.prefix) + len(c.key) + max(len(c.encoded), smallValueBytes)
	}
	sortByKey(sorted, func(i int) string { return dirty[i].key })
	w.data, w.entries = slices.Grow(w.data, bytes), slices.Grow(w.entries, len(dirty))
	var scratch []byte
	for _, next := range sorted {
		c := dirty[next.index]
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
