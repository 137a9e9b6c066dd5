package streambed

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
)

// Scan yields one partition's records from a position to the end that the
// partition has when the loop begins. Offset 0 means the oldest record there is.
//
// An error ends the scan, except that the loop may go on past a [DecodeError]. A scan
// that would miss a deletion, because compaction has removed a tombstone that it had yet
// to read, ends with [ErrTrimmed]. From offset 0, those that were gone before it began
// do not count, nor for a scan that goes on where that one stopped while the database is open.
//
//go:noinline
func (t Topic[K, V]) Scan(ctx context.Context, db *DB, from Position) iter.Seq2[Record[K, V], error] {
	return records(&t, db, func(spec *typed.Spec, visit visitor) error { return db.scan(ctx, spec, from, visit) })
}

// ScanAll is Scan over the whole of each partition in turn.
//
//go:noinline
func (t Topic[K, V]) ScanAll(ctx context.Context, db *DB) iter.Seq2[Record[K, V], error] {
	return records(&t, db, func(spec *typed.Spec, visit visitor) error { return db.scanAll(ctx, spec, visit) })
}

// A visitor is shown stored records until it returns false.
type visitor = func(from *topiclog.Topic, stored *log.Record) bool

// records yields what read visits, decoded.
//
//go:noinline
func records[K, V any](t *Topic[K, V], db *DB, read func(*typed.Spec, visitor) error) iter.Seq2[Record[K, V], error] {
	return func(yield func(Record[K, V], error) bool) {
		checked, err := check(t, db)
		var closed error
		if err == nil {
			err = read(&checked.Spec, func(from *topiclog.Topic, stored *log.Record) bool {
				closed = db.engine().Err()
				return closed == nil && yield(decode(&checked, from.Ref(), stored))
			})
		}
		if err = cmp.Or(err, closed); err != nil {
			yield(Record[K, V]{}, err)
		}
	}
}

func (db *DB) scan(ctx context.Context, spec *typed.Spec, from Position, visit visitor) error {
	// A scan that cannot succeed does not create the topic.
	if _, missing := db.engine().Log().Topic(spec.Name); missing != nil &&
		(from.Offset < 0 || from.Partition < 0 || from.Partition >= max(spec.Config.Partitions, 1)) {
		return errs.New(errs.Invalid, "topic %s does not exist, and as declared would have no offset %d in partition %d",
			spec.Name, from.Offset, from.Partition)
	}
	topic, err := spec.ForReading(ctx, db.engine().Log())
	if err == nil {
		_, err = scanPartition(ctx, topic, spec.Types, from, visit)
	}
	return err
}

func (db *DB) scanAll(ctx context.Context, spec *typed.Spec, visit visitor) error {
	topic, err := spec.ForReading(ctx, db.engine().Log())
	for p, more := 0, err == nil; more && p < topic.Partitions(); p++ {
		more, err = scanPartition(ctx, topic, spec.Types, Position{Partition: p}, visit)
	}
	return err
}

func scanPartition(ctx context.Context, topic *topiclog.Topic, types topiclog.Types, from Position, visit visitor) (finished bool, err error) {
	reader, err := topic.ScanFrom(from.Partition, from.Offset)
	if err != nil {
		return false, err
	}
	next := from.Offset // where the caller would go on
	defer func() {
		if errors.Is(err, errs.Trimmed) {
			topic.AbandonScan(from.Partition, from.Offset)
		} else if next > 0 {
			topic.PauseScan(from.Partition, next, reader.Baseline())
		}
	}()
	err = topic.CheckReader(types) // a writer may have changed them since the scan began
	for err == nil {
		if err = ctx.Err(); err != nil {
			break
		}
		var stored *log.Record
		stored, err = reader.Next(reader.End)
		if stored == nil {
			return err == nil, err
		}
		next = stored.Offset + 1
		if !visit(topic, stored) {
			break
		}
	}
	return false, err
}
