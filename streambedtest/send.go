package streambedtest

import (
	"errors"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/producer"
)

// Send writes a record that is stamped with the clock's time, and settles. If the topology
// takes a later time from it, with [streams.EventTime], the clock first moves to that.
func Send[K, V any](d *Driver, topic streambed.Topic[K, V], key K, value V) {
	d.t.Helper()
	SendBatch(d, topic, streambed.Message[K, V]{Key: key, Value: value})
}

// Delete is [Send] for a tombstone.
func Delete[K, V any](d *Driver, topic streambed.Topic[K, V], key K) {
	d.t.Helper()
	SendBatch(d, topic, streambed.Message[K, V]{Key: key, Tombstone: true})
}

// SendBatch is [Send] for whole messages, which it writes in one commit. The clock first moves
// to the latest of their times, if that is ahead of it.
func SendBatch[K, V any](d *Driver, topic streambed.Topic[K, V], messages ...streambed.Message[K, V]) {
	d.t.Helper()
	messages = slices.Clone(messages)
	latest := d.Now()
	for i := range messages {
		m := &messages[i]
		if m.Time.IsZero() {
			m.Time = d.Now()
		}
		for _, t := range append(eventTimes(d, &topic, m), m.Time) {
			if _, err := typed.Millis(t); err == nil && t.After(latest) {
				latest = t
			}
		}
	}
	if latest.After(d.Now()) {
		d.moveClockTo(latest)
	}
	p, err := producer.New(d.db, topic, nil)
	if err == nil {
		_, err = p.SendBatch(d.t.Context(), messages...)
		err = errors.Join(err, p.Close())
	}
	d.check("sending to "+topic.Name, err)
	d.Settle()
}

// eventTimes returns the times that the topology will take from a message. It leaves
// errors to the producer and the application, which meet them too.
func eventTimes[K, V any](d *Driver, topic *streambed.Topic[K, V], m *streambed.Message[K, V]) (times []time.Time) {
	extractors := d.controls.EventTimes[topic.Name]
	if len(extractors) == 0 || m.Tombstone {
		return nil
	}
	keys, keysErr := codec.ForKey(topic.Key)
	values, valuesErr := codec.ForValue(topic.Value)
	if keysErr != nil || valuesErr != nil {
		return nil
	}
	var key []byte
	var keyErr error
	if !m.NoKey {
		key, keyErr = keys.Append([]byte{}, m.Key)
	}
	value, valueErr := values.Append([]byte{}, m.Value)
	if keyErr != nil || valueErr != nil {
		return nil
	}
	for _, extract := range extractors {
		if unixMilli, ok := extract(key, value); ok {
			times = append(times, time.UnixMilli(unixMilli))
		}
	}
	return times
}
