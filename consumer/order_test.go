package consumer_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

func subscribe(t *testing.T, db *streambed.DB, opts *consumer.Options, topics ...textTopic) *textConsumer {
	t.Helper()
	c, err := consumer.Subscribe(db, topics, opts)
	expect.OK(t, err)
	return c
}

// appendTo commits one record to a partition of any topic.
func appendTo(t *testing.T, db *streambed.DB, topic string, to int, value string) {
	t.Helper()
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		_, err := textTopic{Name: topic}.Write(tx, message{Value: value, To: partition.At(to)})
		return err
	}))
}

func TestNoPaymentComesBeforeItsOrder(t *testing.T) {
	const n = 2000
	orders := textTopic{Name: "orders", Config: streambed.TopicConfig{Partitions: 4}}
	payments := textTopic{Name: "payments", Config: streambed.TopicConfig{Partitions: 3}}
	for name, live := range map[string]bool{"live": true, "on a backlog": false} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			c := subscribe(t, db, &consumer.Options{Group: "g", MaxPollRecords: 70}, payments, orders)
			var writer sync.WaitGroup
			defer writer.Wait()
			writer.Go(func() {
				for i := range 2 * n {
					topic := []textTopic{orders, payments}[i%2]
					err := db.Update(t.Context(), func(tx *streambed.Tx) error { return topic.Append(tx, strconv.Itoa(i/2), "") })
					if err != nil {
						t.Error(errors.Join(err, c.Close()))
						return
					}
				}
			})
			if !live {
				writer.Wait()
			}
			var last streambed.Seq
			for i := 0; i < 2*n; {
				records, err := c.Poll(t.Context())
				expect.OK(t, err)
				for _, r := range records {
					expect.Equal(t, r.Topic+" "+r.Key, fmt.Sprint([]string{"orders ", "payments "}[i%2], i/2))
					expect.Equal(t, r.Seq.Compare(last), 1)
					last = r.Seq
					i++
				}
			}
		})
	}
}

// An orderModel says what a consumer must return: the earliest records at or after its
// offsets, in the partitions that it has and has not paused.
type orderModel struct {
	t      *testing.T
	random *rand.Rand
	db     *streambed.DB
	c      *textConsumer
	other  *textConsumer // a second member, or nil

	counts     map[string]int // of each topic's partitions
	partitions []*modelPartition
	written    []modelRecord
}

type modelPartition struct {
	topic            string
	number           int
	next, end        int64
	assigned, paused bool
}

type modelRecord struct {
	in     *modelPartition
	offset int64
	value  string
}

const modelPollRecords = 5

var modelTopics = []textTopic{{Name: "a"}, {Name: "b"}, {Name: "c"}}

func TestPollsFollowTheOneOrderWhateverTheConsumerDoes(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				m := &orderModel{t: t, random: rand.New(rand.NewPCG(seed, 0)), db: db, counts: map[string]int{}}
				opts := manual()
				opts.MaxPollRecords = modelPollRecords
				m.c = subscribe(t, db, opts, modelTopics...)
				m.grow()
				steps := []func(){m.write, m.write, m.poll, m.poll, m.poll, m.poll, m.seek, m.pause, m.rebalance, m.grow}
				for range 200 {
					steps[m.random.IntN(len(steps))]()
				}
			})
		})
	}
}

func (m *orderModel) anyPartition() *modelPartition {
	return m.partitions[m.random.IntN(len(m.partitions))]
}

// grow adds a partition to a topic, which may not exist yet.
func (m *orderModel) grow() {
	name := modelTopics[m.random.IntN(len(modelTopics))].Name
	m.partitions = append(m.partitions, &modelPartition{topic: name, number: m.counts[name]})
	m.counts[name]++
	config := streambed.TopicConfig{Partitions: m.counts[name]}
	if config.Partitions == 1 {
		expect.OK(m.t, m.db.CreateTopic(m.t.Context(), name, config))
	} else {
		expect.OK(m.t, m.db.AddPartitions(m.t.Context(), name, config.Partitions))
	}
	if m.other != nil {
		m.findAssigned()
	} else {
		m.partitions[len(m.partitions)-1].assigned = true // and the consumer must notice by itself
	}
}

func (m *orderModel) write() {
	expect.OK(m.t, m.db.Update(m.t.Context(), func(tx *streambed.Tx) error {
		for range 1 + m.random.IntN(16) {
			p := m.anyPartition()
			value := strconv.Itoa(len(m.written))
			m.written = append(m.written, modelRecord{p, p.end, value})
			p.end++
			_, err := textTopic{Name: p.topic}.Write(tx, message{Value: value, To: partition.At(p.number)})
			expect.OK(m.t, err)
		}
		return nil
	}))
}

