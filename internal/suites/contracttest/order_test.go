package contracttest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

var orderedTopics = []streambed.Topic[string, string]{
	{Name: "plain", Config: streambed.TopicConfig{Partitions: 5}},
	{Name: "compacted", Config: streambed.TopicConfig{Partitions: 3, Compact: true, RetainTombstonesFor: time.Hour}},
	{Name: "indexed", Config: streambed.TopicConfig{Partitions: 2, IndexKeys: true}},
}

// A call is one record of a transaction. Its number travels with it in a header.
type call struct {
	number    int
	topic     string
	key       string
	tombstone bool
	seq       streambed.Seq // as it was first read
	removed   bool
	missed    bool // it was removed in a way that a reader must be told of
}

// An orderModel is a database beside the list of the calls that wrote it.
type orderModel struct {
	test  *testing.T
	disk  *disktest.Disk
	clock *streambedtest.Clock
	db    *streambed.DB
	calls []call

	backup      *disktest.Disk
	backupCalls []call
	lostSeqs    []streambed.Seq // of calls that a restore has lost
}

func TestRecordsComeInTheOrderOfTheirCalls(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		m := &orderModel{test: t, disk: disktest.New(), clock: streambedtest.NewClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
		m.open(r)
		for _, topic := range orderedTopics {
			expect.OK(r, m.db.CreateTopic(t.Context(), topic.Name, topic.Config))
		}
		r.Repeat(map[string]func(*rapid.T){
			"update": m.update, "update again": m.update, "resume": m.resume, "resume again": m.resume,
			"clean": m.clean, "trim": m.trim, "restart": m.restart, "back up or restore": m.backUpOrRestore,
		})
		m.resume(r)
	})
}

func (m *orderModel) open(t *rapid.T) {
	if m.db != nil {
		expect.OK(t, m.db.Close())
	}
	m.db = testdb.Open(t, store.Options{FS: m.disk, Clock: m.clock, NoCleaning: true})
}

func (m *orderModel) restart(t *rapid.T) {
	if rapid.Bool().Draw(t, "crash") {
		m.disk = m.disk.Crash(1, 0)
	}
	m.open(t)
}

func (m *orderModel) backUpOrRestore(t *rapid.T) {
	if m.backup == nil {
		m.backup = m.disk.Crash(1, 0)
		m.backupCalls = slices.Clone(m.calls)
		return
	}
	for _, lost := range m.calls[len(m.backupCalls):] {
		m.lostSeqs = append(m.lostSeqs, lost.seq)
	}
	m.disk = m.backup
	m.calls = m.backupCalls
	m.backup = nil
	m.open(t)
}

func (m *orderModel) update(t *rapid.T) {
	first := len(m.calls)
	expect.OK(t, m.db.Update(m.test.Context(), func(tx *streambed.Tx) error {
		for range rapid.IntRange(1, 12).Draw(t, "records") {
			topic := rapid.SampledFrom(orderedTopics).Draw(t, "topic")
			size := rapid.SampledFrom([]int{-1, 0, 10, 10, 10, 10, 35_000}).Draw(t, "size")
			c := call{number: len(m.calls), topic: topic.Name, key: fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "key")), tombstone: size < 0}
			m.calls = append(m.calls, c)
			_, err := topic.Write(tx, streambed.Message[string, string]{
				Key: c.key, Value: strings.Repeat("v", max(size, 0)), Tombstone: c.tombstone,
				Time:    time.UnixMilli(int64(1_000_000 - c.number)), // so that times say nothing of the order
				Headers: []streambed.Header{{Key: fmt.Sprint(c.number)}},
			})
			expect.OK(t, err)
		}
		return nil
	}))
	for number, seq := range m.scan(t) {
		if number >= first {
			m.calls[number].seq = seq
		}
	}
}

// scan returns the Seqs of the records that are left, by number. It reads one partition at a
// time, so it does not depend on the order that is being tested.
func (m *orderModel) scan(t *rapid.T) map[int]streambed.Seq {
	left := map[int]streambed.Seq{}
	for _, topic := range orderedTopics {
		for r, err := range topic.ScanAll(m.test.Context(), m.db) {
			expect.OK(t, err)
			var number int
			_, err = fmt.Sscan(r.Headers[0].Key, &number)
			expect.OK(t, err)
			left[number] = r.Seq
		}
	}
	return left
}

// noteRemovals marks the calls whose records have just gone.
func (m *orderModel) noteRemovals(t *rapid.T, missed func(call) bool) {
	left := m.scan(t)
	for i, c := range m.calls {
		if _, stays := left[i]; !stays && !c.removed {
			m.calls[i].removed = true
			m.calls[i].missed = missed(c)
		}
	}
	expect.OK(t, m.db.Verify(m.test.Context()))
}

func (m *orderModel) clean(t *rapid.T) {
	m.clock.Advance(rapid.SampledFrom([]time.Duration{time.Minute, 2 * time.Hour}).Draw(t, "wait"))
	for _, topic := range orderedTopics {
		expect.OK(t, m.db.Compact(m.test.Context(), topic.Name))
	}
	m.noteRemovals(t, func(c call) bool {
		superseded := slices.ContainsFunc(m.calls[c.number+1:], func(later call) bool { return later.topic == c.topic && later.key == c.key })
		return !superseded
	})
}

func (m *orderModel) trim(t *rapid.T) {
	info, err := m.db.DescribeTopic(rapid.SampledFrom(orderedTopics).Draw(t, "topic").Name)
	expect.OK(t, err)
	partition := rapid.IntRange(0, len(info.Partitions)-1).Draw(t, "partition")
	before := streambed.Position{Partition: partition, Offset: rapid.Int64Range(0, info.Partitions[partition].End).Draw(t, "offset")}
	expect.OK(t, m.db.Trim(m.test.Context(), info.Name, before))
	m.noteRemovals(t, func(call) bool { return true })
}

func (m *orderModel) resume(t *rapid.T) {
	for _, lost := range m.lostSeqs {
		_, err := testdb.Collect(m.db.ReadAll(m.test.Context(), lost))
		expect.Error(t, err, streambed.ErrConflict)
	}
	names := rapid.SampledFrom([][]string{nil, {"plain"}, {"compacted", "plain"}, {"indexed", "compacted"}}).Draw(t, "topics")
	read := rapid.IntRange(0, len(m.calls)).Draw(t, "calls read before")
	var after streambed.Seq
	if read > 0 {
		expect.OK(t, after.UnmarshalText([]byte(m.calls[read-1].seq.String())))
	}

	var want, got []string
	for _, c := range m.calls[read:] {
		switch {
		case names != nil && !slices.Contains(names, c.topic):
		case !c.removed:
			want = append(want, fmt.Sprintf("%d at %s", c.number, c.seq))
		case c.missed && read > 0 && !slices.Contains(want, "trimmed"):
			want = slices.Insert(want, 0, "trimmed")
		}
	}
	for r, err := range m.db.ReadAll(m.test.Context(), after, names...) {
		if errors.Is(err, streambed.ErrTrimmed) {
			got = append(got, "trimmed")
			continue
		}
		expect.OK(t, err)
		expect.Equal(t, r.Seq.Compare(after), 1)
		after = r.Seq
		got = append(got, fmt.Sprintf("%s at %s", r.Headers[0].Key, r.Seq))
	}
	expect.Equal(t, got, want)
}
