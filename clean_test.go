package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

func offsetsOf[K, V any](records []streambed.Record[K, V]) (offsets []int64) {
	for _, r := range records {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

func TestCleaningRefusesBadInput(t *testing.T) {
	ctx := t.Context()
	db := streambedtest.Open(t)
	expect.OK(t, db.CreateTopic(ctx, "t", streambed.TopicConfig{Partitions: 2}))
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a"), testdb.Value("b")))
	good := streambed.Position{Offset: 1}
	expect.Error(t, db.Trim(ctx, "t", good, streambed.Position{Partition: 1, Offset: 1}), streambed.ErrInvalid, "t/1", "end, 0")
	expect.Error(t, db.Trim(ctx, "t", good, streambed.Position{Partition: 1, Offset: -1}), streambed.ErrInvalid, "offset -1")
	expect.Error(t, db.Trim(ctx, "t", good, streambed.Position{Partition: 2}), streambed.ErrInvalid, "no partition 2")
	expect.Error(t, db.Trim(ctx, "t", good, streambed.Position{Offset: 2}), streambed.ErrInvalid, "one position for each")
	expect.OK(t, db.Trim(ctx, "t"))

	closed := testdb.On(t, disktest.New())
	expect.OK(t, closed.Close())
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for _, c := range []struct {
		ctx   context.Context
		db    *streambed.DB
		topic string
		want  error
	}{
		{ctx, db, "missing", streambed.ErrNotFound},
		{ctx, db, "no name", streambed.ErrInvalid},
		{ctx, nil, "t", streambed.ErrInvalid},
		{ctx, closed, "t", streambed.ErrClosed},
		{cancelled, db, "t", context.Canceled},
	} {
		expect.Error(t, c.db.Compact(c.ctx, c.topic), c.want)
		expect.Error(t, c.db.Trim(c.ctx, c.topic, good), c.want)
		expect.Error(t, stringTopic{Name: c.topic}.Erase(c.ctx, c.db, "k"), c.want)
	}
	testdb.ExpectValues(t, db, "t", "a b")
}

func TestReadersStartAnywhereInACompactedTopic(t *testing.T) {
	synctest.Test(t, readFromEveryOffset)
}

func readFromEveryOffset(t *testing.T) {
	ctx := t.Context()
	clock := streambedtest.NewClock(time.Unix(0, 0))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	topic := stringTopic{Name: "t", Config: streambed.TopicConfig{Compact: true}}
	left := []int64{0, 5, 90}
	messages := slices.Repeat([]stringMessage{{Key: "gone", Tombstone: true}}, 100)
	for _, offset := range left {
		messages[offset] = stringMessage{Key: fmt.Sprint(offset)}
	}
	for some := range slices.Chunk(messages, 7) {
		testdb.Write(t, db, topic, some...)
	}
	clock.Advance(24 * time.Hour)
	expect.OK(t, db.Compact(ctx, "t"))

	for from := range int64(101) {
		want := slices.DeleteFunc(slices.Clone(left), func(offset int64) bool { return offset < from })
		records, err := testdb.ScanRaw(db, "t", from)
		if got := offsetsOf(records); err != nil || !slices.Equal(got, want) {
			t.Fatalf("a scan from %d gave %v, %v; want %v", from, got, err, want)
		}

		c, err := consumer.New(db, topic, &consumer.Options{Group: fmt.Sprint(from), Start: streambed.AtOffset(from)})
		expect.OK(t, err)
		var got []int64
		waiting, cancel := context.WithTimeout(ctx, time.Second)
		for waiting.Err() == nil {
			polled, _ := c.Poll(waiting)
			got = append(got, offsetsOf(polled)...)
		}
		cancel()
		expect.OK(t, c.Commit(ctx))
		if next, _, err := c.Committed(0); err != nil || next != 100 || !slices.Equal(got, want) {
			t.Fatalf("a consumer from %d got %v and came to %d, %v; want %v and 100", from, got, next, err, want)
		}
		expect.OK(t, c.Close())
	}
}

func TestReadersThatATrimOvertakes(t *testing.T) {
	ctx := t.Context()
	db := streambedtest.Open(t)
	testdb.Write(t, db, notices, make([]stringMessage, 10)...)
	open := func(opts consumer.Options, polls int) *consumer.Consumer[string, string] {
		opts.MaxPollRecords = 1
		c, err := consumer.New(db, notices, &opts)
		expect.OK(t, err)
		for range polls {
			_, err := c.Poll(ctx)
			expect.OK(t, err)
		}
		return c
	}
	starting := open(consumer.Options{}, 0)
	behind := open(consumer.Options{}, 1)
	resetting := open(consumer.Options{IfTrimmed: streambed.Earliest()}, 1)
	expect.OK(t, db.Trim(ctx, notices.Name, streambed.Position{Offset: 7}))

	for _, c := range []*consumer.Consumer[string, string]{starting, resetting} {
		if records, err := c.Poll(ctx); err != nil || records[0].Offset != 7 {
			t.Errorf("polled %v, %v; want offset 7", offsetsOf(records), err)
		}
	}
	_, err := behind.Poll(ctx)
	expect.Error(t, err, streambed.ErrTrimmed, "offset 1", "oldest is 7")
	_, err = testdb.ScanRaw(db, notices.Name, 6)
	expect.Error(t, err, streambed.ErrTrimmed)
}

// Each commit writes the key and then a filler, and a trim never passes the key's
// newest record. So the key always has one, however much is removed around it.
func TestHistoryAndLatestWhileRecordsAreRemoved(t *testing.T) {
	ctx := t.Context()
	db := streambedtest.Open(t)
	topic := stringTopic{Name: "t", Config: streambed.TopicConfig{Compact: true, IndexKeys: true}}
	var newest atomic.Int64
	put := func(offset int64) {
		testdb.Write(t, db, topic, stringMessage{Key: "k", Value: strconv.FormatInt(offset, 10)}, stringMessage{Key: "filler"})
		newest.Store(offset)
	}
	put(0)

	done := make(chan struct{})
	var others sync.WaitGroup
	defer others.Wait()
	defer close(done)
	repeat := func(work func() error) {
		others.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
				}
				if err := work(); err != nil {
					t.Error(err)
					return
				}
				runtime.Gosched()
			}
		})
	}
	repeat(func() error { return db.Trim(ctx, "t", streambed.Position{Offset: max(newest.Load()-21, 0)}) })
	repeat(func() error { return topic.Erase(ctx, db, "filler") })
	repeat(func() error {
		least := newest.Load()
		if r, ok, err := topic.Latest(ctx, db, "k"); err != nil || !ok || r.Offset < least || r.Value != fmt.Sprint(r.Offset) {
			return fmt.Errorf("Latest gave %+v, %v, %v; want offset %d or later", r, ok, err, least)
		}
		return nil
	})
	repeat(func() error {
		least := newest.Load()
		last := int64(-1)
		for r, err := range topic.History(ctx, db, "k") {
			if errors.Is(err, streambed.ErrTrimmed) && last >= 0 {
				return nil // overtaken, and told so
			}
			if err != nil || r.Offset <= last || r.Value != fmt.Sprint(r.Offset) {
				return fmt.Errorf("after offset %d History gave %+v, %v", last, r, err)
			}
			last = r.Offset
		}
		if last < least {
			return fmt.Errorf("History ended at offset %d, before %d", last, least)
		}
		return nil
	})
	for offset := int64(2); offset < 2000; offset += 2 {
		put(offset)
		if offset%20 == 0 {
			expect.OK(t, db.Compact(ctx, "t"))
		}
	}
	expect.OK(t, db.Verify(ctx))
}

