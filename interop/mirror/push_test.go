//go:build linux

package mirror

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/kafka"
)

// lostAnswers has the broker do each step of a transaction without the push learning of it.
func (c *cluster) lostAnswers(t *testing.T) {
	dir := t.TempDir()
	for _, key := range transactionSteps {
		appendKeys(t, dir, "unanswered", key.Name())
		cut := make(chan struct{})
		c.relay.set(trap{key: key, arrives: true, cuts: true, spring: func() { close(cut) }})
		c.pushes(t, dir, "unanswered")
		await(t, cut, "the connection is cut")
	}
}

// twoPushers has a database and its backup push at once, so that one fences the other.
func (c *cluster) twoPushers(t *testing.T) {
	dir := t.TempDir()
	backup := filepath.Join(t.TempDir(), "backup")
	appendKeys(t, dir, "twice", "a")
	c.pushes(t, dir, "twice")
	appendKeys(t, dir, "twice", "b", "c")
	with(t, dir, func(db *streambed.DB) { expect.OK(t, db.Backup(t.Context(), backup)) })

	// The first stands still before its commit, while the second does all.
	started := make(chan *child.Process, 1)
	stopped := make(chan struct{})
	c.relay.set(trap{key: kmsg.TxnOffsetCommit, arrives: true, spring: func() {
		(<-started).Signal(syscall.SIGSTOP)
		close(stopped)
	}})
	first := start(t, dir, c.push+" --once")
	started <- first
	await(t, stopped, "the push stores its progress")
	c.pushes(t, backup, "twice")
	first.Signal(syscall.SIGCONT)
	if first.Wait(t) != 0 {
		t.Fatal("a push that was fenced is to find its work done")
	}
	compare(t, served(t, c.Addr, "twice", kgo.ReadCommitted()), stored(t, dir, "twice"), sameContent)

	appendKeys(t, dir, "twice", "d")
	appendKeys(t, backup, "twice", "other")
	c.pushes(t, dir, "twice")
	refused(t, backup, c.push, "the record at offset 3 is another")
}

// afterFailover has a standby that cannot know how far its leader had pushed.
func (c *cluster) afterFailover(t *testing.T) {
	leaderDir := t.TempDir()
	standby := t.TempDir()
	appendKeys(t, leaderDir, "handed", "a", "b")
	c.pushes(t, leaderDir, "handed")
	leader, addr := serve(t, leaderDir)
	run(t, standby, "mirror pull --once --from "+addr)
	leader.Kill()
	run(t, standby, "mirror promote --yes")
	appendKeys(t, standby, "handed", "c")

	refused(t, standby, c.push, "may have been pushed past offset 2")
	resetPushTo(t, standby, "handed", streambed.AtOffset(2))
	c.pushes(t, standby, "handed")
}

