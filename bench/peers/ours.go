package main

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/bench/peers/topology"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/producer"
)

type message = streambed.Message[string, string]

// oursStore is a database with default options, and a producer of its events.
type oursStore struct {
	*streambed.DB
	producer *producer.Producer[string, string]
	borrows  bool
}

func openOurs(_ context.Context, j job) (oursStore, error) {
	db, err := streambed.Open(j.dataDir(), nil)
	if err != nil {
		return oursStore{}, err
	}
	events := topology.Events
	events.Config.Partitions = j.Partitions
	p, err := producer.New(db, events, nil)
	return oursStore{db, p, j.Borrows}, err
}

func (s oursStore) enqueue(ctx context.Context, batch workload) error {
	for i := range batch.len() {
		if _, err := s.producer.Enqueue(ctx, message{Key: batch.key(i), Value: batch.value(i)}); err != nil {
			return err
		}
	}
	return nil
}

// finish closes the database, so that moving the records into its tables is paid for.
func (s oursStore) finish(ctx context.Context) error {
	return errors.Join(s.producer.Flush(ctx), s.Close())
}

func (s oursStore) send(ctx context.Context, record []byte) error {
	_, err := s.producer.Send(ctx, asString(record[:keyBytes]), asString(record[keyBytes:]))
	return err
}

func (s oursStore) count(context.Context) (int, error) { return countTopic(s.DB, topology.Events.Name) }

func countTopic(db *streambed.DB, name string) (records int, err error) {
	info, err := db.DescribeTopic(name)
	for _, p := range info.Partitions {
		records += int(p.End - p.Start)
	}
	return records, err
}

func (s oursStore) replay(ctx context.Context, records int) (found digest, err error) {
	if s.borrows {
		return s.replayBorrowed(ctx, records)
	}
	err = consume(ctx, s.DB, topology.Events, records, found.add)
	return found, err
}

// replayBorrowed reads the events as bytes, which are valid until the next poll.
func (s oursStore) replayBorrowed(ctx context.Context, records int) (found digest, err error) {
	c, err := consumer.New(s.DB, streambed.Topic[[]byte, []byte]{Name: topology.Events.Name}, nil)
	if err != nil {
		return found, err
	}
	defer closing(c, &err)
	var buffer consumer.Buffer[[]byte, []byte]
	for found.Records < records {
		polled, err := c.PollInto(ctx, &buffer)
		if err != nil {
			return found, err
		}
		for i := range polled {
			found.add(asString(polled[i].Key), asString(polled[i].Value))
		}
	}
	return found, nil
}

// work relies on Work to commit the handlers that are running when it is stopped.
func (s oursStore) work(ctx context.Context, j job, handle handler) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err := consumer.Work(ctx, s.DB, topology.Events, workersName, func(_ context.Context, _ *streambed.Tx, r streambed.Record[string, string]) error {
		if handle(r.Key, r.Value) {
			stop()
		}
		return nil
	}, &consumer.WorkOptions{Concurrency: j.Goroutines})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (s oursStore) unacknowledged(context.Context) (int, error) {
	info, err := s.DescribeGroup(workersName)
	return int(info.Lag()), err
}

// consume reads so many records from the start of a topic.
func consume[V any](ctx context.Context, db *streambed.DB, topic streambed.Topic[string, V], records int, visit func(string, V)) (err error) {
	c, err := consumer.New(db, topic, nil)
	if err != nil {
		return err
	}
	defer closing(c, &err)
	for records > 0 {
		polled, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		for i := range polled {
			visit(polled[i].Key, polled[i].Value)
		}
		records -= len(polled)
	}
	return nil
}

// loadOurs stores a task's input.
func loadOurs(ctx context.Context, j job, w workload) (a answer, err error) {
	s, err := openOurs(ctx, j)
	if err != nil {
		return a, err
	}
	defer closing(s, &err)
	if j.Task == taskJoin {
		if err := loadProfiles(ctx, s.DB, j); err != nil {
			return a, err
		}
	}
	if err := s.load(ctx, w, j.Records); err != nil {
		return a, err
	}
	kept, err := s.count(ctx)
	return answer{Written: j.Records, Found: []digest{{Records: kept}}}, err
}

// load appends records with the timestamps that decide their windows.
func (s oursStore) load(ctx context.Context, w workload, records int) error {
	for i := range records {
		if _, err := s.producer.Enqueue(ctx, message{Key: w.key(i), Value: w.value(i), Time: time.UnixMilli(millisOf(i))}); err != nil {
			return err
		}
	}
	return s.producer.Flush(ctx)
}

func loadProfiles(ctx context.Context, db *streambed.DB, j job) (err error) {
	profiles := topology.Profiles
	profiles.Config.Partitions = j.Partitions
	p, err := producer.New(db, profiles, nil)
	if err != nil {
		return err
	}
	defer closing(p, &err)
	for user := range j.Input.Keys {
		key := keyOf(user)
		if _, err := p.Enqueue(ctx, message{Key: key, Value: profileOf(key), Time: time.UnixMilli(firstMillis - 1)}); err != nil {
			return err
		}
	}
	return nil
}