// poll checks a poll, and commits its records in a transaction that sometimes fails.
func (m *orderModel) poll() {
	var due []modelRecord
	var values []string
	for _, r := range m.written {
		if r.in.assigned && !r.in.paused && r.offset >= r.in.next && len(due) < modelPollRecords {
			due = append(due, r)
			values = append(values, r.value)
		}
	}
	if len(due) == 0 {
		wantNothing(m.t, m.c)
		return
	}
	wantPoll(m.t, m.c, strings.Join(values, " "))
	if m.random.IntN(4) == 0 {
		err := m.db.Update(m.t.Context(), func(tx *streambed.Tx) error { return errors.Join(m.c.CommitIn(tx), errFailed) })
		expect.Error(m.t, err, errFailed)
		wantPoll(m.t, m.c, strings.Join(values, " "))
	}
	expect.OK(m.t, m.db.Update(m.t.Context(), func(tx *streambed.Tx) error { return m.c.CommitIn(tx) }))
	for _, r := range due {
		r.in.next = r.offset + 1
	}
}

func (m *orderModel) seek() {
	if p := m.anyPartition(); p.assigned {
		p.next = m.random.Int64N(p.end + 1)
		view := m.c.Topic(p.topic)
		expect.OK(m.t, view.Seek(m.t.Context(), streambed.AtOffset(p.next), p.number))
		m.commit()
	}
}

// commit may find a partition that was lost since the last poll, but covers all the others.
func (m *orderModel) commit() {
	if err := m.c.Commit(m.t.Context()); !errors.Is(err, consumer.ErrNotOwner) {
		expect.OK(m.t, err)
	}
}

func (m *orderModel) pause() {
	p := m.anyPartition()
	if !p.assigned {
		return
	}
	p.paused = !p.paused
	if p.paused {
		expect.OK(m.t, m.c.Topic(p.topic).Pause(p.number))
	} else {
		expect.OK(m.t, m.c.Topic(p.topic).Resume(p.number))
	}
}

// rebalance has a member that reads nothing join or leave.
func (m *orderModel) rebalance() {
	m.findAssigned()
	if m.other == nil {
		m.other = subscribe(m.t, m.db, manual(), modelTopics...)
	} else {
		expect.OK(m.t, m.other.Close())
		m.other = nil
	}
	m.findAssigned()
}

func (m *orderModel) findAssigned() {
	for _, p := range m.partitions {
		assigned, err := m.c.Topic(p.topic).Assigned()
		expect.OK(m.t, err)
		p.assigned = slices.Contains(assigned, p.number)
		p.paused = p.paused && p.assigned
	}
}

// A hookedCodec reads text, and tells of each value, which lets a test act in the middle of a poll.
type hookedCodec struct{ onDecode func(value string) error }

func (hookedCodec) Name() string                                { return "string" }
func (hookedCodec) Append(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }
func (h hookedCodec) Decode(data []byte) (string, error) {
	return string(data), h.onDecode(string(data))
}

func TestAPollPassesNoTopicOrPartitionThatIsMadeWhileItRuns(t *testing.T) {
	for name, makeAndWrite := range map[string]func(*testing.T, *streambed.DB){
		"a topic": func(t *testing.T, db *streambed.DB) { appendTo(t, db, "later", 0, "d") },
		"a partition": func(t *testing.T, db *streambed.DB) {
			expect.OK(t, db.AddPartitions(t.Context(), "events", 2))
			appendTo(t, db, "events", 1, "d")
		},
	} {
		for _, group := range []string{"", "g"} {
			t.Run(name+" "+group, func(t *testing.T) {
				db := streambedtest.Open(t)
				write(t, db, 0, "1 2 3 4 5 a b")
				topic := events(0)
				topic.Value = hookedCodec{func(value string) error {
					if value == "b" {
						makeAndWrite(t, db)
						write(t, db, 0, "e")
					}
					return nil
				}}
				c := subscribe(t, db, &consumer.Options{Group: group, MaxPollRecords: 5}, topic, textTopic{Name: "later"})
				wantPoll(t, c, "1 2 3 4 5")
				write(t, db, 0, "c")
				wantPoll(t, c, "a b")
				wantPoll(t, c, "c d e")
			})
		}
	}
}

