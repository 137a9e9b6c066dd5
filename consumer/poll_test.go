package consumer_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

func TestPollIsWokenByTheCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		c := newConsumer(t, db, events(2), &consumer.Options{Group: "g"})
		began := time.Now()
		for p, value := range []string{"a", "b"} {
			result := blockedPoll(t.Context(), t, c)
			write(t, db, p, value)
			expect.Equal(t, <-result, polled{values: value})
		}
		expect.Equal(t, time.Since(began), 0)
	})
}

func TestPollWaitsForAMissingTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		c := newConsumer(t, db, events(0), nil)
		result := blockedPoll(t.Context(), t, c)
		_, err := db.DescribeTopic("events")
		expect.Error(t, err, streambed.ErrNotFound)
		_, err = c.Offset(0)
		expect.Error(t, err, streambed.ErrNotFound)
		write(t, db, 0, "a")
		expect.Equal(t, <-result, polled{values: "a"})
	})
}

func TestEveryWaitingPollEnds(t *testing.T) {
	type handles struct {
		db     *streambed.DB
		c      *textConsumer
		cancel func()
	}
	for name, test := range map[string]struct {
		end  func(handles) error
		want error
	}{
		"cancel":             {func(h handles) error { h.cancel(); return nil }, context.Canceled},
		"close":              {func(h handles) error { return h.c.Close() }, streambed.ErrClosed},
		"close the database": {func(h handles) error { return h.db.Close() }, streambed.ErrClosed},
		"delete the topic":   {func(h handles) error { return h.db.DeleteTopic(context.Background(), "events") }, streambed.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := streambedtest.Open(t)
				c := newConsumer(t, db, events(1), nil)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				first := blockedPoll(ctx, t, c)
				second := blockedPoll(ctx, t, c)
				expect.OK(t, test.end(handles{db, c, cancel}))
				expect.Error(t, (<-first).err, test.want)
				expect.Error(t, (<-second).err, test.want)
			})
		})
	}
}

func TestCancelledPollTakesNothing(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(1), nil)
	write(t, db, 0, "a")
	expect.Error(t, pollOnce(cancelled(), c).err, context.Canceled)
	wantPoll(t, c, "a")
}

func TestPollLimits(t *testing.T) {
	for name, test := range map[string]struct {
		opts  consumer.Options
		polls []string
	}{
		"defaults":  {consumer.Options{}, []string{"a b oversized c d x y z"}},
		"no limits": {consumer.Options{MaxPollRecords: math.MaxInt, MaxPollBytes: math.MaxInt}, []string{"a b oversized c d x y z"}},
		"records":   {consumer.Options{MaxPollRecords: 2}, []string{"a b", "oversized c", "d x", "y z"}},
		"bytes":     {consumer.Options{MaxPollBytes: 2}, []string{"a b", "oversized", "c d", "x y", "z"}},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			c := newConsumer(t, db, events(3), &test.opts)
			write(t, db, 0, "a b oversized c d")
			write(t, db, 2, "x y z")
			for _, want := range test.polls {
				wantPoll(t, c, want)
			}
		})
	}
}

func TestUndecodableRecordRepeatsUntilSkipped(t *testing.T) {
	db := streambedtest.Open(t)
	topic := events(2)
	topic.Value = codec.JSON[string]()
	c := newConsumer(t, db, topic, &consumer.Options{Group: "g"})
	write(t, db, 1, `"a" "b" broken "c"`)
	wantPoll(t, c, "a b")

	var bad *streambed.DecodeError
	for range 2 {
		got := pollOnce(t.Context(), c)
		if !errors.As(got.err, &bad) || got.values != "" {
			t.Fatalf("got %v, want only a DecodeError", got)
		}
		expect.Equal(t, bad.Position(), at(1, 2))
		expect.Equal(t, string(bad.Value), "broken")
	}
	expect.OK(t, c.Commit(t.Context()))
	wantOffsets(t, c, 1, 2, 2)
	expect.OK(t, c.Skip(bad))
	wantPoll(t, c, "c")
}

