package topiclog

import (
	"math"
	"slices"
	"unsafe"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/pool"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

const (
	// A Reader takes batches out of the store until they add up to readAheadBytes, so that
	// small ones do not cost a seek each.
	readAheadBytes = 16 << 10
	// firstReadBytes is that for its first read, as a search or a short page wants only a record
	// or two of each partition.
	firstReadBytes  = 64
	maxAheadBatches = 64
	// A reader that has no other core to do it locates so many records at a time.
	smallWindow = 32
	// bytesPerPlace keeps the places of tiny records from outweighing the records.
	bytesPerPlace = 96
)

// A readAhead is neighbouring batches, out of the store and decompressed, and a reader's place
// in them.
//
// Records are checked and located a window at a time, and loaded one by one. A prefetch does
// the first step on another core. And a reader that takes turns with a thousand others finds
// little of its own in the processor's cache, so it should need little: the first fields here,
// a place, and the record's bytes.
type readAhead struct {
	edits  uint64 // the partition's, before the batches were read
	bytes  int    // about how much memory it holds
	peeked bool   // record is decoded and not yet passed
	pooled bool
	places []place       // what is left of the current stretch
	source batch.Records // of that stretch
	record log.Record

	window     []place
	windowSize int
	stretches  []stretch // of the window
	taken      int       // how many of those have been begun

	batches []openBatch
	at      int       // the batch that the next window begins in
	runs    runReader // of that batch
	end     int64     // the offset after all that it has
}

// A place is a record that has been checked, with the Index of its Seq.
type place struct {
	batch.Place
	index uint64
}

// A stretch is the places in a window that belong to one run of one batch.
type stretch struct {
	from, to int
	batch    *openBatch
	run      *run
}

type openBatch struct {
	envelope envelope
	records  batch.Reader
}

var readAheads pool.Of[readAhead]

// An aheadRequest says what to read ahead.
type aheadRequest struct {
	// It is batches from the one that has offset from, until they reach end or take so many bytes.
	from, end int64
	bytes     int
	// locateAll asks for a window of all the records, as far as there is room.
	locateAll bool
	// room is the memory that the result should keep to, or zero if there is no such limit.
	room int
}

// readAhead opens batches. An error is returned only if there are none before it.
func (p *partitionLog) readAhead(want aheadRequest) (*readAhead, error) {
	a := readAheads.Get()
	if want.room > 0 && a.bytes > want.room {
		a = new(readAhead)
	}
	*a = readAhead{
		batches: a.batches[:0], window: a.window[:0], stretches: a.stretches[:0], record: a.record,
		edits: p.edits.Load(), pooled: true,
	}
	a.record.Topic = p.topic.name
	a.record.Partition = p.index
	bytes, records := 0, 0
	err := store.Scan(p.topic.log.store, p.batchKey(want.from), p.batchKey(math.MaxInt64), func(key, value []byte) error {
		size, count, err := a.open(p, key, value)
		bytes += size
		records += count
		if err == nil && (bytes >= want.bytes || a.end >= want.end || len(a.batches) == maxAheadBatches) {
			return store.Stop
		}
		return err
	})
	a.measure()
	if len(a.batches) > 0 {
		a.begin(min(records, bytes/bytesPerPlace, a.maxWindow(want)))
		a.measure()
	} else if err != nil {
		a.free()
		return nil, err
	}
	return a, nil
}

func (a *readAhead) maxWindow(want aheadRequest) int {
	switch {
	case !want.locateAll:
		return smallWindow
	case want.room == 0:
		return math.MaxInt
	}
	spare := want.room - want.room/16 - a.bytes // buffers may yet grow a little
	return max(smallWindow, cap(a.window)+spare/int(unsafe.Sizeof(place{})))
}

// begin locates the first window.
func (a *readAhead) begin(windowSize int) {
	a.windowSize = max(windowSize, 1)
	if a.windowSize > cap(a.window) {
		a.window = make([]place, a.windowSize)
	}
	a.runs = a.batches[0].envelope.runReader()
	a.locate()
}

// open adds a stored batch, and returns the size and the number of its records.
func (a *readAhead) open(p *partitionLog, key, value []byte) (size, count int, _ error) {
	grown := slices.Grow(a.batches, 1)[:len(a.batches)+1] // with the buffers of its last use
	next := &grown[len(a.batches)]
	b, err := p.unwrap(key, value, &next.envelope)
	if err != nil {
		return 0, 0, err
	}
	if err := next.records.Reset(b); err != nil {
		return 0, 0, p.damaged(b.LastOffset(), err)
	}
	a.batches = grown
	a.end = b.LastOffset() + 1
	size, _ = next.records.Size()
	return size, b.Count(), nil
}

// measure counts the buffers of earlier uses too.
func (a *readAhead) measure() {
	a.bytes = cap(a.window)*int(unsafe.Sizeof(place{})) + cap(a.stretches)*int(unsafe.Sizeof(stretch{}))
	all := a.batches[:cap(a.batches)]
	for i := range all {
		b := &all[i]
		_, held := b.records.Size()
		a.bytes += int(unsafe.Sizeof(*b)) + held + cap(b.envelope.deltas) + cap(b.envelope.runs)*int(unsafe.Sizeof(run{}))
	}
}

// locate fills the window with the next records. It stops before one that is malformed.
func (a *readAhead) locate() {
	window := a.window[:a.windowSize]
	a.stretches = a.stretches[:0]
	a.taken = 0
	var last *stretch
	for n := 0; n < len(window) && a.at < len(a.batches); {
		b := &a.batches[a.at]
		if !b.records.Locate(&window[n].Place) {
			if b.records.Err() != nil {
				return
			}
			a.at++
			if a.at < len(a.batches) {
				a.runs = a.batches[a.at].envelope.runReader()
			}
			continue
		}
		window[n].index = a.runs.next(window[n].Offset)
		if last == nil || last.run != a.runs.current {
			a.stretches = append(a.stretches, stretch{from: n, batch: b, run: a.runs.current})
			last = &a.stretches[len(a.stretches)-1]
		}
		n++
		last.to = n
	}
}

// advance makes the next record a.record, and reports whether there was one.
func (a *readAhead) advance(p *partitionLog) (found bool, _ error) {
	if len(a.places) == 0 {
		if found, err := a.nextStretch(p); !found {
			return false, err
		}
	}
	a.load()
	return true, nil
}

// load is advance within a stretch.
func (a *readAhead) load() {
	next := &a.places[0]
	a.source.Load(&next.Place, &a.record.Entry)
	a.record.Seq.Index = next.index
	a.places = a.places[1:]
}

func (a *readAhead) nextStretch(p *partitionLog) (found bool, _ error) {
	if a.taken == len(a.stretches) {
		a.locate()
	}
	if len(a.stretches) == 0 {
		if a.at == len(a.batches) {
			return false, nil
		}
		b := &a.batches[a.at]
		return false, p.damaged(b.envelope.lastRun().last, b.records.Err())
	}
	s := &a.stretches[a.taken]
	a.taken++
	a.places = a.window[s.from:s.to]
	a.source = s.batch.records.Records()
	s.run.describe(&a.record)
	return true, nil
}

// smaller uses a up, and returns a readAhead with as many of its records from offset from on as
// fit in bytes, or nil if none does. They are packed into a batch of their own, which takes
// less memory than decoded records would.
func (a *readAhead) smaller(p *partitionLog, from int64, bytes int) *readAhead {
	const recordOverheadBytes, runBytes = 16, 2 * int(unsafe.Sizeof(run{})) // a slice may be half empty
	builder := builders.Get()
	defer freeBuilder(builder)
	var e envelope
	for found := a.peeked; ; found = false {
		if !found {
			found, _ = a.advance(p) // the reader meets an error again when it comes to it
		}
		r := &a.record
		if found && r.Offset < from {
			continue
		}
		size := builder.Size() + builder.Len() + len(e.runs)*runBytes + r.Size() + recordOverheadBytes
		if !found || size > bytes || r.Offset-from > math.MaxInt32 {
			break
		}
		builder.Add(&r.Entry)
		e.extend(r)
	}
	if builder.Len() == 0 {
		return nil
	}

	packed := buffers.Get()
	*packed = builder.Finish(*packed, batch.None)
	defer freeBuffer(packed)
	kept := &readAhead{batches: []openBatch{{envelope: e}}, end: e.lastRun().last + 1, edits: a.edits, record: *p.newRecord()}
	_ = kept.batches[0].records.Reset(*packed) // it has just been built
	kept.begin(1)
	kept.bytes = min(bytes, builder.Size()+len(e.runs)*runBytes)
	return kept
}

func (a *readAhead) free() {
	if a.pooled && a.bytes <= maxPooledBytes {
		readAheads.Put(a)
	}
}
