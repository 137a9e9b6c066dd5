package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const fakeTopic = "events"

// fakeStore is one kfake broker in this process that keeps its log on disk, with a
// franz-go producer on loopback.
type fakeStore struct {
	cluster  *kfake.Cluster
	producer *kgo.Client
	outcome  *kgo.FirstErrPromise
}

func openFake(_ context.Context, j job) (s fakeStore, err error) {
	s.cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(j.dataDir()), kfake.SeedTopics(int32(j.Partitions), fakeTopic))
	if err != nil {
		return s, err
	}
	compression := kgo.SnappyCompression()
	if j.Input.ValueBytes == noiseBytes {
		compression = kgo.NoCompression()
	}
	s.producer, err = kgo.NewClient(kgo.SeedBrokers(s.cluster.ListenAddrs()...), kgo.DefaultProduceTopic(fakeTopic),
		kgo.ProducerLinger(20*time.Millisecond), kgo.MaxBufferedRecords(100_000), kgo.ProducerBatchCompression(compression))
	s.outcome = kgo.AbortingFirstErrPromise(s.producer)
	return s, err
}

func (s fakeStore) enqueue(ctx context.Context, batch workload) error {
	for i := range batch.len() {
		record := batch.record(i)
		s.producer.Produce(ctx, kgo.KeySliceRecord(record[:keyBytes], record[keyBytes:]), s.outcome.Promise())
	}
	return nil
}

func (s fakeStore) finish(ctx context.Context) error {
	return errors.Join(s.producer.Flush(ctx), s.outcome.Err())
}

func (s fakeStore) count(context.Context) (records int, err error) {
	for _, p := range s.cluster.PartitionInfos(fakeTopic) {
		records += int(p.HighWatermark)
	}
	return records, nil
}

func (s fakeStore) replay(ctx context.Context, records int) (found digest, err error) {
	c, err := kgo.NewClient(kgo.SeedBrokers(s.cluster.ListenAddrs()...), kgo.ConsumeTopics(fakeTopic))
	if err != nil {
		return found, err
	}
	defer c.Close()
	for found.Records < records {
		fetches := c.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return found, err
		}
		fetches.EachRecord(func(r *kgo.Record) { found.add(asString(r.Key), asString(r.Value)) })
	}
	return found, nil
}

func (s fakeStore) Close() error {
	s.producer.Close()
	s.cluster.Close()
	return nil
}
