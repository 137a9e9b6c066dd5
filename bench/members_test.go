package bench_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

// BenchmarkMembers has 200 and 2,000 polling members join a group with as many
// partitions, and leave it. It does not sync, which would hide the rebalances' cost.
// Member k takes 1/k of the partitions, so ten times the members move 14 times as many.
func BenchmarkMembers(b *testing.B) {
	for range b.N {
		few := min(joinAndLeave(b, 200), joinAndLeave(b, 200))
		many := joinAndLeave(b, 2000)
		ratio := many.Seconds() / few.Seconds()
		b.ReportMetric(ratio, "2000/200")
		b.ReportMetric(many.Seconds(), "s/2000")
		if ratio > 40 && !testing.Short() {
			b.Errorf("200 members took %v, and 2,000 took %v", few, many)
		}
	}
}

func joinAndLeave(b *testing.B, n int) time.Duration {
	db, err := streambed.OpenMemory(nil)
	expect.OK(b, err)
	topic := streambed.Topic[string, string]{Name: "events"}
	expect.OK(b, db.CreateTopic(b.Context(), topic.Name, streambed.TopicConfig{Partitions: n}))

	began := time.Now()
	var polls errgroup.Group
	members := make([]*consumer.Consumer[string, string], n)
	for i := range members {
		members[i], err = consumer.New(db, topic, &consumer.Options{Group: "g"})
		expect.OK(b, err)
		polls.Go(func() error {
			if _, err := members[i].Poll(context.Background()); !errors.Is(err, streambed.ErrClosed) {
				return err
			}
			return nil
		})
	}
	for _, member := range members {
		expect.OK(b, member.Close())
	}
	expect.OK(b, polls.Wait())
	took := time.Since(began)
	expect.OK(b, db.Close())
	return took
}