func TestNoPollPassesAPartitionThatIsBeingAnnounced(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		loaded := make(chan struct{})
		opts := &consumer.Options{MaxPollRecords: 1, OnAssigned: func(topic string, _ []int) {
			if topic == "later" {
				<-loaded
			}
		}}
		c := subscribe(t, db, opts, events(1), textTopic{Name: "later"})
		write(t, db, 0, "a")
		wantPoll(t, c, "a")
		appendTo(t, db, "later", 0, "b")
		write(t, db, 0, "c")
		announcing := blockedPoll(t.Context(), t, c)
		second := blockedPoll(t.Context(), t, c)
		close(loaded)
		expect.Equal(t, (<-announcing).values+(<-second).values, "bc")
	})
}

func TestAnUndecodableRecordHoldsUpLaterOnesUntilItIsSkippedOrPaused(t *testing.T) {
	db := streambedtest.Open(t)
	topic := events(2)
	topic.Value = hookedCodec{func(value string) error {
		if value == "bad" {
			return errFailed
		}
		return nil
	}}
	c := newConsumer(t, db, topic, nil)
	for i, value := range strings.Fields("a bad b c bad d e") {
		write(t, db, i%2, value)
	}
	wantPoll(t, c, "a")
	var bad *streambed.DecodeError
	expect.Equal(t, errors.As(pollOnce(t.Context(), c).err, &bad), true)
	expect.OK(t, c.Skip(bad))
	wantPoll(t, c, "b c")
	expect.Equal(t, errors.As(pollOnce(t.Context(), c).err, &bad), true)
	expect.OK(t, c.Pause(bad.Partition))
	wantPoll(t, c, "d")
	expect.OK(t, errors.Join(c.Skip(bad), c.Resume()))
	wantPoll(t, c, "e")
}

func TestTheOrderHoldsAfterATrimInTheMiddleOfABacklog(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(2), &consumer.Options{MaxPollRecords: 3, IfTrimmed: streambed.Earliest()})
	for i, value := range strings.Fields("a b c d e f g h") {
		write(t, db, i%2, value)
	}
	wantPoll(t, c, "a b c")
	expect.OK(t, db.Trim(t.Context(), "events", at(1, 2)))
	wantPoll(t, c, "e f g")
}

func TestAFailureRewindsNoPartitionThatHasReturnedNothing(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(2), &consumer.Options{Group: "g", MaxPollRecords: 1})
	write(t, db, 0, "a")
	write(t, db, 1, "trimmed b")
	expect.OK(t, db.Trim(t.Context(), "events", at(1, 1)))
	wantPoll(t, c, "a")
	process(t, db, c, errFailed, at(0, 0))
	wantPoll(t, c, "a")
	wantPoll(t, c, "b")
}

// interleave writes records to each of so many partitions in turn, in one commit.
func interleave(t *testing.T, db *streambed.DB, partitions, records int, value string) {
	expect.OK(t, db.CreateTopic(t.Context(), "events", events(partitions).Config))
	messages := make([]message, records)
	for i := range messages {
		messages[i] = message{Value: value, To: partition.At(i % partitions)}
	}
	send(t, db, messages...)
}

func TestAPollInABacklogCostsNothingForEachPartition(t *testing.T) {
	// The fastest of many polls does not depend on what else the machine is doing.
	fastestPoll := func(partitions int) time.Duration {
		db := streambedtest.Open(t)
		interleave(t, db, partitions, 10_000, "v")
		c := newConsumer(t, db, events(0), &consumer.Options{Group: "g", MaxPollRecords: 1})
		fastest := time.Duration(math.MaxInt64)
		for range 100 {
			appendTo(t, db, "events", 0, "new") // which must not make the poll look at all partitions
			began := time.Now()
			got := pollOnce(t.Context(), c)
			fastest = min(fastest, time.Since(began))
			expect.Equal(t, got, polled{values: "v"})
		}
		return fastest
	}
	few := fastestPoll(2)
	many := fastestPoll(10_000)
	if many > 10*few+50*time.Microsecond {
		t.Errorf("a poll takes %v with 2 partitions, and %v with 10,000", few, many)
	}
}

func TestABacklogInManyPartitionsIsNotHeldInMemory(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		const partitions = 1500 // with a batch of 60 KB in each, which is 90 MB
		interleave(t, db, partitions, 20*partitions, strings.Repeat("v", 3000))
		liveHeap := func() int64 {
			synctest.Wait()
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // the second empties the pools
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		before := liveHeap()
		c := newConsumer(t, db, events(0), nil)
		for read := 0; read < 2*partitions; {
			records, err := c.Poll(t.Context())
			expect.OK(t, err)
			read += len(records)
		}
		if held := liveHeap() - before; held > 45<<20 {
			t.Errorf("the consumer holds %d MiB", held>>20)
		}
		expect.OK(t, c.Close())
	})
}
