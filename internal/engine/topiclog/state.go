package topiclog

import (
	"encoding/binary"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A partitionState is what is stored about a partition, beside its batches.
type partitionState struct {
	log.Bounds
	maxTime int64 // the largest timestamp ever appended
	small   int64 // what SmallBatches returns
	intact  int64 // Deletions.Intact
	// newest is the Seq of the last record that was appended. It is zero if there is none,
	// or if format 1 wrote it.
	newest log.Seq
	history

	// holds has the open transactions, oldest first. It is replaced, never changed, and is stored
	// with their shares.
	holds []Hold
	// openOffsets is how many offsets those have, and openFrom is the first of them. They are stored
	// so that the loss of a share does not make its records count as committed.
	openOffsets, openFrom int64
	aborted               int64 // the offset after the last record that was aborted
	// vacant is how many offsets before Start had no record when they were trimmed. It is zero
	// unless one of them was aborted.
	vacant int64
}

// history is what a partition remembers of records that it copied or removed.
type history struct {
	expired   int64 // Deletions.Expired
	misplaced int64 // Deletions.Misplaced, counting only this partition's records
	// copied is the offset before which the records came from a mirror's source.
	copied int64
	// forgotten is the largest version of a key whose trim mark retention has removed, or
	// that format 1, which has no marks, may have trimmed.
	forgotten int64
	// remembered is the partition's end when it first forgot a key. A key that has a
	// record before it was never forgotten.
	remembered int64
	// lost is the Seq of the last record that was trimmed, expired as a tombstone or was not salvaged.
	// A reader that goes on from an earlier Seq has missed it.
	lost log.Seq
}

// A partitionState is stored as stateMark, and then its numbers as varints and its Seqs. The numbers
// about transactions follow, unless all are zero. Format 1 stored the first five numbers in 8
// big-endian bytes each, so it never began with the mark.
const (
	stateMark           = 0x80
	format1StateNumbers = 5
)

func (e *partitionState) numbers() [11]*int64 {
	return [...]*int64{
		&e.Start, &e.End, &e.Bytes, &e.maxTime, &e.small, &e.intact, &e.expired, &e.misplaced, &e.copied, &e.forgotten, &e.remembered,
	}
}

func (e *partitionState) transactionNumbers() [4]*int64 {
	return [...]*int64{&e.openOffsets, &e.openFrom, &e.aborted, &e.vacant}
}

func decodeState(value []byte) (e partitionState, ok bool) {
	numbers := e.numbers()
	switch {
	case len(value) > 0 && value[0] == stateMark:
		in := varints{rest: value[1:]}
		for _, number := range numbers {
			*number = in.signed()
		}
		e.newest = in.seq()
		e.lost = in.seq()
		if len(in.rest) > 0 {
			for _, number := range e.transactionNumbers() {
				*number = in.signed()
			}
		}
		ok = !in.failed && len(in.rest) == 0
	case len(value) == 8*format1StateNumbers:
		for i, number := range numbers[:format1StateNumbers] {
			*number = int64(binary.BigEndian.Uint64(value[8*i:]))
		}
		e.forgotten = e.Start
		ok = true
	}
	noneNegative := min(e.Start, e.Bytes, e.intact, e.expired, e.misplaced, e.copied, e.forgotten, e.remembered) >= 0
	ok = ok && min(e.openOffsets, e.openFrom, e.aborted, e.vacant) >= 0 && e.vacant <= e.Start && max(e.openFrom, e.aborted) <= e.End
	return e, ok && noneNegative && max(e.Start, e.expired, e.copied, e.forgotten, e.remembered) <= e.End
}

func (e partitionState) encode() []byte {
	value := append(make([]byte, 0, 96), stateMark)
	for _, number := range e.numbers() {
		value = binary.AppendVarint(value, *number)
	}
	value = appendSeq(appendSeq(value, e.newest), e.lost)
	if e.openOffsets|e.openFrom|e.aborted|e.vacant != 0 {
		for _, number := range e.transactionNumbers() {
			value = binary.AppendVarint(value, *number)
		}
	}
	return value
}

func (p *partitionLog) load(value []byte) error {
	e, ok := decodeState(value)
	if !ok {
		return errs.New(errs.Corrupt, "%s: the partition's bounds are damaged", p)
	}
	p.accepted = e
	p.visible = e
	p.start.Store(e.Start)
	p.trimmed.Store(e.Start - e.vacant)
	p.expiring.Store(e.expired)
	p.expired.Store(e.expired)
	p.intact.Store(e.intact)
	p.noteLost(e.lost)
	p.forgotten.Store(e.forgotten)
	p.remembered.Store(e.remembered)
	p.topic.misplaced.Store(max(p.topic.misplaced.Load(), uint64(e.misplaced)))
	p.topic.garbage.add(p, offsetRange{0, e.End}, 0) // whatever was not reclaimed before Close
	return nil
}

// save writes the accepted state, and returns it for publication.
func (p *partitionLog) save(w *store.Writer) partitionState {
	if p.topic.accepted.Source != "" {
		// The source may have removed values that the groups mirrored with them have read.
		p.accepted.copied = p.accepted.End
		p.accepted.intact = 0
	}
	p.intact.Store(p.accepted.intact)
	p.accepted.openFrom = p.accepted.oldestHold().first
	w.Set(keyspace.Partitions.Partition(p.topic.id, p.index), p.accepted.encode())
	return p.accepted
}
