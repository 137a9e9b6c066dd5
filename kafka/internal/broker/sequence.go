package broker

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	// remembered is how many of a producer's batches are recognised when they come
	// again: as many as it may have unanswered.
	remembered = 5
	// producerLife is how long a silent producer is remembered.
	producerLife = 7 * 24 * time.Hour
	// sweepEntries is how many histories each new producer looks over for expired ones.
	sweepEntries = 512
)

// A sent is one batch of an idempotent producer. A history is the latest of them in one
// partition, oldest first, and is stored with them, each in sentLen big-endian bytes.
type sent struct {
	Epoch       int16
	First, Last int32 // sequence numbers
	placed
}

const sentLen = 2 + 4 + 4 + 8 + 8

func (s sent) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(s.Epoch))
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, uint32(s.First)), uint32(s.Last))
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(s.Offset)), uint64(s.Time))
}

func decodeSent(b []byte) sent {
	be := binary.BigEndian
	return sent{int16(be.Uint16(b)), int32(be.Uint32(b[2:])), int32(be.Uint32(b[6:])), placed{int64(be.Uint64(b[10:])), int64(be.Uint64(b[18:]))}}
}

// newest returns the last batch of a history, unless that is malformed.
func newest(history []byte) (_ sent, ok bool) {
	if len(history) == 0 || len(history)%sentLen != 0 {
		return sent{}, false
	}
	return decodeSent(history[len(history)-sentLen:]), true
}

// after returns the sequence number n past s. Numbers wrap round to zero.
func after(s int32, n int) int32 { return int32((int64(s) + int64(n)) & math.MaxInt32) }

// A sequence keeps one batch from being written twice or out of turn.
type sequence struct {
	store   *store.Store
	key     []byte
	batch   sent
	history []byte
}

func newSequence(s *store.Store, t *topiclog.Topic, partition int, b batch.Batch) *sequence {
	return &sequence{
		store: s,
		key:   binary.BigEndian.AppendUint64(keyspace.Producers.Partition(t.ID(), partition), uint64(b.ProducerID())),
		batch: sent{Epoch: b.ProducerEpoch(), First: b.BaseSequence(), Last: after(b.BaseSequence(), b.Count()-1)},
	}
}

// check runs under the commit lock. For a repeat it returns where the first went. A
// producer without a history may begin at any number, as in Kafka.
func (s *sequence) check() (_ placed, repeat bool, _ error) {
	history, known, err := s.store.Get(s.key)
	if !known {
		return placed{}, false, err
	}
	latest, ok := newest(history)
	due := int32(0)
	switch {
	case !ok:
		return placed{}, false, errs.New(errs.Corrupt, "the history of a producer is damaged; restart the producer")
	case s.batch.Epoch < latest.Epoch:
		return placed{}, false, kerr.InvalidProducerEpoch
	case s.batch.Epoch == latest.Epoch:
		s.history, due = history, after(latest.Last, 1)
	}
	for rest := s.history; len(rest) > 0; rest = rest[sentLen:] {
		if earlier := decodeSent(rest); earlier.First == s.batch.First && earlier.Last == s.batch.Last {
			return earlier.placed, true, nil
		}
	}
	if s.batch.First != due {
		return placed{}, false, refuse(kerr.OutOfOrderSequenceNumber, fmt.Errorf("sequence number %d came where %d was due", s.batch.First, due))
	}
	return placed{}, false, nil
}

func (s *sequence) save(w *store.Writer, at placed) {
	s.batch.placed = at
	w.Set(s.key, s.batch.append(s.history[max(len(s.history)-(remembered-1)*sentLen, 0):]))
}

// initProducerID gives out random ids. They need no counter, and so stay apart after a
// restore from a backup or a failover, when a counter would have gone back.
func (c *call) initProducerID(req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) {
	resp.ProducerID = -1
	resp.ProducerEpoch = -1
	err := errTransactions
	if req.TransactionalID == nil {
		err = nil
		if !c.db.Store().ReadOnly() { // which refuses the records, with the reason
			err = c.db.Store().Commit(c.ctx, c.sweep.next(c.db.Store()))
		}
	}
	resp.ErrorCode = code(err, nil)
	if err == nil {
		resp.ProducerID = rand.Int64()
		resp.ProducerEpoch = 0
	}
}

// A sweep goes round and round the histories. It is under the commit lock.
type sweep struct{ from []byte }

// next returns the op that removes the expired histories of the next stretch.
func (s *sweep) next(db *store.Store) store.Op {
	var expired [][]byte
	return store.Funcs{
		OnCheck: func(w *store.Writer) error {
			from, left := s.from, sweepEntries
			s.from = nil
			if from == nil {
				from = keyspace.Producers.Key()
			}
			return store.Scan(db, from, store.After(keyspace.Producers.Key()), func(key, history []byte) error {
				left--
				if left < 0 {
					s.from = bytes.Clone(key)
					return store.Stop
				}
				if latest, _ := newest(history); latest.Time < w.Time-producerLife.Milliseconds() {
					expired = append(expired, bytes.Clone(key))
				}
				return nil
			})
		},
		OnApply: func(w *store.Writer) {
			for _, key := range expired {
				w.Delete(key)
			}
		},
	}
}
