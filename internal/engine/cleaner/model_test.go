package cleaner_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
)

// A model is a partition as a plain slice, beside the real one.
type model struct {
	*fixture
	random               *rand.Rand
	records              []log.Record
	start, end, heldFrom int64
}

func TestAgainstAModel(t *testing.T) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := model{random: random, heldFrom: math.MaxInt64, fixture: onDemand(t, log.Config{
				Compact: seed%4 != 0, IndexKeys: seed%3 != 0, ArrivalTime: seed%2 != 0,
				RetainFor: 12 * time.Hour, RetainTombstonesFor: 2 * time.Hour,
				MinCompactionLag: time.Duration(random.IntN(3)) * time.Hour,
				Compression:      []log.Compression{"none", "snappy", "lz4"}[random.IntN(3)],
			})}
			for step := range 120 {
				m.step()
				m.compare(step)
			}
			expect.OK(m, m.db.Verify(t.Context()))
		})
	}
}

func (m *model) key() []byte { return []byte("abcdefghijkl"[:m.random.IntN(12)]) }

func (m *model) step() {
	switch n := m.random.IntN(100); {
	case n < 55:
		m.write()
	case n < 72:
		m.clock.Advance(time.Duration(m.random.IntN(4)) * time.Hour)
	case n < 86:
		m.db.Cleaner().LimitKeyTable(1 + m.random.IntN(16))
		m.compact()
		m.clean()
	case n < 90:
		before := m.random.Int64N(m.end + 1)
		m.trim(0, before)
		m.cut(before)
	case n < 93:
		key := m.key()
		_, err := m.db.Eraser().Erase(m.Context(), m.topic, erasure.Request{Keys: [][]byte{key}})
		expect.OK(m, err)
		m.records = slices.DeleteFunc(m.records, func(r log.Record) bool { return bytes.Equal(r.Key, key) })
	case n < 97:
		m.heldFrom = m.random.Int64N(m.end + 1)
		m.hold(0, m.heldFrom)
	default:
		m.crash()
	}
}

func (m *model) write() {
	now := m.clock.Now().UnixMilli()
	records := make([]log.Entry, 1+m.random.IntN(8))
	for i := range records {
		r := &records[i]
		r.Key = m.key()
		r.Time = m.random.Int64N(1000)
		if size := []int{-1, -1, 0, 5, 5, 5, 300, 20_000}[m.random.IntN(8)]; size >= 0 {
			r.Value = bytes.Repeat(testdb.Noise(m.random.Uint64(), 5), size/5)
		}
		for range m.random.IntN(3) {
			r.Headers = append(r.Headers, log.Header{Key: string(m.key()), Value: [][]byte{nil, {}, {1}}[m.random.IntN(3)]})
		}
	}
	commit := m.append(0, records...)
	stored := m.read(0)
	seq := log.Seq{Commit: commit, Timeline: stored[len(stored)-1].Seq.Timeline}
	for _, r := range records {
		r.Offset = m.end
		if m.topic.Config().ArrivalTime {
			r.Time = now
		}
		m.records = append(m.records, log.Record{Entry: r, Topic: m.topic.Name(), Seq: seq, Arrival: now})
		seq.Index++
		m.end++
	}
}

func (m *model) cut(before int64) {
	m.start = max(m.start, before)
	m.records = slices.DeleteFunc(m.records, func(r log.Record) bool { return r.Offset < before })
}

func (m *model) clean() {
	config := m.topic.Config()
	aged := func(r log.Record, d time.Duration) bool { return m.clock.Now().Sub(time.UnixMilli(r.Arrival)) >= d }
	for len(m.records) > 0 && aged(m.records[0], config.RetainFor) {
		m.cut(m.records[0].Offset + 1)
	}
	latest := map[string]int64{}
	for _, r := range m.records {
		if aged(r, config.MinCompactionLag) {
			latest[string(r.Key)] = r.Offset
		}
	}
	m.records = slices.DeleteFunc(m.records, func(r log.Record) bool {
		expired := r.Value == nil && aged(r, max(config.RetainTombstonesFor, config.MinCompactionLag))
		return config.Compact && r.Offset < m.heldFrom && (latest[string(r.Key)] > r.Offset || expired)
	})
}

func (m *model) compare(step int) {
	same := func(what string, got, want []log.Record) {
		if !slices.EqualFunc(got, want, func(a, b log.Record) bool { return reflect.DeepEqual(a, b) }) {
			m.Fatalf("step %d: %s has %d records that differ from the model's %d", step, what, len(got), len(want))
		}
	}
	same("the partition", m.read(0), m.records)
	if b := m.bounds(0); b.Start != m.start || b.End != m.end {
		m.Fatalf("step %d: the bounds are %+v, want %d to %d", step, b, m.start, m.end)
	}

	at := m.random.Int64N(1000)
	want := m.end
	if i := slices.IndexFunc(m.records, func(r log.Record) bool { return r.Time >= at }); i >= 0 {
		want = m.records[i].Offset
	}
	if got, err := m.topic.OffsetAt(m.Context(), 0, at); got != want || err != nil {
		m.Fatalf("step %d: time %d is at offset %d (%v), want %d", step, at, got, err, want)
	}

	if key := m.key(); m.topic.Config().IndexKeys {
		var history []log.Record
		expect.OK(m, m.topic.History(m.Context(), key, 0, func(r *log.Record) bool {
			history = append(history, r.Clone())
			return true
		}))
		same("the history", history, slices.DeleteFunc(slices.Clone(m.records), func(r log.Record) bool { return !bytes.Equal(r.Key, key) }))
	}
}
