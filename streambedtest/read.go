package streambedtest

import (
	"errors"
	"iter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// Read returns the records that a topic has gained since the last Read of it, over all its
// partitions, in the order in which they were written. A topic that does not exist yet has none.
func Read[K, V any](d *Driver, topic streambed.Topic[K, V]) []streambed.Record[K, V] {
	d.t.Helper()
	records, err := readNew(d, topic)
	d.check("reading "+topic.Name, err)
	return records
}

func readNew[K, V any](d *Driver, topic streambed.Topic[K, V]) (records []streambed.Record[K, V], _ error) {
	for raw, err := range d.db.ReadAll(d.t.Context(), d.readUpTo[topic.Name], topic.Name) {
		switch {
		case errors.Is(err, streambed.ErrNotFound), errors.Is(err, streambed.ErrTrimmed):
			continue // a test sees what is there
		case err != nil:
			return nil, err
		}
		record, err := topic.Decode(raw)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
		d.readUpTo[topic.Name] = raw.Seq
	}
	return records, nil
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
