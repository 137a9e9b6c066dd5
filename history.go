package streambed

import (
	"cmp"
	"context"
	"iter"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
)

// A Version identifies one of a key's records. A later record has a larger one,
// but they do not count the key's records. Zero means that the key has none.
type Version int64

// Version returns the version of the record at p.
func (p Position) Version() Version { return Version(p.Offset + 1) }

func (v Version) check(topic string) error {
	if v < 0 {
		return errs.New(errs.Invalid, "topic %s: version %d is negative; use a record's Version, or zero for none", topic, v)
	}
	return nil
}

// A boundKey is an encoded key in its topic.
type boundKey[K, V any] struct {
	typed   typed.Topic[K, V]
	topic   *log.Topic
	encoded []byte
}

func (t Topic[K, V]) findKey(ctx context.Context, db *DB, key K) (k boundKey[K, V], err error) {
	if k.typed, err = t.check(db); err != nil {
		return k, err
	}
	encoded, err := k.typed.Key.Append(nil, key)
	if err != nil {
		return k, errs.New(errs.Invalid, "topic %s: cannot encode the key: %w", t.Name, err)
	}
	k.encoded = append([]byte{}, encoded...) // nil would mean no key
	k.topic, err = k.typed.ForReading(ctx, db.engine().Log())
	return k, err
}

// History yields a key's records, oldest first, tombstones included. The topic
// must have IndexKeys; the cost follows the key's records, not the topic's size.
//
// An error ends the loop, except that it may go on past a [DecodeError]. If
// retention overtakes the loop, that error is [ErrTrimmed].
func (t Topic[K, V]) History(ctx context.Context, db *DB, key K) iter.Seq2[Record[K, V], error] {
	return t.HistoryAfter(ctx, db, key, 0)
}

// HistoryAfter is History for the records with a larger version, such as those
// since a snapshot.
func (t Topic[K, V]) HistoryAfter(ctx context.Context, db *DB, key K, after Version) iter.Seq2[Record[K, V], error] {
	return func(yield func(Record[K, V], error) bool) {
		k, err := t.findKey(ctx, db, key)
		var closed error
		if err = cmp.Or(err, after.check(t.Name), ctx.Err()); err == nil {
			err = k.topic.History(ctx, k.encoded, int64(after), func(partition int, stored *log.Record) bool {
				closed = db.engine().Err()
				return closed == nil && yield(decode(&k.typed, partition, stored))
			})
		}
		if err = cmp.Or(err, closed); err != nil {
			yield(Record[K, V]{}, err)
		}
	}
}

// Latest returns a key's latest record, which may be a tombstone, and whether it
// has any. If not, the record's Version is zero. The topic must have IndexKeys.
func (t Topic[K, V]) Latest(ctx context.Context, db *DB, key K) (record Record[K, V], ok bool, err error) {
	record.Offset = -1 // so that its Version is zero if there is none
	k, err := t.findKey(ctx, db, key)
	if err != nil {
		return record, false, err
	}
	var undecodable error
	err = k.topic.Latest(ctx, k.encoded, func(partition int, stored *log.Record) {
		record, undecodable = decode(&k.typed, partition, stored)
		ok = undecodable == nil
	})
	return record, ok, cmp.Or(err, undecodable)
}
