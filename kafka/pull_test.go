package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/streambedtest"
)

func at(addr string) kafka.Cluster { return kafka.Cluster{Brokers: []string{addr}} }

func pullOnce(t *testing.T, into *streambed.DB, addr string) error {
	return kafka.Pull(deadline(t), into, at(addr), &kafka.MirrorOptions{Once: true})
}

// contents lists all about a database's topics and groups that a mirror must keep.
func contents(t *testing.T, db *streambed.DB) string {
	t.Helper()
	var text strings.Builder
	topics, err := db.Topics()
	expect.OK(t, err)
	for _, info := range topics {
		fmt.Fprintln(&text, info.Name, info.Config, info.KeyCodec, info.ValueCodec)
		raw := streambed.Topic[[]byte, []byte]{Name: info.Name}
		for p, bounds := range info.Partitions {
			fmt.Fprintln(&text, p, bounds.Start, bounds.End)
			for r, err := range raw.Scan(t.Context(), db, streambed.Position{Partition: p, Offset: bounds.Start}) {
				expect.OK(t, err)
				fmt.Fprintf(&text, "%d %v %v %q %q %#v %d\n", r.Offset, r.NoKey, r.Tombstone, r.Key, r.Value, r.Headers, r.Time.UnixMilli())
			}
		}
	}
	groups, err := db.Groups()
	expect.OK(t, err)
	fmt.Fprintln(&text, groups)
	return text.String()
}

func TestAStandbyIsTheSameAndTakesOver(t *testing.T) {
	addr, leader := kafkatest.Start(t)
	ctx := deadline(t)
	expect.OK(t, errors.Join(
		leader.CreateTopic(ctx, "keys", streambed.TopicConfig{Partitions: 3, IndexKeys: true, Compact: true, Compression: streambed.Zstd}),
		leader.CreateTopic(ctx, "t", streambed.TopicConfig{ArrivalTime: true, RetainFor: time.Hour}),
	))
	write(t, leader, "keys", "a=1", "b=1", "a=2", "c=1", "gone=1")
	write(t, leader, "t", "a=trimmed", "b=kept", "gone=1", "c=read", "gone=2")
	expect.OK(t, leader.Update(ctx, func(tx *streambed.Tx) error {
		headers := []streambed.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}}
		_, err := textTopic("forms").Write(tx, streambed.Message[string, string]{NoKey: true, Headers: headers, Time: time.UnixMilli(5)})
		_, other := textTopic("forms").Write(tx, streambed.Message[string, string]{Tombstone: true})
		return errors.Join(err, other)
	}))
	expect.OK(t, errors.Join(leader.Compact(ctx, "keys"), textTopic("keys").Erase(ctx, leader, "gone"), textTopic("t").Erase(ctx, leader, "gone"),
		leader.Trim(ctx, "t", streambed.Position{Offset: 1}), leader.ResetGroup(ctx, "g", "t", streambed.AtOffset(3))))

	standby := streambedtest.Open(t)
	expect.OK(t, standby.CreateTopic(ctx, "keys", streambed.TopicConfig{})) // as a program that starts there would
	for range 2 {
		expect.OK(t, pullOnce(t, standby, addr))
		expect.Equal(t, contents(t, standby), contents(t, leader))
	}
	expect.OK(t, standby.Verify(ctx))
	expect.Error(t, standby.Update(ctx, func(tx *streambed.Tx) error { return textTopic("t").Append(tx, "k", "v") }), streambed.ErrReadOnly)
	wantCode(t, dial(t, kafkatest.Serve(t, standby, nil)).produce("t", newBatch(nil, "v")).ErrorCode, kerr.PolicyViolation)

	expect.Error(t, kafka.Promote(ctx, standby, "missing"), streambed.ErrNotFound)
	expect.OK(t, kafka.Promote(ctx, standby))
	write(t, standby, "t", "d=new")
	latest, _, err := textTopic("keys").Latest(ctx, standby, "a")
	expect.OK(t, err)
	expect.Equal(t, latest.Value, "2")
	expect.Error(t, pullOnce(t, standby, addr), streambed.ErrConflict)
}

func TestPullingIsExactlyOnceThroughPowerCuts(t *testing.T) {
	addr, leader := kafkatest.Start(t)
	expect.OK(t, leader.CreateTopic(t.Context(), "t", streambed.TopicConfig{Partitions: 4}))
	disk := disktest.New()
	random := rand.New(rand.NewPCG(1, 2))
	for round := range uint64(20) {
		write(t, leader, "t", fmt.Sprint(round, "=a"), fmt.Sprint(round+100, "=b"))
		running := disk
		standby := testdb.On(t, disk)
		left := make(chan *disktest.Disk, 1)
		var operations atomic.Int64
		cutAt := 1 + random.Int64N(4)
		stop := running.Before(func(disktest.Op, string) error {
			if operations.Add(1) == cutAt {
				left <- running.Crash(round, 50)
			}
			return nil
		})
		expect.OK(t, pullOnce(t, standby, addr))
		expect.OK(t, standby.Close())
		stop()
		disk = <-left
	}
	standby := testdb.On(t, disk)
	expect.OK(t, pullOnce(t, standby, addr))
	expect.Equal(t, contents(t, standby), contents(t, leader))
}

