package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams"
)

// A stableRecord is what the model knows of a record. Each has a commit of its own.
type stableRecord struct {
	topic       string
	partition   int
	key, value  string // an empty value is a tombstone
	transaction testdb.Transaction
}

// A stableModel plays Kafka transactions on a database, and on a list.
type stableModel struct {
	*testing.T
	random *rand.Rand
	disk   *disktest.Disk
	db     *streambed.DB

	records  []stableRecord // in the one order, without those of aborts that have ended
	open     []testdb.Transaction
	aborting map[testdb.Transaction]bool
	serial   int

	stop    func() // ends the readers that run
	running sync.WaitGroup
	mu      sync.Mutex
	got     map[string][]string // by reader, through all restarts
	after   map[string]streambed.Seq
}

var (
	stableA      = streambed.Topic[string, string]{Name: "a", Config: streambed.TopicConfig{Partitions: 2}}
	stableB      = streambed.Topic[string, string]{Name: "b", Config: streambed.TopicConfig{Partitions: 1}}
	stableCopies = streambed.Topic[string, string]{Name: "copies", Config: streambed.TopicConfig{Partitions: 1}}
	// Its keys go to either partition, so its tombstones must be applied across them.
	stableTable = streambed.Topic[string, string]{
		Name: "table", Config: streambed.TopicConfig{Partitions: 2, Compact: true, RetainTombstonesFor: time.Millisecond},
	}
)

func TestReadersFollowTheModelOfKafkaTransactions(t *testing.T) {
	seeds := uint64(6)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { playStableModel(t, seed) }) })
	}
}

func playStableModel(t *testing.T, seed uint64) {
	m := &stableModel{
		T: t, random: rand.New(rand.NewPCG(seed, 0)), disk: disktest.New(),
		aborting: map[testdb.Transaction]bool{}, got: map[string][]string{}, after: map[string]streambed.Seq{},
	}
	m.db = testdb.On(t, m.disk)
	for _, topic := range []streambed.Topic[string, string]{stableA, stableB, stableCopies, stableTable} {
		expect.OK(t, m.db.CreateTopic(t.Context(), topic.Name, topic.Config))
	}
	m.startReaders()
	defer func() { m.stop() }()
	for range 120 {
		m.step()
		m.check()
	}
	for len(m.open) > 0 {
		m.end(m.open[0])
		m.check()
	}
	m.stop()
	expect.OK(t, m.db.Verify(t.Context()))
	for _, name := range []string{"group", "app", "workers"} {
		group, err := m.db.DescribeGroup(name)
		expect.OK(t, err)
		for _, p := range group.Partitions {
			expect.Equal(t, p.Lag, 0, "the lag of", name)
		}
	}
}

func (m *stableModel) step() {
	switch n := m.random.IntN(100); {
	case n < 25:
		m.write(0)
	case n < 37 && len(m.open) < 3:
		m.serial++
		m.open = append(m.open, testdb.Transaction(m.serial))
		m.write(m.open[len(m.open)-1])
	case n < 65 && len(m.open) > 0:
		m.write(m.open[m.random.IntN(len(m.open))])
	case n < 82 && len(m.open) > 0:
		m.end(m.open[m.random.IntN(len(m.open))])
	case n < 85 && len(m.open) > 0:
		m.interruptAbort(m.open[m.random.IntN(len(m.open))])
	case n < 95:
		time.Sleep(11 * time.Second) // for the cleaner's background work, too
		for _, name := range []string{stableA.Name, stableTable.Name, stableTable.Name} {
			expect.OK(m, m.db.Compact(m.Context(), name))
		}
	default:
		m.stop()
		expect.OK(m, errors.Join(m.db.Verify(m.Context()), m.db.Close()))
		m.db = testdb.Open(m, store.Options{FS: m.disk, ReadOnly: true})
		m.checkScans()
		expect.OK(m, m.db.Close())
		m.db = testdb.On(m, m.disk)
		m.startReaders()
	}
}

