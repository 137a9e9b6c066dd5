package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	kafkaserver "github.com/streambed/streambed/kafka"
)

const wireTopic = "events"

// wireStore is a broker in this process that keeps its log on disk, with a franz-go
// producer on loopback.
type wireStore struct {
	address  string
	producer *kgo.Client
	outcome  *kgo.FirstErrPromise
	stored   func() (int, error)
	stop     func() error
}

func openFake(_ context.Context, j job) (s wireStore, _ error) {
	opts := []kfake.Opt{kfake.NumBrokers(1), kfake.DataDir(j.dataDir()), kfake.SeedTopics(int32(j.Partitions), wireTopic)}
	if j.Synced {
		opts = append(opts, kfake.SyncWrites())
	}
	cluster, err := kfake.NewCluster(opts...)
	if err != nil {
		return s, err
	}
	s.stop = func() error {
		cluster.Close()
		return nil
	}
	s.stored = func() (records int, _ error) {
		for _, p := range cluster.PartitionInfos(wireTopic) {
			records += int(p.HighWatermark)
		}
		return records, nil
	}
	return s.connect(j, cluster.ListenAddrs()[0])
}

func openListener(ctx context.Context, j job) (s wireStore, _ error) {
	opts := &streambed.Options{Durability: streambed.Buffered}
	if j.Synced {
		opts = nil
	}
	db, err := streambed.Open(j.dataDir(), opts)
	if err != nil {
		return s, err
	}
	if err := db.CreateTopic(ctx, wireTopic, streambed.TopicConfig{Partitions: j.Partitions}); err != nil && !errors.Is(err, streambed.ErrTopicExists) {
		return s, err
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return s, err
	}
	go func() { _ = kafkaserver.Serve(ctx, db, socket, nil) }() // the client reports a failure
	s.stop = db.Close
	s.stored = func() (int, error) { return countTopic(db, wireTopic) }
	return s.connect(j, socket.Addr().String())
}

func (s wireStore) connect(j job, address string) (_ wireStore, err error) {
	compression := kgo.SnappyCompression()
	if j.Input.ValueBytes == noiseBytes {
		compression = kgo.NoCompression()
	}
	s.producer, err = kgo.NewClient(kgo.SeedBrokers(address), kgo.DefaultProduceTopic(wireTopic),
		kgo.ProducerLinger(20*time.Millisecond), kgo.MaxBufferedRecords(100_000), kgo.ProducerBatchCompression(compression))
	s.address = address
	s.outcome = kgo.AbortingFirstErrPromise(s.producer)
	return s, err
}

func (s wireStore) enqueue(ctx context.Context, batch workload) error {
	for i := range batch.len() {
		record := batch.record(i)
		s.producer.Produce(ctx, kgo.KeySliceRecord(record[:keyBytes], record[keyBytes:]), s.outcome.Promise())
	}
	return nil
}

// finish stops the broker, so that what it still has to write is paid for.
func (s wireStore) finish(ctx context.Context) error {
	return errors.Join(s.producer.Flush(ctx), s.outcome.Err(), s.stop())
}

func (s wireStore) count(context.Context) (int, error) { return s.stored() }

func (s wireStore) replay(ctx context.Context, records int) (found digest, err error) {
	c, err := kgo.NewClient(kgo.SeedBrokers(s.address), kgo.ConsumeTopics(wireTopic))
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

func (s wireStore) Close() error {
	s.producer.Close()
	return s.stop()
}
