package streambed_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

func TestPartitionsAreAddedUnderAProducerAndAConsumer(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	p, err := producer.New(db, notices, nil)
	expect.OK(t, err)
	c, err := consumer.New(db, notices, &consumer.Options{Group: "g"})
	expect.OK(t, err)

	const total, perRound = 5, 40
	sent := map[streambed.Position]string{}
	for round := range total {
		var growing sync.WaitGroup
		growing.Go(func() {
			if err := db.AddPartitions(t.Context(), "notices", min(round+2, total)); err != nil {
				t.Error(err)
			}
		})
		for i := range perRound {
			key := strconv.Itoa(round*perRound + i)
			position, err := p.Send(t.Context(), key, "")
			expect.OK(t, err)
			sent[position] = key
		}
		growing.Wait()
	}
	for received := 0; received < total*perRound; {
		records, err := c.Poll(t.Context())
		expect.OK(t, err)
		for _, r := range records {
			received++
			if sent[r.Position] != r.Key {
				t.Fatalf("key %s came twice, or was not sent to %+v", r.Key, r.Position)
			}
			delete(sent, r.Position)
		}
	}

	info, err := testdb.On(t, disk.Crash(1, 0)).DescribeTopic("notices")
	expect.OK(t, err)
	if len(info.Partitions) != total || info.Partitions[total-1].End == 0 {
		t.Errorf("after a crash the partitions are %+v", info.Partitions)
	}
}

func TestPartitionsThatCannotBeAdded(t *testing.T) {
	db := streambedtest.Open(t)
	ctx := t.Context()
	expect.OK(t, db.CreateTopic(ctx, "plain", streambed.TopicConfig{Partitions: 2}))
	expect.OK(t, db.CreateTopic(ctx, "compacted", streambed.TopicConfig{Compact: true}))
	expect.OK(t, db.CreateTopic(ctx, "indexed", streambed.TopicConfig{IndexKeys: true}))
	for _, total := range []int{-1, 0, 1, 10_001} {
		expect.Error(t, db.AddPartitions(ctx, "plain", total), streambed.ErrInvalid)
	}
	expect.Error(t, db.AddPartitions(ctx, "compacted", 2), streambed.ErrInvalid, "must stay")
	expect.Error(t, db.AddPartitions(ctx, "indexed", 2), streambed.ErrInvalid, "must stay")
	expect.Error(t, db.AddPartitions(ctx, "missing", 2), streambed.ErrNotFound)
	expect.OK(t, db.AddPartitions(ctx, "plain", 2)) // so that a program can call it at every start
}
