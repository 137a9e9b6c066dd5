package topiclog

import (
	"bytes"
	"testing"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// storedBatch returns a topic of three records, and the entry that holds them.
func storedBatch(t testing.TB) (topic *Topic, key, value []byte) {
	l := newLog(t)
	topic = declare(t, l, "t", log.Config{})
	expect.OK(t, l.store.Commit(t.Context(), keyless(topic, 3)))
	key = topic.visible.Load().partitions[0].batchKey(2)
	value, _, err := l.store.Get(key)
	expect.OK(t, err)
	return topic, key, value
}

func TestEveryFlippedBitAndTruncationIsCorrupt(t *testing.T) {
	topic, key, value := storedBatch(t)
	read := func(value []byte) error {
		expect.OK(t, topic.log.store.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, value) }}))
		r, err := topic.NewReader(0, 0)
		expect.OK(t, err)
		_, err = r.Next(3)
		return err
	}
	expect.OK(t, read(value))
	for i := range value {
		expect.Error(t, read(value[:i]), errs.Corrupt)
		for bit := range 8 {
			damaged := bytes.Clone(value)
			damaged[i] ^= 1 << bit
			expect.Error(t, read(damaged), errs.Corrupt)
		}
	}
	key[1]++
	if _, err := new(envelope).decode(key, value, 0); err == nil {
		t.Error("a batch was accepted under another topic's key")
	}
}

func FuzzEnvelope(f *testing.F) {
	_, key, value := storedBatch(f)
	f.Add(value)
	f.Add(value[:len(value)/2])
	f.Add([]byte{})
	f.Add([]byte("\x00\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")) // 2^64-1 runs
	f.Add(bytes.Repeat([]byte{0xff}, 32))
	f.Fuzz(func(t *testing.T, value []byte) {
		var e envelope
		b, err := e.decode(key, value, 0)
		if len(e.runs) > len(value) {
			t.Errorf("%d bytes gave %d runs", len(value), len(e.runs))
		}
		if err == nil && (!bytes.HasSuffix(value, b) || b.LastOffset() != 2 || e.lastRun().last != 2) {
			t.Errorf("accepted %+v around a batch that ends at %d", e, b.LastOffset())
		}
	})
}