func (m *stableModel) write(id testdb.Transaction) {
	topic := []streambed.Topic[string, string]{stableA, stableA, stableB, stableTable, stableTable}[m.random.IntN(5)]
	m.serial++
	r := stableRecord{topic.Name, m.random.IntN(topic.Config.Partitions), fmt.Sprint(m.random.IntN(2)), fmt.Sprint(m.serial), id}
	entry := log.Entry{Key: []byte(r.key), Value: []byte(r.value), Time: time.Now().UnixMilli()}
	if topic.Config.Compact && m.random.IntN(3) == 0 {
		r.value = ""
		entry.Value = nil
	}
	_, err := id.Write(m.db, r.topic, r.partition, entry)
	if m.aborting[id] {
		expect.Error(m, err, streambed.ErrConflict)
		return
	}
	expect.OK(m, err)
	m.records = append(m.records, r)
}

func (m *stableModel) end(id testdb.Transaction) {
	if m.aborting[id] {
		expect.Error(m, id.Commit(m.db), streambed.ErrConflict)
	}
	if m.aborting[id] || m.random.IntN(2) == 0 {
		expect.OK(m, id.Abort(m.db))
		m.records = slices.DeleteFunc(m.records, func(r stableRecord) bool { return r.transaction == id })
	} else {
		expect.OK(m, id.Commit(m.db))
	}
	m.open = slices.DeleteFunc(m.open, func(other testdb.Transaction) bool { return other == id })
}

// interruptAbort fails an abort's last commit.
func (m *stableModel) interruptAbort(id testdb.Transaction) {
	refuse := store.Funcs{OnCheck: func(*store.Writer) error { return context.Canceled }}
	expect.Error(m, access.Engine(m.db).Log().AbortTransaction(m.Context(), uint64(id), refuse), context.Canceled)
	m.aborting[id] = true
}

// readable returns what a reader of some topics, or of partitions such as "a/0", can have had.
func (m *stableModel) readable(read ...string) (records []stableRecord) {
	for _, r := range m.records {
		if !slices.Contains(read, r.topic) && !slices.Contains(read, fmt.Sprint(r.topic, "/", r.partition)) {
			continue
		}
		if slices.Contains(m.open, r.transaction) {
			break
		}
		records = append(records, r)
	}
	return records
}

func (m *stableModel) values(read ...string) (values []string) {
	for _, r := range m.readable(read...) {
		values = append(values, r.value)
	}
	return values
}

func (m *stableModel) note(reader, value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.got[reader] = append(m.got[reader], value)
}

// startReaders starts readers that each go on from where they were at the last restart.
func (m *stableModel) startReaders() {
	ctx, cancel := context.WithCancel(m.Context())
	run := func(read func() error) {
		m.running.Go(func() {
			if err := read(); !errors.Is(err, context.Canceled) {
				m.Error(err)
			}
		})
	}
	run(func() error { return m.follow(ctx) })
	run(func() error { return m.consume(ctx, consumer.Options{Group: "group"}, stableA, stableB) })
	run(func() error { return m.consume(ctx, consumer.Options{Group: "a/0", Partitions: []int{0}}, stableA) })
	run(func() error {
		return consumer.Work(ctx, m.db, stableA, "workers", func(_ context.Context, _ *streambed.Tx, r streambed.Record[string, string]) error {
			m.note("workers", r.Value)
			return nil
		}, &consumer.WorkOptions{Concurrency: 1})
	})
	topology := streams.New("app")
	streams.From(topology, stableA).To(stableCopies)
	streams.From(topology, stableB).To(stableCopies)
	app, err := streams.Start(m.Context(), m.db, topology, nil)
	expect.OK(m, err)
	m.stop = sync.OnceFunc(func() {
		cancel()
		m.running.Wait()
		expect.OK(m, app.Close())
	})
}

