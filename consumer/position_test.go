package consumer_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

func TestStartAndSeek(t *testing.T) {
	for want, start := range map[string]streambed.Start{
		"a b c new": streambed.Earliest(),
		"b c new":   streambed.AtOffset(1),
		"c new":     streambed.AtTime(time.Unix(25, 0)),
		"new":       streambed.Latest(),
	} {
		db := streambedtest.Open(t)
		for i, value := range []string{"a", "b", "c"} {
			send(t, db, message{Value: value, Time: time.Unix(int64(10+10*i), 0)})
		}
		alone := newConsumer(t, db, events(1), &consumer.Options{Start: start})
		sought := newConsumer(t, db, events(1), nil)
		wantPoll(t, sought, "a b c")
		expect.OK(t, sought.Seek(t.Context(), start))
		// The group reads nothing, and must still remember where it began.
		opts := &consumer.Options{Group: "g", Start: start}
		expect.OK(t, newConsumer(t, db, events(1), opts).Close())

		write(t, db, 0, "new")
		for _, c := range []*textConsumer{alone, sought, newConsumer(t, db, events(1), opts)} {
			wantPoll(t, c, want)
		}
	}
}

func TestLatestSkipsNothingThatCameAfterTheGroup(t *testing.T) {
	db := streambedtest.Open(t)
	opts := &consumer.Options{Group: "g", Start: streambed.Latest()}
	beforeTheTopic := newConsumer(t, db, events(0), opts)
	write(t, db, 0, "a")
	wantPoll(t, beforeTheTopic, "a")
	expect.OK(t, beforeTheTopic.Close())
	wantPoll(t, newConsumer(t, db, events(0), opts), "a")

	first := newConsumer(t, db, events(0), &consumer.Options{Group: "mixed"})
	second := newConsumer(t, db, events(0), &consumer.Options{Group: "mixed", Start: streambed.Latest()})
	expect.OK(t, first.Close())
	wantPoll(t, second, "a")
}

func TestCommitFollowsASeekBack(t *testing.T) {
	db := streambedtest.Open(t)
	c := newConsumer(t, db, events(1), &consumer.Options{Group: "g", MaxPollRecords: 2})
	write(t, db, 0, "a b c d")
	wantPoll(t, c, "a b")
	wantPoll(t, c, "c d")
	expect.OK(t, c.Commit(t.Context()))
	expect.OK(t, c.Seek(t.Context(), streambed.Earliest()))
	wantPoll(t, c, "a b")
	expect.OK(t, c.Commit(t.Context(), at(0, 0)))
	expect.OK(t, c.Close())
	wantCommitted(t, db, 1)
}

func TestPauseAndResume(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		c := newConsumer(t, db, events(3), auto())
		write(t, db, 0, "a")
		write(t, db, 1, "x")
		expect.OK(t, c.Pause(0))
		wantPoll(t, c, "x")
		newConsumer(t, db, events(3), auto()) // a partition that stays, stays paused
		waiting := blockedPoll(t.Context(), t, c)
		expect.OK(t, c.Resume())
		expect.Equal(t, <-waiting, polled{values: "a"})
		expect.OK(t, c.Pause())
		write(t, db, 1, "y")
		wantNothing(t, c)
	})
}

func TestTrimmedOffsetFollowsThePolicy(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		write(t, db, 0, "a b c d")
		behind := func(group string, policy streambed.Start) *textConsumer {
			c := newConsumer(t, db, events(1), &consumer.Options{Group: group, IfTrimmed: policy, MaxPollRecords: 1})
			wantPoll(t, c, "a")
			return c
		}
		strict := behind("a", streambed.Start{})
		earliest := behind("b", streambed.Earliest())
		latest := behind("c", streambed.Latest())
		starting := newConsumer(t, db, events(1), auto())
		expect.OK(t, db.Trim(t.Context(), "events", at(0, 2)))

		wantPoll(t, starting, "c d")
		wantPoll(t, earliest, "c")
		expect.Error(t, pollOnce(t.Context(), strict).err, streambed.ErrTrimmed, "events/0", "oldest is 2")
		expect.OK(t, strict.Close())
		strict = newConsumer(t, db, events(1), &consumer.Options{Group: "a"})
		expect.Error(t, pollOnce(t.Context(), strict).err, streambed.ErrTrimmed)
		expect.OK(t, strict.Seek(t.Context(), streambed.Earliest()))
		wantPoll(t, strict, "c d")
		wantNothing(t, latest)
		write(t, db, 0, "e")
		wantPoll(t, latest, "e")
	})
}

