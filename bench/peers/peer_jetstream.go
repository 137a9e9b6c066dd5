package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/partition"
)

// jetStore is a server in this process, with a stream for each partition. A key travels
// in the payload: as a subject or a header it would cost more.
type jetStore struct {
	server   *server.Server
	conn     *nats.Conn
	js       jetstream.JetStream
	subjects []string
	streams  []jetstream.Stream
	refusal  atomic.Pointer[error] // of an asynchronous publish
}

const jetStreamWindow = 4000 // messages in flight, in either direction

func openJetStream(ctx context.Context, j job) (s *jetStore, err error) {
	s = &jetStore{}
	synced := j.Task == taskSend || j.Task == taskWork && !j.Load
	s.server, err = server.NewServer(&server.Options{
		JetStream: true, StoreDir: j.dataDir(), SyncAlways: synced, DontListen: true, NoSigs: true, NoLog: true,
	})
	if err != nil {
		return nil, err
	}
	s.server.Start()
	if !s.server.ReadyForConnections(time.Minute) {
		return nil, errors.New("the NATS server did not start")
	}
	if s.conn, err = nats.Connect("", nats.InProcessServer(s.server)); err != nil {
		return nil, err
	}
	s.js, err = jetstream.New(s.conn, jetstream.WithPublishAsyncMaxPending(jetStreamWindow), jetstream.WithDefaultTimeout(time.Minute),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { s.refusal.Store(&err) }))
	if err != nil {
		return nil, err
	}
	for p := range j.Partitions {
		config := streamConfig(j, p)
		stream, err := s.js.CreateOrUpdateStream(ctx, config)
		if err != nil {
			return nil, err
		}
		s.subjects = append(s.subjects, config.Name)
		s.streams = append(s.streams, stream)
	}
	return s, nil
}

func streamConfig(j job, p int) jetstream.StreamConfig {
	config := jetstream.StreamConfig{Name: "p" + strconv.Itoa(p), Storage: jetstream.FileStorage}
	if j.Task != taskSend && j.Task != taskWork {
		config.PersistMode = jetstream.AsyncPersistMode
	}
	if j.Task == taskWork && !j.Keeps {
		// Only where an acknowledgement removes the message is it synced before it is confirmed.
		config.Retention = jetstream.WorkQueuePolicy
	}
	return config
}

func (s *jetStore) subject(record []byte) string {
	return s.subjects[partition.Hash(record[:keyBytes], len(s.subjects))]
}

func (s *jetStore) enqueue(_ context.Context, batch workload) error {
	patient := jetstream.WithStallWait(time.Minute)
	for i := range batch.len() {
		if _, err := s.js.PublishAsync(s.subject(batch.record(i)), batch.record(i), patient); err != nil {
			return err
		}
	}
	return nil
}

func (s *jetStore) finish(context.Context) error {
	<-s.js.PublishAsyncComplete()
	if err := s.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *jetStore) send(ctx context.Context, record []byte) error {
	_, err := s.js.Publish(ctx, s.subject(record), record)
	return err
}

func (s *jetStore) count(context.Context) (records int, err error) {
	for _, stream := range s.streams {
		records += int(stream.CachedInfo().State.Msgs)
	}
	return records, nil
}

func (s *jetStore) replay(ctx context.Context, _ int) (found digest, err error) {
	parts := make([]digest, len(s.streams))
	var readers errgroup.Group
	for p, stream := range s.streams {
		readers.Go(func() (err error) {
			parts[p], err = readStream(ctx, stream)
			return err
		})
	}
	err = readers.Wait()
	for _, part := range parts {
		found.Records += part.Records
		found.Sum += part.Sum
	}
	return found, err
}

// readStream uses an ordered consumer, which sends no acknowledgements.
func readStream(ctx context.Context, stream jetstream.Stream) (found digest, err error) {
	c, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return found, err
	}
	messages, err := c.Messages(jetstream.PullMaxMessages(jetStreamWindow))
	if err != nil {
		return found, err
	}
	defer messages.Stop()
	for range stream.CachedInfo().State.Msgs {
		m, err := messages.Next()
		if err != nil {
			return found, err
		}
		found.add(asString(m.Data()[:keyBytes]), asString(m.Data()[keyBytes:]))
	}
	return found, nil
}

// work has a pull consumer of each stream feed the workers, each of which waits for the
// server to confirm its acknowledgement.
func (s *jetStore) work(ctx context.Context, j job, handle handler) error {
	group, ctx := errgroup.WithContext(ctx)
	messages := make(chan jetstream.Msg)
	var feeders sync.WaitGroup
	feeders.Add(len(s.streams))
	for _, stream := range s.streams {
		group.Go(func() error {
			defer feeders.Done()
			return feed(ctx, stream, messages)
		})
	}
	for range j.Goroutines {
		group.Go(func() error {
			for m := range messages {
				handle(asString(m.Data()[:keyBytes]), asString(m.Data()[keyBytes:]))
				if err := m.DoubleAck(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	feeders.Wait()
	close(messages)
	return group.Wait()
}

// feed passes on as many messages as the stream had when it was opened.
func feed(ctx context.Context, stream jetstream.Stream, to chan<- jetstream.Msg) error {
	backlog := stream.CachedInfo().State.Msgs
	c, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: workersName, AckPolicy: jetstream.AckExplicitPolicy, AckWait: time.Hour, MaxAckPending: jetStreamWindow,
	})
	if err != nil {
		return err
	}
	messages, err := c.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for range backlog {
		m, err := messages.Next()
		if err != nil {
			return err
		}
		select {
		case to <- m:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *jetStore) unacknowledged(ctx context.Context) (records int, err error) {
	for _, stream := range s.streams {
		c, err := stream.Consumer(ctx, workersName)
		if err != nil {
			return 0, err
		}
		records += int(c.CachedInfo().NumPending) + c.CachedInfo().NumAckPending
	}
	return records, nil
}

func (s *jetStore) Close() error {
	s.conn.Close()
	s.server.Shutdown()
	s.server.WaitForShutdown()
	return nil
}
