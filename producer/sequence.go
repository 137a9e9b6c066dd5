package producer

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	maxNameBytes = 249
	// maxNumber leaves room for the sends that are numbered after it.
	maxNumber = 1 << 62
	// nextNumber asks for the number after the latest, where a caller has not chosen one.
	nextNumber = 0
)

// ErrDuplicate is what [Receipt.Wait] returns for a repeated number. The send that
// had the number first is committed, and the repeat was not written.
var ErrDuplicate = errors.New("streambed: a send with this number, or a later one, is already committed")

// Sequence returns the number of the latest committed send of any producer with
// this one's name and topic, or 0 if there is none. Each call that writes takes
// the next number, so after a crash this is how many of them to skip. A call that
// is refused takes none. After Close it returns where this producer ended.
func (p *Producer[K, V]) Sequence() (int64, error) {
	if p.queue.sequence == nil {
		return 0, p.errUnnamed()
	}
	if err := p.queue.topic.Err(); err != nil {
		return 0, err
	}
	return p.queue.sequence.committed.Load(), nil
}

// EnqueueNumbered is Enqueue for a send whose number the caller chooses, such as
// a line of a file. Numbers begin at 1, must rise, and may leave gaps. A repeat is
// dropped, which only its receipt tells: that is a number that this producer has taken,
// or one up to the [Producer.Sequence] that it began with. Any other that does not rise
// is [streambed.ErrInvalid]. So is mixing this call with those that take the next number.
//
// The messages are committed together, and the receipt stands for the last.
func (p *Producer[K, V]) EnqueueNumbered(ctx context.Context, number int64, messages ...streambed.Message[K, V],
) (Receipt, error) {
	switch {
	case p.queue.sequence == nil:
		return Receipt{}, p.errUnnamed()
	case number < 1 || number > maxNumber || len(messages) == 0:
		return Receipt{}, errs.New(errs.Invalid,
			"topic %s: send number %d has %d messages; give it a number from 1 to 2^62, and at least one message",
			p.typed.Spec.Name, number, len(messages))
	}
	pending, slots, err := p.enqueueBatch(ctx, number, messages)
	switch {
	case errors.Is(err, ErrDuplicate):
		return Receipt{pending: pending, repeat: true}, nil
	case err != nil:
		return Receipt{}, err
	}
	return Receipt{pending: pending, slot: slots[len(slots)-1]}, nil
}

func (p *Producer[K, V]) errUnnamed() error {
	return errs.New(errs.Invalid, "this producer for %s does not number its sends; set Options.Name", p.typed.Spec.Name)
}

// A sequence is a named producer's stored number.
type sequence struct {
	key       []byte
	committed atomic.Int64
	unclaim   func()
}

func openSequence(db *engine.DB, topic *topiclog.Topic, name string) (*sequence, numbers, error) {
	unclaim, ok := db.Claim("producer " + strconv.FormatUint(topic.ID(), 10) + " " + name)
	if !ok {
		return nil, numbers{}, errs.New(errs.InUse, "topic %s already has a producer named %s; close it first, or use another name",
			topic.Name(), name)
	}
	s := &sequence{key: append(keyspace.Sequences.Topic(topic.ID()), name...), unclaim: unclaim}
	stored, exists, err := db.Store().Get(s.key)
	// After a failure the store may show a number that never became durable.
	err = errors.Join(err, db.Store().Err())
	n, sound := decodeNumbers(stored)
	if err == nil && exists && !sound {
		err = errs.New(errs.Corrupt, "topic %s: the number of producer %s is damaged", topic.Name(), name)
	}
	if err != nil {
		unclaim()
		return nil, numbers{}, err
	}
	s.committed.Store(n.latest)
	return s, n, nil
}

// encode returns the latest number in 8 bytes, and the ends of the counted range in
// 16 more if there is one.
func (n numbers) encode() []byte {
	stored := binary.BigEndian.AppendUint64(make([]byte, 0, 24), uint64(n.latest))
	if n.counted != (numberRange{}) {
		stored = binary.BigEndian.AppendUint64(stored, uint64(n.counted.first))
		stored = binary.BigEndian.AppendUint64(stored, uint64(n.counted.last))
	}
	return stored
}

// decodeNumbers reports whether stored has numbers that sends can have reached. Those may
// be somewhat above maxNumber, since a producer can count on from there.
func decodeNumbers(stored []byte) (n numbers, sound bool) {
	if len(stored) != 8 && len(stored) != 24 {
		return n, false
	}
	n.latest = int64(binary.BigEndian.Uint64(stored))
	if len(stored) == 24 {
		n.counted = numberRange{int64(binary.BigEndian.Uint64(stored[8:])), int64(binary.BigEndian.Uint64(stored[16:]))}
	}
	return n, slices.IsSorted([]int64{0, n.counted.first, n.counted.last, n.latest, maxNumber + maxNumber/2})
}

// advance returns the op that stores n.
func (s *sequence) advance(n numbers) store.Op {
	return store.Funcs{
		OnApply:   func(w *store.Writer) { w.Set(s.key, n.encode()) },
		OnPublish: func() { s.committed.Store(n.latest) },
	}
}

func (s *sequence) release() {
	if s != nil {
		s.unclaim()
	}
}
