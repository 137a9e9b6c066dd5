package damaged

import (
	"bytes"
	"cmp"
	"container/heap"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// compareEntries orders entries by key, and those of one key from the latest to the earliest.
func compareEntries(a, b rawfile.Entry) int {
	return cmp.Or(bytes.Compare(a.Key, b.Key), cmp.Compare(b.SeqNum, a.SeqNum))
}

// A source is a readable part of a table, or the commits from the WALs.
type source struct {
	keys rawfile.KeyRange
	// entries yields those in a range, in the order of compareEntries. Each is valid until the next.
	entries func(rawfile.KeyRange) iter.Seq2[rawfile.Entry, error]
}

func sourceInMemory(entries []rawfile.Entry) source {
	slices.SortFunc(entries, compareEntries)
	return source{rawfile.AllKeys, func(wanted rawfile.KeyRange) iter.Seq2[rawfile.Entry, error] {
		return func(yield func(rawfile.Entry, error) bool) {
			for _, e := range entries {
				if wanted.Has(e.Key) && !yield(e, nil) {
					return
				}
			}
		}
	}}
}

// merge yields the sources' entries in the order of compareEntries. It opens each source only
// when it reaches its keys, since there may be more tables than a process can have open.
func merge(sources []source, wanted rawfile.KeyRange) iter.Seq2[rawfile.Entry, error] {
	return func(yield func(rawfile.Entry, error) bool) {
		var queue inputHeap
		for _, s := range sources {
			if s.keys.Overlaps(wanted) {
				beforeAll := rawfile.Entry{Key: s.keys.Lower, SeqNum: ^pebble.SeqNum(0)}
				queue = append(queue, &input{source: s, head: beforeAll})
			}
		}
		heap.Init(&queue)
		defer func() {
			for _, in := range queue {
				in.close()
			}
		}()
		for len(queue) > 0 {
			in := queue[0]
			if in.next == nil {
				in.next, in.stop = iter.Pull2(in.entries(in.keys.Intersect(wanted)))
			} else if !yield(in.head, nil) {
				return
			}
			e, err, ok := in.next()
			switch {
			case err != nil:
				yield(rawfile.Entry{}, err)
				return
			case ok:
				in.head = e
				heap.Fix(&queue, 0)
			default:
				heap.Pop(&queue)
			}
		}
	}
}

// An input is a source within a merge.
type input struct {
	source
	// head is its next entry. Until the source is opened, it is one that sorts before all its entries.
	head rawfile.Entry
	next func() (rawfile.Entry, error, bool) // nil until then
	stop func()
}

func (in *input) close() {
	if in.stop != nil {
		in.stop()
	}
}

// An inputHeap implements heap.Interface. Nothing is pushed onto it, and what is popped is not used.
type inputHeap []*input

func (h *inputHeap) Len() int           { return len(*h) }
func (h *inputHeap) Less(i, j int) bool { return compareEntries((*h)[i].head, (*h)[j].head) < 0 }
func (h *inputHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *inputHeap) Push(any)           {}

func (h *inputHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
