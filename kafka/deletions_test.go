package kafka_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/store/disktest"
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
	must(t, db.CreateTopic(t.Context(), "roles", streambed.TopicConfig{Compact: true, Partitions: partitions}))
	return compactedLeader{db, t, kafkatest.Serve(t, db, nil), clock}
}

func (l compactedLeader) delete(key string) {
	must(l.t, l.Update(l.t.Context(), func(tx *streambed.Tx) error {
		_, err := textTopic("roles").Write(tx, streambed.Message[string, string]{Key: key, Tombstone: true})
		return err
	}))
}

func (l compactedLeader) pass(d time.Duration) {
	l.clock.Advance(d)
	must(l.t, l.Compact(l.t.Context(), "roles"))
}

func TestAPullFailsWhereItWouldMissADeletion(t *testing.T) {
	leader := newCompactedLeader(t, 1)
	disk := disktest.New()
	write(t, leader.DB, "roles", "ada=admin", "bob=user")
	must(t, pullOnce(t, openOn(t, disk), leader.addr))
	leader.delete("ada")
	leader.pass(50 * time.Hour)

	standby := openOn(t, disk.Crash(0, 0))
	for range 2 {
		wantErr(t, pullOnce(t, standby, leader.addr), streambed.ErrTrimmed)
	}
	equal(t, stored(t, standby, "roles"), "0:admin 1:user")
	must(t, standby.DeleteTopic(t.Context(), "roles"))
	must(t, pullOnce(t, standby, leader.addr))
	equal(t, stored(t, standby, "roles"), "1:user")
}

func TestAPullThatBeganAfterADeletionResumesHalfWay(t *testing.T) {
	leader := newCompactedLeader(t, 1)
	must(t, leader.ConfigureTopic(t.Context(), "roles", func(c *streambed.TopicConfig) { c.Compression = streambed.Uncompressed }))
	write(t, leader.DB, "roles", "ada=admin")
	for _, key := range []string{"a", "b", "c"} { // each fills a fetch
		write(t, leader.DB, "roles", key+"="+string(make([]byte, 600<<10)))
	}
	leader.delete("ada")
	leader.pass(13 * time.Hour)

	disk := disktest.New()
	standby := openOn(t, disk)
	cuts := make(chan *disktest.Disk, 1)
	stop := disk.Before(func(disktest.Op, string) error {
		if info, err := standby.DescribeTopic("roles"); err == nil && info.Partitions[0].End > 0 && len(cuts) == 0 {
			cuts <- disk.Crash(0, 0)
		}
		return nil
	})
	must(t, pullOnce(t, standby, leader.addr))
	stop()
	leader.pass(50 * time.Hour)

	standby = openOn(t, <-cuts)
	info, err := standby.DescribeTopic("roles")
	must(t, err)
	equal(t, info.Partitions[0].End, 2)
	must(t, pullOnce(t, standby, leader.addr))
	equal(t, stored(t, standby, "roles"), stored(t, leader.DB, "roles"))
}

func TestAKafkaClientPlacesKeysByItsOwnHashAndHoldsNothing(t *testing.T) {
	leader := newCompactedLeader(t, 2)
	client := newClient(t, leader.addr, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	away := int32(1 - partition.Hash([]byte("ada"), 2))
	must(t, client.ProduceSync(deadline(t), &kgo.Record{Topic: "roles", Partition: away, Key: []byte("ada"), Value: []byte("admin")}).FirstErr())
	must(t, leader.ResetGroup(t.Context(), "g", "roles", streambed.Earliest()))
	leader.delete("ada")
	leader.pass(50 * time.Hour)

	for _, p := range ask[*kmsg.FetchResponse](dial(t, leader.addr), fetchRequest("roles", 1<<20, 0, 0)).Topics[0].Partitions {
		wantCode(t, p.ErrorCode, (*kerr.Error)(nil))
		offsets, next := fetched(t, p, 0)
		equal(t, len(offsets), 0)
		equal(t, next, 1)
		equal(t, p.UnknownTags.Len(), 0)
	}
	// A new copy has met none of the keys that went.
	must(t, pullOnce(t, streambedtest.Open(t), leader.addr))
}
