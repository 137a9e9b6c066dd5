package run

import (
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// A cursor is a place in one partition of an input, and the record there.
type cursor struct {
	input     *input
	partition int
	reader    *topiclog.Reader
	end       int64 // of the present cut
	reported  int64 // in the latest move

	record *log.Record
	// rank orders cursors: time then commit for streams, the reverse for tables.
	rank [2]int64
}

// cursors is a heap with the next record on top.
type cursors []*cursor

func (c *cursor) before(d *cursor) bool {
	switch {
	case c.rank[0] != d.rank[0]:
		return c.rank[0] < d.rank[0]
	case c.rank[1] != d.rank[1]:
		return c.rank[1] < d.rank[1]
	case c.input != d.input:
		return c.input.id < d.input.id
	default:
		return c.partition < d.partition
	}
}

// sink moves cursor i down to its place. Package container/heap would cost
// several calls through an interface for each record.
func (h cursors) sink(i int) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}

func (h cursors) order() {
	for i := len(h)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
}
