package streambedtest

import (
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
)

// Send writes a record that is stamped with the clock's time, and settles.
func Send[K, V any](d *Driver, topic streambed.Topic[K, V], key K, value V) {
	d.t.Helper()
	SendBatch(d, topic, streambed.Message[K, V]{Key: key, Value: value})
}

// Delete is [Send] for a tombstone.
func Delete[K, V any](d *Driver, topic streambed.Topic[K, V], key K) {
	d.t.Helper()
	SendBatch(d, topic, streambed.Message[K, V]{Key: key, Tombstone: true})
}

// SendBatch is [Send] for whole messages, which it writes in one commit.
func SendBatch[K, V any](d *Driver, topic streambed.Topic[K, V], messages ...streambed.Message[K, V]) {
	d.t.Helper()
	p, err := producer.New(d.db, topic, nil)
	if err == nil {
		_, err = p.SendBatch(d.t.Context(), messages...)
		err = errors.Join(err, p.Close())
	}
	d.check("sending to "+topic.Name, err)
	d.Settle()
}
