package contracttest

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
)

// TestModel runs random calls against a database and a model, and compares all that
// can be read after each. It repeats exactly. To look further:
//
//	go test ./internal/suites/contracttest -run TestModel -rapid.seed 0 -rapid.checks 5000
func TestModel(t *testing.T) {
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.steps": "100", "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		expect.OK(t, flag.Set(name, value))
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newMachine(t)
			defer func() { expect.OK(t, m.db.Close()) }()
			t.Repeat(map[string]func(*rapid.T){
				"":     m.compare,
				"send": m.send, "update": m.update, "grow": m.grow, "seek by time": m.seekByTime,
				"join": m.join, "leave": m.leave, "poll": m.poll, "commit": m.commit,
				"trim": m.trim, "compact": m.compact, "erase": m.erase, "wait": m.wait, "reopen": m.reopen,
				// Listed twice, so that there is something for the others to work on.
				"send more": m.send, "update more": m.update, "poll more": m.poll,
			})
		})
	})
}

var modelKeys = []string{"", "a", "ab", "b", "c"}

// A machine is a database and its model. It runs on a synctest bubble's clock.
type machine struct {
	disk    *disktest.Disk
	db      *streambed.DB
	topics  []*modelTopic
	members []*modelMember
	serial  int // makes values distinct
	writes  int
}

func sameRecords(t *rapid.T, what string, got, want []modelRecord) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %s\nwant %s", what, showRecords(got), showRecords(want))
	}
}

func showRecords(records []modelRecord) (s string) {
	for _, r := range records {
		s += fmt.Sprintf("%d:%q=%.8q@%d ", r.Offset, r.Key, r.Value, r.Millis)
	}
	return s
}

func newMachine(t *rapid.T) *machine {
	m := &machine{disk: disktest.New()}
	m.open(t)
	for _, declared := range []stringTopic{
		{Name: "events", Config: streambed.TopicConfig{Partitions: 2, IndexKeys: true}},
		{Name: "table", Config: streambed.TopicConfig{Partitions: 2, IndexKeys: true, Compact: true, RetainTombstonesFor: 30 * time.Second}},
		{Name: "feed", Config: streambed.TopicConfig{Partitions: 1, RetainFor: time.Minute}},
	} {
		expect.OK(t, m.db.CreateTopic(t.Context(), declared.Name, declared.Config))
		topic := &modelTopic{stringTopic: declared, writes: &m.writes, trimmedAt: map[string]streambed.Version{}}
		topic.grow(declared.Config.Partitions)
		m.topics = append(m.topics, topic)
	}
	return m
}

// open is the one step below the public API, for the sake of a disk that can crash.
func (m *machine) open(t *rapid.T) {
	m.db = testdb.Open(t, store.Options{FS: m.disk, MemtableBytes: 256 << 10})
}

func (m *machine) reopen(t *rapid.T) {
	if rapid.Bool().Draw(t, "crash") {
		m.disk = m.disk.Crash(0, 0)
	}
	expect.OK(t, m.db.Close())
	m.open(t)
	m.members = nil
	for _, topic := range m.topics {
		for _, p := range topic.partitions {
			p.handTo(nil)
		}
	}
}

func pick[T any](t *rapid.T, label string, from []T) T {
	if len(from) == 0 {
		t.Skip("there is no " + label)
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, label)]
}

func drawTime(t *rapid.T) time.Time {
	return time.UnixMilli(rapid.Int64Range(-5, 20).Draw(t, "millis"))
}

func (m *machine) drawMessage(t *rapid.T) stringMessage {
	m.serial++
	message := stringMessage{Key: pick(t, "key", modelKeys), Time: drawTime(t)}
	switch pick(t, "kind", []string{"small", "small", "tombstone", "empty", "small", "a batch of its own"}) {
	case "small":
		message.Value = fmt.Sprint(m.serial)
	case "tombstone":
		message.Tombstone = true
	case "a batch of its own":
		message.Value = fmt.Sprint(m.serial, strings.Repeat(" ", 63<<10))
	}
	return message
}

