package topiclog

import (
	"encoding/binary"

	"github.com/streambed/streambed/log"
)

// A run is the records of a batch that one commit wrote.
type run struct {
	last    int64   // the offset of its last record
	seq     log.Seq // that record's
	arrival int64
	// deltas has, as uvarints, how much the Seq's Index grows from each record to the next. It
	// is empty if the Index grows as the offset does, which is so when the commit wrote
	// nothing else in between. If a commit's records go to partitions 0, 1, 0 and 0, partition 0
	// has the indexes 0, 2 and 3. Its run stores the last, 3, and the deltas 2 and 1.
	deltas []byte
	count  int // how many records have been added, while the run is built
}

// add extends the run by a record.
func (r *run) add(offset int64, index uint64) {
	delta := index - r.seq.Index
	switch {
	case len(r.deltas) > 0:
		r.deltas = binary.AppendUvarint(r.deltas, delta)
	case r.count > 0 && (delta != 1 || offset != r.last+1):
		for len(r.deltas) < r.count-1 { // all the deltas so far were 1
			r.deltas = append(r.deltas, 1)
		}
		r.deltas = binary.AppendUvarint(r.deltas, delta)
	}
	r.last = offset
	r.seq.Index = index
	r.count++
}

// A runReader gives the records of a batch their Seqs and times of arrival. It must be shown
// every record of the batch, in order.
type runReader struct {
	current *run
	rest    []run
	deltas  []byte // those of current that are yet to be taken
	index   uint64 // of the record before
}

func (e *envelope) runReader() runReader { return runReader{rest: e.runs} }

func (rr *runReader) complete(r *log.Record) {
	index := rr.next(r.Offset)
	rr.current.describe(r)
	r.Seq.Index = index
}

// describe gives a record what all of the run's have in common.
func (r *run) describe(record *log.Record) {
	record.Seq.Commit = r.seq.Commit
	record.Seq.Timeline = r.seq.Timeline
	record.Arrival = r.arrival
}

// next returns the Index of the next record, which is at offset, and makes its run the current one.
func (rr *runReader) next(offset int64) uint64 {
	switch {
	case rr.current == nil || offset > rr.current.last:
		rr.begin(offset)
	case len(rr.deltas) > 0 && rr.deltas[0] < 0x80: // nearly every delta takes one byte
		rr.index += uint64(rr.deltas[0])
		rr.deltas = rr.deltas[1:]
	case len(rr.deltas) > 0:
		rr.index += rr.takeDelta()
	}
	if current := rr.current; len(current.deltas) == 0 {
		rr.index = current.seq.Index - uint64(current.last-offset)
	}
	return rr.index
}

// begin moves on to the run that has offset, and to the Index of its first record. There is
// such a run, because the last one ends where its batch does.
func (rr *runReader) begin(offset int64) {
	for rr.current == nil || offset > rr.current.last {
		rr.current = &rr.rest[0]
		rr.rest = rr.rest[1:]
	}
	rr.index = rr.current.seq.Index
	rr.deltas = rr.current.deltas
	rr.index -= sumOfUvarints(rr.deltas) // count back from the last record
}

// sumOfUvarints adds up each byte's share, without finding where each number ends.
func sumOfUvarints(encoded []byte) (sum uint64) {
	shift := 0
	for _, b := range encoded {
		sum += uint64(b&0x7f) << (shift & 63)
		shift += 7
		if b < 0x80 {
			shift = 0
		}
	}
	return sum
}

func (rr *runReader) takeDelta() uint64 {
	delta, size := binary.Uvarint(rr.deltas)
	rr.deltas = rr.deltas[max(size, 1):] // Verify finds a delta that is malformed
	return delta
}
