//go:build linux

package mirror

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

func (c *cluster) abortedAndGroups(t *testing.T) {
	ctx := deadline(t)
	dir := t.TempDir()
	_, err := c.admin.CreateTopic(ctx, 1, 1, nil, "payments")
	expect.OK(t, err)
	producer := connect(t, c.Addr, kgo.TransactionalID("payer"), kgo.DefaultProduceTopic("payments"))
	begin := func(key string) {
		expect.OK(t, producer.BeginTransaction())
		expect.OK(t, producer.ProduceSync(ctx, kgo.KeyStringRecord(key, "1"), kgo.KeyStringRecord(key, "2")).FirstErr())
	}
	pulls := func(want ...int64) {
		t.Helper()
		var offsets []int64
		child.Until(t, "Kafka has written the transaction's marker", func() bool {
			run(t, dir, c.pull+" --topic payments --once")
			offsets = nil
			for _, r := range stored(t, dir, "payments")[0] {
				offsets = append(offsets, r.offset)
			}
			return len(offsets) >= len(want)
		})
		if !slices.Equal(offsets, want) {
			t.Fatalf("pulled offsets %v, want %v", offsets, want)
		}
	}
	for _, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		begin(fmt.Sprint(commit))
		expect.OK(t, producer.EndTransaction(ctx, commit))
	}
	begin("open")
	var offsets kadm.Offsets
	offsets.AddOffset("payments", 0, 7, -1)
	expect.OK(t, c.admin.CommitAllOffsets(ctx, "billing", offsets))

	pulls(0, 1, 6, 7)
	with(t, dir, func(db *streambed.DB) {
		group, err := db.DescribeGroup("billing")
		expect.OK(t, err)
		if group.Partitions[0].Committed != 7 {
			t.Errorf("the group came as %+v", group)
		}
	})
	expect.OK(t, producer.EndTransaction(ctx, kgo.TryCommit))
	pulls(0, 1, 6, 7, 12, 13)
	compare(t, stored(t, dir, "payments"), served(t, c.Addr, "payments", kgo.ReadCommitted()), identical)
}

func (c *cluster) compactedSource(t *testing.T) {
	ctx := deadline(t)
	dir := t.TempDir()
	pull := c.pull + " --topic squeezed --once"
	producer := connect(t, c.Addr, kgo.DefaultProduceTopic("squeezed"))
	_, err := c.admin.CreateTopic(ctx, 1, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("1"), "min.cleanable.dirty.ratio": new("0"),
	}, "squeezed")
	expect.OK(t, err)
	at := time.Now().Add(-time.Hour)
	produce := func(keys ...string) {
		for _, key := range keys {
			at = at.Add(time.Second) // which starts a new segment
			expect.OK(t, producer.ProduceSync(ctx, &kgo.Record{Key: []byte(key), Value: []byte{}, Timestamp: at}).FirstErr())
		}
	}
	produce("a", "b")
	run(t, dir, pull)

	// Kafka removes the copy's last record, and some that were never pulled.
	produce("c", "b", "c", "b", "end")
	child.Until(t, "Kafka has compacted", func() bool { return served(t, c.Addr, "squeezed", kgo.ReadCommitted()).count() == 4 })
	run(t, dir, pull)
	got := stored(t, dir, "squeezed")
	got[0] = slices.DeleteFunc(got[0], func(r record) bool { return r.offset == 1 })
	compare(t, got, served(t, c.Addr, "squeezed", kgo.ReadCommitted()), identical)

	// A copy is not sent back to where it came from.
	refused(t, dir, c.push, "was pulled from that cluster")

	c.delete(t, "squeezed")
	_, err = c.admin.CreateTopic(ctx, 1, 1, map[string]*string{"cleanup.policy": new("")}, "squeezed")
	expect.OK(t, err)
	refused(t, dir, pull, "may have been recreated")
	with(t, dir, func(db *streambed.DB) { expect.OK(t, db.DeleteTopic(ctx, "squeezed")) })
	run(t, dir, pull)
	with(t, dir, func(db *streambed.DB) {
		info, err := db.DescribeTopic("squeezed")
		expect.OK(t, err)
		if info.Config.Compact || info.Config.RetainFor != streambed.Forever {
			t.Errorf("a topic with no cleanup policy came with %+v", info.Config)
		}
	})
}

func appendKeys(t *testing.T, dir, topic string, keys ...string) {
	t.Helper()
	with(t, dir, func(db *streambed.DB) {
		for _, key := range keys {
			write(t, db, topic, message{Key: []byte(key)})
		}
	})
}

// pushes wants the cluster's topic to be the same as the directory's after a push.
func (c *cluster) pushes(t *testing.T, dir, topic string) {
	t.Helper()
	run(t, dir, c.push+" --once")
	compare(t, served(t, c.Addr, topic, kgo.ReadCommitted()), stored(t, dir, topic), sameContent)
}

func (c *cluster) lacks(t *testing.T, topic string) bool {
	t.Helper()
	configs, err := c.admin.DescribeTopicConfigs(t.Context(), topic)
	expect.OK(t, err)
	return errors.Is(configs[0].Err, kerr.UnknownTopicOrPartition)
}

