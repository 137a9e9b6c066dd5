package main

import (
	"cmp"
	"container/heap"
	"context"

	"github.com/streambed/streambed/log"
)

const (
	// mergeBytes is shared among the partitions of a merge, for the records that they have read ahead.
	mergeBytes = 64 << 20
	// maxShareBytes is the most that one of them takes of it.
	maxShareBytes = 1 << 20
	// entryBytes is about what a record or a header takes in memory, beside its data.
	entryBytes = 128
)

// merge calls visit with the records of all spans in the order of their commits, and
// within a commit by time, until it returns false. Each partition keeps its own order.
func (s *scan) merge(ctx context.Context, spans []span, visit func(partition int, r *log.Record) bool) error {
	shareBytes := min(mergeBytes/max(len(spans), 1), maxShareBytes)
	var waiting queues
	for _, in := range spans {
		q := &queue{rest: in, wanted: 1}
		q.fill(ctx, s, shareBytes)
		if len(q.records) > 0 {
			heap.Push(&waiting, q)
		} else if q.err != nil {
			return q.err
		}
	}
	for len(waiting) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		q := waiting[0]
		if !visit(q.rest.partition, q.first()) {
			return nil
		}
		q.next++
		if q.next == len(q.records) {
			q.fill(ctx, s, shareBytes)
		}
		switch {
		case len(q.records) > 0:
			heap.Fix(&waiting, 0)
		case q.err != nil:
			return q.err
		default:
			heap.Pop(&waiting)
		}
	}
	return nil
}

// A queue has copies of one partition's next records. So a merge holds no reader,
// with its buffers, for each of what may be thousands of partitions.
type queue struct {
	records []log.Record
	data    []byte // what records point into
	next    int    // in records
	rest    span   // what follows records
	err     error  // met after records
	// wanted is how many records the next fill takes. It doubles, so that a search which
	// ends after a few records reads little more than it must.
	wanted int
}

func (q *queue) first() *log.Record { return &q.records[q.next] }

// fill replaces the records with the next ones, of which there are none at the end or after an error.
func (q *queue) fill(ctx context.Context, s *scan, shareBytes int) {
	q.records = q.records[:0]
	q.data = q.data[:0]
	q.next = 0
	if cap(q.data) > 2*shareBytes { // it grew for one large record
		q.records = nil
		q.data = nil
	}
	if q.err != nil || q.rest.from >= q.rest.end {
		return
	}
	size := 0
	for r, err := range s.records(ctx, q.rest) {
		if err != nil {
			q.err = err
			return
		}
		q.add(r)
		size += r.Size() + entryBytes*(1+len(r.Headers))
		if len(q.records) == q.wanted || size >= shareBytes {
			q.rest.from = r.Offset + 1
			q.wanted = 2 * len(q.records)
			return
		}
	}
	q.rest.from = q.rest.end
}

func (q *queue) add(r *log.Record) {
	own := *r
	own.Key, own.Value, own.Headers = q.keep(r.Key), q.keep(r.Value), nil
	for _, h := range r.Headers {
		own.Headers = append(own.Headers, log.Header{Key: h.Key, Value: q.keep(h.Value)})
	}
	q.records = append(q.records, own)
}

// keep returns a copy of b that lasts until the next fill. Nil and empty stay apart.
func (q *queue) keep(b []byte) []byte {
	if b == nil {
		return nil
	}
	if len(b) == 0 {
		return []byte{}
	}
	q.data = append(q.data, b...)
	return q.data[len(q.data)-len(b):]
}

// queues implements heap.Interface, by each one's first record.
type queues []*queue

func (h queues) Len() int      { return len(h) }
func (h queues) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *queues) Push(x any)   { *h = append(*h, x.(*queue)) }

func (h queues) Less(i, j int) bool {
	a := h[i].first()
	b := h[j].first()
	return cmp.Or(cmp.Compare(a.Seq.Commit, b.Seq.Commit), cmp.Compare(a.Time, b.Time), cmp.Compare(h[i].rest.partition, h[j].rest.partition)) < 0
}

func (h *queues) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
