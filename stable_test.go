package streambed_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

const (
	noTransaction testdb.Transaction = iota
	firstTransaction
	secondTransaction
)

// A stableRig is a database with the topic stableB.
type stableRig struct {
	*testing.T
	disk *disktest.Disk
	db   *streambed.DB
}

func withStableRig(t *testing.T, config streambed.TopicConfig, test func(*stableRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &stableRig{T: t, disk: disktest.New()}
		r.db = testdb.On(t, r.disk)
		expect.OK(t, r.db.CreateTopic(t.Context(), stableB.Name, config))
		test(r)
		expect.OK(t, r.db.Verify(t.Context()))
	})
}

// write commits each value by itself, as its own key.
func (r *stableRig) write(id testdb.Transaction, values ...string) {
	r.Helper()
	for _, v := range values {
		_, err := id.Write(r.db, stableB.Name, 0, log.Entry{Key: []byte(v), Value: []byte(v), Time: time.Now().UnixMilli()})
		expect.OK(r, err)
	}
}

func (r *stableRig) restart() {
	expect.OK(r, r.db.Close())
	r.db = testdb.On(r, r.disk)
}

func (r *stableRig) consumer(opts consumer.Options) *consumer.Consumer[string, string] {
	c, err := consumer.New(r.db, stableB, &opts)
	expect.OK(r, err)
	return c
}

// poll returns the values that are there, and no error if there are none.
func (r *stableRig) poll(c *consumer.Consumer[string, string]) (values []string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
	defer cancel()
	records, err := c.Poll(ctx)
	if ctx.Err() == nil {
		expect.OK(r, err)
	}
	for _, record := range records {
		values = append(values, record.Value)
	}
	return values
}

func TestLatestComesBeforeAnOpenTransaction(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{}, func(r *stableRig) {
		r.write(noTransaction, "old")
		r.write(firstTransaction, "open")
		c := r.consumer(consumer.Options{Group: "g", Start: streambed.Latest()})
		expect.Equal(t, r.poll(c), nil)
		expect.OK(t, firstTransaction.Commit(r.db))
		expect.Equal(t, r.poll(c), []string{"open"})
	})
}

func TestAPausedPartitionsTransactionHoldsNoOtherUp(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{Partitions: 2}, func(r *stableRig) {
		_, err := firstTransaction.Write(r.db, stableB.Name, 1, testdb.Value("open"))
		expect.OK(t, err)
		r.write(noTransaction, "later")
		c := r.consumer(consumer.Options{})
		expect.Equal(t, r.poll(c), nil)
		expect.OK(t, c.Pause(1))
		expect.Equal(t, r.poll(c), []string{"later"})
	})
}

func TestAnAbortedTimestampLeadsNoSeekAstray(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{}, func(r *stableRig) {
		_, err := firstTransaction.Write(r.db, stableB.Name, 0, log.Entry{Value: []byte("future"), Time: time.Now().AddDate(9, 0, 0).UnixMilli()})
		expect.OK(t, err)
		r.write(noTransaction, "early")
		expect.OK(t, firstTransaction.Abort(r.db))
		time.Sleep(time.Second)
		r.write(noTransaction, "late")
		expect.Equal(t, r.poll(r.consumer(consumer.Options{Start: streambed.AtTime(time.Now())})), []string{"late"})
	})
}

func TestAnAbortedGapIsNoLoss(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{}, func(r *stableRig) {
		r.write(noTransaction, "read")
		c := r.consumer(consumer.Options{Group: "g"})
		expect.Equal(t, r.poll(c), []string{"read"})
		expect.OK(t, c.Commit(r.Context()))
		expect.OK(t, c.Close())
		read, err := testdb.Collect(r.db.ReadAll(r.Context(), streambed.Seq{}))
		expect.OK(t, err)

		r.write(firstTransaction, "x", "y")
		expect.OK(t, firstTransaction.Abort(r.db))
		for _, trimTo := range []int64{0, 2, 3} {
			expect.OK(t, r.db.Trim(r.Context(), stableB.Name, streambed.Position{Offset: trimTo}))
			r.restart()
			group, err := r.db.DescribeGroup("g")
			expect.OK(t, err)
			expect.Equal(t, [2]int64{group.Partitions[0].Lag, group.Partitions[0].Lost}, [2]int64{}, "the lag and the loss")
			_, err = testdb.ScanRaw(r.db, stableB.Name, 1)
			expect.OK(t, err)
		}
		expect.OK(t, r.db.DeleteTopic(r.Context(), stableB.Name))
		_, err = testdb.Collect(r.db.ReadAll(r.Context(), read[0].Seq))
		expect.OK(t, err)
	})
}

