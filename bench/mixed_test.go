package bench_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// Each writer of the mixed load takes a step every stepEvery.
const (
	stepEvery       = 20 * time.Millisecond
	bulkPerStep     = 80 // of a KiB each: 4.6 GiB in 20 minutes
	senders         = 4
	sessionsPerStep = 20
	liveSessions    = 10_000
	accountCount    = 100
)

type (
	textTopic    = streambed.Topic[string, string]
	textMessage  = streambed.Message[string, string]
	textProducer = producer.Producer[string, string]
)

// A mixedLoad uses every part of a database at once, and keeps nothing for ever:
//
//   - bulk is enqueued, read by a group of two, and removed by age;
//   - clicks are sent one by one, counted in windows that expire, and removed by size;
//   - a transaction adds to an account at its expected version, opens sessions under
//     keys that are never used again, and deletes the oldest. Both topics are
//     compacted, and the application keeps a table of the sessions.
type mixedLoad struct {
	db                 *streambed.DB
	accounts, sessions textTopic
	bulk, clicks       *textProducer
	members            [2]*consumer.Consumer[string, string]
	app                *streams.App
	live               streams.KTable[string, string]
	records            workload
	noise              string

	sends        latencies
	movedBytes   atomic.Int64
	transactions int
}

func newMixedLoad(b *testing.B, db *streambed.DB, keep time.Duration) *mixedLoad {
	type config = streambed.TopicConfig
	noise := make([]byte, mebibyte)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	expect.OK(b, err)
	l := &mixedLoad{
		db: db, records: generate(1, 20_000), noise: string(noise),
		accounts: textTopic{Name: "accounts", Config: config{Compact: true, IndexKeys: true}},
		sessions: textTopic{Name: "sessions", Config: config{Partitions: 2, Compact: true, RetainTombstonesFor: keep}},
	}
	bulk := textTopic{Name: "bulk", Config: config{Partitions: partitions, RetainFor: keep}}
	clicks := textTopic{Name: "clicks", Config: config{Partitions: 4, RetainBytes: mebibyte}}
	l.bulk, err = producer.New(db, bulk, nil)
	expect.OK(b, err)
	l.clicks, err = producer.New(db, clicks, &producer.Options{Name: "soak"})
	expect.OK(b, err)
	for i := range l.members {
		l.members[i], err = consumer.New(db, bulk, &consumer.Options{Group: "readers"})
		expect.OK(b, err)
	}

	t := streams.New("soak")
	l.live = streams.Table(t, l.sessions)
	counts := streams.Window(streams.From(t, clicks).GroupByKey(), streams.Tumbling(time.Second, time.Second)).
		Count("counts", streams.RetainFor(keep))
	counts.Final().To(streambed.Topic[streams.Windowed[string], int64]{Name: "counts", Config: config{RetainFor: keep}})
	// The default cache would still be filling long after the warm-up.
	l.app, err = streams.Start(b.Context(), db, t, &streams.Options{CacheBytes: 8 * mebibyte})
	expect.OK(b, err)
	return l
}

// start has the workers run until ctx ends.
func (l *mixedLoad) start(ctx context.Context, workers *errgroup.Group) {
	run := func(work func() error) {
		workers.Go(func() error {
			if err := work(); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		})
	}
	run(func() error { return paced(ctx, l.enqueueBulk) })
	run(func() error { return paced(ctx, l.transact) })
	for sender := range senders {
		run(func() error {
			return paced(ctx, func(ctx context.Context, step int) error { return l.sendClick(ctx, step*senders+sender) })
		})
	}
	for _, member := range l.members {
		run(func() error { return readWithoutGaps(ctx, member) })
	}
	run(func() error {
		select {
		case <-l.app.Done():
			return l.app.Err()
		case <-ctx.Done():
			return nil
		}
	})
}

// paced catches up after a stall, so that the rate does not depend on the disk.
func paced(ctx context.Context, take func(ctx context.Context, step int) error) error {
	began := time.Now()
	for step := 0; awaitTick(ctx, time.After(time.Until(began.Add(time.Duration(step)*stepEvery)))); step++ {
		if err := take(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (l *mixedLoad) enqueueBulk(ctx context.Context, step int) error {
	const size = 1024
	for i := step * bulkPerStep; i < (step+1)*bulkPerStep; i++ {
		m := textMessage{Key: l.records.key(i % l.records.len()), Value: l.noise[i%(len(l.noise)/size)*size:][:size]}
		if _, err := l.bulk.Enqueue(ctx, m); err != nil {
			return err
		}
	}
	l.movedBytes.Add(bulkPerStep * (keyBytes + size))
	return nil
}

func (l *mixedLoad) sendClick(ctx context.Context, n int) error {
	i := n % l.records.len()
	began := time.Now()
	_, err := l.clicks.Send(ctx, l.records.key(i), l.records.value(i))
	l.sends.add(time.Since(began))
	l.movedBytes.Add(recordBytes)
	return err
}

func (l *mixedLoad) transact(ctx context.Context, step int) error {
	account := fmt.Sprint("account-", step%accountCount)
	latest, found, err := l.accounts.Latest(ctx, l.db, account)
	if err != nil {
		return err
	}
	if want := fmt.Sprint(step - accountCount); found != (step >= accountCount) || found && latest.Value != want {
		return fmt.Errorf("%s holds %q, want %s", account, latest.Value, want)
	}
	session := func(n int) string { return fmt.Sprintf("session-%08d", n) }
	err = l.db.Update(ctx, func(tx *streambed.Tx) error {
		err := errors.Join(l.accounts.Expect(tx, account, latest.Version()), l.accounts.Append(tx, account, fmt.Sprint(step)))
		for n := step * sessionsPerStep; n < (step+1)*sessionsPerStep && err == nil; n++ {
			err = l.sessions.Append(tx, session(n), l.records.value(n%l.records.len()))
			if err == nil && n >= liveSessions {
				_, err = l.sessions.Write(tx, textMessage{Key: session(n - liveSessions), Tombstone: true})
			}
		}
		return err
	})
	if err == nil {
		l.transactions++
		l.movedBytes.Add(sessionsPerStep * recordBytes)
	}
	return err
}

// readWithoutGaps fails with ErrTrimmed if it falls behind retention.
func readWithoutGaps(ctx context.Context, c *consumer.Consumer[string, string]) error {
	var next [partitions]int64
	for {
		records, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		for _, r := range records {
			if r.Offset != next[r.Partition] {
				return fmt.Errorf("the group got offset %d of partition %d, want %d", r.Offset, r.Partition, next[r.Partition])
			}
			next[r.Partition]++
		}
	}
}

// verify checks what the workers left, once they have stopped.
func (l *mixedLoad) verify(b *testing.B) {
	expect.OK(b, errors.Join(l.bulk.Close(), l.clicks.Close(), l.app.CatchUp(b.Context())))
	rows := 0
	for _, err := range l.live.All(l.app) {
		expect.OK(b, err)
		rows++
	}
	if want := min(l.transactions*sessionsPerStep, liveSessions); rows != want {
		b.Errorf("the table has %d sessions, want %d", rows, want)
	}
	stats, err := l.db.Stats()
	expect.OK(b, errors.Join(err, stats.Err))
	for _, topic := range stats.Topics {
		expect.OK(b, topic.Cleaner.Err)
	}
	expect.OK(b, l.db.Verify(b.Context()))
}
