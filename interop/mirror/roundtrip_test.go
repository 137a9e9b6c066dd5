//go:build linux

package mirror

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
)

// A cluster is the real broker. Mirrors reach it through the relay, and tests directly.
type cluster struct {
	*jvm.Broker
	relay      *relay
	admin      *kadm.Client
	push, pull string // the commands
}

// TestKafka has its cases share one broker. Each has topics of its own.
func TestKafka(t *testing.T) {
	t.Parallel()
	c := &cluster{relay: newRelay(t)}
	through := c.relay.Addr().String()
	c.Broker = jvm.StartGuardedBroker(t, through)
	c.push = "mirror push --to " + through
	c.pull = "mirror pull --from " + through
	c.admin = kadm.NewClient(connect(t, c.Addr))
	go c.relay.serve(c.Behind)

	t.Run("round trip", c.roundTrip)
	t.Run("aborted transactions and groups", c.abortedAndGroups)
	t.Run("recreated here", c.recreatedHere)
	t.Run("restored here", c.restoredHere)
	t.Run("restored and compacted here", c.restoredAndCompactedHere)
	t.Run("deleted there", c.deletedThere)
	t.Run("progress lost there", c.progressLost)
	t.Run("compacted and recreated source", c.compactedSource)
	t.Run("lost answers", c.lostAnswers)
	t.Run("two pushers", c.twoPushers)
	t.Run("after a failover", c.afterFailover)
	t.Run("records that cannot be pushed", c.unfitRecords)
	t.Run("changes during a push", c.liveChanges)
	t.Run("compaction waits for a push", c.holdsCompaction)
	t.Run("permissions of a push", c.pushPermissions)
	t.Run("permissions of a pull", c.pullPermissions)
}

var transactionSteps = []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn}

// killAt runs a command until a trap has it killed.
func (c *cluster) killAt(t *testing.T, at trap, delay time.Duration, dir, args string) {
	t.Helper()
	started := make(chan *child.Process, 1)
	at.spring = func() {
		if p := <-started; delay == 0 {
			p.Kill()
		} else {
			time.AfterFunc(delay, p.Kill)
		}
	}
	c.relay.set(at)
	p := start(t, dir, args)
	started <- p
	if status := p.Wait(t); status != child.Killed {
		t.Fatalf("%s: exit status %d before it was killed at %s", args, status, at.key.Name())
	}
}

func (c *cluster) roundTrip(t *testing.T) {
	source := t.TempDir()
	copied := t.TempDir()
	seed := rand.NewChaCha8([32]byte{1})
	random := rand.New(seed)
	with(t, source, func(db *streambed.DB) { writeOddities(t, db, seed) })
	add := func(n int) { with(t, source, func(db *streambed.DB) { writeEvents(t, db, seed, n) }) }

	// The push dies at each request of a transaction, once before the broker has it and once after.
	var traps []trap
	for _, key := range transactionSteps {
		traps = append(traps, trap{key: key}, trap{key: key, arrives: true})
	}
	random.Shuffle(len(traps), func(i, j int) { traps[i], traps[j] = traps[j], traps[i] })
	for _, at := range traps {
		add(500 + random.IntN(1000))
		c.killAt(t, at, 0, source, c.push)
	}
	// And at random moments of one.
	for range 5 {
		add(500 + random.IntN(1000))
		c.killAt(t, trap{key: kmsg.AddPartitionsToTxn, arrives: true}, time.Duration(random.IntN(50_000))*time.Microsecond, source, c.push)
	}

	// The broker dies with the second of several transactions all but committed.
	add(120_000)
	want := map[string]records{}
	for _, topic := range []string{"events", "forms", "latest"} {
		want[topic] = stored(t, source, topic)
	}
	killed := make(chan struct{})
	c.relay.set(trap{key: kmsg.EndTxn, skip: 1, spring: func() { c.Kill(); close(killed) }})
	push := start(t, source, c.push)
	await(t, killed, "the push commits twice")
	push.Await(t, "trying again")
	c.Restart(t)
	push.Await(t, "the lag is 0.")
	push.Signal(syscall.SIGINT)
	if push.Wait(t) != 0 {
		t.Fatal("an interrupt is no failure of a push")
	}

	inKafka := map[string]records{}
	for topic := range want {
		inKafka[topic] = served(t, c.Addr, topic, kgo.ReadCommitted())
		compare(t, inKafka[topic], want[topic], sameContent)
	}
	aborted := served(t, c.Addr, "events", kgo.ReadUncommitted()).count() - want["events"].count()
	t.Logf("the kills left %d records in aborted transactions", aborted)
	if aborted == 0 {
		t.Error("no kill interrupted a transaction")
	}

	// The pull dies a little after one of its fetches, so also while it commits.
	pull := c.pull + " --topic events,forms,latest"
	var reached []int
	for range 12 {
		c.killAt(t, trap{key: kmsg.Fetch, skip: 2 + random.IntN(3), arrives: true}, time.Duration(random.IntN(30_000))*time.Microsecond, copied, pull)
		n := stored(t, copied, "events").count()
		if n == want["events"].count() {
			break
		}
		reached = append(reached, n)
	}
	t.Logf("the kills left the pull at %v of %d records", reached, want["events"].count())
	if len(slices.Compact(reached)) < 3 {
		t.Error("too few kills interrupted the pull")
	}
	run(t, copied, pull+" --once")
	for topic := range want {
		got := stored(t, copied, topic)
		compare(t, got, want[topic], sameContent)
		compare(t, got, inKafka[topic], identical)
	}
	with(t, copied, func(db *streambed.DB) {
		expect.OK(t, db.Verify(t.Context()))
		info, err := db.DescribeTopic("latest")
		expect.OK(t, err)
		if !info.Config.Compact || info.Config.RetainFor != streambed.Forever {
			t.Errorf("the compacted topic came back with %+v", info.Config)
		}
	})
}