func TestASourceThatIsNoLongerTheSame(t *testing.T) {
	for name, c := range map[string]struct {
		change func(t *testing.T, leader, backup *streambed.DB) (source *streambed.DB)
		want   error
		says   string
	}{
		"recreated": {func(t *testing.T, leader, _ *streambed.DB) *streambed.DB {
			expect.OK(t, leader.DeleteTopic(t.Context(), "t"))
			write(t, leader, "t", "a=1", "b=2", "c=3")
			return leader
		}, streambed.ErrConflict, "recreated"},
		"restored": {func(_ *testing.T, _, backup *streambed.DB) *streambed.DB { return backup }, streambed.ErrConflict, "ends at offset 1"},
		"restored and written": {func(t *testing.T, _, backup *streambed.DB) *streambed.DB {
			write(t, backup, "t", "b=other", "c=3")
			return backup
		}, streambed.ErrConflict, "offset 1 is another"},
		"trimmed": {func(t *testing.T, leader, _ *streambed.DB) *streambed.DB {
			write(t, leader, "t", "c=3", "d=4")
			expect.OK(t, leader.Trim(t.Context(), "t", streambed.Position{Offset: 3}))
			return leader
		}, streambed.ErrTrimmed, "offsets 2 to 2"},
	} {
		t.Run(name, func(t *testing.T) {
			disk := disktest.New()
			leader := testdb.On(t, disk)
			standby := streambedtest.Open(t)
			addr := kafkatest.Serve(t, leader, nil)
			write(t, leader, "t", "a=1")
			backup := testdb.On(t, disk.Crash(1, 100))
			write(t, leader, "t", "b=2")
			expect.OK(t, pullOnce(t, standby, addr))

			err := pullOnce(t, standby, kafkatest.Serve(t, c.change(t, leader, backup), nil))
			expect.Error(t, err, c.want)
			if !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v", err)
			}
			expect.Equal(t, stored(t, standby, "t"), "0:1 1:2")
		})
	}
}

func TestPullOutlastsAnOutageAndFindsNewTopics(t *testing.T) {
	leader := streambedtest.Open(t)
	standby := streambedtest.Open(t)
	write(t, leader, "t", "a=1")
	ctx := deadline(t)
	serve := func(addr string) (_ string, stop func()) {
		listener, err := net.Listen("tcp", addr)
		expect.OK(t, err)
		serving, cancel := context.WithCancel(ctx)
		outcome := make(chan error)
		go func() { outcome <- kafka.Serve(serving, leader, listener, nil) }()
		return listener.Addr().String(), func() { cancel(); expect.OK(t, <-outcome) }
	}
	addr, stop := serve("127.0.0.1:0")
	statuses := make(chan kafka.MirrorStatus, 1000)
	outcome := make(chan error, 1)
	go func() {
		outcome <- kafka.Pull(ctx, standby, at(addr), &kafka.MirrorOptions{OnStatus: func(s kafka.MirrorStatus) { statuses <- s }})
	}()
	await := func(want func(kafka.MirrorStatus) bool) {
		for {
			select {
			case s := <-statuses:
				if want(s) {
					return
				}
			case err := <-outcome:
				t.Fatal(err)
			}
		}
	}
	await(func(s kafka.MirrorStatus) bool { return fmt.Sprint(s) == "{map[t:0] <nil>}" })
	stop()
	await(func(s kafka.MirrorStatus) bool { return s.Err != nil })
	write(t, leader, "t", "b=2")
	_, stop = serve(addr)
	defer stop()
	await(func(s kafka.MirrorStatus) bool { return s.Err == nil })
	write(t, leader, "u", "c=3")
	await(func(s kafka.MirrorStatus) bool { return fmt.Sprint(s) == "{map[t:0 u:0] <nil>}" })
	expect.Equal(t, contents(t, standby), contents(t, leader))

	expect.OK(t, standby.Close())
	expect.Error(t, <-outcome, streambed.ErrClosed)
}

