package lifetest

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"path/filepath"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// A call can be made any number of times, beside all the others. It succeeds for as
// long as the database is open, unless it waits for good.
type call struct {
	name string
	do   func(ctx context.Context, w *world) error
}

var allCalls = slices.Concat(waitingCalls, readingCalls, plainCalls)

// waitingCalls take a context, and need a commit or the application to move.
var waitingCalls = []call{
	{"CreateTopic and DeleteTopic", func(ctx context.Context, w *world) error {
		name := w.name()
		if err := w.db.CreateTopic(ctx, name, streambed.TopicConfig{}); err != nil {
			return err
		}
		if err := w.db.AddPartitions(ctx, name, 2); err != nil {
			return err
		}
		return w.db.DeleteTopic(ctx, name)
	}},
	{"ConfigureTopic", func(ctx context.Context, w *world) error {
		return w.db.ConfigureTopic(ctx, quiet.Name, func(c *streambed.TopicConfig) { c.MaxRecordBytes-- })
	}},
	{"Update", func(ctx context.Context, w *world) error {
		return w.db.Update(ctx, func(tx *streambed.Tx) error {
			return errors.Join(events.Expect(tx, "absent", 0), scratch.Append(tx, "k", "v"), scratch.Append(tx, "erased", "v"))
		})
	}},
	{"Schedule and Unschedule", func(ctx context.Context, w *world) error {
		return w.db.Update(ctx, func(tx *streambed.Tx) error {
			return errors.Join(scratch.Schedule(tx, "due", time.Unix(1, 0), message{Key: "k"}), scratch.Unschedule(tx, "absent"))
		})
	}},
	{"Compact", func(ctx context.Context, w *world) error { return w.db.Compact(ctx, scratch.Name) }},
	{"Trim", func(ctx context.Context, w *world) error {
		return w.db.Trim(ctx, scratch.Name, streambed.Position{Offset: 1})
	}},
	{"Erase", func(ctx context.Context, w *world) error { return events.Erase(ctx, w.db, "7") }},
	{"Backup", func(ctx context.Context, w *world) error { return w.db.Backup(ctx, filepath.Join(w.spare, w.name())) }},
	{"Verify", func(ctx context.Context, w *world) error { return w.db.Verify(ctx) }},
	{"ResetGroup and DeleteGroup", func(ctx context.Context, w *world) error {
		name := w.name()
		if err := w.db.ResetGroup(ctx, name, events.Name, streambed.AtTime(time.Unix(1, 0))); err != nil {
			return err
		}
		return w.db.DeleteGroup(ctx, name)
	}},

	{"Send", func(ctx context.Context, w *world) error { return second(w.producer.Send(ctx, "sent", "v")) }},
	{"Delete", func(ctx context.Context, w *world) error { return second(w.producer.Delete(ctx, "sent")) }},
	{"SendBatch", func(ctx context.Context, w *world) error {
		return second(w.producer.SendBatch(ctx, message{}, message{}))
	}},
	{"Enqueue and Wait", func(ctx context.Context, w *world) error {
		receipt, err := w.producer.Enqueue(ctx, message{})
		if err != nil {
			return err
		}
		return second(receipt.Wait(ctx))
	}},
	{"EnqueueNumbered", func(ctx context.Context, w *world) error {
		return second(w.loader.EnqueueNumbered(ctx, 1, message{}))
	}},
	{"Flush", func(ctx context.Context, w *world) error { return w.producer.Flush(ctx) }},

	{"Poll that waits", func(ctx context.Context, w *world) error { return second(w.waiter.Poll(ctx)) }},
	{"Commit", func(ctx context.Context, w *world) error { return w.reader.Commit(ctx) }},
	{"CommitAsync", func(ctx context.Context, w *world) error { return <-w.reader.CommitAsync(ctx) }},
	{"CommitIn", func(ctx context.Context, w *world) error {
		return w.db.Update(ctx, func(tx *streambed.Tx) error { return w.reader.CommitIn(tx) })
	}},

	{"Work and Redrive", func(ctx context.Context, w *world) error {
		name := w.name()
		working, stop := context.WithCancel(ctx)
		defer stop()
		err := consumer.Work(working, w.db, events, name, func(context.Context, *streambed.Tx, streambed.Record[string, string]) error {
			stop()
			return nil
		}, &consumer.WorkOptions{Concurrency: 2})
		if ctx.Err() != nil || !errors.Is(err, context.Canceled) {
			return cmp.Or(ctx.Err(), err)
		}
		return cmp.Or(second(w.db.Redrive(ctx, name)), w.db.DeleteGroup(ctx, name))
	}},

	{"CatchUp", func(ctx context.Context, w *world) error { return w.app.CatchUp(ctx) }},
	{"WaitFor", func(ctx context.Context, w *world) error {
		info, err := w.db.DescribeTopic(events.Name)
		if err != nil {
			return err
		}
		return w.app.WaitFor(ctx, events.Name, streambed.Position{Offset: info.Partitions[0].End - 1})
	}},
	{"Start, Close and Reset", func(ctx context.Context, w *world) error {
		name := w.name()
		app, err := streams.Start(ctx, w.db, small(name), &streams.Options{SkipTrimmed: true})
		if err != nil {
			return err
		}
		return cmp.Or(app.Close(), streams.Reset(ctx, w.db, name))
	}},
}

