package kafka_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka/internal/mirror"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/streambedtest"
)

func mirrorThrough(network *kafkatest.Network, db *streambed.DB) *mirror.Mirror {
	return &mirror.Mirror{
		DB:     access.Engine(db),
		Client: []kgo.Opt{kgo.SeedBrokers(network.Addr()), kgo.Dialer(network.DialContext)},
		Report: func(map[string]int64, error) {},
	}
}

func mirrorOnce(t *testing.T, network *kafkatest.Network, db *streambed.DB, session mirror.Session) error {
	m := mirrorThrough(network, db)
	m.Once = true
	return m.Run(deadline(t), session)
}

// keepMirroring runs a mirror until the test ends. settle returns once that has had time for all
// that it can do, and returns its lag.
func keepMirroring(t *testing.T, m *mirror.Mirror, session mirror.Session) (settle func() string) {
	ctx, stop := context.WithCancel(context.Background())
	reports := make(chan string, 100)
	m.Report = func(lag map[string]int64, err error) { reports <- fmt.Sprint(lag, err) }
	outcome := make(chan error, 1)
	go func() { outcome <- m.Run(ctx, session) }()
	t.Cleanup(func() {
		stop()
		expect.Error(t, <-outcome, context.Canceled)
	})
	return func() (report string) {
		for range 3 {
			select {
			case report = <-reports:
			case <-time.After(time.Minute):
				t.Fatal("the mirror reports no more")
			}
		}
		return report
	}
}

func TestPullCopiesOnlyCommittedRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, source := kafkatest.StartInMemory(t)
		copied := streambedtest.Open(t)
		createTopics(t, source, "a")
		p := newTransactor(t, network, "p", true)
		settle := keepMirroring(t, mirrorThrough(network, copied), mirror.Pull)
		want := func(records string) {
			t.Helper()
			expect.Equal(t, settle(), "map[a:0] <nil>")
			expect.Equal(t, stored(t, copied, "a"), records)
			fresh := streambedtest.Open(t)
			for range 2 {
				expect.OK(t, mirrorOnce(t, network, fresh, mirror.Pull))
				expect.Equal(t, stored(t, fresh, "a"), records)
			}
		}
		p.write("a", "aborted")
		write(t, source, "a", "k=plain")
		p.write("a", "aborted")
		want("")
		p.abort()
		want("1:plain")
		p.write("a", "committed")
		want("1:plain")
		p.commit()
		want("1:plain 3:committed")
		expect.OK(t, copied.Verify(t.Context()))
	})
}

func TestPullMissesNothingIfOnlyAbortedOffsetsWereTrimmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, source := kafkatest.StartInMemory(t)
		copied := streambedtest.Open(t)
		write(t, source, "a", "k=first")
		expect.OK(t, mirrorOnce(t, network, copied, mirror.Pull))
		p := newTransactor(t, network, "p", true)
		p.write("a", "aborted", "aborted")
		p.abort()
		write(t, source, "a", "k=last")
		expect.OK(t, source.Trim(t.Context(), "a", streambed.Position{Offset: 3}))
		expect.OK(t, mirrorOnce(t, network, copied, mirror.Pull))
		expect.Equal(t, stored(t, copied, "a"), "0:first 3:last")

		p.write("a", "aborted")
		p.abort()
		expect.OK(t, source.Trim(t.Context(), "a", streambed.Position{Offset: 5}))
		expect.OK(t, mirrorOnce(t, network, copied, mirror.Pull))
		write(t, source, "a", "k=missed")
		expect.OK(t, source.Trim(t.Context(), "a", streambed.Position{Offset: 6}))
		expect.Error(t, mirrorOnce(t, network, copied, mirror.Pull), streambed.ErrTrimmed)
	})
}

func TestPushSendsOnlyCommittedRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, source := kafkatest.StartInMemory(t)
		to, target := kafkatest.StartInMemory(t)
		createTopics(t, source, "a", "b")
		p := newTransactor(t, network, "p", true)
		settle := keepMirroring(t, mirrorThrough(to, source), mirror.Push)
		want := func(lag, records string) {
			t.Helper()
			expect.Equal(t, settle(), lag+" <nil>")
			expect.Equal(t, settled(t, target, "a", "b"), records)
		}
		p.write("a", "aborted")
		write(t, source, "b", "k=plain")
		want("map[a:1 b:1]", "")
		p.abort()
		want("map[a:0 b:0]", "b/0:plain")
		p.write("a", "committed")
		want("map[a:1 b:0]", "b/0:plain")
		p.commit()
		want("map[a:0 b:0]", "b/0:plain a/0:committed")
	})
}

func TestPushIntoAStreambed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		to, target := kafkatest.StartInMemory(t)
		disk := disktest.New()
		source := testdb.On(t, disk)
		expect.OK(t, source.CreateTopic(ctx, "t", streambed.TopicConfig{Compact: true}))
		write(t, source, "t", "a=1", "a=2", "a=3") // so that the offsets here are past the target's end
		expect.OK(t, source.Compact(ctx, "t"))
		behind := testdb.On(t, disk.Crash(1, 100))
		restored := testdb.On(t, disk.Crash(1, 100))
		expect.OK(t, mirrorOnce(t, to, source, mirror.Push))

		// One that has no progress of its own goes by the target's.
		expect.OK(t, mirrorOnce(t, to, behind, mirror.Push))
		write(t, source, "t", "b=4", "c=5")
		expect.OK(t, mirrorOnce(t, to, source, mirror.Push))
		expect.Equal(t, stored(t, target, "t"), "0:3 1:4 2:5")

		write(t, restored, "t", "skipped=4", "c=other", "c=6")
		expect.OK(t, restored.Compact(ctx, "t"))
		expect.Error(t, mirrorOnce(t, to, restored, mirror.Push), streambed.ErrConflict)
		expect.Error(t, mirrorOnce(t, to, target, mirror.Push), streambed.ErrConflict)
		expect.OK(t, target.CreateTopic(ctx, "u", streambed.TopicConfig{IndexKeys: true}))
		write(t, source, "u", "a=1")
		expect.ErrorText(t, mirrorOnce(t, to, source, mirror.Push), "has IndexKeys in the cluster")
		expect.Equal(t, stored(t, target, "t"), "0:3 1:4 2:5")
	})
}
