package topiclog

import (
	"context"
	"log/slog"
	"testing"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/log"
)

func TestThinlySpreadBodiesAreReclaimedOnlyOnRequest(t *testing.T) {
	const partitions, commits = 32, 4
	s, err := store.Open("/db", store.Options{
		FS: disktest.New(), MemtableBytes: 1 << 20, Bulk: keyspace.Bulk, Clock: &clock.System{}, Logger: slog.New(slog.DiscardHandler),
	})
	expect.OK(t, err)
	defer func() { expect.OK(t, s.Close()) }()
	s.StartIngests()
	l, err := Open(s)
	expect.OK(t, err)
	topic := declare(t, l, "t", log.Config{Partitions: partitions, Compression: log.Uncompressed})
	for range commits {
		a := topic.NewAppend()
		for p := range partitions {
			a.Add(p, &log.Entry{Value: make([]byte, 4<<10)})
		}
		a.Seal()
		expect.OK(t, s.Commit(t.Context(), a))
	}
	isLeft := func(from, to int, reclaim func(context.Context) error) bool {
		for p := from; p < to; p++ {
			_, err := topic.Trim(t.Context(), p, commits, nil)
			expect.OK(t, err)
		}
		expect.OK(t, reclaim(t.Context()))
		return topic.garbage.bodies.bytes > 0
	}
	expect.Equal(t, isLeft(0, 1, topic.ReclaimWhatPays), true, "one partition is left")
	expect.Equal(t, isLeft(1, 2, topic.Reclaim), false, "two are left after a request")
	expect.Equal(t, isLeft(2, partitions/2, topic.ReclaimWhatPays), false, "half of them are left")
}
