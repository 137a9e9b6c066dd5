package topiclog

import (
	"context"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// commitIn commits one record, as part of a transaction unless id is zero.
func commitIn(ctx context.Context, topic *Topic, id uint64, partition int, value string) error {
	a := topic.NewAppend()
	a.InTransaction(id)
	a.Add(partition, &log.Entry{Value: []byte(value)})
	a.Seal()
	return topic.log.store.Commit(ctx, a)
}

func TestALargeAbortTakesSeveralCommits(t *testing.T) {
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{})
	for i := range maxEditKeys + 10 {
		expect.OK(t, commitIn(t.Context(), topic, 1, 0, "aborted"))
		if i%1000 == 0 {
			expect.OK(t, commitIn(t.Context(), topic, 0, 0, "kept"))
		}
	}
	before := l.store.Visible()
	expect.OK(t, l.AbortTransaction(t.Context(), 1))
	expect.Equal(t, l.store.Visible()-before, 4, "the commits: one to begin, two edits and one to end")
	var values []string
	for r, err := range l.Select(t.Context(), Selection{}) {
		expect.OK(t, err)
		values = append(values, string(r.Value))
	}
	expect.Equal(t, values, []string{"kept", "kept", "kept", "kept", "kept"})
}

func TestAFollowerRacesWithTransactions(t *testing.T) {
	const writers, transactions, records = 3, 40, 3
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{Partitions: 2})
	group, ctx := errgroup.WithContext(t.Context())
	play := func(id uint64) error {
		value := [...]string{"committed", "aborted"}[id%2]
		for i := range records {
			if err := commitIn(ctx, topic, id, i%2, value); err != nil {
				return err
			}
		}
		if _, err := topic.Rewrite(ctx, Rewrite{To: 1 << 40}); err != nil {
			return err
		}
		if value == "committed" {
			return l.store.Commit(ctx, l.CommitTransaction(id))
		}
		group.Go(func() error { return l.AbortTransaction(ctx, id) })
		return l.AbortTransaction(ctx, id)
	}
	for writer := range uint64(writers) {
		group.Go(func() (err error) {
			for i := uint64(1); i <= transactions && err == nil; i++ {
				err = play(writer*transactions + i)
			}
			return err
		})
	}
	var last log.Seq
	left := writers * transactions / 2 * records
	for r, err := range l.Select(ctx, Selection{Follow: true}) {
		if err != nil || string(r.Value) != "committed" || r.Seq.Compare(last) <= 0 {
			t.Errorf("after %s came %+v, with the error %v", last, r.Record, err)
			break
		}
		last = r.Seq
		left--
		if left == 0 {
			break
		}
	}
	expect.OK(t, group.Wait())
	expect.Equal(t, l.OpenTransactions(), nil)
}
