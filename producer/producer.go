package producer

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
)

const defaultMaxBufferedBytes = 32 << 20

// Options configure a producer. The zero value, like nil, suits most uses.
type Options struct {
	// MaxBufferedBytes bounds the encoded records that wait for their commit.
	// Writers block when it is reached; one larger record or batch is let in
	// alone. Zero means 32 MiB.
	MaxBufferedBytes int
	// Name makes the producer idempotent. It numbers its sends, and the topic keeps
	// the latest number in the same commit: see [Producer.Sequence] and
	// [Producer.EnqueueNumbered]. One producer of a topic at a time can have a name,
	// which is at most 249 bytes.
	Name string

	_ [0]func() // not comparable, so that any field can be added
}

// A Producer writes to one topic. It is safe for concurrent use, and its records
// reach each partition in the order in which it took them.
//
// If a commit fails, the records behind it fail too and so does every later
// call, so that a partition never has a gap in the middle of what was sent.
type Producer[K, V any] struct {
	typed typed.Topic[K, V]
	queue *queue
}

// New returns a producer for topic, which it creates if need be.
func New[K, V any](db *streambed.DB, topic streambed.Topic[K, V], opts *Options) (*Producer[K, V], error) {
	e := access.Engine(db)
	if err := e.Err(); err != nil {
		return nil, err
	}
	if opts == nil {
		opts = &Options{}
	}
	if opts.MaxBufferedBytes < 0 {
		return nil, errs.New(errs.Invalid, "producer: MaxBufferedBytes is %d; use a positive size, or zero for the default",
			opts.MaxBufferedBytes)
	}
	if len(opts.Name) > maxNameBytes {
		return nil, errs.New(errs.Invalid, "producer: Name has %d bytes; use at most %d", len(opts.Name), maxNameBytes)
	}
	checked, err := typed.New(topic.Name, topic.Key, topic.Value, topic.Config, topic.Partitioner)
	if err != nil {
		return nil, err
	}
	bound, err := checked.Spec.ForWriting(context.Background(), e.Log())
	if err != nil {
		return nil, err
	}
	capacity := cmp.Or(opts.MaxBufferedBytes, defaultMaxBufferedBytes)
	q, err := startQueue(e, bound, checked.Spec.Declaration, opts.Name, capacity)
	if err != nil {
		return nil, err
	}
	return &Producer[K, V]{typed: checked, queue: q}, nil
}

// Send writes a record and returns once it is committed. An error of ctx means
// that it was not written: once the record is taken, Send waits for it.
func (p *Producer[K, V]) Send(ctx context.Context, key K, value V) (streambed.Position, error) {
	return p.send(ctx, streambed.Message[K, V]{Key: key, Value: value})
}

// Delete is Send for a tombstone.
func (p *Producer[K, V]) Delete(ctx context.Context, key K) (streambed.Position, error) {
	return p.send(ctx, streambed.Message[K, V]{Key: key, Tombstone: true})
}

func (p *Producer[K, V]) send(ctx context.Context, m streambed.Message[K, V]) (streambed.Position, error) {
	receipt, err := p.enqueue(ctx, &m, true)
	if err != nil {
		return streambed.Position{}, err
	}
	return receipt.Wait(context.Background())
}

// SendBatch is Send for any number of whole messages: all are written, in one
// commit, or none is. It returns their positions, in order.
func (p *Producer[K, V]) SendBatch(ctx context.Context, messages ...streambed.Message[K, V]) ([]streambed.Position, error) {
	pending, slots, err := p.enqueueBatch(ctx, nextNumber, messages)
	if err != nil || pending == nil {
		return nil, err
	}
	<-pending.done
	if pending.err != nil {
		return nil, pending.err
	}
	positions := make([]streambed.Position, len(slots))
	for i, slot := range slots {
		positions[i].Partition, positions[i].Offset = slot.Position()
	}
	return positions, nil
}

// enqueueBatch is enqueue for messages that must be in one commit.
func (p *Producer[K, V]) enqueueBatch(ctx context.Context, number int64, messages []streambed.Message[K, V],
) (*pendingCommit, []topiclog.Slot, error) {
	buffer := typed.NewBuffer()
	defer buffer.Free()
	for i := range messages {
		key, value, labels := access.Parts(&messages[i])
		if err := p.typed.Encode(buffer, p.queue.topic, key, value, labels, p.queue.db.Clock()); err != nil {
			return nil, nil, fmt.Errorf("%w (message %d of the batch)", err, i)
		}
		if buffer.Size > engine.MaxAtomicBytes {
			return nil, nil, errs.New(errs.TooLarge,
				"topic %s: a batch is over the limit of %d bytes; split it, or use Enqueue", p.typed.Spec.Name, engine.MaxAtomicBytes)
		}
	}
	slots := make([]topiclog.Slot, len(messages))
	pending, err := p.queue.add(ctx, send{number: number, records: buffer.Records, size: buffer.Size}, slots)
	return pending, slots, err
}

// Enqueue takes a record and returns without waiting for its commit, which
// follows at once. It blocks while the buffer is full. It keeps nothing of m.
func (p *Producer[K, V]) Enqueue(ctx context.Context, m streambed.Message[K, V]) (Receipt, error) {
	return p.enqueue(ctx, &m, false)
}

// enqueue encodes m, chooses its partition and adds it to the queue.
func (p *Producer[K, V]) enqueue(ctx context.Context, m *streambed.Message[K, V], callerWaits bool) (Receipt, error) {
	var scratch *typed.Buffer
	if !p.typed.Spec.Verbatim() { // strings and bytes are their own encoding
		scratch = typed.NewBuffer()
		defer scratch.Free()
	}
	var (
		record [1]typed.Placed
		slot   [1]topiclog.Slot
	)
	key, value, labels := access.Parts(m)
	if err := p.typed.Prepare(&record[0], scratch, p.queue.topic, key, value, labels, p.queue.db.Clock()); err != nil {
		return Receipt{}, err
	}
	s := send{number: nextNumber, records: record[:], size: record[0].Size(), callerWaits: callerWaits}
	pending, err := p.queue.add(ctx, s, slot[:])
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{pending: pending, slot: slot[0]}, nil
}

// Flush returns once every record taken before the call is committed, or with
// the error of the first that was not. If ctx ends first it returns [ErrPending].
func (p *Producer[K, V]) Flush(ctx context.Context) error { return p.queue.flush(ctx) }

// Close commits what is buffered, and returns the error of the first record that
// could not be. Closing again does nothing.
func (p *Producer[K, V]) Close() error {
	if p == nil || p.queue == nil {
		return errNotMade
	}
	return p.queue.close()
}

var errNotMade = errs.New(errs.Invalid, "there is no producer to close; check the error of New")