func (m *stableModel) follow(ctx context.Context) error {
	m.mu.Lock()
	after := m.after["follower"]
	m.mu.Unlock()
	for r, err := range m.db.Follow(ctx, after, stableA.Name, stableB.Name) {
		if err != nil {
			return err
		}
		m.note("follower", string(r.Value))
		m.mu.Lock()
		m.after["follower"] = r.Seq
		m.mu.Unlock()
	}
	return nil
}

func (m *stableModel) consume(ctx context.Context, opts consumer.Options, topics ...streambed.Topic[string, string]) error {
	c, err := consumer.Subscribe(m.db, topics, &opts)
	if err != nil {
		return err
	}
	for {
		records, err := c.Poll(ctx)
		if err != nil {
			return errors.Join(err, c.Close())
		}
		for _, r := range records {
			m.note(opts.Group, r.Value)
		}
	}
}

func (m *stableModel) check() {
	time.Sleep(100 * time.Millisecond)
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	both := m.values("a", "b")
	expect.Equal(m, m.got["follower"], both, "Follow")
	expect.Equal(m, m.got["group"], both, "the group")
	expect.Equal(m, m.got["a/0"], m.values("a/0"), "the reader of one partition")
	expect.Equal(m, slices.Sorted(slices.Values(m.got["workers"])), slices.Sorted(slices.Values(m.values("a"))), "the workers")
	expect.Equal(m, m.readAll(streambed.Seq{}, "copies"), both, "the application's output")

	// This reader goes on from LatestSeq, and not from a record's.
	m.got["latest"] = append(m.got["latest"], m.readAll(m.after["latest"], "a")...)
	latest, err := m.db.LatestSeq("a")
	expect.OK(m, err)
	m.after["latest"] = latest
	expect.Equal(m, m.got["latest"], m.values("a"), "the reader from LatestSeq")
	m.checkScans()
}

func (m *stableModel) readAll(after streambed.Seq, topic string) (values []string) {
	for r, err := range m.db.ReadAll(m.Context(), after, topic) {
		expect.OK(m, err)
		values = append(values, string(r.Value))
	}
	return values
}

func (m *stableModel) checkScans() {
	var scanned []string
	for r, err := range stableA.Scan(m.Context(), m.db, streambed.Position{Partition: 1}) {
		expect.OK(m, err)
		scanned = append(scanned, r.Value)
	}
	expect.Equal(m, scanned, m.values("a/1"), "Scan")

	page, err := admin.New(m.db).Records(m.Context(), admin.RecordQuery{Selection: admin.Selection{Topic: "a"}, Limit: 100})
	expect.OK(m, err)
	expect.Equal(m, len(page.Records), len(m.values("a")), "the records of the newest page")

	query := command.RangeQuery{Topic: command.Named("a"), From: remote.PackStart(streambed.Earliest())}
	ranges, err := command.FindRanges.Call(m.Context(), remote.Local(m.db), query)
	expect.OK(m, err)
	inRanges := 0
	for _, in := range ranges {
		for r, err := range stableA.Scan(m.Context(), m.db, streambed.Position{Partition: in.Partition}) {
			expect.OK(m, err)
			if r.Offset < in.To {
				inRanges++
			}
		}
	}
	expect.Equal(m, inRanges, len(m.values("a")), "the records that the command prints")

	got, want := map[string]string{}, map[string]string{}
	for r, err := range m.db.ReadAll(m.Context(), streambed.Seq{}, "table") {
		expect.OK(m, err)
		got[string(r.Key)] = string(r.Value)
	}
	for _, r := range m.readable("table") {
		want[r.key] = r.value
	}
	isDeleted := func(_, value string) bool { return value == "" }
	maps.DeleteFunc(got, isDeleted)
	maps.DeleteFunc(want, isDeleted)
	expect.Equal(m, got, want, "the compacted topic")
}
