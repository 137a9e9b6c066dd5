package topiclog

import (
	"errors"
	"unsafe"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A backwardReader walks a range from its end. A batch can only be decoded forward, so it
// copies the last few records before its place, and then hands them out in reverse.
type backwardReader struct {
	partition *partitionLog
	from, to  int64        // the offsets that are yet to be passed
	copies    []log.Record // the last of their records, oldest first
	bytes     int          // the memory of copies
	edits     uint64       // the partition's, before the copies were made
	// stride is how many offsets to go back next. It doubles, so that a short page reads little.
	stride   int64
	maxBytes int // bounds bytes, but for one record
}

func newBackwardReader(p *partitionLog, r Range) *backwardReader {
	return &backwardReader{partition: p, from: r.From, to: r.To, stride: 1, maxBytes: maxPrefetchBytes}
}

func (r *backwardReader) Peek() (*log.Record, error) {
	if r.edits != r.partition.edits.Load() {
		r.dropOldest(0, 0)
	}
	for len(r.copies) == 0 {
		r.from = max(r.from, r.partition.start.Load())
		if r.from >= r.to {
			return nil, r.partition.topic.Err()
		}
		if err := r.fill(); err != nil {
			r.dropOldest(0, 0)
			if !errors.Is(err, errs.Trimmed) {
				return nil, err
			}
		}
	}
	return &r.copies[len(r.copies)-1], nil
}

// fill copies the records of the stride before r.to, or moves r.to back if it has none.
func (r *backwardReader) fill() error {
	r.edits = r.partition.edits.Load()
	from := max(r.to-r.stride, r.from)
	reader := Reader{partition: r.partition, next: from}
	defer reader.release()
	dropped := false
	for {
		record, err := reader.Next(r.to)
		if err != nil {
			return err
		}
		if record == nil {
			break
		}
		r.copies = append(r.copies, record.Clone())
		r.bytes += recordBytes(record)
		dropped = r.dropOldest(r.maxBytes, 1) || dropped
	}
	if len(r.copies) == 0 {
		r.to = from
	}
	if dropped {
		r.stride = max(r.stride/2, 1)
	} else {
		r.stride = 2 * min(r.stride, 1<<61)
	}
	return nil
}

// dropOldest drops copies until they fit in bytes or only keep are left, and reports whether
// it dropped any.
func (r *backwardReader) dropOldest(bytes, keep int) (dropped bool) {
	for r.bytes > bytes && len(r.copies) > keep {
		r.bytes -= recordBytes(&r.copies[0])
		r.copies[0] = log.Record{}
		r.copies = r.copies[1:]
		dropped = true
	}
	return dropped
}

func (r *backwardReader) Pass() {
	last := &r.copies[len(r.copies)-1]
	r.to = last.Offset
	r.bytes -= recordBytes(last)
	*last = log.Record{}
	r.copies = r.copies[:len(r.copies)-1]
}

func (r *backwardReader) Shrink(bytes int) {
	r.maxBytes = min(r.maxBytes, bytes)
	if r.dropOldest(bytes, 0) {
		r.copies = append([]log.Record(nil), r.copies...) // and not the array that held more
	}
}

// recordBytes is about how much memory a copy of r takes in a slice that has grown to hold it.
func recordBytes(r *log.Record) int {
	return r.Size() + int(unsafe.Sizeof(*r))*3/2 + len(r.Headers)*int(unsafe.Sizeof(log.Header{}))
}
