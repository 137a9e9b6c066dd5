package log

import (
	"errors"
	"math"

	"github.com/streambed/streambed/internal/batch"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/pool"
	"github.com/streambed/streambed/internal/store"
)

// readAheadBytes is the least that a Reader copies out of the store at a time, so
// that small batches do not cost a seek each.
const readAheadBytes = 16 << 10

// A Header is streambed.Header, which documents it.
type Header = batch.Header

// A Record is a stored record. Its slices belong to the Reader.
type Record struct {
	batch.Record
	// Commit is the number of the commit that wrote the record, and Arrival the
	// time of that commit in Unix milliseconds.
	Commit  uint64
	Arrival int64
}

// A Reader walks one partition in order. It holds nothing in the store between
// calls and needs no closing. It is not safe for concurrent use.
type Reader struct {
	part  *part
	next  int64
	edits uint64 // part.edits when ahead was filled
	// oldest says that next stands for the oldest record, wherever that is.
	oldest bool
	ahead  *readAhead // nil when the reader has caught up
}

// readAhead is batches that were copied out of the store.
type readAhead struct {
	data    []byte   // each one's key, then its value
	entries [][2]int // their lengths, in order
	entry   int      // the next to open
	used    int      // where it begins in data

	open     bool
	envelope envelope
	run      int
	records  batch.Reader
	record   Record
	held     bool // record is decoded and not yet passed
}

var readAheads pool.Of[readAhead]

// NewReader returns a reader whose first record is the first at or after offset.
func (t *Topic) NewReader(partition int, offset int64) (*Reader, error) {
	p, err := t.part(partition)
	if err != nil {
		return nil, err
	}
	if offset < 0 {
		return nil, errs.New(errs.Invalid, "%s: offset %d is negative; offsets begin at 0", p, offset)
	}
	return &Reader{part: p, next: offset}, nil
}

// Offset returns the offset that the reader has come to: every record before it
// has been passed, and none at or after it.
func (r *Reader) Offset() int64 { return r.next }

// MoveTo moves the reader to offset, which is not negative.
func (r *Reader) MoveTo(offset int64) {
	r.release()
	r.next, r.oldest = offset, false
}

// FromOldest moves the reader to the oldest record. Until it has passed one, it
// follows a trim rather than failing.
func (r *Reader) FromOldest() {
	r.MoveTo(r.part.start.Load())
	r.oldest = true
}

// Next returns the next record before end and passes it. At end it returns nil.
// The record is valid until the next call. end must not be past the End of the
// partition's Bounds, since what lies there is not yet durable.
func (r *Reader) Next(end int64) (*Record, error) {
	record, err := r.Peek(end)
	if record != nil {
		r.Pass()
	}
	return record, err
}

// Pass moves past the record that Peek has just returned.
func (r *Reader) Pass() {
	r.next, r.ahead.held, r.oldest = r.ahead.record.Offset+1, false, false
}

// Peek is Next without passing the record.
func (r *Reader) Peek(end int64) (*Record, error) {
	if r.ahead != nil && r.edits != r.part.edits.Load() {
		r.release()
	}
	for r.next < end {
		if r.ahead != nil {
			found, err := r.decode()
			if err != nil {
				r.release()
				return nil, err
			}
			if found && r.ahead.record.Offset < end {
				r.next = r.ahead.record.Offset
				return &r.ahead.record, nil
			}
			if found {
				break
			}
		}
		if more, err := r.fill(end); r.oldest && errors.Is(err, errs.Trimmed) {
			r.FromOldest()
		} else if err != nil {
			r.release()
			return nil, err
		} else if !more {
			break
		}
	}
	r.release()
	r.next = max(r.next, end)
	return nil, nil
}

// decode finds the first record at or after r.next in what was read ahead.
func (r *Reader) decode() (found bool, err error) {
	a := r.ahead
	for !a.held {
		if !a.open {
			if a.entry == len(a.entries) {
				return false, nil
			}
			if err := r.openBatch(); err != nil {
				return false, err
			}
		}
		runs := a.envelope.runs
		if a.open = a.records.Next(&a.record.Record); !a.open {
			last := runs[len(runs)-1].last
			if err := a.records.Err(); err != nil {
				return false, r.part.damaged(last, err)
			}
			r.next = max(r.next, last+1)
			continue
		}
		for a.run < len(runs)-1 && runs[a.run].last < a.record.Offset {
			a.run++
		}
		a.record.Commit, a.record.Arrival = runs[a.run].commit, runs[a.run].arrival
		a.held = a.record.Offset >= r.next
	}
	return true, nil
}

func (r *Reader) openBatch() error {
	a := r.ahead
	key := a.data[a.used:][:a.entries[a.entry][0]]
	value := a.data[a.used+len(key):][:a.entries[a.entry][1]]
	a.entry, a.used, a.run = a.entry+1, a.used+len(key)+len(value), 0
	b, err := r.part.unwrap(key, value, &a.envelope)
	if err != nil {
		return err
	}
	if err := a.records.Reset(b); err != nil {
		return r.part.damaged(b.LastOffset(), err)
	}
	return nil
}

// fill reads ahead from r.next, and reports whether there was a batch.
func (r *Reader) fill(end int64) (bool, error) {
	if r.next >= end {
		return false, nil
	}
	if r.ahead == nil {
		r.ahead = readAheads.Get()
	}
	a, p := r.ahead, r.part
	a.data, a.entries, a.entry, a.used, a.open, a.held = a.data[:0], a.entries[:0], 0, 0, false, false
	r.edits = p.edits.Load()
	err := store.Scan(p.topic.log.store, p.batchKey(r.next), p.batchKey(math.MaxInt64), func(key, value []byte) error {
		a.data = append(append(a.data, key...), value...)
		a.entries = append(a.entries, [2]int{len(key), len(value)})
		if len(a.data) >= readAheadBytes || lastOffset(key)+1 >= end {
			return store.Stop
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	return len(a.entries) > 0, p.holds(r.next)
}

func (r *Reader) release() {
	if r.ahead != nil && cap(r.ahead.data) <= maxPooledBytes {
		readAheads.Put(r.ahead)
	}
	r.ahead = nil
}
