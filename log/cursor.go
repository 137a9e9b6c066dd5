package log

import (
	"context"
	"iter"
	"math/bits"
)

// A Reader walks the records of one partition in order. It needs no closing.
type Reader interface {
	// Peek returns the next record, or nil if there is none. The record is valid until the
	// next call of any method.
	Peek() (*Record, error)
	// Pass moves past the record that the last Peek returned, if there was one.
	Pass()
	// Shrink gives up what the reader has read ahead, beyond about so many bytes. The reader
	// stays where it is.
	Shrink(bytes int)
}

const (
	// cursorBytes is what the waiting readers of a Cursor may hold between them.
	cursorBytes = 40 << 20

	// A Cursor with at least manyReaders warms up the top of its heap every so many turns.
	manyReaders = 256
	warmReaders = 48
	warmTurns   = 16
)

// A Cursor merges the readers of any partitions into the one order, that of their records'
// [Seq]. Beside a small entry for each reader, it holds the batch in hand and at most 40 MiB
// that was read ahead. The zero Cursor is empty. It is not safe for concurrent use.
type Cursor[R Reader] struct {
	// Backward puts the newest record first. It is for readers that walk that way too, which
	// those of DB.NewReader do not.
	Backward bool

	// waiting is a binary heap by key. It does not use container/heap, whose calls through
	// an interface would be paid several times for each record.
	waiting []waiting[R]
	// peeked has the record that Peek returned, while hasPeeked is set.
	peeked    R
	hasPeeked bool

	turns  uint // how many times the first reader has given way
	warmth byte // only keeps the compiler from leaving warmUp's reads out
}

// A warmer is a Reader that can bring what its next Peek needs into the processor's cache.
type warmer interface {
	// Warm reads that memory, changes nothing, and returns a number that depends on what it read.
	Warm() byte
}

type waiting[R Reader] struct {
	// key is at most the key of the reader's next record. It is brought up to date only when
	// the reader comes first, so that no reader is touched before it has to be.
	key    Seq
	reader R
}

// Add merges a reader in, until it has no more records.
func (c *Cursor[R]) Add(reader R) { c.AddFrom(reader, Seq{}) }

// AddFrom is Add for a reader that has no record ahead of from in the cursor's direction. It
// is left alone until the cursor has come so far. The zero Seq promises nothing.
func (c *Cursor[R]) AddFrom(reader R, from Seq) {
	if !from.IsZero() {
		from = c.key(from)
	}
	c.waiting = append(c.waiting, waiting[R]{from, reader})
	c.siftUp()
}

// Reset forgets every reader. Call it, and add them again, after moving one of them back.
func (c *Cursor[R]) Reset() {
	clear(c.waiting)
	*c = Cursor[R]{Backward: c.Backward, waiting: c.waiting[:0]}
}

// Peek returns the next record and the reader that has it, or a nil record at the end.
// The record is valid until the next call of Peek. An error comes with the reader that met
// it, which the next Peek tries again.
func (c *Cursor[R]) Peek() (R, *Record, error) {
	reader, record, err := c.findFirst()
	c.peeked = reader
	c.hasPeeked = record != nil
	return reader, record, err
}

// findFirst brings keys up to date until the first reader's is so already, or stays first.
func (c *Cursor[R]) findFirst() (reader R, _ *Record, _ error) {
	for len(c.waiting) > 0 {
		first := &c.waiting[0]
		reader := first.reader
		record, err := reader.Peek()
		if err != nil {
			return reader, nil, err
		}
		if record == nil {
			c.removeFirst()
			continue
		}
		key := c.key(record.Seq)
		if key == first.key {
			return reader, record, nil
		}
		first.key = key
		if moved := c.siftDown(); !moved {
			return reader, record, nil
		}
		reader.Shrink(int(cursorBytes / uint32(len(c.waiting))))
		c.turns++
		if len(c.waiting) >= manyReaders && c.turns%warmTurns == 0 {
			c.warmUp()
		}
	}
	return reader, nil, nil
}

// warmUp is for so many readers that each has left the processor's cache when its turn comes.
// The processor waits for the memory of those that come soon all at once, not for one after another.
func (c *Cursor[R]) warmUp() {
	var sum byte
	for i := range c.waiting[:warmReaders] {
		if w, ok := any(c.waiting[i].reader).(warmer); ok {
			sum += w.Warm()
		}
	}
	c.warmth = sum
}

// Pass moves past the record that the last Peek returned, if there was one.
func (c *Cursor[R]) Pass() {
	if c.hasPeeked {
		c.hasPeeked = false
		c.peeked.Pass()
	}
}

// All yields and passes the cursor's records. A record is valid until the next, and an error
// ends the loop.
func (c *Cursor[R]) All(ctx context.Context) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		for ctx.Err() == nil {
			_, record, err := c.Peek()
			if err != nil {
				yield(nil, err)
			}
			if record == nil {
				return
			}
			more := yield(record, nil)
			c.Pass()
			if !more {
				return
			}
		}
		yield(nil, ctx.Err())
	}
}

// key returns what the heap is ordered by, least first.
func (c *Cursor[R]) key(s Seq) Seq {
	if c.Backward {
		return Seq{^s.Commit, ^s.Timeline, ^s.Index}
	}
	return s
}

// isBefore returns 1 if s comes before other, and otherwise 0. It subtracts them as long numbers,
// because the processor could not predict the branches of Compare for records that interleave.
func (s *Seq) isBefore(other *Seq) int {
	_, borrow := bits.Sub64(s.Index, other.Index, 0)
	_, borrow = bits.Sub64(s.Timeline, other.Timeline, borrow)
	_, borrow = bits.Sub64(s.Commit, other.Commit, borrow)
	return int(borrow)
}

func (c *Cursor[R]) removeFirst() {
	last := len(c.waiting) - 1
	c.waiting[0] = c.waiting[last]
	c.waiting[last] = waiting[R]{}
	c.waiting = c.waiting[:last]
	c.siftDown()
}

// siftUp moves the last entry to its place.
func (c *Cursor[R]) siftUp() {
	heap := c.waiting
	for at := len(heap) - 1; at > 0; {
		parent := (at - 1) / 2
		if heap[at].key.isBefore(&heap[parent].key) == 0 {
			return
		}
		heap[at], heap[parent] = heap[parent], heap[at]
		at = parent
	}
}

// siftDown moves the first entry to its place.
func (c *Cursor[R]) siftDown() (moved bool) {
	heap := c.waiting
	if len(heap) < 2 {
		return false
	}
	entry := heap[0]
	at := 0
	for child := 1; child < len(heap); child = 2*at + 1 {
		if child+1 < len(heap) {
			child += heap[child+1].key.isBefore(&heap[child].key)
		}
		if heap[child].key.isBefore(&entry.key) == 0 {
			break
		}
		heap[at] = heap[child]
		at = child
	}
	heap[at] = entry
	return at > 0
}
