package streambed

import (
	"context"
	"iter"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
)

// A Seq is a record's place in the one order of a database: by commit, and within a commit as
// the records were handed in. It is comparable, has Compare, and marshals as text. The zero
// Seq is the beginning.
type Seq = log.Seq

// ReadAll yields the records of some topics that come after a Seq, in the one order, up to
// the last commit before the loop begins. No names means every topic. The records are as
// stored; [Topic.Decode] gives them their types. To go on later, pass the last record's Seq. It ends
// before the first commit of a Kafka transaction that is still open in those topics.
//
// It never skips a record in silence. If one after the Seq has been trimmed, has expired as a
// tombstone or has gone with its topic, it yields [ErrTrimmed], and the loop may go on with the
// records that are left. From the zero Seq, what was gone before the loop began does not
// count. Any other error ends the loop. A Seq from history that a restore has lost, or from
// another database, gives [ErrConflict].
func (db *DB) ReadAll(ctx context.Context, after Seq, topics ...string) iter.Seq2[Record[[]byte, []byte], error] {
	return db.readInOrder(ctx, topiclog.Selection{After: after, Topics: topics})
}

// Follow is [DB.ReadAll] that goes on to wait for more records, and for topics that do not
// exist yet. It ends with an error when ctx ends, the database is closed or a topic that it
// names is deleted.
func (db *DB) Follow(ctx context.Context, after Seq, topics ...string) iter.Seq2[Record[[]byte, []byte], error] {
	return db.readInOrder(ctx, topiclog.Selection{After: after, Topics: topics, Follow: true})
}

// LatestSeq returns a Seq that is after every record so far. Reading from it gives only new
// records. A program that has read all up to that moment can save it in place of its last record's,
// and is then told of no removal of earlier records.
//
// Name the topics that will be read, as for [DB.ReadAll]. While a Kafka transaction is open in one of
// them, the Seq is where their readers wait for it.
func (db *DB) LatestSeq(topics ...string) (Seq, error) {
	if err := db.engine().Err(); err != nil {
		return Seq{}, err
	}
	return db.engine().Log().StableSeq(topics...), nil
}

func (db *DB) readInOrder(ctx context.Context, selection topiclog.Selection) iter.Seq2[rawRecord, error] {
	return func(yield func(rawRecord, error) bool) {
		e := db.engine()
		if err := e.Err(); err != nil {
			yield(rawRecord{}, err)
			return
		}
		var memory typed.Memory
		for selected, err := range e.Log().Select(ctx, selection) {
			if closed := e.Err(); closed != nil {
				yield(rawRecord{}, closed)
				return
			}
			var r rawRecord
			if err == nil {
				describe(&r, selected.Record)
				r.Key, r.Value = memory.Copy(selected.Record)
				r.source = selected.From.Ref()
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// Decode gives a record that was read as bytes the topic's types. Like any reader, it returns
// [ErrInvalid] if they do not fit the types that the topic has recorded, and a [DecodeError]
// if the codecs refuse the record. A record of another topic is ErrInvalid too.
//
//go:noinline
func (t Topic[K, V]) Decode(r Record[[]byte, []byte]) (Record[K, V], error) {
	checked, err := typed.New(t.Name, t.Key, t.Value, t.Config, t.Partitioner)
	if err == nil {
		err = checkSource(&checked.Spec, &r)
	}
	if err != nil {
		return Record[K, V]{}, err
	}
	stored := asStored(&r)
	return decode(&checked, r.source, &stored)
}

func checkSource(reader *typed.Spec, r *rawRecord) error {
	if r.Topic != reader.Name {
		return errs.New(errs.Invalid, "topic %s cannot decode a record of topic %q; choose the Topic by the record's", reader.Name, r.Topic)
	}
	if r.source == nil { // the program has made the record itself
		return nil
	}
	return r.source.Topic().CheckReader(reader.Types)
}

// asStored undoes the reading of a record as bytes.
func asStored(r *rawRecord) log.Record {
	stored := log.Record{Topic: r.Topic, Partition: r.Partition, Seq: r.Seq}
	stored.Offset = r.Offset
	stored.Time = r.Time.UnixMilli()
	stored.Headers = r.Headers
	if !r.NoKey {
		stored.Key = notNil(r.Key)
	}
	if !r.Tombstone {
		stored.Value = notNil(r.Value)
	}
	return stored
}

func notNil(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

// NewReader returns a reader of one partition's records as they are stored, from a position to
// the end that the partition has now. It copies nothing, and a [log.Cursor] merges any number
// of them. Offset 0 means the oldest record there is. Where the reader would miss a record or
// a deletion, it returns [ErrTrimmed].
func (db *DB) NewReader(topic string, from Position) (log.Reader, error) {
	t, err := db.topic(topic)
	if err != nil {
		return nil, err
	}
	reader, err := t.ScanFrom(from.Partition, from.Offset)
	if err != nil {
		return nil, err
	}
	return reader, nil
}
