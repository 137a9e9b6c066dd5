package topiclog

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"testing"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// forged returns a log whose indexed topic has the keys a, b and a, after one
// entry of its store was set.
func forged(t *testing.T, key func(topic *Topic) []byte, value []byte) (*Log, error) {
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{IndexKeys: true})
	a := topic.NewAppend()
	for _, k := range []byte("aba") {
		a.Add(0, &log.Entry{Key: []byte{k}, Value: []byte("v")})
	}
	a.Seal()
	expect.OK(t, l.store.Commit(t.Context(), a, store.Funcs{OnApply: func(w *store.Writer) { w.Set(key(topic), value) }}))
	return Open(l.store)
}

// FuzzSettings checks that settings that load are ones that could have been stored.
func FuzzSettings(f *testing.F) {
	sound, err := json.Marshal(settings{Name: "t", Config: log.Config{}.WithDefaults(), KeyCodec: "string"})
	expect.OK(f, err)
	f.Add(sound)
	f.Add(sound[:len(sound)-1])
	f.Add([]byte(`{"name":"t","config":{"partitions":1}}`))
	f.Add([]byte(`{"name":"t","config":{"partitions":2147483647}}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		l, err := forged(t, func(topic *Topic) []byte { return keyspace.Topics.Topic(topic.id) }, value)
		if err != nil {
			expect.Error(t, err, errs.Corrupt)
			return
		}
		topic := l.Topics()[0]
		expect.OK(t, Validate(topic.Name(), topic.Config()))
		if config := topic.Config(); config.WithDefaults() != config || topic.Partitions() != config.Partitions {
			t.Errorf("loaded %d partitions with %+v", topic.Partitions(), config)
		}
	})
}

// FuzzPartitionState checks that bounds that load are in order, and that Verify objects to
// those that would hide a record or invent bytes.
func FuzzPartitionState(f *testing.F) {
	for _, fields := range [][5]int64{{0, 3, 100, 0, 1}, {0, 2, 100, 0, 0}, {4, 3}, {-1, 3}, {0, 3, -1}, {0, math.MaxInt64}} {
		value, err := binary.Append(nil, binary.BigEndian, fields)
		expect.OK(f, err)
		f.Add(value)
	}
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, value []byte) {
		l, err := forged(t, func(topic *Topic) []byte { return keyspace.Partitions.Partition(topic.id, 0) }, value)
		if err != nil {
			expect.Error(t, err, errs.Corrupt)
			return
		}
		b, err := l.Topics()[0].Bounds(0)
		if err != nil || b.Start < 0 || b.Start > b.End || b.Bytes < 0 {
			t.Fatalf("loaded %+v: %v", b, err)
		}
		damage, err := Verify(t.Context(), l.store, l.store)
		expect.OK(t, err)
		if len(damage) == 0 && (b.Start > 0 || b.End < 3 || b.Bytes == 0) {
			t.Errorf("%+v passed for three records", b)
		}
	})
}

// FuzzIndexEntry adds an entry under a's hash. A read must not give another key's record.
func FuzzIndexEntry(f *testing.F) {
	for _, offset := range []uint64{0, 1, 2, 3, math.MaxUint64} {
		f.Add(binary.BigEndian.AppendUint64(nil, offset))
	}
	f.Add([]byte{})
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x01"))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x02\xff\xff\xff\xff\xff\xff\xff\xfe"))
	f.Fuzz(func(t *testing.T, rest []byte) {
		a := []byte("a")
		hash := hashKey(a)
		l, err := forged(t, func(topic *Topic) []byte {
			return append(append(keyspace.KeyIndex.Topic(topic.id), hash[:]...), rest...)
		}, nil)
		expect.OK(t, err)
		topic := l.Topics()[0]
		genuine := len(rest) == 8 && binary.BigEndian.Uint64(rest)&^2 == 0
		var seen []int64
		historyErr := topic.History(t.Context(), a, 0, func(r *log.Record) bool {
			seen = append(seen, r.Offset)
			return true
		})
		if historyErr == nil && (len(seen) != 2 || seen[0] != 0 || seen[1] != 2) {
			t.Errorf("the history is at offsets %v", seen)
		}
		latest := int64(-1)
		latestErr := topic.Latest(t.Context(), a, func(r *log.Record) { latest = r.Offset })
		if latestErr == nil && latest != 2 {
			t.Errorf("the latest record is at offset %d", latest)
		}
		for _, err := range []error{historyErr, latestErr} {
			if err != nil && (genuine || !errors.Is(err, errs.Corrupt)) {
				t.Error(err)
			}
		}
		if damage, err := Verify(t.Context(), l.store, l.store); err != nil || (len(damage) == 0) != genuine {
			t.Errorf("Verify found %v: %v", damage, err)
		}
	})
}

// FuzzShare checks that a share that decodes is one that could have been stored.
func FuzzShare(f *testing.F) {
	sound := share{Hold: Hold{After: log.Seq{Commit: 4}, first: 2}, latest: offsetRange{5, 7}, earlier: 1, offsets: 3}
	f.Add(sound.encode())
	f.Add(sound.latest.encode())
	f.Fuzz(func(t *testing.T, value []byte) {
		s, ok := decodeShare(value)
		if again, stillOK := decodeShare(s.encode()); ok && (!stillOK || again != s) {
			t.Errorf("%+v came back as %+v", s, again)
		}
	})
}