func (c *cluster) unfitRecords(t *testing.T) {
	ctx := deadline(t)
	dir := t.TempDir()
	large := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	_, err := c.admin.CreateTopic(ctx, 1, 1, map[string]*string{"max.message.bytes": new("2000")}, "unfit")
	expect.OK(t, err)
	with(t, dir, func(db *streambed.DB) {
		write(t, db, "unfit", message{Key: []byte("a")}, message{Key: []byte("late"), Time: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
			message{Key: []byte("b")}, message{Key: []byte("large"), Value: large})
	})
	want := stored(t, dir, "unfit")[0]

	refused(t, dir, c.push, "offset 1 is of the year 9999")
	resetPushTo(t, dir, "unfit", streambed.AtOffset(2))
	refused(t, dir, c.push, "raise the topic's max.message.bytes")
	c.wantNoOpenTransaction(t, "unfit")

	with(t, dir, func(db *streambed.DB) { expect.OK(t, raw("unfit").Erase(ctx, db, []byte("large"))) })
	run(t, dir, c.push+" --once")
	compare(t, served(t, c.Addr, "unfit", kgo.ReadCommitted()), records{0: {want[0], want[2]}}, sameContent)
}

func (c *cluster) wantNoOpenTransaction(t *testing.T, topic string) {
	t.Helper()
	all, err := c.admin.ListTransactions(t.Context(), nil, []string{"Ongoing"})
	expect.OK(t, err)
	if len(all) > 0 {
		t.Fatalf("the push of %s left open %v", topic, all.TransactionalIDs())
	}
}

// liveChanges pushes from a database that is in use.
func (c *cluster) liveChanges(t *testing.T) {
	dir := t.TempDir()
	to := kafka.Cluster{Brokers: []string{c.relay.Addr().String()}}
	with(t, dir, func(db *streambed.DB) {
		ctx, stop := context.WithCancel(deadline(t))
		defer stop()
		statuses := make(chan kafka.MirrorStatus, 1000)
		outcome := make(chan error, 1)
		go func() {
			outcome <- kafka.Push(ctx, db, to, &kafka.MirrorOptions{OnStatus: func(s kafka.MirrorStatus) { statuses <- s }})
		}()
		caughtUp := func(topics int) {
			t.Helper()
			for {
				select {
				case s := <-statuses:
					if s.Err == nil && len(s.Lag) == topics && s.Lag["live"] == 0 {
						return
					}
				case err := <-outcome:
					t.Fatal(err)
				}
			}
		}
		caughtUp(0)
		write(t, db, "live", message{Key: []byte("a")})
		write(t, db, "brief", message{Key: []byte("a")})
		caughtUp(2)
		if err := kafka.Push(ctx, db, to, nil); !errors.Is(err, streambed.ErrInUse) {
			t.Errorf("a second push got %v", err)
		}
		expect.OK(t, db.DeleteTopic(ctx, "brief"))
		caughtUp(1)

		// It is stopped in the middle of a transaction.
		c.relay.set(trap{key: kmsg.Produce, arrives: true, spring: stop})
		write(t, db, "live", message{Key: []byte("b")})
		if err := <-outcome; !errors.Is(err, context.Canceled) {
			t.Fatalf("the push ended with %v", err)
		}
	})
	c.wantNoOpenTransaction(t, "live")
	compare(t, served(t, c.Addr, "live", kgo.ReadCommitted()), stored(t, dir, "live"), sameContent)
}

// holdsCompaction has a stopped push of all topics hold one that is created later.
func (c *cluster) holdsCompaction(t *testing.T) {
	ctx := deadline(t)
	dir := t.TempDir()
	key := []byte("ada")
	writeAndCompact := func(db *streambed.DB) {
		write(t, db, "held", message{Key: key, Value: []byte("user")}, message{Key: key, Value: []byte("admin")}, message{Key: key, Tombstone: true})
		expect.OK(t, db.Compact(ctx, "held"))
	}
	appendKeys(t, dir, "earlier", "a")
	c.pushes(t, dir, "earlier")
	with(t, dir, func(db *streambed.DB) {
		expect.OK(t, db.CreateTopic(ctx, "held", streambed.TopicConfig{Compact: true, RetainTombstonesFor: time.Nanosecond}))
		writeAndCompact(db)
	})
	_, err := c.admin.CreateTopic(ctx, 1, 1, nil, "held") // which Kafka then does not compact
	expect.OK(t, err)
	c.pushes(t, dir, "held")
	if pushed := served(t, c.Addr, "held", kgo.ReadCommitted()).count(); pushed != 3 {
		t.Fatalf("%d of 3 records were pushed", pushed)
	}

	var group string
	with(t, dir, func(db *streambed.DB) {
		stats, err := db.Stats()
		expect.OK(t, err)
		group = stats.Holders[0].Name
		expect.OK(t, db.DeleteGroup(ctx, group))
		writeAndCompact(db)
	})
	refused(t, dir, c.push, "compaction removed tombstones from offset 3 on")
	with(t, dir, func(db *streambed.DB) { expect.OK(t, db.ResetGroup(ctx, group, "held", streambed.AtOffset(3))) })
	run(t, dir, c.push+" --once")
}
