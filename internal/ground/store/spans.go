package store

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// busyBytes is how much of one memtable a partition must fill to count as busy.
const busyBytes = memtableBytes / 64

// busySpans gives each busy partition tables of its own. Its new batches sort
// after all its old ones, so such a table overlaps nothing and Pebble moves it
// down the levels without rewriting it. Quiet partitions share tables, or there
// would be thousands of tiny ones.
//
// Deletions at a busy partition's old end get tables of their own too. One table
// with both them and new batches would overlap the whole partition, and have all
// of it rewritten at every trim.
type busySpans struct {
	// Under the commit lock: bytes written in the present window.
	written map[span]int
	total   int

	mu   sync.Mutex
	busy []span // sorted; busy in the present window or the one before
	// cuts has, for a busy span, the key after its latest deletion.
	cuts map[span][]byte
}

// A span is the prefix that all of one partition's batch keys share.
type span [partitionKeyLen]byte

func compareSpans(a, b span) int { return bytes.Compare(a[:], b[:]) }

func (b *busySpans) wrote(key []byte, size int) {
	if b.written == nil {
		b.written = map[span]int{}
	}
	s := span(key)
	before := b.written[s]
	b.written[s] = before + size
	if before < busyBytes && before+size >= busyBytes {
		b.mu.Lock()
		if i, found := slices.BinarySearchFunc(b.busy, s, compareSpans); !found {
			b.busy = slices.Insert(b.busy, i, s)
		}
		b.mu.Unlock()
	}
	b.total += size
	if b.total >= memtableBytes {
		b.mu.Lock()
		b.busy = slices.DeleteFunc(b.busy, func(s span) bool { return b.written[s] < busyBytes })
		maps.DeleteFunc(b.cuts, func(s span, _ []byte) bool { return b.written[s] < busyBytes })
		b.mu.Unlock()
		clear(b.written)
		b.total = 0
	}
}

// deleted notes that keys were deleted up to, but not including, upper.
func (b *busySpans) deleted(upper []byte) {
	if len(upper) <= partitionKeyLen || Space(upper[0]) != Batches {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, found := slices.BinarySearchFunc(b.busy, span(upper), compareSpans); found {
		if b.cuts == nil {
			b.cuts = map[span][]byte{}
		}
		b.cuts[span(upper)] = bytes.Clone(upper)
	}
}

// policy tells Pebble where the table that begins at start must end.
func (b *busySpans) policy(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if len(start) > 0 && Space(start[0]) > Batches {
		return pebble.SpanPolicy{}, nil, nil
	}
	var first span
	copy(first[:], start) // the deletion of a topic has a shorter key
	b.mu.Lock()
	defer b.mu.Unlock()
	switch i, found := slices.BinarySearchFunc(b.busy, first, compareSpans); {
	case found && bytes.Compare(start, b.cuts[first]) < 0:
		end = b.cuts[first]
	case found:
		end = After(b.busy[i][:])
	case i < len(b.busy):
		end = bytes.Clone(b.busy[i][:])
	default:
		end = After(Batches.Key())
	}
	return pebble.SpanPolicy{}, end, nil
}
