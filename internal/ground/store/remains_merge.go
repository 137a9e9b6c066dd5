package store

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
)

// An entry is one write or deletion of a key. Of two, the larger seq is the later.
type entry struct {
	key, value []byte
	seq        pebble.SeqNum
	deleted    bool
}

func compareEntries(a, b entry) int {
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(b.seq, a.seq))
}

// A deletion removes the entries in a range that came before it.
type deletion struct {
	keyRange
	seq pebble.SeqNum
}

// A run is entries in the order of compareEntries.
type run struct {
	keyRange
	// entries yields those in a range. Each is valid until the next.
	entries func(keyRange) iter.Seq2[entry, error]
}

func sortedRun(entries []entry) run {
	slices.SortFunc(entries, compareEntries)
	return run{allKeys, func(wanted keyRange) iter.Seq2[entry, error] {
		return func(yield func(entry, error) bool) {
			for _, e := range entries {
				if wanted.has(e.key) && !yield(e, nil) {
					return
				}
			}
		}
	}}
}

// decodeBatch appends what a commit did. The results alias batch.
func decodeBatch(batch []byte, entries []entry, deletions []deletion) ([]entry, []deletion, error) {
	header, ok := batchrepr.ReadHeader(batch)
	if !ok {
		return entries, deletions, errors.New("its batch has no header")
	}
	for ops, seq := batchrepr.Read(batch), header.SeqNum; ; seq++ {
		kind, key, value, ok, err := ops.Next()
		switch {
		case !ok:
			return entries, deletions, err
		case kind == pebble.InternalKeyKindRangeDelete:
			deletions = append(deletions, deletion{keyRange{key, value}, seq})
		default:
			entries = append(entries, entry{key, value, seq, !isSet(kind)})
		}
	}
}

func isSet(kind pebble.InternalKeyKind) bool {
	return kind == pebble.InternalKeyKindSet || kind == pebble.InternalKeyKindSetWithDelete
}

// Scan calls visit, in order, with the latest value that remains of each key that
// begins with prefix. The slices are valid during the call.
func (r *Remains) Scan(ctx context.Context, prefix []byte, visit func(key, value []byte) error) error {
	wanted := keyRange{prefix, After(prefix)}
	deleted := newSweep(r.deletions)
	var last []byte
	for e, err := range merge(r.runs, wanted) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if bytes.Equal(e.key, last) {
			continue
		}
		last = append(last[:0], e.key...)
		if !e.deleted && !deleted.covers(e) {
			if err := visit(e.key, e.value); err != nil {
				return err
			}
		}
	}
	return nil
}

// merge opens each run only once it gets there, since there may be more tables than
// a process can have open.
func merge(runs []run, wanted keyRange) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var all cursors
		for _, r := range runs {
			if r.overlaps(wanted) {
				all = append(all, &cursor{run: r, at: entry{key: r.lower, seq: ^pebble.SeqNum(0)}})
			}
		}
		defer func() {
			for _, c := range all {
				c.close()
			}
		}()
		for heap.Init(&all); len(all) > 0; {
			c := all[0]
			if c.next == nil {
				c.next, c.stop = iter.Pull2(c.entries(c.within(wanted)))
			} else if !yield(c.at, nil) {
				return
			}
			e, err, ok := c.next()
			switch {
			case err != nil:
				yield(entry{}, err)
				return
			case ok:
				c.at = e
				heap.Fix(&all, 0)
			default:
				heap.Pop(&all)
			}
		}
	}
}

type cursor struct {
	run
	at   entry // before the run is opened, one that sorts ahead of it
	next func() (entry, error, bool)
	stop func()
}

func (c *cursor) close() {
	if c.stop != nil {
		c.stop()
	}
}

// cursors is a heap that is never added to.
type cursors []*cursor

func (h *cursors) Len() int           { return len(*h) }
func (h *cursors) Less(i, j int) bool { return compareEntries((*h)[i].at, (*h)[j].at) < 0 }
func (h *cursors) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *cursors) Push(any)           {}
func (h *cursors) Pop() any           { *h = (*h)[:len(*h)-1]; return nil }

// A sweep tells whether deletions cover entries that come in order.
type sweep struct{ ahead, open []deletion }

func newSweep(deletions []deletion) *sweep {
	byLower := func(a, b deletion) int { return bytes.Compare(a.lower, b.lower) }
	return &sweep{ahead: slices.SortedFunc(slices.Values(deletions), byLower)}
}

func (s *sweep) covers(e entry) bool {
	for len(s.ahead) > 0 && bytes.Compare(s.ahead[0].lower, e.key) <= 0 {
		s.open = append(s.open, s.ahead[0])
		s.ahead = s.ahead[1:]
	}
	s.open = slices.DeleteFunc(s.open, func(d deletion) bool { return !d.has(e.key) })
	return slices.ContainsFunc(s.open, func(d deletion) bool { return d.seq > e.seq })
}
