package streambed

import (
	"cmp"
	"context"
	"iter"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
)

// A Version identifies one of a key's records, as [log.Position.Version] gives it. Zero means
// that the key has none.
type Version = log.Version

func checkVersion(topic string, v Version) error {
	if v < 0 {
		return errs.New(errs.Invalid, "topic %s: version %d is negative; use a record's Version, or zero for none", topic, v)
	}
	return nil
}

// A boundKey is an encoded key in its topic.
type boundKey struct {
	topic   *topiclog.Topic
	encoded []byte
}

func (k boundKey) visitor(visit visitor) func(*log.Record) bool {
	return func(stored *log.Record) bool { return visit(k.topic, stored) }
}

func findKey[K, V any](ctx context.Context, db *DB, t *Topic[K, V], key K) (boundKey, error) {
	checked, err := check(t, db)
	if err != nil {
		return boundKey{}, err
	}
	encoded, err := checked.Key.Append(nil, key)
	if err != nil {
		return boundKey{}, checked.Spec.Unencodable("key", err)
	}
	return db.bindKey(ctx, &checked.Spec, encoded)
}

func (db *DB) bindKey(ctx context.Context, spec *typed.Spec, encoded []byte) (boundKey, error) {
	topic, err := spec.ForKeys(ctx, db.engine().Log())
	if err != nil {
		return boundKey{}, err
	}
	return boundKey{topic, append([]byte{}, encoded...)}, nil // a nil key would mean none
}

// readKey is findKey for a call that decodes the key's records.
func readKey[K, V any](ctx context.Context, db *DB, t *Topic[K, V], spec *typed.Spec, key K) (boundKey, error) {
	k, err := findKey(ctx, db, t, key)
	if err != nil {
		return k, err
	}
	return k, cmp.Or(k.topic.CheckReader(spec.Types), ctx.Err())
}

// History yields the records that a key still has, oldest first, tombstones included.
// The topic must have IndexKeys; the cost follows the key's records, not the topic's size.
//
// An error ends the loop, except that it may go on past a [DecodeError]. If retention
// overtakes the loop, or a tombstone of the key expires during it, that error is [ErrTrimmed].
//
//go:noinline
func (t Topic[K, V]) History(ctx context.Context, db *DB, key K) iter.Seq2[Record[K, V], error] {
	return records(&t, db, func(spec *typed.Spec, visit visitor) error {
		k, err := readKey(ctx, db, &t, spec, key)
		if err != nil {
			return err
		}
		return k.topic.History(ctx, k.encoded, 0, k.visitor(visit))
	})
}

// HistoryAfter is History for the records with a larger version, such as those since a
// snapshot. If any of them was trimmed, or the key was deleted and its tombstone has
// expired, it yields [ErrTrimmed].
//
// A key whose records retention has all removed is forgotten, and begins anew at version
// zero. A snapshot from before the last record of a forgotten key may be that key's, so it
// gets ErrTrimmed too, unless its own key has provably lost nothing.
//
//go:noinline
func (t Topic[K, V]) HistoryAfter(ctx context.Context, db *DB, key K, after Version) iter.Seq2[Record[K, V], error] {
	return records(&t, db, func(spec *typed.Spec, visit visitor) error {
		k, err := readKey(ctx, db, &t, spec, key)
		if err = cmp.Or(err, checkVersion(t.Name, after)); err != nil {
			return err
		}
		return k.topic.HistoryAfter(ctx, k.encoded, int64(after), k.visitor(visit))
	})
}

// Latest returns a key's latest record, which may be a tombstone, and whether it
// has any. If not, the record's Version is zero. The topic must have IndexKeys.
//
//go:noinline
func (t Topic[K, V]) Latest(ctx context.Context, db *DB, key K) (record Record[K, V], ok bool, err error) {
	record.Offset = -1 // so that its Version is zero if there is none
	records(&t, db, func(spec *typed.Spec, visit visitor) error {
		k, err := readKey(ctx, db, &t, spec, key)
		if err != nil {
			return err
		}
		return k.topic.Latest(ctx, k.encoded, func(stored *log.Record) { visit(k.topic, stored) })
	})(func(latest Record[K, V], failure error) bool {
		if latest.Topic != "" { // as a DecodeError's record has too
			record = latest
		}
		ok = failure == nil
		err = failure
		return true
	})
	return record, ok, err
}
