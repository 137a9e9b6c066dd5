package kafka_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

// A compactedLeader serves the compacted topic "roles".
type compactedLeader struct {
	*streambed.DB
	t     *testing.T
	addr  string
	clock *streambedtest.Clock
}

func newCompactedLeader(t *testing.T, partitions int) compactedLeader {
	clock := streambedtest.NewClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	expect.OK(t, db.CreateTopic(t.Context(), "roles", streambed.TopicConfig{Compact: true, Partitions: partitions}))
	return compactedLeader{db, t, kafkatest.Serve(t, db, nil), clock}
}

func (l compactedLeader) delete(key string) {
	expect.OK(l.t, l.Update(l.t.Context(), func(tx *streambed.Tx) error {
		_, err := textTopic("roles").Write(tx, streambed.Message[string, string]{Key: key, Tombstone: true})
		return err
	}))
}

func (l compactedLeader) pass(d time.Duration) {
	l.clock.Advance(d)
	expect.OK(l.t, l.Compact(l.t.Context(), "roles"))
}

func TestAPullFailsWhereItWouldMissADeletion(t *testing.T) {
	leader := newCompactedLeader(t, 1)
	disk := disktest.New()
	write(t, leader.DB, "roles", "ada=admin", "bob=user")
	expect.OK(t, pullOnce(t, testdb.On(t, disk), leader.addr))
	leader.delete("ada")
	leader.pass(50 * time.Hour)

	standby := testdb.On(t, disk.Crash(0, 0))
	for range 2 {
		expect.Error(t, pullOnce(t, standby, leader.addr), streambed.ErrTrimmed)
	}
	expect.Equal(t, stored(t, standby, "roles"), "0:admin 1:user")
	expect.OK(t, standby.DeleteTopic(t.Context(), "roles"))
	expect.OK(t, pullOnce(t, standby, leader.addr))
	expect.Equal(t, stored(t, standby, "roles"), "1:user")
}

func TestAPullThatBeganAfterADeletionResumesHalfWay(t *testing.T) {
	leader := newCompactedLeader(t, 1)
	expect.OK(t, leader.ConfigureTopic(t.Context(), "roles", func(c *streambed.TopicConfig) { c.Compression = streambed.Uncompressed }))
	write(t, leader.DB, "roles", "ada=admin")
	for _, key := range []string{"a", "b", "c"} { // each fills a fetch
		write(t, leader.DB, "roles", key+"="+string(make([]byte, 600<<10)))
	}
	leader.delete("ada")
	leader.pass(13 * time.Hour)

	disk := disktest.New()
	standby := testdb.On(t, disk)
	cuts := make(chan *disktest.Disk, 1)
	stop := disk.Before(func(disktest.Op, string) error {
		if info, err := standby.DescribeTopic("roles"); err == nil && info.Partitions[0].End > 0 && len(cuts) == 0 {
			cuts <- disk.Crash(0, 0)
		}
		return nil
	})
	expect.OK(t, pullOnce(t, standby, leader.addr))
	stop()
	leader.pass(50 * time.Hour)

	standby = testdb.On(t, <-cuts)
	info, err := standby.DescribeTopic("roles")
	expect.OK(t, err)
	expect.Equal(t, info.Partitions[0].End, 2)
	expect.OK(t, pullOnce(t, standby, leader.addr))
	expect.Equal(t, stored(t, standby, "roles"), stored(t, leader.DB, "roles"))
}

func TestAKafkaClientPlacesKeysByItsOwnHashAndHoldsNothing(t *testing.T) {
	leader := newCompactedLeader(t, 2)
	client := newClient(t, leader.addr, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	away := int32(1 - partition.Hash([]byte("ada"), 2))
	expect.OK(t, client.ProduceSync(deadline(t), &kgo.Record{Topic: "roles", Partition: away, Key: []byte("ada"), Value: []byte("admin")}).FirstErr())
	expect.OK(t, leader.ResetGroup(t.Context(), "g", "roles", streambed.Earliest()))
	leader.delete("ada")
	leader.pass(50 * time.Hour)

	for _, p := range ask[*kmsg.FetchResponse](dial(t, leader.addr), fetchRequest("roles", 1<<20, 0, 0)).Topics[0].Partitions {
		wantCode(t, p.ErrorCode, (*kerr.Error)(nil))
		offsets, next := fetched(t, p, 0)
		expect.Equal(t, len(offsets), 0)
		expect.Equal(t, next, 1)
		expect.Equal(t, p.UnknownTags.Len(), 0)
	}
	// A new copy has met none of the keys that went.
	expect.OK(t, pullOnce(t, streambedtest.Open(t), leader.addr))
}
