//go:build linux

package mirror

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
	"github.com/streambed/streambed/kafka"
)

var long = flag.Bool("long", false, "also run the tests that start brokers of their own")

const trioPartitions = 6

// A trio is three brokers. One database pushes to them, while another pulls from them.
type trio struct {
	brokers        []*jvm.Broker
	admin          *kadm.Client
	source, copied *streambed.DB
	seed           *rand.ChaCha8
	written        int
	counted        [trioPartitions]struct {
		next    int64
		records int
	} // of the copy
}

// TestThreeBrokers kills a broker in each of its roles, while records are on their way.
func TestThreeBrokers(t *testing.T) {
	if !*long {
		t.Skip("it takes minutes; run it with -long")
	}
	c := &trio{brokers: jvm.StartTrio(t), seed: rand.NewChaCha8([32]byte{3})}
	client, err := kgo.NewClient(kgo.SeedBrokers(c.addrs()...), kgo.MetadataMinAge(50*time.Millisecond))
	expect.OK(t, err)
	t.Cleanup(client.Close)
	c.admin = kadm.NewClient(client)
	sourceDir := t.TempDir()
	copyDir := t.TempDir()
	with(t, sourceDir, func(source *streambed.DB) {
		with(t, copyDir, func(copied *streambed.DB) {
			c.source = source
			c.copied = copied
			c.killEach(t)
		})
	})

	inKafka := served(t, c.brokers[0].Addr, "events", kgo.ReadCommitted())
	compare(t, inKafka, stored(t, sourceDir, "events"), sameContent)
	compare(t, stored(t, copyDir, "events"), inKafka, identical)
	expect.Equal(t, inKafka.count(), c.written)
	aborted := served(t, c.brokers[0].Addr, "events", kgo.ReadUncommitted()).count() - c.written
	t.Logf("%d records came through, and the kills left %d in aborted transactions", c.written, aborted)
}

func (c *trio) addrs() (addrs []string) {
	for _, b := range c.brokers {
		addrs = append(addrs, b.Addr)
	}
	return addrs
}

func (c *trio) killEach(t *testing.T) {
	expect.OK(t, c.source.CreateTopic(t.Context(), "events", streambed.TopicConfig{Partitions: trioPartitions}))
	c.write(t, 200)
	all := kafka.Cluster{Brokers: c.addrs()}
	once := &kafka.MirrorOptions{Once: true}
	expect.OK(t, kafka.Push(deadline(t), c.source, all, once))
	id, err := access.Engine(c.source).ClusterID(t.Context())
	expect.OK(t, err)
	name := "streambed-" + id

	for _, role := range []struct {
		name string
		find func(context.Context, ...string) kadm.FindCoordinatorResponses
	}{{"transactions", c.admin.FindTxnCoordinators}, {"groups", c.admin.FindGroupCoordinators}} {
		t.Run("the coordinator of "+role.name, func(t *testing.T) {
			found := role.find(t.Context(), name)[name]
			expect.OK(t, found.Err)
			c.killUnderLoad(t, c.brokers[found.NodeID-1])
		})
	}
	t.Run("a leader", c.killBeforeMirroring)

	expect.OK(t, kafka.Push(deadline(t), c.source, all, once))
	child.Until(t, "all is pulled", func() bool {
		expect.OK(t, kafka.Pull(deadline(t), c.copied, all, once))
		return c.pulled(t) >= c.written
	})
}

// killBeforeMirroring has mirrors that run once begin before the cluster has noticed that a
// leader is dead.
func (c *trio) killBeforeMirroring(t *testing.T) {
	all := kafka.Cluster{Brokers: c.addrs()}
	once := &kafka.MirrorOptions{Once: true}
	leader := c.brokers[c.partitions(t)[0].Leader-1]
	c.write(t, 200)
	leader.Kill()
	pulled := make(chan error, 1)
	ctx := deadline(t)
	go func() { pulled <- kafka.Pull(ctx, c.copied, all, once) }()
	expect.OK(t, errors.Join(kafka.Push(ctx, c.source, all, once), <-pulled))
	leader.Restart(t)
}