// readingCalls take a context, and wait for nothing.
var readingCalls = []call{
	{"Scan", func(ctx context.Context, w *world) error { return drain(events.Scan(ctx, w.db, streambed.Position{})) }},
	{"History", func(ctx context.Context, w *world) error { return drain(events.History(ctx, w.db, "k")) }},
	{"Latest", func(ctx context.Context, w *world) error { return third(events.Latest(ctx, w.db, "k")) }},
	{"Seek", func(ctx context.Context, w *world) error {
		return w.waiter.Seek(ctx, streambed.AtTime(time.Unix(1, 0)))
	}},
	{"PollInto", func(ctx context.Context, w *world) error {
		return second(w.reader.PollInto(ctx, new(consumer.Buffer[string, string])))
	}},
	{"Poll", func(ctx context.Context, w *world) error { return second(w.reader.Poll(ctx)) }},
}

// plainCalls take no context.
var plainCalls = []call{
	{"Sync", func(_ context.Context, w *world) error { return w.db.Sync() }},
	{"Stats", func(_ context.Context, w *world) error { return second(w.db.Stats()) }},
	{"Topics", func(_ context.Context, w *world) error { return second(w.db.Topics()) }},
	{"Groups", func(_ context.Context, w *world) error { return second(w.db.Groups()) }},
	{"DescribeGroup", func(_ context.Context, w *world) error { return second(w.db.DescribeGroup("app")) }},

	{"a producer, closed", func(ctx context.Context, w *world) error {
		p, err := producer.New(w.db, scratch, &producer.Options{Name: w.name()})
		if err != nil {
			return err
		}
		return cmp.Or(second(p.Enqueue(ctx, message{})), p.Close(), second(p.Sequence()))
	}},
	{"a producer, forgotten", func(_ context.Context, w *world) error { return second(producer.New(w.db, scratch, nil)) }},

	{"a consumer, closed", func(ctx context.Context, w *world) error {
		c, err := consumer.New(w.db, events, &consumer.Options{Group: w.name(), AtMostOnce: true, MaxPollRecords: 1})
		if err != nil {
			return err
		}
		return cmp.Or(second(c.Poll(ctx)), c.Close())
	}},
	{"a consumer, forgotten", func(_ context.Context, w *world) error {
		return second(consumer.Subscribe(w.db, []topic{events, scratch}, &consumer.Options{Group: "crowd"}))
	}},
	{"Assigned", func(_ context.Context, w *world) error { return second(w.reader.Assigned()) }},
	{"Offset", func(_ context.Context, w *world) error { return second(w.reader.Offset(0)) }},
	{"Committed", func(_ context.Context, w *world) error { return third(w.reader.Committed(0)) }},
	{"Pause and Resume", func(_ context.Context, w *world) error { return cmp.Or(w.waiter.Pause(), w.waiter.Resume()) }},
	{"Skip", func(_ context.Context, w *world) error {
		return w.waiter.Skip(&streambed.DecodeError{Topic: quiet.Name, Offset: 1})
	}},

	{"App.Stats and Err", func(_ context.Context, w *world) error {
		if len(w.app.Stats().Steps) == 0 {
			return errors.New("the application has no steps")
		}
		return w.app.Err()
	}},
	{"Get", func(_ context.Context, w *world) error { return third(w.counts.Get(w.app, "k")) }},
	{"All", func(_ context.Context, w *world) error { return drain(w.counts.All(w.app)) }},
	{"WindowsOf", func(_ context.Context, w *world) error {
		return drain(streams.WindowsOf(w.windows, w.app, "k", time.Time{}, time.Time{}))
	}},
	{"View", func(_ context.Context, w *world) error {
		return w.app.View(func(v *streams.View) error {
			return cmp.Or(drain(w.counts.Range(v, "1", "2")), drain(w.store.All(v)), third(w.store.Get(v, "k")))
		})
	}},
}

func second[T any](_ T, err error) error        { return err }
func third[T any](_ T, _ bool, err error) error { return err }

func drain[T any](all iter.Seq2[T, error]) error { return interrupt(all, func() {}) }

// interrupt calls f in the body of a loop over all, and returns the error that ends it.
func interrupt[T any](all iter.Seq2[T, error], f func()) error {
	for _, err := range all {
		if err != nil {
			return err
		}
		f()
	}
	return nil
}