func TestEveryStartReachesTheEndAcrossGaps(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		expect.OK(t, db.CreateTopic(t.Context(), "events", streambed.TopicConfig{Compact: true, RetainTombstonesFor: time.Second}))
		kept := []int64{0, 5, 90}
		messages := make([]message, 100)
		for i := range messages {
			messages[i] = message{Key: "gone", Tombstone: true}
		}
		for _, offset := range kept {
			messages[offset] = message{Key: fmt.Sprint(offset), Value: fmt.Sprint(offset)}
		}
		send(t, db, messages...)
		<-time.After(time.Minute) // of the bubble's clock
		expect.OK(t, db.Compact(t.Context(), "events"))

		for start := range int64(101) {
			expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.AtOffset(start)))
			c := newConsumer(t, db, events(0), auto())
			if len(kept) > 0 && kept[0] < start {
				kept = kept[1:]
			}
			if len(kept) > 0 {
				expect.Equal(t, describe(t, db).Lag(), 100-kept[0])
				wantPoll(t, c, strings.Trim(fmt.Sprint(kept), "[]"))
				expect.OK(t, c.Commit(t.Context(), at(0, 90)))
			}
			expect.Equal(t, describe(t, db).Lag(), 0)
			wantNothing(t, c)
			expect.OK(t, c.Close())
			wantCommitted(t, db, 100)
		}
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	db := streambedtest.Open(t)
	for word, opts := range map[string]consumer.Options{
		"MaxPollInterval": {MaxPollInterval: -1},
		"empty":           {Partitions: []int{}},
		"count from 0":    {Partitions: []int{-1}},
		"negative":        {Start: streambed.AtOffset(-1)},
		"past the end":    {Group: "g", Start: streambed.AtOffset(1)},
		"IfTrimmed":       {IfTrimmed: streambed.AtOffset(0)},
		"Options.Group":   {AtMostOnce: true},
		"only one":        {Group: "g", AtMostOnce: true, ManualCommit: true},
	} {
		_, err := consumer.New(db, events(1), &opts)
		expect.Error(t, err, streambed.ErrInvalid, word)
	}
	_, err := db.DescribeGroup("g")
	expect.Error(t, err, streambed.ErrNotFound)
	c := newConsumer(t, db, events(1), nil)
	expect.Error(t, c.Seek(t.Context(), streambed.Start{}), streambed.ErrInvalid, "Earliest")
	expect.Error(t, c.Skip(nil), streambed.ErrInvalid)
}

func TestPollAllocatesOnlyItsResult(t *testing.T) { bubble(t, pollAllocatesOnlyItsResult) }

func pollAllocatesOnlyItsResult(t *testing.T, db *streambed.DB) {
	topic := streambed.Topic[int64, int64]{Name: "numbers", Config: streambed.TopicConfig{Partitions: 1000}}
	c := newConsumer(t, db, topic, &consumer.Options{Group: "g", MaxPollRecords: 100})
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		for i := range int64(5100) {
			expect.OK(t, topic.Append(tx, 7, i))
		}
		return nil
	}))
	synctest.Wait() // background work would be counted too
	if n := testing.AllocsPerRun(50, func() { _, err := c.Poll(t.Context()); expect.OK(t, err) }); n > 5 {
		t.Errorf("a poll of 100 records allocates %v times, want at most 5", n)
	}
}

func TestPollAllocatesEachStringOnce(t *testing.T) { bubble(t, pollAllocatesEachStringOnce) }

func pollAllocatesEachStringOnce(t *testing.T, db *streambed.DB) {
	topic := streambed.Topic[string, string]{Name: "words", Config: streambed.TopicConfig{Partitions: 1}}
	c := newConsumer(t, db, topic, &consumer.Options{MaxPollRecords: 100})
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		for range 5100 {
			expect.OK(t, topic.Append(tx, "key", "value"))
		}
		return nil
	}))
	synctest.Wait()
	if n := testing.AllocsPerRun(50, func() { _, err := c.Poll(t.Context()); expect.OK(t, err) }); n > 205 {
		t.Errorf("a poll of 100 keys and values allocates %v times, want at most 205", n)
	}
}