// killUnderLoad tells the mirrors of no broker but the one that dies. They must get on without
// it, and through its return.
func (c *trio) killUnderLoad(t *testing.T, victim *jvm.Broker) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var outages atomic.Int64
	opts := &kafka.MirrorOptions{OnStatus: func(s kafka.MirrorStatus) {
		if s.Err != nil {
			outages.Add(1)
		}
	}}
	only := kafka.Cluster{Brokers: []string{victim.Addr}}
	outcomes := make(chan error, 2)
	go func() { outcomes <- kafka.Push(ctx, c.source, only, opts) }()
	go func() { outcomes <- kafka.Pull(ctx, c.copied, only, opts) }()
	loadUntil := func(what string, holds func() bool) {
		child.Until(t, what, func() bool {
			if len(outcomes) > 0 {
				t.Fatalf("a mirror ended with %v", <-outcomes)
			}
			c.write(t, 200)
			return holds()
		})
	}
	flows := func() {
		target := c.written + 2000
		loadUntil("new records have come through", func() bool { return c.pulled(t) >= target })
	}

	flows()
	child.Until(t, "a large transaction is under way", func() bool {
		if c.pulled(t) >= c.written {
			c.write(t, 70_000)
		}
		return c.openRecords(t) > 2000
	})
	victim.Kill()
	killed := time.Now()
	// The transaction may be aborted, or go on with the new leaders. But it must not have ended yet.
	groups, err := c.source.Groups()
	expect.OK(t, err)
	if lag := groups[0].Lag(); lag < 2000 {
		t.Errorf("the kill came too late, with %d records left to push", lag)
	}
	flows()
	t.Logf("records flowed again after %v, and %d failed attempts", time.Since(killed).Round(time.Second), outages.Load())
	if outages.Load() == 0 {
		t.Error("the kill interrupted no mirror")
	}
	victim.Restart(t)
	loadUntil("all replicas are in sync", func() bool { return c.inSync(t) })
	_, err = c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
	expect.OK(t, err)
	flows()
	stop()
	for range 2 {
		expect.Error(t, <-outcomes, context.Canceled)
	}
}

func (c *trio) write(t *testing.T, n int) {
	writeEvents(t, c.source, c.seed, n)
	c.written += n
}

// pulled counts the copy's records.
func (c *trio) pulled(t *testing.T) (n int) {
	info, err := c.copied.DescribeTopic("events")
	if errors.Is(err, streambed.ErrNotFound) {
		return 0
	}
	expect.OK(t, err)
	for p := range info.Partitions {
		for r, err := range raw("events").Scan(t.Context(), c.copied, streambed.Position{Partition: p, Offset: c.counted[p].next}) {
			expect.OK(t, err)
			c.counted[p].next = r.Offset + 1
			c.counted[p].records++
		}
		n += c.counted[p].records
	}
	return n
}

func (c *trio) openRecords(t *testing.T) (n int64) {
	ends, endsErr := c.admin.ListEndOffsets(t.Context(), "events")
	stable, stableErr := c.admin.ListCommittedOffsets(t.Context(), "events")
	expect.OK(t, errors.Join(endsErr, stableErr))
	stable.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			n += max(ends["events"][o.Partition].Offset-o.Offset, 0)
		}
	})
	return n
}

func (c *trio) partitions(t *testing.T) kadm.PartitionDetails {
	metadata, err := c.admin.Metadata(t.Context(), "events")
	expect.OK(t, err)
	return metadata.Topics["events"].Partitions
}

// inSync covers Kafka's own topics too.
func (c *trio) inSync(t *testing.T) bool {
	topics, err := c.admin.ListTopicsWithInternal(t.Context())
	expect.OK(t, err)
	return !slices.ContainsFunc(topics.Sorted(), func(topic kadm.TopicDetail) bool {
		return slices.ContainsFunc(topic.Partitions.Sorted(), func(p kadm.PartitionDetail) bool { return len(p.ISR) < len(c.brokers) })
	})
}
