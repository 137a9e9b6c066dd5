package work

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// The parts of the spill. Each key has two numbers after its part.
const (
	partPage   = 'p' // a queue's hash, a number in it: some of its items
	partParked = 'q' // a queue's hash, zero: the queue's head and tail
	partTimer  = 't' // when a parked queue is due, its hash: nothing
)

// A spill is the part of the queues that is in the store. Only the worker that wrote it reads it.
type spill struct {
	store  *store.Store
	batch  *batch
	prefix []byte
	used   bool // it may have keys
	parked int  // how many queues are not in memory
	// firstTimer is no later than the key of any timer, and is nil if there is none.
	firstTimer []byte
}

// spillPartition is the partition in the spill's keys. No topic has it.
const spillPartition = math.MaxInt32

func spillPrefix(topic uint64, name string) []byte {
	return group.WorkPrefix(topic, spillPartition, name)
}

var errSpill = errs.New(errs.Corrupt, "the queues of a worker are damaged; start it again, which builds them anew")

// key keeps the order of a, which may be negative.
func (s *spill) key(part byte, a, b int64) []byte {
	key := append(make([]byte, 0, len(s.prefix)+17), s.prefix...)
	key = binary.BigEndian.AppendUint64(append(key, part), uint64(a^math.MinInt64))
	return binary.BigEndian.AppendUint64(key, uint64(b))
}

func (s *spill) splitTimer(key []byte) (due, hash int64) {
	numbers := key[len(key)-16:]
	return int64(binary.BigEndian.Uint64(numbers)) ^ math.MinInt64, int64(binary.BigEndian.Uint64(numbers[8:]))
}

func (s *spill) put(key, value []byte) {
	s.batch.spilled[string(key)] = value
	s.used = true
}

func (s *spill) remove(key []byte) { s.batch.spilled[string(key)] = nil }

// get reads what put wrote, even if that is still in the batch. It returns nil for a key that is absent.
func (s *spill) get(key []byte) (value []byte, err error) {
	value, inBatch := s.batch.spilled[string(key)]
	if !inBatch {
		value, _, err = s.store.Get(key)
	}
	return value, err
}

func appendNumbers(value []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		value = binary.AppendVarint(value, n)
	}
	return value
}

// readNumbers undoes appendNumbers, and returns the rest of the value.
func readNumbers(value []byte, numbers ...*int64) (rest []byte, _ error) {
	for _, number := range numbers {
		n, size := binary.Varint(value)
		if size <= 0 {
			return nil, errSpill
		}
		*number = n
		value = value[size:]
	}
	return value, nil
}

// clear empties the spill. The batch must be committed before the spill is read again.
func (s *spill) clear() {
	s.batch.clearSpill = s.batch.clearSpill || s.used
	clear(s.batch.spilled)
	s.used = false
	s.parked = 0
	s.firstTimer = nil
}

// An item is a task without its record.
type item struct {
	// topic is an id.
	topic, partition int64
	entry
}

// pageBytes is the size at which a page is full.
const pageBytes = 2 << 10

func appendItem(page []byte, t *task) []byte {
	inBlock := int64(0)
	if t.inBlock {
		inBlock = 1
	}
	page = appendNumbers(page, int64(t.partition.topic.ID()), int64(t.partition.index), t.offset, inBlock, t.failures)
	return appendNumbers(page, t.due^atOnce) // which makes the usual one short
}

// push adds a task to the end of a queue. It shares the last page if that has yet to be committed.
func (s *spill) push(q *queue, t *task) {
	key := s.key(partPage, q.hash, q.tail-1)
	page := s.batch.spilled[string(key)]
	if !q.hasSpilled() || page == nil || len(page) >= pageBytes {
		key = s.key(partPage, q.hash, q.tail)
		page = nil
		q.tail++
	}
	s.put(key, appendItem(page, t))
}

// pop removes the first of a queue's items.
func (s *spill) pop(q *queue) (i item, _ error) {
	key := s.key(partPage, q.hash, q.head)
	page, err := s.get(key)
	if err != nil {
		return i, err
	}
	var inBlock int64
	rest, err := readNumbers(page, &i.topic, &i.partition, &i.offset, &inBlock, &i.failures, &i.due)
	i.inBlock = inBlock != 0
	i.due ^= atOnce
	if len(rest) > 0 {
		s.put(key, rest)
	} else {
		s.remove(key)
		q.head++
	}
	return i, err
}

// park stores all of a queue until a time. Some of its tasks must be in memory.
func (s *spill) park(q *queue, due int64) {
	var page []byte
	for _, t := range q.tasks {
		page = appendItem(page, t)
	}
	q.head--
	s.put(s.key(partPage, q.hash, q.head), page)
	s.putParked(q)
	s.parked++
	timer := s.key(partTimer, due, q.hash)
	s.put(timer, []byte{})
	if s.firstTimer == nil || bytes.Compare(timer, s.firstTimer) < 0 {
		s.firstTimer = timer
	}
}

func (s *spill) putParked(q *queue) {
	s.put(s.key(partParked, q.hash, 0), appendNumbers(nil, q.head, q.tail))
}

// findParked returns the parked queue with a hash, or nil.
func (s *spill) findParked(hash int64) (*queue, error) {
	if s.parked == 0 {
		return nil, nil
	}
	value, err := s.get(s.key(partParked, hash, 0))
	if value == nil {
		return nil, err
	}
	q := &queue{hash: hash}
	_, err = readNumbers(value, &q.head, &q.tail)
	return q, err
}

// nextDue returns a time before which no parked queue is due.
func (s *spill) nextDue() int64 {
	if s.firstTimer == nil {
		return never
	}
	due, _ := s.splitTimer(s.firstTimer)
	return due
}

// takeDue removes up to limit parked queues that are due, earliest first. The batch must have no timers.
func (s *spill) takeDue(now int64, limit int) (queues []*queue, _ error) {
	if s.nextDue() > now {
		return nil, nil
	}
	from := s.firstTimer
	s.firstTimer = nil
	err := store.Scan(s.store, from, store.After(from[:len(s.prefix)+1]), func(key, _ []byte) error {
		if len(key) != len(from) {
			return errSpill
		}
		due, hash := s.splitTimer(key)
		if due > now || len(queues) == limit {
			s.firstTimer = bytes.Clone(key)
			return store.Stop
		}
		q, err := s.findParked(hash)
		if err != nil {
			return err
		}
		if q == nil {
			return errSpill
		}
		s.remove(key)
		s.remove(s.key(partParked, hash, 0))
		s.parked--
		queues = append(queues, q)
		return nil
	})
	return queues, err
}
