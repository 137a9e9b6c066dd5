package store

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// busyBytes is how much of one memtable a series must fill to count as busy.
const busyBytes = memtableBytes / 64

// busySeries gives each busy series of bulk keys tables of its own. The series' new keys
// sort after all its old ones, so such a table overlaps nothing, and Pebble moves it down
// the levels without rewriting it. Quiet series share tables, or there would be thousands
// of tiny ones.
//
// The deletions at a busy series' old end get tables of their own too. One table with both
// them and new keys would overlap the whole series, and have all of it rewritten each time.
type busySeries struct {
	bulk BulkKeys

	// Writes are counted in windows of one memtable's size. These are the bytes
	// written in the present window, and belong to the commit lock.
	written map[seriesID]int
	total   int

	mu   sync.Mutex
	busy []seriesID // those that were busy in the present window or the one before, in order
	// deletedUpTo has, for a busy series, the key after its latest deletion.
	deletedUpTo map[seriesID][]byte
}

// A seriesID is the prefix that the keys of one series share, padded with zeros.
type seriesID [MaxSeriesLen]byte

func compareSeries(a, b seriesID) int { return bytes.Compare(a[:], b[:]) }

func newBusySeries(bulk BulkKeys) *busySeries {
	return &busySeries{bulk: bulk, written: map[seriesID]int{}, deletedUpTo: map[seriesID][]byte{}}
}

// idOf takes a key that is too short, such as the start of a deleted range, for one of the first series after it.
func (b *busySeries) idOf(key []byte) (id seriesID) {
	copy(id[:b.bulk.SeriesLen], key)
	return id
}

// wrote counts a write to a bulk key.
func (b *busySeries) wrote(key []byte, size int) {
	id := b.idOf(key)
	before := b.written[id]
	b.written[id] = before + size
	if before < busyBytes && before+size >= busyBytes {
		b.markBusy(id)
	}
	b.total += size
	if b.total >= memtableBytes {
		b.endWindow()
	}
}

func (b *busySeries) markBusy(id seriesID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i, found := slices.BinarySearchFunc(b.busy, id, compareSeries); !found {
		b.busy = slices.Insert(b.busy, i, id)
	}
}

// endWindow forgets the series that were quiet in the window, and starts the next.
func (b *busySeries) endWindow() {
	b.mu.Lock()
	defer b.mu.Unlock()
	quiet := func(id seriesID) bool { return b.written[id] < busyBytes }
	b.busy = slices.DeleteFunc(b.busy, quiet)
	maps.DeleteFunc(b.deletedUpTo, func(id seriesID, _ []byte) bool { return quiet(id) })
	clear(b.written)
	b.total = 0
}

// deleted records that keys were deleted up to, but not including, upper.
func (b *busySeries) deleted(upper []byte) {
	if len(upper) <= b.bulk.SeriesLen || !b.bulk.has(upper) {
		return
	}
	id := b.idOf(upper)
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, found := slices.BinarySearchFunc(b.busy, id, compareSeries); found {
		b.deletedUpTo[id] = bytes.Clone(upper)
	}
}

// policy tells Pebble where the table that begins at start must end.
func (b *busySeries) policy(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	bulkEnd := After(b.bulk.Prefix)
	if bytes.Compare(start, bulkEnd) >= 0 {
		return pebble.SpanPolicy{}, nil, nil
	}
	id := b.idOf(start)
	b.mu.Lock()
	defer b.mu.Unlock()
	i, isBusy := slices.BinarySearchFunc(b.busy, id, compareSeries)
	switch {
	case isBusy && bytes.Compare(start, b.deletedUpTo[id]) < 0:
		end = b.deletedUpTo[id]
	case isBusy:
		end = After(id[:b.bulk.SeriesLen])
	case i < len(b.busy): // the table ends where the next busy series begins
		end = bytes.Clone(b.busy[i][:b.bulk.SeriesLen])
	default:
		end = bulkEnd
	}
	return pebble.SpanPolicy{}, end, nil
}