// progress finds the group in the cluster that has a push's offsets for a topic.
func (c *cluster) progress(t *testing.T, topic string) (group string, _ kadm.OffsetResponses) {
	t.Helper()
	groups, err := c.admin.ListGroups(t.Context())
	expect.OK(t, err)
	for group, offsets := range c.admin.FetchManyOffsets(kadm.RequireStable(t.Context()), groups.Groups()...) {
		expect.OK(t, offsets.Err)
		if len(offsets.Fetched[topic]) > 0 {
			return group, offsets.Fetched
		}
	}
	return "", nil
}

// writeOddities makes the topics, and writes every form that a record can have.
func writeOddities(t *testing.T, db *streambed.DB, seed *rand.ChaCha8) {
	ctx := t.Context()
	// The limit keeps Kafka's batches small, so that a pull takes many fetches.
	expect.OK(t, db.CreateTopic(ctx, "events", streambed.TopicConfig{Partitions: 3, MaxRecordBytes: 1024}))
	expect.OK(t, db.CreateTopic(ctx, "latest", streambed.TopicConfig{Partitions: 2, Compact: true}))
	large := make([]byte, 2<<20)
	_, _ = seed.Read(large)
	write(t, db, "forms",
		message{NoKey: true, Tombstone: true},
		message{NoKey: true, Value: []byte{}},
		message{Key: []byte{}, Tombstone: true},
		message{Key: []byte{}, Value: []byte{}},
		message{Key: []byte("large"), Value: large},
		message{Key: []byte("headers"), Headers: []streambed.Header{{Key: "h"}, {Key: "h", Value: []byte{}}, {Value: []byte{0, 255}}}},
		message{Key: []byte("first"), Time: time.UnixMilli(0)},
		message{Key: []byte("timeless"), Time: time.UnixMilli(-1)},
		message{Key: []byte("future"), Time: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)},
	)
	for i := range 100 {
		write(t, db, "latest", message{Key: fmt.Append(nil, i*i%37), Value: fmt.Append(nil, i), Tombstone: i%7 == 0})
	}
	write(t, db, "latest", message{Key: []byte("erased")})
	expect.OK(t, db.Compact(ctx, "latest"))
	expect.OK(t, raw("latest").Erase(ctx, db, []byte("erased"))) // which leaves a gap at the end
}

func writeEvents(t *testing.T, db *streambed.DB, seed *rand.ChaCha8, n int) {
	messages := make([]message, n)
	for i := range messages {
		bytes := make([]byte, 208)
		_, _ = seed.Read(bytes)
		messages[i] = message{Key: bytes[:8], Value: bytes[8:], Time: time.UnixMilli(1_700_000_000_000 + int64(seed.Uint64()>>40))}
	}
	write(t, db, "events", messages...)
}