func (c *cluster) delete(t *testing.T, topic string) {
	t.Helper()
	_, err := c.admin.DeleteTopic(t.Context(), topic)
	expect.OK(t, err)
	child.Until(t, "the topic is gone", func() bool { return c.lacks(t, topic) })
}

// resetPush moves the push's group in a directory to a topic's start.
func resetPush(t *testing.T, dir, topic string) {
	t.Helper()
	resetPushTo(t, dir, topic, streambed.Earliest())
}

func resetPushTo(t *testing.T, dir, topic string, to streambed.Start) {
	t.Helper()
	with(t, dir, func(db *streambed.DB) {
		groups, err := db.Groups()
		expect.OK(t, err)
		if len(groups) != 1 || !strings.HasPrefix(groups[0].Name, "push-") {
			t.Fatalf("the groups are %+v", groups)
		}
		expect.OK(t, db.ResetGroup(t.Context(), groups[0].Name, topic, to))
	})
}

func (c *cluster) recreatedHere(t *testing.T) {
	dir := t.TempDir()
	appendKeys(t, dir, "recreated", "a", "b")
	c.pushes(t, dir, "recreated")
	before := stored(t, dir, "recreated")
	with(t, dir, func(db *streambed.DB) { expect.OK(t, db.DeleteTopic(t.Context(), "recreated")) })
	appendKeys(t, dir, "recreated", "c", "d", "e")

	refused(t, dir, c.push, "was recreated here")
	compare(t, served(t, c.Addr, "recreated", kgo.ReadCommitted()), before, sameContent)
	c.delete(t, "recreated")
	c.pushes(t, dir, "recreated")
}

func (c *cluster) restoredHere(t *testing.T) {
	dir := t.TempDir()
	backup := filepath.Join(t.TempDir(), "backup")
	appendKeys(t, dir, "restored", "a")
	c.pushes(t, dir, "restored")
	with(t, dir, func(db *streambed.DB) { expect.OK(t, db.Backup(t.Context(), backup)) })
	appendKeys(t, dir, "restored", "b", "erased")
	with(t, dir, func(db *streambed.DB) { expect.OK(t, raw("restored").Erase(t.Context(), db, []byte("erased"))) })
	c.pushes(t, dir, "restored")

	refused(t, backup, c.push, "ends at offset 1, but was pushed up to 3")
	appendKeys(t, backup, "restored", "x", "y", "z")
	refused(t, backup, c.push, "the record at offset 1 is another")
	c.delete(t, "restored")
	resetPush(t, backup, "restored")
	c.pushes(t, backup, "restored")
}

func (c *cluster) restoredAndCompactedHere(t *testing.T) {
	dir := t.TempDir()
	backup := filepath.Join(t.TempDir(), "backup")
	with(t, dir, func(db *streambed.DB) {
		expect.OK(t, db.CreateTopic(t.Context(), "rewound", streambed.TopicConfig{Compact: true}))
		write(t, db, "rewound", message{Key: []byte("a")})
		expect.OK(t, db.Backup(t.Context(), backup))
	})
	appendKeys(t, dir, "rewound", "b", "c")
	c.pushes(t, dir, "rewound")

	appendKeys(t, backup, "rewound", "skipped", "c", "c")
	with(t, backup, func(db *streambed.DB) { expect.OK(t, db.Compact(t.Context(), "rewound")) })
	refused(t, backup, c.push+" --once", "has lost records before offset 3")
}

func (c *cluster) deletedThere(t *testing.T) {
	dir := t.TempDir()
	appendKeys(t, dir, "deleted", "a", "b")
	push := start(t, dir, c.push)
	push.Await(t, "the lag is 0")
	c.delete(t, "deleted")
	push.Await(t, "deleted in the cluster")
	if push.Wait(t) != 1 || !c.lacks(t, "deleted") {
		t.Fatal("the push is to fail, and to leave the topic deleted")
	}

	// Nor does it go on in the middle of a new topic that others write to.
	_, err := c.admin.CreateTopic(t.Context(), 1, 1, nil, "deleted")
	expect.OK(t, err)
	expect.OK(t, connect(t, c.Addr).ProduceSync(deadline(t), &kgo.Record{Topic: "deleted"}).FirstErr())
	appendKeys(t, dir, "deleted", "c")
	refused(t, dir, c.push, "deleted in the cluster")

	c.delete(t, "deleted")
	resetPush(t, dir, "deleted")
	c.pushes(t, dir, "deleted")
}

func (c *cluster) progressLost(t *testing.T) {
	dir := t.TempDir()
	appendKeys(t, dir, "lost", "a")
	c.pushes(t, dir, "lost")
	group, earlier := c.progress(t, "lost")
	appendKeys(t, dir, "lost", "b")
	c.pushes(t, dir, "lost")

	// Offsets that went back are a sign that the cluster has lost records.
	expect.OK(t, c.admin.CommitAllOffsets(t.Context(), group, earlier.Offsets()))
	refused(t, dir, c.push, "the cluster has lost")

	// Offsets that are gone have only expired.
	_, err := c.admin.DeleteGroup(t.Context(), group)
	expect.OK(t, err)
	appendKeys(t, dir, "lost", "c")
	c.pushes(t, dir, "lost")
}