func TestEraseTellsAnEmptyKeyFromNone(t *testing.T) {
	db := streambedtest.Open(t)
	testdb.Write(t, db, notices, stringMessage{NoKey: true, Value: "none"}, stringMessage{Value: "empty"})
	expect.OK(t, notices.Erase(t.Context(), db, ""))
	testdb.ExpectValues(t, db, notices.Name, "none")
}

func TestAnErasedKeyStartsAfresh(t *testing.T) {
	ctx := t.Context()
	db := streambedtest.Open(t)
	far := make([]stringMessage, 3000)
	far[0].Key = "k"
	far[1].Key = "k"
	far[2999].Key = "k"
	testdb.Write(t, db, ledger, far...)
	expect.OK(t, ledger.Erase(ctx, db, "k"))
	expect.OK(t, db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(ledger.Expect(tx, "k", 0), ledger.Append(tx, "k", "new"))
	}))
	if got := offsetsOf(historyOf(t, db, ledger, "k", 0)); !slices.Equal(got, []int64{3000}) {
		t.Errorf("the key has the offsets %v", got)
	}
}

func ExampleDB_Compact() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		panic(err)
	}
	defer db.Close()

	homes := streambed.Topic[string, string]{Name: "homes", Config: streambed.TopicConfig{Compact: true}}
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(homes.Append(tx, "ada", "London"), homes.Append(tx, "alan", "Wilmslow"), homes.Append(tx, "ada", "Ockham"))
	})
	if err := errors.Join(err, db.Compact(ctx, homes.Name)); err != nil {
		panic(err)
	}
	for r, err := range homes.Scan(ctx, db, streambed.Position{}) {
		fmt.Println(r.Offset, r.Key, r.Value, err)
	}
	// Output:
	// 1 alan Wilmslow <nil>
	// 2 ada Ockham <nil>
}

func TestEraseCreatesNoTopic(t *testing.T) {
	db := streambedtest.Open(t)
	misspelt := streambed.Topic[string, string]{Name: "acounts", Config: streambed.TopicConfig{IndexKeys: true}}
	expect.Error(t, misspelt.Erase(t.Context(), db, "ada"), streambed.ErrNotFound, "acounts")
	_, err := db.DescribeTopic("acounts")
	expect.Error(t, err, streambed.ErrNotFound)
}
