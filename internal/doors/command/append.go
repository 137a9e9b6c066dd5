package command

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
)

// Codecs are the names of the codecs that a load's bytes are already encoded in.
type Codecs struct{ Key, Value string }

// encodedAs stores bytes as they are, under the name of another codec.
type encodedAs struct {
	codec.Codec[[]byte]
	name string
}

func (c encodedAs) Name() string { return c.name }

func (c Codecs) topic(name string, config streambed.TopicConfig) streambed.Topic[[]byte, []byte] {
	return streambed.Topic[[]byte, []byte]{
		Name:   name,
		Config: config,
		Key:    encodedAs{Codec: codec.Bytes(), name: c.Key},
		Value:  encodedAs{Codec: codec.Bytes(), name: c.Value},
	}
}

// A Declaration is a topic as a load is going to write it.
type Declaration struct {
	Name   string
	Config streambed.TopicConfig
	Codecs Codecs
}

// Declare creates or checks a topic, as a new producer does.
var Declare = remote.DefineAction("command.Declare", func(_ context.Context, db *streambed.DB, d Declaration) error {
	p, err := producer.New(db, d.Codecs.topic(d.Name, d.Config), nil)
	if err != nil {
		return err
	}
	return p.Close()
})

// A Batch is the next records of a load.
type Batch struct {
	Topic  TopicRef
	Codecs Codecs
	// Producer, unless it is empty, is the name under which each row's Number is committed with
	// the row. The batch is then refused, with errs.Conflict, unless its latest number is After.
	Producer string
	After    int64
	Rows     []Row
}

// AnyPartition leaves a row's partition to the topic.
const AnyPartition = -1

// A Row is one record of a Batch.
type Row struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // the encoder reads the tag, and leaves out the fields' names

	// Key is nil if the record has none, and Value if it is a tombstone.
	Key, Value []byte
	Time       time.Time
	Headers    []streambed.Header
	Partition  int
	Number     int64
}

func (r *Row) message() streambed.Message[[]byte, []byte] {
	m := streambed.Message[[]byte, []byte]{
		Key: r.Key, NoKey: r.Key == nil, Value: r.Value, Tombstone: r.Value == nil, Time: r.Time, Headers: r.Headers,
	}
	if r.Partition != AnyPartition {
		m.To = partition.At(r.Partition)
	}
	return m
}

// Appended says how far a batch came. It counts also when Append fails.
type Appended struct {
	// Rows is how many of the first rows are committed.
	Rows int
	// Refused says that the error is about the row after those.
	Refused bool
}

// Append writes a batch, and returns once it is committed. Each batch has a producer of its
// own, so that a load which is killed between two leaves no name taken.
var Append = remote.Define("command.Append", func(ctx context.Context, db *streambed.DB, b Batch) (Appended, error) {
	appended, err := appendBatch(ctx, db, b)
	if errors.Is(err, errs.Closed) { // the producer's own words are for a caller in Go
		err = remote.ErrClosing
	}
	return appended, err
})

func appendBatch(ctx context.Context, db *streambed.DB, b Batch) (Appended, error) {
	p, err := b.openProducer(db)
	if err != nil {
		return Appended{}, err
	}
	receipts := make([]producer.Receipt, 0, len(b.Rows))
	var refusal error
	for i := range b.Rows {
		var receipt producer.Receipt
		if row := &b.Rows[i]; b.Producer == "" {
			receipt, refusal = p.Enqueue(ctx, row.message())
		} else {
			receipt, refusal = p.EnqueueNumbered(ctx, row.Number, row.message())
		}
		if refusal != nil {
			break
		}
		receipts = append(receipts, receipt)
	}
	err = p.Close()
	if err == nil && len(receipts) > 0 {
		_, err = receipts[len(receipts)-1].Wait(context.Background()) // the database may have closed the producer first
	}
	if err != nil {
		return Appended{Rows: countCommitted(receipts)}, err
	}
	aboutRow := errors.Is(refusal, errs.Invalid) || errors.Is(refusal, errs.TooLarge)
	return Appended{Rows: len(receipts), Refused: aboutRow}, refusal
}

func (b *Batch) openProducer(db *streambed.DB) (*producer.Producer[[]byte, []byte], error) {
	if _, err := b.Topic.find(db); err != nil { // or the producer would make it again
		return nil, err
	}
	p, err := producer.New(db, b.Codecs.topic(b.Topic.Name, streambed.TopicConfig{}), &producer.Options{Name: b.Producer})
	if errors.Is(err, errs.InUse) {
		return nil, errOtherLoad
	}
	if err != nil || b.Producer == "" {
		return p, err
	}
	latest, err := p.Sequence()
	if err == nil && latest != b.After {
		err = errOtherLoad
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// countCommitted takes the receipts of a closed producer. After the first that failed, all did.
func countCommitted(receipts []producer.Receipt) int {
	for i, receipt := range receipts {
		if _, err := receipt.Wait(context.Background()); err != nil {
			return i
		}
	}
	return len(receipts)
}
