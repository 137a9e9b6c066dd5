package streambedtest

import (
	"cmp"
	"iter"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

// Read returns the records that a topic has gained since the last Read of it, over
// all its partitions. They are in the order of their commits, and within one commit
// by partition and offset. A topic that does not exist yet has none.
func Read[K, V any](d *Driver, topic streambed.Topic[K, V]) []streambed.Record[K, V] {
	d.t.Helper()
	found, err := readNew(d, topic)
	d.check("reading "+topic.Name, err)
	slices.SortStableFunc(found, func(a, b committed[K, V]) int { return cmp.Compare(a.commit, b.commit) })
	var records []streambed.Record[K, V]
	for _, c := range found {
		records = append(records, c.record)
	}
	return records
}

// A partitionID has the topic's ID, so that a topic that is made again is read anew.
type partitionID struct {
	topic     uint64
	partition int
}

type committed[K, V any] struct {
	record streambed.Record[K, V]
	commit uint64
}

// readNew reads the log itself, as no public reader tells a record's commit.
func readNew[K, V any](d *Driver, topic streambed.Topic[K, V]) (found []committed[K, V], _ error) {
	db := access.Engine(d.db)
	if err := db.Err(); err != nil {
		return nil, err
	}
	codecs, err := typed.New(topic.Name, topic.Key, topic.Value, topic.Config, topic.Partitioner)
	if err != nil {
		return nil, err
	}
	stored, err := codecs.Spec.IfExists(d.t.Context(), db.Log())
	if stored == nil || err != nil {
		return nil, err
	}
	for p, bounds := range db.Log().Cut(stored)[0] {
		id := partitionID{stored.ID(), p}
		reader, err := stored.NewReader(p, max(d.unread[id], bounds.Start))
		if err != nil {
			return nil, err
		}
		for {
			raw, err := reader.Next(bounds.End)
			if err != nil {
				return nil, err
			}
			if raw == nil {
				break
			}
			r := streambed.Record[K, V]{Topic: topic.Name, Position: streambed.Position{Partition: p, Offset: raw.Offset}}
			if failure := codecs.Decode(p, &raw.Entry, (*typed.Message[K, V])(&r.Message)); failure != nil {
				return nil, (*streambed.DecodeError)(failure)
			}
			found = append(found, committed[K, V]{r, raw.Commit})
		}
		d.unread[id] = bounds.End
	}
	return found, nil
}

// Rows returns all that a [streams.KTable] or a processor's store holds, in the
// order of its keys.
func Rows[K, V any](d *Driver, table interface {
	All(streams.State) iter.Seq2[streams.Row[K, V], error]
},
) []streams.Row[K, V] {
	d.t.Helper()
	var rows []streams.Row[K, V]
	var failure error
	for row, err := range table.All(d.app) {
		failure = err
		if err != nil {
			break // a failure inside the loop would not be reported at the caller's line
		}
		rows = append(rows, row)
	}
	d.check("reading the table", failure)
	return rows
}
