package topiclog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// An envelope is what is stored in front of a batch:
//
//	checksum  4 bytes: CRC-32C of the key, the rest of the envelope and the batch's header
//	maxTime   varint
//	mark      a zero byte
//	count     uvarint, then for each run:
//	          last offset, commit (uvarints) and arrival (varint), less those of the run before;
//	          timeline, XOR that of the run before; last index; size of the deltas (uvarints); deltas
//
// Format 1 has no mark, and its runs end with the arrival.
// The batch's own checksum covers its records, but not its base offset.
type envelope struct {
	// maxTime is at least the largest timestamp in the partition up to and
	// including this batch, and never falls from one batch to the next. That
	// makes the batches their own index by time.
	maxTime int64
	// runs has one element unless small batches were repacked into this one.
	runs []run
	// deltas is the memory of the runs' deltas, once they are decoded.
	deltas []byte
}

// extend makes the runs cover r, which follows the records that they have.
func (e *envelope) extend(r *log.Record) {
	if len(e.runs) == 0 || e.lastRun().seq.Commit != r.Seq.Commit {
		e.runs = append(e.runs, run{seq: r.Seq, arrival: r.Arrival})
	}
	e.lastRun().add(r.Offset, r.Seq.Index)
}

func (e *envelope) lastRun() *run { return &e.runs[len(e.runs)-1] }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func envelopeSum(key, covered []byte, b batch.Batch) uint32 {
	sum := crc32.Update(0, castagnoli, key)
	sum = crc32.Update(sum, castagnoli, covered)
	return crc32.Update(sum, castagnoli, b[:batch.HeaderSize])
}

// put stores b in p, and returns its stored size. Unless body is zero, it has b's records already.
func (p *partitionLog) put(w *store.Writer, e envelope, b batch.Batch, body store.Body) int64 {
	key := p.batchKey(b.LastOffset())
	head := e.encode(key, b)
	if body.IsZero() {
		w.Set(key, head, b)
	} else {
		w.SetWithBody(key, body, head, b[:batch.HeaderSize])
	}
	return int64(len(head) + len(b))
}

// encode returns what is stored in front of b.
func (e *envelope) encode(key []byte, b batch.Batch) []byte {
	head := make([]byte, 4, 16+40*len(e.runs)+len(e.runs[0].deltas))
	head = binary.AppendVarint(head, e.maxTime)
	head = append(head, 0)
	head = binary.AppendUvarint(head, uint64(len(e.runs)))
	var before run
	for _, r := range e.runs {
		head = binary.AppendUvarint(head, uint64(r.last-before.last))
		head = binary.AppendUvarint(head, r.seq.Commit-before.seq.Commit)
		head = binary.AppendVarint(head, r.arrival-before.arrival)
		head = binary.AppendUvarint(head, r.seq.Timeline^before.seq.Timeline)
		head = binary.AppendUvarint(head, r.seq.Index)
		head = binary.AppendUvarint(head, uint64(len(r.deltas)))
		head = append(head, r.deltas...)
		before = r
	}
	binary.BigEndian.PutUint32(head, envelopeSum(key, head[4:], b))
	return head
}

// unwrap checks a stored value and splits it into e, whose runs it reuses, and
// a batch that aliases value.
func (p *partitionLog) unwrap(key, value []byte, e *envelope) (batch.Batch, error) {
	b, err := e.decode(key, value, p.topic.format1Timeline|uint64(p.index))
	if err != nil {
		return nil, p.damaged(lastOffset(key), err)
	}
	return b, nil
}

func (p *partitionLog) damaged(last int64, cause error) error {
	return errs.New(errs.Corrupt, "%s: the batch that ends at offset %d is damaged: %v; %s", p, last, cause, store.WayOut)
}

// lastOffset returns the number that ends a batch's or an index entry's key.
func lastOffset(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[len(key)-8:])) }

var errEnvelope = errors.New("its envelope fails its check")

// decode is told the timeline to give the runs if they are of format 1.
func (e *envelope) decode(key, value []byte, format1Timeline uint64) (batch.Batch, error) {
	if len(value) < 4 {
		return nil, errEnvelope
	}
	in := varints{rest: value[4:]}
	e.maxTime = in.signed()
	e.decodeRuns(&in, format1Timeline)
	if in.failed || len(e.runs) == 0 {
		return nil, errEnvelope
	}
	b, err := batch.Parse(in.rest)
	if err != nil {
		return nil, err
	}
	last := e.lastRun().last
	if envelopeSum(key, value[4:len(value)-len(b)], b) != binary.BigEndian.Uint32(value) ||
		last != b.LastOffset() || last != lastOffset(key) {
		return nil, errEnvelope
	}
	e.ownDeltas()
	return b, nil
}

// decodeRuns leaves the runs' deltas aliasing the input.
func (e *envelope) decodeRuns(in *varints, format1Timeline uint64) {
	count := in.unsigned()
	isFormat1 := count != 0
	if !isFormat1 {
		count = in.unsigned()
	}
	e.runs = e.runs[:0]
	for r := (run{}); count > 0 && !in.failed; count-- {
		r.last += int64(in.unsigned())
		r.seq.Commit += in.unsigned()
		r.arrival += in.signed()
		if isFormat1 {
			r.seq.Timeline = format1Timeline
			r.seq.Index = uint64(r.last)
		} else {
			r.seq.Timeline ^= in.unsigned()
			r.seq.Index = in.unsigned()
			r.deltas = in.bytes()
		}
		e.runs = append(e.runs, r)
	}
}

// ownDeltas copies the runs' deltas, since a stored value is valid only while it is visited.
func (e *envelope) ownDeltas() {
	size := 0
	for i := range e.runs {
		size += len(e.runs[i].deltas)
	}
	e.deltas = slices.Grow(e.deltas[:0], size)
	for i := range e.runs {
		start := len(e.deltas)
		e.deltas = append(e.deltas, e.runs[i].deltas...)
		e.runs[i].deltas = e.deltas[start:]
	}
}