// send writes through a named producer, sometimes with a number that it has used.
func (m *machine) send(t *rapid.T) {
	topic := pick(t, "topic", m.topics)
	number := max(topic.sequence+pick(t, "step", []int64{1, 1, 3, 0, -1, 1}), 1)
	messages := rapid.SliceOfN(rapid.Custom(m.drawMessage), 1, 6).Draw(t, "messages")
	p, err := producer.New(m.db, topic.stringTopic, &producer.Options{Name: "model"})
	expect.OK(t, err)
	defer p.Close()
	receipt, err := p.EnqueueNumbered(t.Context(), number, messages...)
	expect.OK(t, err)
	got, err := receipt.Wait(t.Context())

	want := streambed.Position{}
	wantErr := producer.ErrDuplicate
	if number > topic.sequence {
		topic.sequence = number
		wantErr = nil
		for _, message := range messages {
			want = topic.append(message, time.Now())
		}
	}
	if got != want || !errors.Is(err, wantErr) {
		t.Fatalf("the send gave %+v, %v; want %+v, %v", got, err, want, wantErr)
	}
}

// A modelTx is a transaction, and what it means for the model.
type modelTx struct {
	*streambed.Tx
	refusals []error  // any of which may be why it fails
	commits  []func() // to run if it does not
	failures []func() // to run if it does
}

func (m *machine) update(t *rapid.T) {
	var tx modelTx
	build := func(real *streambed.Tx) error {
		tx.Tx = real
		for range rapid.IntRange(0, 2).Draw(t, "expectations") {
			m.expect(t, &tx)
		}
		for range rapid.IntRange(0, 4).Draw(t, "writes") {
			m.write(t, &tx)
		}
		if rapid.IntRange(0, 9).Draw(t, "abort if 5") == 5 {
			tx.refusals = []error{errors.ErrUnsupported}
			return errors.ErrUnsupported
		}
		return nil
	}
	var err error
	if member := m.drawCommitter(t); member == nil {
		err = m.db.Update(t.Context(), build)
	} else {
		err = m.db.Update(t.Context(), func(real *streambed.Tx) error {
			tx.Tx = real
			member.commitIn(t, &tx)
			return build(real)
		})
	}
	effects := tx.failures
	if len(tx.refusals) == 0 {
		expect.OK(t, err)
		effects = tx.commits
	} else if !slices.ContainsFunc(tx.refusals, func(want error) bool { return errors.Is(err, want) }) {
		t.Fatalf("Update returned %v, want one of %v", err, tx.refusals)
	}
	for _, effect := range effects {
		effect()
	}
}

func (m *machine) expect(t *rapid.T, tx *modelTx) {
	topic := pick(t, "indexed topic", m.topics[:2])
	key := pick(t, "key", modelKeys)
	right := topic.version(key)
	version := pick(t, "version", []streambed.Version{right, right, right, 0, max(right-1, 0), right + 1, cmp.Or(right, topic.trimmedAt[key])})
	expect.OK(t, topic.Expect(tx.Tx, key, version))
	if version != right && version != cmp.Or(right, topic.trimmedAt[key]) {
		tx.refusals = append(tx.refusals, streambed.ErrConflict)
	}
}

func (m *machine) write(t *rapid.T, tx *modelTx) {
	topic := pick(t, "topic", m.topics)
	message := m.drawMessage(t)
	position, err := topic.Write(tx.Tx, message)
	expect.OK(t, err)
	tx.commits = append(tx.commits, func() {
		if want := topic.append(message, time.Now()); *position != want {
			t.Fatalf("Write gave %+v, want %+v", position, want)
		}
	})
}

func (m *machine) grow(t *rapid.T) {
	topic := m.topics[2]
	total := min(len(topic.partitions)+1, 4)
	expect.OK(t, m.db.AddPartitions(t.Context(), topic.Name, total))
	topic.grow(total)
	m.rebalance(t, topic)
}

func (m *machine) trim(t *rapid.T) {
	topic := pick(t, "topic", m.topics)
	index := rapid.IntRange(0, len(topic.partitions)-1).Draw(t, "partition")
	p := topic.partitions[index]
	before := rapid.Int64Range(0, p.end()).Draw(t, "before")
	expect.OK(t, m.db.Trim(t.Context(), topic.Name, streambed.Position{Partition: index, Offset: before}))
	for _, r := range p.where(func(r modelRecord) bool { return r.Offset < before }) {
		if version := streambed.Version(r.Offset + 1); version == topic.version(r.Key) {
			topic.trimmedAt[r.Key] = version
		}
	}
	p.records = p.from(before)
	p.start = max(p.start, before)
}

