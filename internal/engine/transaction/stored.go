package transaction

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A Producer is one holder of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is what a client has before its first Init.
var NoProducer = Producer{-1, -1}

// NewProducer returns a producer with a random id. Such ids need no counter, and so stay apart
// after a restore from a backup or a failover, when a counter would have gone back.
func NewProducer() Producer { return Producer{ID: rand.Int64()} }

// next returns the producer that fences p. Kafka's clients never get the largest epoch.
func (p Producer) next() Producer {
	if p.Epoch >= math.MaxInt16-1 {
		return NewProducer()
	}
	return Producer{p.ID, p.Epoch + 1}
}

// A State is that of an id's latest transaction.
type State uint8

// The states. An id is Empty from an Init until its next transaction.
const (
	Empty State = iota
	Ongoing
	Committed
	Aborted
)

// A moment is a commit of the store, with its time in Unix milliseconds.
type moment struct {
	Commit uint64
	Time   int64
}

func momentOf(w *store.Writer) moment { return moment{w.Number, w.Time} }

// A status is what is stored for a transactional id: these fields, in big-endian order.
type status struct {
	Producer Producer
	// Previous is what the same client had before, for as long as it may not have heard of Producer.
	Previous      Producer
	State         State
	TimeoutMillis int32
	// Began is when the latest transaction began. Its commit is that transaction's number.
	Began   moment
	Updated moment
	// LastEnd and LastAbort are the commits in which a transaction of this epoch last did so, or zero.
	LastEnd, LastAbort uint64
}

// raiseEpoch fences the present producer. If previous is that one, it may ask for its successor.
func (s *status) raiseEpoch(previous Producer) {
	s.Producer = s.Producer.next()
	s.Previous = previous
	s.LastEnd = 0
	s.LastAbort = 0
}

// admit returns an error unless p is the present producer.
func (s *status) admit(p Producer) error {
	switch {
	case p == s.Producer:
		return nil
	case p.ID == s.Producer.ID || p.ID == s.Previous.ID && s.Previous != NoProducer:
		return ErrFenced
	}
	return ErrUnknownProducer
}

func (s *status) encode() []byte {
	value, _ := binary.Append(nil, binary.BigEndian, s) // fails only for a type without a fixed size
	return value
}

func (s *status) save(w *store.Writer, id string) {
	s.Updated = momentOf(w)
	w.Set(statusKey(id), s.encode())
}

func decodeStatus(id string, value []byte) (s status, _ error) {
	size, err := binary.Decode(value, binary.BigEndian, &s)
	if err != nil || size != len(value) || s.State > Aborted || s.TimeoutMillis <= 0 || s.Producer.ID < 0 || s.Producer.Epoch < 0 {
		return s, errs.New(errs.Corrupt, "the state of transactional id %.300q is damaged", id)
	}
	return s, nil
}

func loadStatus(src store.Source, id string) (_ status, found bool, _ error) {
	value, found, err := store.Get(src, statusKey(id))
	if !found {
		return status{}, false, err
	}
	s, err := decodeStatus(id, value)
	return s, err == nil, err
}

// The key space has two parts. An id follows statusPrefix. An open transaction's number follows
// openPrefix, and has its id as the value. That key is in turn the prefix of its entries.
func statusPrefix() []byte { return append(keyspace.Coordinator.Key(), 'i') }
func openPrefix() []byte   { return append(keyspace.Coordinator.Key(), 'o') }

const (
	prefixLen  = 2
	openKeyLen = prefixLen + 8
)

func statusKey(id string) []byte   { return append(statusPrefix(), id...) }
func openKey(number uint64) []byte { return binary.BigEndian.AppendUint64(openPrefix(), number) }

// An entry is a partition that a transaction may write to or, if it has a group, one in which the
// transaction moves that group.
type entry struct {
	topic     uint64
	partition int32
	group     string
}

func (e entry) key(number uint64) []byte {
	key := binary.BigEndian.AppendUint64(openKey(number), e.topic)
	key = binary.BigEndian.AppendUint32(key, uint32(e.partition))
	return append(key, e.group...)
}

// decodeEntry takes what follows the transaction's key.
func decodeEntry(rest []byte) (e entry, ok bool) {
	if len(rest) < 8+4 {
		return e, false
	}
	e = entry{binary.BigEndian.Uint64(rest), int32(binary.BigEndian.Uint32(rest[8:])), string(rest[12:])}
	return e, e.partition >= 0
}

// A pendingOffset is the value of an entry with a group. Its fields are those of a group.Offset.
type pendingOffset struct {
	next, beyond int64
	metadata     string
}

func (o pendingOffset) encode() []byte {
	value := binary.BigEndian.AppendUint64(nil, uint64(o.next))
	value = binary.BigEndian.AppendUint64(value, uint64(o.beyond))
	return append(value, o.metadata...)
}

func decodeOffset(value []byte) (o pendingOffset, ok bool) {
	if len(value) < 8+8 {
		return o, false
	}
	o = pendingOffset{int64(binary.BigEndian.Uint64(value)), int64(binary.BigEndian.Uint64(value[8:])), string(value[16:])}
	return o, o.beyond >= 0
}
