package topiclog

import (
	"encoding/binary"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// An extent is a partition's stored state.
type extent struct {
	log.Bounds
	maxTime int64 // the largest timestamp ever appended
	small   int64 // what SmallBatches returns
	intact  int64 // Deletions.Intact
	past
}

// past is what a partition remembers of records that it copied or removed. Most
// partitions have nothing to remember, and then it is not stored.
type past struct {
	expired int64 // Deletions.Expired
	strays  int64 // Deletions.Strays, counting only this partition's records
	// copied is the offset before which the records came from a mirror's source.
	copied int64
	// forgotten is the largest version of a key whose trim mark retention has removed, or
	// that format 1, which has no marks, may have trimmed.
	forgotten int64
	// remembered is the partition's end when it first forgot a key. A key that has a
	// record before it was never forgotten.
	remembered int64
}

// An extent is stored as so many big-endian numbers: by format 1, and without and with its past,
// whose last number is left out if it is zero.
const format1ExtentFields, shortExtentFields, extentFields = 5, 6, 11

func decodeExtent(value []byte) (_ extent, ok bool) {
	if len(value)%8 != 0 || !slices.Contains([]int{format1ExtentFields, shortExtentFields, extentFields - 1, extentFields}, len(value)/8) {
		return extent{}, false
	}
	var f [extentFields]int64
	for i := range len(value) / 8 {
		f[i] = int64(binary.BigEndian.Uint64(value[8*i:]))
	}
	e := extent{log.Bounds{Start: f[0], End: f[1], Bytes: f[2]}, f[3], f[4], f[5], past{f[6], f[7], f[8], f[9], f[10]}}
	if len(value) == 8*format1ExtentFields {
		e.forgotten = e.Start
	}
	noneNegative := min(e.Start, e.Bytes, e.intact, e.expired, e.strays, e.copied, e.forgotten, e.remembered) >= 0
	return e, noneNegative && max(e.Start, e.expired, e.copied, e.forgotten, e.remembered) <= e.End
}

func (e extent) encode() []byte {
	fields := []int64{e.Start, e.End, e.Bytes, e.maxTime, e.small, e.intact, e.expired, e.strays, e.copied, e.forgotten, e.remembered}
	if e.past == (past{}) {
		fields = fields[:shortExtentFields]
	} else if e.remembered == 0 {
		fields = fields[:extentFields-1]
	}
	value := make([]byte, 0, 8*extentFields)
	for _, field := range fields {
		value = binary.BigEndian.AppendUint64(value, uint64(field))
	}
	return value
}

func (p *part) load(value []byte) error {
	e, ok := decodeExtent(value)
	if !ok {
		return errs.New(errs.Corrupt, "%s: the partition's bounds are damaged", p)
	}
	p.accepted = e
	p.visible = e
	p.start.Store(e.Start)
	p.expiring.Store(e.expired)
	p.expired.Store(e.expired)
	p.intact.Store(e.intact)
	p.forgotten.Store(e.forgotten)
	p.remembered.Store(e.remembered)
	p.topic.strays.Store(max(p.topic.strays.Load(), uint64(e.strays)))
	p.topic.garbage.add(p, span{0, e.End}, 0) // whatever was not reclaimed before Close
	return nil
}

// save writes the accepted extent, and returns it for publication.
func (p *part) save(w *store.Writer) extent {
	if p.topic.accepted.Source != "" {
		// The source may have removed values that the groups mirrored with them have read.
		p.accepted.copied = p.accepted.End
		p.accepted.intact = 0
	}
	p.intact.Store(p.accepted.intact)
	w.Set(keyspace.Partitions.Partition(p.topic.id, p.index), p.accepted.encode())
	return p.accepted
}
