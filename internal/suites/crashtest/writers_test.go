package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
)

// The writers of events that the checker treats apart.
const (
	batcher  = "batcher"
	numberer = "numberer"
)

// repeat gives step a producer, which is left for DB.Close to close.
func (l *life) repeat(t topic, times int, step func(p *sender, n int64) error) error {
	p, err := producer.New(l.db, t, nil)
	for n := 0; n < times && err == nil; n++ {
		err = step(p, int64(n))
	}
	return err
}

// write commits messages together, and reports them.
func (l *life) write(ctx context.Context, p *sender, t topic, messages ...message) error {
	follows := l.count()
	positions, err := p.SendBatch(ctx, messages...)
	for i, at := range positions {
		l.acknowledge(follows, t.Name, at, messages[i])
	}
	return err
}

// own returns a writer's name for this life. A producer without a name cannot
// tell where it stopped, so it begins again under another.
func (l *life) own(writer string) string { return fmt.Sprint(writer, l.Life) }

// send also syncs now and then.
func (l *life) send(ctx context.Context, random *rand.Rand) error {
	return l.repeat(events, steps, func(p *sender, n int64) error {
		if err := l.write(ctx, p, events, event(l.own("sender"), n)); err != nil || random.IntN(8) > 0 {
			return err
		}
		return l.sync(l.db.Sync)
	})
}

func (l *life) sendBatches(ctx context.Context, _ *rand.Rand) error {
	return l.repeat(events, steps/batchRecords, func(p *sender, n int64) error {
		batch := make([]message, batchRecords)
		for i := range batch {
			batch[i] = event(l.own(batcher), n*batchRecords+int64(i))
		}
		return l.write(ctx, p, events, batch...)
	})
}

func (l *life) enqueue(ctx context.Context, random *rand.Rand) error {
	p, err := producer.New(l.db, events, &producer.Options{MaxBufferedBytes: 1 << (9 + random.IntN(6))})
	if err != nil {
		return err
	}
	return l.pipeline(ctx, random, l.own("enqueuer"), 0, func(_ int64, m message) (producer.Receipt, error) {
		return p.Enqueue(ctx, m)
	})
}

// sendNumbered begins with some records that an earlier life has sent.
func (l *life) sendNumbered(ctx context.Context, random *rand.Rand) error {
	p, err := producer.New(l.db, events, &producer.Options{Name: numberer})
	if err != nil {
		return err
	}
	sent, err := p.Sequence()
	if err != nil {
		return err
	}
	return l.pipeline(ctx, random, numberer, max(sent-random.Int64N(5), 0), func(n int64, m message) (producer.Receipt, error) {
		return p.EnqueueNumbered(ctx, n+1, m)
	})
}

// pipeline enqueues a writer's events from a number on, a few ahead of their receipts.
func (l *life) pipeline(ctx context.Context, random *rand.Rand, writer string, from int64,
	enqueue func(n int64, m message) (producer.Receipt, error),
) (err error) {
	for n := from; n < from+steps; {
		follows := l.count()
		receipts := make([]producer.Receipt, 1+random.IntN(6))
		for i := range receipts {
			if receipts[i], err = enqueue(n+int64(i), event(writer, n+int64(i))); err != nil {
				return err
			}
		}
		for _, receipt := range receipts {
			if at, err := receipt.Wait(ctx); err == nil {
				l.acknowledge(follows, events.Name, at, event(writer, n))
			} else if !errors.Is(err, producer.ErrDuplicate) {
				return err
			}
			n++
		}
	}
	return nil
}

// transfer moves money among so few accounts that two tellers often conflict.
func (l *life) transfer(ctx context.Context, random *rand.Rand) error {
	const open = 4
	for range steps / 2 {
		from := random.IntN(open)
		amount := 1 + random.Int64N(99)
		to := user((from + 1 + random.IntN(open-1)) % open)
		m := message{Key: user(from), Value: fmt.Sprint(to, " ", amount)}
		follows := l.count()
		var at *streambed.Position
		err := l.db.Update(ctx, func(tx *streambed.Tx) (err error) {
			at, err = transfers.Write(tx, m)
			return cmp.Or(err, l.credit(ctx, tx, m.Key, -amount), l.credit(ctx, tx, to, amount))
		})
		if err == nil {
			l.acknowledge(follows, transfers.Name, *at, m)
		} else if !errors.Is(err, streambed.ErrConflict) {
			return err
		}
	}
	return nil
}

func (l *life) credit(ctx context.Context, tx *streambed.Tx, key string, amount int64) error {
	latest, ok, err := accounts.Latest(ctx, l.db, key)
	if err != nil {
		return err
	}
	if ok {
		l.report(seen(latest))
	}
	return cmp.Or(accounts.Expect(tx, key, latest.Version()), accounts.Append(tx, key, fmt.Sprint(number(latest.Value)+amount)))
}

// churn writes and deletes profiles. It leaves most compacting to the background.
func (l *life) churn(ctx context.Context, random *rand.Rand) error {
	info, err := l.db.DescribeTopic(profiles.Name)
	if err != nil {
		return err
	}
	return l.repeat(profiles, steps, func(p *sender, n int64) (err error) {
		m := profile(sumOfEnds(info.Partitions) + n)
		follows := l.count()
		var at streambed.Position
		if m.Tombstone {
			at, err = p.Delete(ctx, m.Key)
		} else {
			at, err = p.Send(ctx, m.Key, m.Value)
		}
		if err != nil {
			return err
		}
		l.acknowledge(follows, profiles.Name, at, m)
		if random.IntN(2*steps) == 0 {
			return l.db.Compact(ctx, profiles.Name)
		}
		return nil
	})
}