func TestATrimmedRecordBesideAnAbortedGapIsALoss(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{}, func(r *stableRig) {
		r.write(noTransaction, "read", "unread")
		r.write(firstTransaction, "x")
		expect.OK(t, firstTransaction.Abort(r.db))
		expect.OK(t, r.db.Trim(r.Context(), stableB.Name, streambed.Position{Offset: 3}))
		_, err := testdb.ScanRaw(r.db, stableB.Name, 1)
		expect.Error(t, err, streambed.ErrTrimmed)
	})
}

func TestRetentionWaitsForAnOpenTransaction(t *testing.T) {
	for _, config := range []streambed.TopicConfig{{RetainFor: time.Minute}, {RetainBytes: 1}} {
		withStableRig(t, config, func(r *stableRig) {
			start := func() int64 {
				time.Sleep(2 * time.Minute)
				expect.OK(t, r.db.Compact(r.Context(), stableB.Name))
				info, err := r.db.DescribeTopic(stableB.Name)
				expect.OK(t, err)
				return info.Partitions[0].Start
			}
			r.write(noTransaction, "old")
			r.write(firstTransaction, "open")
			r.write(noTransaction, "later")
			expect.Equal(t, start(), 1)
			expect.OK(t, firstTransaction.Commit(r.db))
			expect.Equal(t, start(), 3)
		})
	}
}

func TestEraseAndTrimReachIntoOpenTransactions(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{}, func(r *stableRig) {
		r.write(firstTransaction, "trimmed", "secret", "kept")
		r.write(secondTransaction, "aborted", "secret")
		r.write(noTransaction, "plain")
		r.write(secondTransaction, "aborted too")
		expect.OK(t, stableB.Erase(r.Context(), r.db, "secret"))
		expect.OK(t, r.db.Trim(r.Context(), stableB.Name, streambed.Position{Offset: 1}))
		testdb.ExpectValues(t, r.db, stableB.Name, "")
		r.restart()
		expect.OK(t, secondTransaction.Abort(r.db))
		expect.OK(t, firstTransaction.Commit(r.db))
		testdb.ExpectValues(t, r.db, stableB.Name, "kept plain")
	})
}

func TestALongTransactionLeavesNothingBehind(t *testing.T) {
	for _, commits := range []bool{false, true} {
		withStableRig(t, streambed.TopicConfig{}, func(r *stableRig) {
			for i := range 100 {
				r.write(firstTransaction, fmt.Sprint("open ", i))
				r.write(noTransaction, fmt.Sprint("plain ", i))
			}
			r.restart()
			end, want := firstTransaction.Abort, 100
			if commits {
				end, want = firstTransaction.Commit, 200
			}
			expect.OK(t, end(r.db))
			expect.Equal(t, len(r.poll(r.consumer(consumer.Options{}))), want)
			expect.OK(t, store.ScanPrefix(access.Engine(r.db).Store(), keyspace.Shares.Key(), func(key, _ []byte) error {
				return fmt.Errorf("the key %x is left", key)
			}))
		})
	}
}

func TestDeletingATopicReleasesItsTransactionsOtherReaders(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{}, func(r *stableRig) {
		expect.OK(t, r.db.CreateTopic(r.Context(), "gone", streambed.TopicConfig{}))
		for _, id := range []testdb.Transaction{firstTransaction, secondTransaction} {
			_, err := id.Write(r.db, "gone", 0, testdb.Value("open"))
			expect.OK(t, err)
		}
		r.write(noTransaction, "plain")
		r.write(secondTransaction, "aborted")
		expect.OK(t, r.db.DeleteTopic(r.Context(), "gone"))
		all, err := testdb.Collect(r.db.ReadAll(r.Context(), streambed.Seq{}))
		expect.OK(t, err)
		expect.Equal(t, len(all), 1)
		expect.Equal(t, len(access.Engine(r.db).Log().OpenTransactions()), 1)
		expect.OK(t, secondTransaction.Abort(r.db))
		r.restart()
		testdb.ExpectValues(t, r.db, stableB.Name, "plain")
	})
}

func TestAnIndexedTopicRefusesTransactions(t *testing.T) {
	withStableRig(t, streambed.TopicConfig{IndexKeys: true}, func(r *stableRig) {
		_, err := firstTransaction.Write(r.db, stableB.Name, 0, testdb.Value("v"))
		expect.Error(t, err, streambed.ErrInvalid, "IndexKeys")
	})
}
