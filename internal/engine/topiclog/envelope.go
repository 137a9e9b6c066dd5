package topiclog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// An envelope is what is stored in front of a batch:
//
//	checksum  4 bytes: CRC-32C of the key, the rest of the envelope and the batch's header
//	maxTime   varint
//	count     uvarint, then for each run the differences from the run before:
//	          last offset (uvarint), commit (uvarint), arrival (varint)
//
// The batch's own checksum covers its records, but not its base offset.
type envelope struct {
	// maxTime is at least the largest timestamp in the partition up to and
	// including this batch, and never falls from one batch to the next. That
	// makes the batches their own index by time.
	maxTime int64
	// runs has one element unless small batches were repacked into this one.
	runs []run
}

// A run is the records that one commit wrote, up to offset last.
type run struct {
	last    int64
	commit  uint64
	arrival int64
}

// extend makes the runs cover r, which follows the records that they have.
func (e *envelope) extend(r *log.Record) {
	if n := len(e.runs); n > 0 && e.runs[n-1].commit == r.Commit {
		e.runs[n-1].last = r.Offset
		return
	}
	e.runs = append(e.runs, run{last: r.Offset, commit: r.Commit, arrival: r.Arrival})
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func envelopeSum(key, covered []byte, b batch.Batch) uint32 {
	sum := crc32.Update(0, castagnoli, key)
	sum = crc32.Update(sum, castagnoli, covered)
	return crc32.Update(sum, castagnoli, b[:batch.HeaderSize])
}

// put stores b in p, and returns its stored size.
func (p *part) put(w *store.Writer, e envelope, b batch.Batch) int64 {
	key := p.batchKey(b.LastOffset())
	head := e.encode(key, b)
	w.Set(key, head, b)
	return int64(len(head) + len(b))
}

// encode returns what is stored in front of b.
func (e *envelope) encode(key []byte, b batch.Batch) []byte {
	head := binary.AppendVarint(make([]byte, 4, 16+24*len(e.runs)), e.maxTime)
	head = binary.AppendUvarint(head, uint64(len(e.runs)))
	var before run
	for _, r := range e.runs {
		head = binary.AppendUvarint(head, uint64(r.last-before.last))
		head = binary.AppendUvarint(head, r.commit-before.commit)
		head = binary.AppendVarint(head, r.arrival-before.arrival)
		before = r
	}
	binary.BigEndian.PutUint32(head, envelopeSum(key, head[4:], b))
	return head
}

// unwrap checks a stored value and splits it into e, whose runs it reuses, and
// a batch that aliases value.
func (p *part) unwrap(key, value []byte, e *envelope) (batch.Batch, error) {
	b, err := e.decode(key, value)
	if err != nil {
		return nil, p.damaged(lastOffset(key), err)
	}
	return b, nil
}

func (p *part) damaged(last int64, cause error) error {
	return errs.New(errs.Corrupt, "%s: the batch that ends at offset %d is damaged: %v; %s", p, last, cause, store.WayOut)
}

// lastOffset returns the number that ends a batch's or an index entry's key.
func lastOffset(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[len(key)-8:])) }

var errEnvelope = errors.New("its envelope fails its check")

func (e *envelope) decode(key, value []byte) (batch.Batch, error) {
	if len(value) < 4 {
		return nil, errEnvelope
	}
	in := varints{rest: value[4:]}
	e.maxTime = in.signed()
	e.runs = e.runs[:0]
	var r run
	for n := in.unsigned(); n > 0 && !in.failed; n-- {
		r.last += int64(in.unsigned())
		r.commit += in.unsigned()
		r.arrival += in.signed()
		e.runs = append(e.runs, r)
	}
	if in.failed || len(e.runs) == 0 {
		return nil, errEnvelope
	}
	b, err := batch.Parse(in.rest)
	if err != nil {
		return nil, err
	}
	if envelopeSum(key, value[4:len(value)-len(b)], b) != binary.BigEndian.Uint32(value) ||
		r.last != b.LastOffset() || r.last != lastOffset(key) {
		return nil, errEnvelope
	}
	return b, nil
}

type varints struct {
	rest   []byte
	failed bool
}

func (v *varints) unsigned() uint64 {
	x, n := binary.Uvarint(v.rest)
	v.skip(n)
	return x
}

func (v *varints) signed() int64 {
	x, n := binary.Varint(v.rest)
	v.skip(n)
	return x
}

func (v *varints) skip(n int) {
	v.failed = v.failed || n <= 0
	v.rest = v.rest[max(n, 0):]
}
