//go:build linux

package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

func serve(t *testing.T, dir string) (_ *child.Process, addr string) {
	t.Helper()
	p := start(t, dir, "serve --kafka 127.0.0.1:0")
	p.Await(t, "Serving Kafka clients at ")
	return p, p.Await(t, "\n")
}

func member(t *testing.T, addr string) *kgo.Client {
	return connect(t, addr, kgo.ConsumerGroup("readers"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
}

// load writes numbered records, and has the group read and commit them, until stop.
func load(t *testing.T, addr string) (stop func() (seen records)) {
	ctx, cancel := context.WithCancel(t.Context())
	producer := connect(t, addr, kgo.DefaultProduceTopic("orders"))
	reader := member(t, addr)
	seen := records{}
	var running sync.WaitGroup
	running.Go(func() {
		for n := 0; ctx.Err() == nil; {
			batch := make([]*kgo.Record, 50)
			for i := range batch {
				batch[i] = kgo.KeyStringRecord(fmt.Sprint(n), "before")
				n++
			}
			producer.ProduceSync(ctx, batch...) // which fails once the leader is dead
		}
	})
	running.Go(func() {
		for ctx.Err() == nil {
			reader.PollFetches(ctx).EachRecord(seen.add)
			_ = reader.CommitUncommittedOffsets(ctx) // likewise
		}
	})
	return func() records {
		cancel()
		producer.Close()
		running.Wait()
		return seen
	}
}

func TestFailover(t *testing.T) {
	t.Parallel()
	leaderDir := t.TempDir()
	standbyDir := t.TempDir()
	with(t, leaderDir, func(db *streambed.DB) {
		expect.OK(t, db.CreateTopic(t.Context(), "orders", streambed.TopicConfig{Partitions: 3}))
	})
	leader, addr := serve(t, leaderDir)
	stop := load(t, addr)
	awaitCommits(t, addr, 1000)
	run(t, standbyDir, "mirror pull --once --from "+addr) // so that the group has come in every partition
	pull := start(t, standbyDir, "mirror pull --from "+addr)
	pull.Await(t, "Mirroring 1 topic")
	awaitCommits(t, addr, 1000)

	leader.Kill()
	before := stop()
	pull.Await(t, "trying again")
	pull.Signal(syscall.SIGINT)
	if pull.Wait(t) != 0 {
		t.Fatal("an interrupt is no failure of a pull")
	}
	run(t, standbyDir, "mirror promote --yes")

	// The standby has the start of each of the leader's partitions.
	written := stored(t, leaderDir, "orders")
	mirrored := stored(t, standbyDir, "orders")
	kept := records{}
	for p := range written {
		kept[p] = written[p][:min(len(written[p]), len(mirrored[p]))]
	}
	compare(t, mirrored, kept, identical)
	var group streambed.GroupInfo
	with(t, standbyDir, func(db *streambed.DB) {
		var err error
		group, err = db.DescribeGroup("readers")
		expect.OK(t, err)
	})

	standby, addr := serve(t, standbyDir)
	producer := connect(t, addr, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	reader := member(t, addr)
	after := records{}
	ctx := deadline(t)
	for p := range mirrored {
		expect.OK(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Partition: p, Value: []byte("after")}).FirstErr())
	}
	for waiting := len(mirrored); waiting > 0; {
		fetches := reader.PollFetches(ctx)
		expect.OK(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			after.add(r)
			if string(r.Value) == "after" {
				waiting--
			}
		}
	}
	reader.Close()
	standby.Kill()

	// The group went on from its mirrored offsets, and had seen all before them.
	whole := records{}
	for _, at := range group.Partitions {
		p := int32(at.Partition)
		if at.Committed <= 0 || at.Committed > int64(len(before[p])) || after[p][0].offset != at.Committed {
			t.Fatalf("partition %d: %d records were read, %d is the mirrored offset, and the group went on at %d",
				p, len(before[p]), at.Committed, after[p][0].offset)
		}
		whole[p] = slices.Concat(before[p][:at.Committed], after[p])
	}
	compare(t, whole, stored(t, standbyDir, "orders"), identical)
	t.Logf("the standby had %d of %d records", mirrored.count(), written.count())
}

// awaitCommits waits until the group has come n records further in every partition.
func awaitCommits(t *testing.T, addr string, n int64) {
	t.Helper()
	admin := kadm.NewClient(connect(t, addr))
	from := map[int32]int64{}
	child.Until(t, "the group has moved", func() bool {
		offsets, err := admin.FetchOffsets(t.Context(), "readers")
		expect.OK(t, err)
		moved := 0
		for p, o := range offsets["orders"] {
			from[p] = cmp.Or(from[p], o.At)
			if o.At >= from[p]+n {
				moved++
			}
		}
		return moved == 3
	})
}
