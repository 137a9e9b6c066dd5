package broker

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	// historyEntries is how many of a producer's batches are recognised when they come
	// again: as many as it may have unanswered.
	historyEntries = 5
	// producerExpiry is how long a silent producer is remembered.
	producerExpiry = 7 * 24 * time.Hour
	// expiryScanEntries is how many histories each new producer looks over for expired ones.
	expiryScanEntries = 512
)

var errDamagedHistory = errs.New(errs.Corrupt, "the history of a producer is damaged; restart the producer")

// A historyEntry is one batch of an idempotent producer. A producer's history in a
// partition has its latest entries, oldest first, and is committed together with the batches.
type historyEntry struct {
	Epoch       int16
	First, Last int32 // sequence numbers
	position
}

const historyEntryBytes = 2 + 4 + 4 + 8 + 8

func (e historyEntry) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(e.Epoch))
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.First))
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.Last))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Offset))
	return binary.BigEndian.AppendUint64(dst, uint64(e.Time))
}

func decodeHistoryEntry(b []byte) (e historyEntry) {
	e.Epoch = int16(binary.BigEndian.Uint16(b))
	e.First = int32(binary.BigEndian.Uint32(b[2:]))
	e.Last = int32(binary.BigEndian.Uint32(b[6:]))
	e.Offset = int64(binary.BigEndian.Uint64(b[10:]))
	e.Time = int64(binary.BigEndian.Uint64(b[18:]))
	return e
}

// newest returns the last batch of a history, unless that is malformed.
func newest(history []byte) (_ historyEntry, ok bool) {
	if len(history) == 0 || len(history)%historyEntryBytes != 0 {
		return historyEntry{}, false
	}
	return decodeHistoryEntry(history[len(history)-historyEntryBytes:]), true
}

// addToSequence returns the sequence number n past s. Numbers wrap round to zero.
func addToSequence(s int32, n int) int32 { return int32((int64(s) + int64(n)) & math.MaxInt32) }

// A sequence keeps one batch from being written twice or out of turn.
type sequence struct {
	store   *store.Store
	key     []byte
	batch   historyEntry
	history []byte
	// startsAtZero says that the producer cannot have had a history that has expired.
	startsAtZero bool
}

func newSequence(s *store.Store, t *topiclog.Topic, partition int, b batch.Batch) *sequence {
	return &sequence{
		store: s,
		key:   binary.BigEndian.AppendUint64(keyspace.Producers.Partition(t.ID(), partition), uint64(b.ProducerID())),
		batch: historyEntry{Epoch: b.ProducerEpoch(), First: b.BaseSequence(), Last: addToSequence(b.BaseSequence(), b.Count()-1)},
	}
}

// check runs under the commit lock. For a repeat it returns where the first went. Unless
// startsAtZero is set, a producer without a history may begin at any number, as in Kafka.
func (s *sequence) check() (_ position, repeat bool, _ error) {
	history, known, err := s.store.Get(s.key)
	if err != nil || !known && !s.startsAtZero {
		return position{}, false, err
	}
	latest, ok := newest(history)
	expected := int32(0)
	switch {
	case !known:
	case !ok:
		return position{}, false, errDamagedHistory
	case s.batch.Epoch < latest.Epoch:
		return position{}, false, kerr.InvalidProducerEpoch
	case s.batch.Epoch == latest.Epoch:
		s.history = history
		expected = addToSequence(latest.Last, 1)
	}
	for rest := s.history; len(rest) > 0; rest = rest[historyEntryBytes:] {
		if earlier := decodeHistoryEntry(rest); earlier.First == s.batch.First && earlier.Last == s.batch.Last {
			return earlier.position, true, nil
		}
	}
	if s.batch.First != expected {
		return position{}, false, refuse(kerr.OutOfOrderSequenceNumber, fmt.Errorf("sequence number %d came where %d was due", s.batch.First, expected))
	}
	return position{}, false, nil
}

func (s *sequence) save(w *store.Writer, at position) {
	s.batch.position = at
	dropped := max(len(s.history)-(historyEntries-1)*historyEntryBytes, 0)
	w.Set(s.key, s.batch.append(s.history[dropped:]))
}

// An expiryScan looks at the histories a few at a time, and begins again after the last.
// The commit lock guards it.
type expiryScan struct{ from []byte }

// next returns the op that removes the expired ones among the next histories.
func (s *expiryScan) next(db *store.Store) store.Op {
	var expired [][]byte
	return store.Funcs{
		OnCheck: func(w *store.Writer) error {
			expired = nil // an earlier Check may have found some that have since written
			from := s.from
			left := expiryScanEntries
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
				if latest, _ := newest(history); latest.Time < w.Time-producerExpiry.Milliseconds() {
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