func TestRecordsBelongToTheCaller(t *testing.T) {
	db := streambedtest.Open(t)
	topic := streambed.Topic[[]byte, []byte]{Name: "events"}
	const n = 20
	want := func(i int) string { return strings.Repeat(string(rune('a'+i)), 5000) }
	for i := range n {
		v := want(i)
		send(t, db, message{Key: v, Value: v, Headers: []streambed.Header{{Key: v, Value: []byte(v)}}})
	}
	// The first pass scribbles on its records, which the second must not notice.
	for range 2 {
		c := newConsumer(t, db, topic, &consumer.Options{MaxPollRecords: 3})
		var kept []streambed.Record[[]byte, []byte]
		for len(kept) < n {
			records, err := c.Poll(t.Context())
			expect.OK(t, err)
			kept = append(kept, records...)
		}
		for i, r := range kept {
			expect.Equal(t, r.Topic, "events")
			expect.Equal(t, r.Position, at(0, int64(i)))
			for _, field := range [][]byte{r.Key, r.Value, []byte(r.Headers[0].Key), r.Headers[0].Value} {
				if string(field) != want(i) {
					t.Fatalf("record %d changed to %.20q", i, field)
				}
				clear(field[:cap(field)])
			}
		}
	}
}

func TestConcurrentPollsShareTheRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const commits, partitions = 60, 3
		db := streambedtest.Open(t)
		c := newConsumer(t, db, events(partitions), &consumer.Options{MaxPollRecords: 2})
		var seen [partitions][commits / partitions * 5]atomic.Int32
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for {
					records, err := c.Poll(t.Context())
					if err != nil {
						return
					}
					for _, r := range records {
						seen[r.Partition][r.Offset].Add(1)
					}
				}
			})
		}
		for i := range commits {
			write(t, db, i%partitions, "a b c d e")
		}
		synctest.Wait()
		expect.OK(t, c.Close())
		wg.Wait()
		for p := range seen {
			for offset := range seen[p] {
				if n := seen[p][offset].Load(); n != 1 {
					t.Errorf("%v came %d times", at(p, int64(offset)), n)
				}
			}
		}
	})
}

func TestNewRefuses(t *testing.T) {
	db := streambedtest.Open(t)
	c, err := consumer.New(nil, events(1), nil)
	expect.Error(t, err, streambed.ErrInvalid)
	expect.Error(t, c.Close(), streambed.ErrInvalid, "the error of New")
	for _, opts := range []consumer.Options{{MaxPollRecords: -1}, {MaxPollBytes: -1}, {AutoCommitEvery: -1}, {Group: "\xff"}} {
		_, err = consumer.New(db, events(1), &opts)
		expect.Error(t, err, streambed.ErrInvalid)
	}
	_, err = consumer.New(db, streambed.Topic[string, chan int]{Name: "events"}, nil)
	expect.Error(t, err, streambed.ErrInvalid, "chan int")
	_, err = db.DescribeTopic("events")
	expect.Error(t, err, streambed.ErrNotFound)

	// A refusal must not leave the group taken.
	write(t, db, 0, "a")
	_, err = consumer.New(db, events(2), &consumer.Options{Group: "g"})
	expect.Error(t, err, streambed.ErrInvalid, "partitions")
	wantPoll(t, newConsumer(t, db, events(1), &consumer.Options{Group: "g"}), "a")
}

func TestCallsAfterClose(t *testing.T) {
	db := streambedtest.Open(t)
	closedItself := newConsumer(t, db, events(1), &consumer.Options{Group: "a"})
	closedByDB := newConsumer(t, db, events(1), &consumer.Options{Group: "b"})
	wantClosed := func(c *textConsumer) {
		_, offset := c.Offset(0)
		_, _, committed := c.Committed(0)
		for _, err := range []error{pollOnce(t.Context(), c).err, offset, committed, c.Seek(t.Context(), streambed.AtOffset(0), 0), c.Commit(t.Context())} {
			expect.Error(t, err, streambed.ErrClosed)
		}
		expect.OK(t, c.Close())
	}
	expect.OK(t, closedItself.Close())
	wantClosed(closedItself)
	expect.OK(t, db.Close())
	wantClosed(closedByDB)
	_, err := consumer.New(db, events(1), nil)
	expect.Error(t, err, streambed.ErrClosed)
}
