package kafka_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka/internal/mirror"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestPullNoticesARestoreThatCompactionHides(t *testing.T) {
	disk := disktest.New()
	source := testdb.On(t, disk)
	addr := kafkatest.Serve(t, source, nil)
	expect.OK(t, source.CreateTopic(t.Context(), "t", streambed.TopicConfig{Compact: true}))
	write(t, source, "t", "a=1")
	early := streambedtest.Open(t)
	expect.OK(t, pullOnce(t, early, addr))
	restored := testdb.On(t, disk.Crash(1, 100))
	write(t, source, "t", "b=lost", "c=lost")
	copyDisk := disktest.New()
	expect.OK(t, pullOnce(t, testdb.On(t, copyDisk), addr))

	write(t, restored, "t", "d=2", "c=3", "a=4", "c=5")
	expect.OK(t, restored.Compact(t.Context(), "t"))
	addr = kafkatest.Serve(t, restored, nil)
	late := testdb.On(t, copyDisk.Crash(0, 0))
	for range 2 {
		expect.Error(t, pullOnce(t, late, addr), streambed.ErrConflict)
	}
	expect.Equal(t, stored(t, late, "t"), "0:1 1:lost 2:lost")

	// The backup has all that this copy has.
	expect.OK(t, pullOnce(t, early, addr))
	expect.Equal(t, stored(t, early, "t"), "0:1 1:2 3:4 4:5")
}

// count runs an application until it has caught up, and returns how often it has seen the key a.
func count(t *testing.T, db *streambed.DB, opts ...streams.Option) (int64, error) {
	t.Helper()
	topology := streams.New("counter")
	counts := streams.From(topology, textTopic("t")).GroupByKey().Count("counts", opts...)
	app, err := streams.Start(t.Context(), db, topology, nil)
	if err != nil {
		return 0, err
	}
	defer func() { expect.OK(t, app.Close()) }()
	expect.OK(t, app.CatchUp(deadline(t)))
	n, _, err := counts.Get(app, "a")
	return n, err
}

func TestPullLeavesApplicationsAlone(t *testing.T) {
	wantCount := func(db *streambed.DB, want int64, opts ...streams.Option) {
		t.Helper()
		n, err := count(t, db, opts...)
		expect.OK(t, err)
		expect.Equal(t, n, want)
	}
	addr, source := kafkatest.Start(t)
	copied := streambedtest.Open(t)
	write(t, source, "t", "a=1", "a=2")
	expect.OK(t, pullOnce(t, copied, addr))
	wantCount(copied, 2)
	write(t, source, "t", "a=3", "a=4")
	for _, offset := range []int64{0, 4} {
		expect.OK(t, source.ResetGroup(t.Context(), "counter", "t", streambed.AtOffset(offset)))
		expect.OK(t, pullOnce(t, copied, addr))
		wantCount(copied, 4)
	}

	// An application of the source's does not come without its state.
	expect.OK(t, source.DeleteGroup(t.Context(), "counter"))
	wantCount(source, 4, streams.Changelog())
	copied = streambedtest.Open(t)
	expect.OK(t, pullOnce(t, copied, addr))
	_, err := copied.DescribeGroup("counter")
	expect.Error(t, err, streambed.ErrNotFound)
	_, err = count(t, copied, streams.Changelog())
	expect.ErrorText(t, err, "counter-counts-changelog")
	expect.OK(t, copied.DeleteTopic(t.Context(), "counter-counts-changelog"))
	wantCount(copied, 4, streams.Changelog())
}

func TestPullLeavesWorkGroupsAndPushesAlone(t *testing.T) {
	addr, source := kafkatest.Start(t)
	copied := streambedtest.Open(t)
	write(t, source, "t", "a=1", "a=2")
	expect.OK(t, pullOnce(t, copied, addr))
	groups := access.Engine(copied).Groups()
	topic, err := access.Engine(copied).Log().Topic("t")
	expect.OK(t, err)
	for name, kind := range map[string]string{"jobs": group.Work, "push-c": group.Push} {
		expect.OK(t, groups.SetHolding(t.Context(), name, group.Holding{Kind: kind, Topics: []string{"t"}}))
		expect.OK(t, source.ResetGroup(t.Context(), name, "t", streambed.AtOffset(2)))
		expect.OK(t, pullOnce(t, copied, addr))
		expect.Equal(t, len(groups.Offsets(name, topic)), 0)
	}
}

func TestACopyKeepsAtLeastWhatItsSourceKeeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := streambedtest.Open(t)
		copied := streambedtest.Open(t)
		l := newLink().serve(t, source)
		ctx, stop := context.WithCancel(deadline(t))
		defer stop()
		expect.OK(t, source.CreateTopic(ctx, "t", streambed.TopicConfig{Compact: true, RetainFor: time.Hour, RetainBytes: 1000, MaxCompactionLag: time.Minute}))
		m := mirrorOver(copied, func() *link { return l })
		reports := make(chan error, 100)
		m.Report = func(_ map[string]int64, err error) { reports <- err }
		outcome := make(chan error, 1)
		go func() { outcome <- m.Run(ctx, mirror.Pull) }()
		expect.OK(t, <-reports)
		configure := func(edit func(*streambed.TopicConfig)) streambed.TopicConfig {
			expect.OK(t, source.ConfigureTopic(ctx, "t", edit))
			expect.OK(t, <-reports)
			info, err := copied.DescribeTopic("t")
			expect.OK(t, err)
			return info.Config
		}

		expect.OK(t, copied.ConfigureTopic(ctx, "t", func(c *streambed.TopicConfig) { c.RetainBytes = 500 }))
		lifted := configure(func(c *streambed.TopicConfig) {
			c.Compact, c.RetainFor, c.RetainBytes = false, streambed.Forever, 2000
			c.MinCompactionLag, c.MaxCompactionLag = time.Hour, streambed.Forever
		})
		expect.Equal(t, lifted.MinCompactionLag, time.Hour)
		expect.Equal(t, lifted.MaxCompactionLag, time.Hour) // which cannot be less
		expect.Equal(t, lifted.RetainFor, streambed.Forever)
		expect.Equal(t, lifted.Compact, false)
		expect.Equal(t, lifted.RetainBytes, 500)
		expect.Equal(t, configure(func(c *streambed.TopicConfig) { c.Compact, c.RetainFor = true, time.Minute }), lifted)
		stop()
		expect.Error(t, <-outcome, context.Canceled)
	})
}
