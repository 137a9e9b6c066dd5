package compat_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/log"
)

const wired, mirrored = "wired", "mirrored"

// writeByKafka leaves a producer's history, an offset with metadata, and a mirror.
func (db database) writeByKafka() {
	t := db.t
	ctx := db.t.Context()
	expect.OK(t, db.CreateTopic(ctx, wired, config{}))
	client := db.connect()
	defer client.Close()
	sendNumbered(t, client, 0)
	sendNumbered(t, client, 1)
	expect.OK(t, kadm.NewClient(client).CommitAllOffsets(ctx, "clients", kadm.Offsets{wired: {0: {Topic: wired, At: 1, Metadata: "note"}}}))

	leader := open(t, t.TempDir(), db.clock.Now(), false)
	leader.send(topic{Name: mirrored, Config: config{Compact: true}}, "a=1 b=2 b=- c=3")
	leader.clock.Advance(48 * time.Hour) // so that the copy must note a tombstone that has expired
	leader.clean()
	source := kafka.Cluster{Brokers: []string{kafkatest.Serve(t, leader.DB, nil)}}
	expect.OK(t, kafka.Pull(ctx, db.DB, source, &kafka.MirrorOptions{Once: true}))
}

func (db database) resumeByKafka() []string {
	t := db.t
	ctx := db.t.Context()
	client := db.connect()
	defer client.Close()
	admin := kadm.NewClient(client)
	metadata, metadataErr := admin.Metadata(ctx, wired)
	offsets, offsetsErr := admin.FetchOffsets(ctx, "clients")
	mirror, err := access.Engine(db.DB).Log().Topic(mirrored)
	expect.OK(t, errors.Join(metadataErr, offsetsErr, err))
	refusal := db.Update(ctx, func(tx *streambed.Tx) error { return topic{Name: mirrored}.Append(tx, "c", "3") })
	return []string{
		fmt.Sprintf("cluster %s has topic %s", metadata.Cluster, metadata.Topics[wired].ID),
		fmt.Sprintf("the offset's metadata is %q", offsets[wired][0].Metadata),
		fmt.Sprintf("a repeat is at %d, and the next at %d", sendNumbered(t, client, 0), sendNumbered(t, client, 2)),
		fmt.Sprintf("the mirror of %s refuses writes: %t", mirror.Source(), errors.Is(refusal, streambed.ErrReadOnly)),
	}
}

func (db database) connect() *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(kafkatest.Serve(db.t, db.DB, nil)))
	expect.OK(db.t, err)
	return client
}

// sendNumbered returns the offset of an idempotent producer's record.
func sendNumbered(t *testing.T, client *kgo.Client, sequence int32) int64 {
	var builder batch.Builder
	builder.Add(&log.Entry{Time: 1000, Value: fmt.Append(nil, sequence)})
	var b kmsg.RecordBatch
	expect.OK(t, b.ReadFrom(builder.Finish(nil, batch.None)))
	const atAttributes = 21
	b.ProducerID = 42
	b.ProducerEpoch = 0
	b.FirstSequence = sequence
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[atAttributes:], crc32.MakeTable(crc32.Castagnoli)))
	req := kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{
		{Topic: wired, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b.AppendTo(nil)}}},
	}}
	resp, err := req.RequestWith(t.Context(), client)
	expect.OK(t, err)
	return resp.Topics[0].Partitions[0].BaseOffset
}