func TestACopyWithMorePartitionsThanItsSource(t *testing.T) {
	disk := disktest.New()
	leader := testdb.On(t, disk)
	standby := streambedtest.Open(t)
	addr := kafkatest.Serve(t, leader, nil)
	write(t, leader, "t", "a=1")
	backup := testdb.On(t, disk.Crash(1, 100))
	expect.OK(t, pullOnce(t, standby, addr))
	expect.Error(t, standby.AddPartitions(t.Context(), "t", 2), streambed.ErrReadOnly)
	expect.OK(t, leader.AddPartitions(t.Context(), "t", 2))
	expect.OK(t, pullOnce(t, standby, addr))
	expect.Equal(t, contents(t, standby), contents(t, leader))

	err := pullOnce(t, standby, kafkatest.Serve(t, backup, nil))
	expect.Error(t, err, streambed.ErrConflict)
	if !strings.Contains(err.Error(), "more partitions") {
		t.Errorf("got %v", err)
	}
}

func TestPullKeepsTimesOfAnyYear(t *testing.T) {
	addr, leader := kafkatest.Start(t)
	expect.OK(t, leader.Update(t.Context(), func(tx *streambed.Tx) (err error) {
		for _, year := range []int{1, 1677, 1969, 2262, 9999} {
			_, failure := textTopic("t").Write(tx, streambed.Message[string, string]{Time: time.Date(year, 6, 1, 0, 0, 0, 7e6, time.UTC)})
			err = errors.Join(err, failure)
		}
		return err
	}))
	standby := streambedtest.Open(t)
	for range 2 {
		expect.OK(t, pullOnce(t, standby, addr))
		expect.Equal(t, contents(t, standby), contents(t, leader))
	}
}

func TestAPromotedStandbyStaysWritable(t *testing.T) {
	addr, leader := kafkatest.Start(t)
	standby := streambedtest.Open(t)
	ctx := deadline(t)
	expect.OK(t, leader.CreateTopic(ctx, "empty", streambed.TopicConfig{}))
	write(t, leader, "full", "a=1")
	expect.OK(t, pullOnce(t, standby, addr))

	// A pull that is waiting for the leader ends.
	down, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(t, err)
	defer down.Close()
	go func() {
		for conn, err := down.Accept(); err == nil; conn, err = down.Accept() {
			_ = conn.Close()
		}
	}()
	promote := func(kafka.MirrorStatus) { expect.OK(t, kafka.Promote(ctx, standby)) }
	expect.Error(t, kafka.Pull(ctx, standby, at(down.Addr().String()), &kafka.MirrorOptions{OnStatus: promote}), streambed.ErrConflict)

	// One that is started by mistake changes nothing.
	write(t, leader, "added", "b=2")
	expect.Error(t, pullOnce(t, standby, addr), streambed.ErrConflict)
	write(t, standby, "empty", "c=3")
	write(t, standby, "added", "d=4")
}

func TestACopyThatIsDeletedIsPulledAfresh(t *testing.T) {
	addr, leader := kafkatest.Start(t)
	write(t, leader, "t", "a=1")
	standby := streambedtest.Open(t)
	ctx, cancel := context.WithCancel(deadline(t))
	defer cancel()
	deleted := false
	err := kafka.Pull(ctx, standby, at(addr), &kafka.MirrorOptions{OnStatus: func(s kafka.MirrorStatus) {
		if !deleted {
			deleted = standby.DeleteTopic(ctx, "t") == nil
			if err := leader.Update(ctx, func(tx *streambed.Tx) error { return textTopic("t").Append(tx, "b", "2") }); err != nil {
				t.Error(err)
			}
		} else if s.Lag["t"] == 0 {
			cancel()
		}
	}})
	expect.Error(t, err, context.Canceled)
	expect.Equal(t, stored(t, standby, "t"), "0:1 1:2")
}

func TestMirrorsThatCannotWork(t *testing.T) {
	_, leader := kafkatest.Start(t)
	write(t, leader, "t", "a=1")
	serverTLS, clientTLS := certificates()
	addr := kafkatest.Serve(t, leader, &kafka.Options{TLS: serverTLS, Users: map[string]string{"ada": "secret"}})
	standby := streambedtest.Open(t)
	once := &kafka.MirrorOptions{Once: true}
	good := kafka.Cluster{Brokers: []string{addr}, TLS: clientTLS, User: "ada", Password: "secret"}
	wrong := good
	wrong.Password = "guess"

	expect.Error(t, kafka.Pull(deadline(t), standby, wrong, nil), kerr.SaslAuthenticationFailed)
	expect.Error(t, kafka.Pull(deadline(t), standby, kafka.Cluster{}, nil), streambed.ErrInvalid)
	for _, bad := range []string{"", "127.0.0.1", "127.0.0.1:99999", "http://" + addr} {
		expect.Error(t, kafka.Pull(deadline(t), standby, at(bad), nil), streambed.ErrInvalid)
	}
	expect.Error(t, kafka.Pull(deadline(t), leader, good, nil), streambed.ErrConflict)
	expect.OK(t, kafka.Pull(deadline(t), standby, good, once))
	expect.Error(t, kafka.Push(deadline(t), standby, good, nil), streambed.ErrConflict)
}
