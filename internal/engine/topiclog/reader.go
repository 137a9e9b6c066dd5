package topiclog

import (
	"errors"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A Reader walks one partition in order. It holds nothing in the store between
// calls and needs no closing. It is not safe for concurrent use.
type Reader struct {
	partition *partitionLog
	next      int64
	// oldest says that next stands for the oldest record, wherever that is.
	oldest bool
	// passable says that Peek has returned the record at next.
	passable bool
	ahead    *readAhead // nil when the reader has caught up
	// prefetched gets what follows ahead, if another goroutine is reading that.
	prefetched    *prefetch
	prefetchBytes int
	// maxBytes is how much the reader may hold while others have their turns, or zero if it
	// has not been told.
	maxBytes int

	baseline       Baseline
	needsDeletions bool // SetBaseline has been called
}

// NewReader returns a reader whose first record is the first at or after offset.
func (t *Topic) NewReader(partition int, offset int64) (*Reader, error) {
	p, err := t.partition(partition)
	if err != nil {
		return nil, err
	}
	if offset < 0 {
		return nil, errs.New(errs.Invalid, "%s: offset %d is negative; offsets begin at 0", p, offset)
	}
	return &Reader{partition: p, next: offset}, nil
}

// Offset returns the offset that the reader has come to: every record before it
// has been passed, and none at or after it.
func (r *Reader) Offset() int64 { return r.next }

// MoveTo moves the reader to offset, which is not negative.
func (r *Reader) MoveTo(offset int64) {
	r.release()
	if r.needsDeletions && !r.baseline.Unread && offset < r.next {
		r.baseline.Given = max(r.baseline.Given, r.next)
	}
	r.next = offset
	r.passable = false
	r.oldest = false
}

// FromOldest moves the reader to the oldest record. Until it has passed one, it
// follows a trim rather than failing.
func (r *Reader) FromOldest() {
	r.MoveTo(r.partition.start.Load())
	r.oldest = true
}

// Next returns the next record before end and passes it. At end it returns nil.
// The record is valid until the next call. end comes from a Cut, or is the
// partition's stable end. What lies beyond may yet be aborted, or is not durable.
func (r *Reader) Next(end int64) (*log.Record, error) {
	record, err := r.Peek(end)
	if record != nil {
		r.Pass()
	}
	return record, err
}

// Pass moves past the record that the last Peek returned, if there was one.
func (r *Reader) Pass() {
	if !r.passable {
		return
	}
	if r.ahead != nil {
		r.ahead.peeked = false
	}
	r.next++
	r.passable = false
	r.oldest = false
	r.baseline.Unread = false
}

// Peek is Next without passing the record.
func (r *Reader) Peek(end int64) (*log.Record, error) {
	if a := r.ahead; a != nil && a.edits != r.partition.edits.Load() {
		r.release()
	} else if a != nil && a.peeked && r.passable && r.next < end {
		return &a.record, nil // a cursor asks again whenever it comes back to the partition
	}
	if a := r.ahead; a != nil && !a.peeked && len(a.places) > 0 && a.places[0].Offset == r.next && r.next < end {
		a.load()
		a.peeked = true
		r.passable = true
		return &a.record, nil
	}
	return r.search(end)
}

// Warm is for a log.Cursor. It reads the memory that the next record will need, and changes nothing.
func (r *Reader) Warm() byte {
	a := r.ahead
	if a == nil {
		return 0
	}
	sum := byte(r.partition.edits.Load()+a.edits) + byte(a.record.Arrival)
	if len(a.places) > 0 {
		sum += byte(a.places[0].index)
	}
	if key := a.record.Key; len(key) > 0 {
		sum += key[0]
	}
	if value := a.record.Value; len(value) > 0 {
		sum += value[len(value)/2] + value[len(value)-1]
	}
	return sum
}

// search is Peek for a record that is not simply the next of a stretch.
func (r *Reader) search(end int64) (*log.Record, error) {
	r.passable = false
	for r.next < end {
		if r.ahead != nil {
			found, err := r.findNext()
			if err != nil {
				r.release()
				return nil, err
			}
			if found && r.ahead.record.Offset < end {
				r.next = r.ahead.record.Offset
				r.passable = true
				return &r.ahead.record, nil
			}
			if found {
				break
			}
		}
		more, err := r.fill(end)
		if r.oldest && errors.Is(err, errs.Trimmed) {
			r.FromOldest()
			continue
		}
		if err == nil && r.needsDeletions && r.next < end {
			err = r.partition.checkDeletions(r.next, r.baseline)
		}
		if err != nil {
			r.release()
			return nil, err
		}
		if !more {
			break
		}
	}
	r.release()
	r.next = max(r.next, end)
	return nil, nil
}

// findNext finds the first record at or after r.next in what was read ahead.
func (r *Reader) findNext() (found bool, err error) {
	a := r.ahead
	for !a.peeked {
		found, err := a.advance(r.partition)
		if err != nil {
			return false, err
		}
		if !found {
			r.next = max(r.next, a.end)
			return false, nil
		}
		a.peeked = a.record.Offset >= r.next
	}
	return true, nil
}

// Shrink gives up what has been read ahead beyond about so many bytes, and has the reader
// keep to that from now on. Zero gives up everything, and sets no such limit.
// The record that Peek returned is no longer valid.
func (r *Reader) Shrink(bytes int) {
	r.maxBytes = bytes
	if r.ahead != nil && r.ahead.bytes+r.prefetchBytes > bytes {
		r.giveUpBeyond(bytes)
	}
}

func (r *Reader) giveUpBeyond(bytes int) {
	r.cancelPrefetch()
	if r.ahead.bytes > bytes {
		kept := r.ahead.smaller(r.partition, r.next, bytes)
		r.release()
		r.ahead = kept
	}
}

// fill reads ahead from r.next, and reports whether there was a batch. It takes what another
// goroutine has prefetched if that is still good, and starts the next prefetch if the reader
// has a backlog.
func (r *Reader) fill(end int64) (bool, error) {
	if r.next >= end {
		return false, nil
	}
	p := r.partition
	hasBacklog := r.ahead != nil
	prefetched := r.prefetched
	r.prefetched = nil // or release would cancel it
	r.release()
	if r.baseline.Unread {
		r.baseline = p.deletions().Refresh(r.baseline)
	}
	if prefetched != nil {
		r.ahead = prefetched.await()
	}
	if r.ahead == nil || len(r.ahead.batches) == 0 || r.ahead.edits != p.edits.Load() {
		r.release()
		want := aheadRequest{from: r.next, end: end, bytes: r.aheadBytes(hasBacklog), room: r.maxBytes / 2}
		var err error
		if r.ahead, err = p.readAhead(want); err != nil {
			return false, err
		}
	}
	found := len(r.ahead.batches) > 0
	if found && hasBacklog {
		r.prefetch(end)
	}
	return found, p.checkPresent(r.next)
}

// aheadBytes returns how much to take out of the store at a time.
func (r *Reader) aheadBytes(hasBacklog bool) int {
	switch {
	case !hasBacklog:
		return firstReadBytes
	case r.maxBytes == 0:
		return readAheadBytes
	}
	return min(readAheadBytes, r.maxBytes/4)
}

func (r *Reader) release() {
	if r.ahead != nil {
		r.ahead.free()
	}
	r.ahead = nil
	r.cancelPrefetch()
}