func (m *machine) compact(t *rapid.T) {
	topic := pick(t, "topic", m.topics)
	now := time.Now()
	expect.OK(t, m.db.Compact(t.Context(), topic.Name))
	for _, p := range topic.partitions {
		p.records, _ = p.cleaned(topic.Config, now)
	}
}

func (m *machine) erase(t *rapid.T) {
	topic := pick(t, "topic", m.topics)
	key := pick(t, "key", modelKeys)
	expect.OK(t, topic.Erase(t.Context(), m.db, key))
	delete(topic.trimmedAt, key)
	for _, p := range topic.partitions {
		p.records = p.where(func(r modelRecord) bool { return r.Key != key })
	}
}

// wait advances the bubble's clock, which is when the background cleaner works.
func (m *machine) wait(t *rapid.T) {
	<-time.After(time.Duration(pick(t, "seconds", []int{1, 14, 15, 29, 30, 60})) * time.Second)
}

// compare checks all that can be read.
func (m *machine) compare(t *rapid.T) {
	synctest.Wait()
	for _, topic := range m.topics {
		info, err := m.db.DescribeTopic(topic.Name)
		expect.OK(t, err)
		if len(info.Partitions) != len(topic.partitions) {
			t.Fatalf("%s has %d partitions, want %d", topic.Name, len(info.Partitions), len(topic.partitions))
		}
		for i, bounds := range info.Partitions {
			m.comparePartition(t, topic, i, bounds)
		}
		if topic.Config.IndexKeys {
			m.compareIndex(t, topic)
		}
		m.compareGroup(t, topic)
	}
	m.compareOrder(t)
}

// comparePartition lets the background cleaner have done any safe part of its
// work, and has the model follow.
func (m *machine) comparePartition(t *rapid.T, topic *modelTopic, index int, bounds streambed.PartitionInfo) {
	p := topic.partitions[index]
	name := fmt.Sprint(topic.Name, "/", index)
	var got []modelRecord
	for r, err := range topic.Scan(t.Context(), m.db, streambed.Position{Partition: index}) {
		expect.OK(t, err)
		p.compareSeq(t, r.Offset, r.Seq)
		got = append(got, modelRecordOf(r))
	}
	least, furthest := p.cleaned(topic.Config, time.Now())
	if bounds.End != p.end() || bounds.Start < p.start || bounds.Start > furthest {
		t.Fatalf("%s has the bounds %+v; want a start of %d to %d, and the end %d", name, bounds, p.start, furthest, p.end())
	}
	want := p.where(func(r modelRecord) bool {
		// While an older record of its key is left, removing r could revive that.
		shields := !p.superseded(r) && slices.ContainsFunc(got, func(g modelRecord) bool { return g.Key == r.Key })
		mayGo := topic.Config.Compact && !shields && !slices.Contains(least, r)
		return r.Offset >= bounds.Start && (!mayGo || slices.Contains(got, r))
	})
	sameRecords(t, name, got, want)
	p.records = want
	p.start = bounds.Start
}

func (m *machine) compareIndex(t *rapid.T, topic *modelTopic) {
	for _, key := range modelKeys {
		var got []modelRecord
		for r, err := range topic.History(t.Context(), m.db, key) {
			expect.OK(t, err)
			topic.partitions[r.Partition].compareSeq(t, r.Offset, r.Seq)
			got = append(got, modelRecordOf(r))
		}
		sameRecords(t, fmt.Sprintf("the history of %q in %s", key, topic.Name), got, topic.history(key))
		latest, ok, err := topic.Latest(t.Context(), m.db, key)
		expect.OK(t, err)
		if latest.Version() != topic.version(key) || ok != (len(got) > 0) {
			t.Fatalf("%q in %s is at version %d, %v; want %d", key, topic.Name, latest.Version(), ok, topic.version(key))
		}
	}
}
