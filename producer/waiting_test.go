package producer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

var kilobyte = strings.Repeat("v", 1000)

// fill returns a producer whose buffer is full of four records that cannot be
// committed until resume is called.
func fill(t *testing.T, db *streambed.DB) (p *producer.Producer[string, string], resume func()) {
	p = newProducer(t, db, events(1), &producer.Options{MaxBufferedBytes: 4500})
	resume = stall(t, db)
	for range 4 {
		enqueue(t, p, kilobyte)
	}
	return p, resume
}

func startEnqueue(ctx context.Context, p *producer.Producer[string, string], value string) <-chan error {
	return start(func() error {
		_, err := p.Enqueue(ctx, message{Value: value})
		return err
	})
}

func TestFullBufferBlocksUntilACommit(t *testing.T) {
	for name, value := range map[string]string{"small": kilobyte, "larger than the buffer": strings.Repeat(kilobyte, 9)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := streambedtest.Open(t)
				p, resume := fill(t, db)
				result := startEnqueue(t.Context(), p, value)
				wantBlocked(t, result)
				resume()
				expect.OK(t, <-result)
				synctest.Wait() // no Flush and no timer is needed
				expect.Equal(t, stored(t, db), 5)
			})
		})
	}
}

func TestContextErrorMeansNotCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		p, resume := fill(t, db)
		ctx, cancel := context.WithCancel(t.Context())
		result := startEnqueue(ctx, p, kilobyte)
		wantBlocked(t, result)
		cancel()
		expect.Error(t, <-result, context.Canceled)
		resume()
		expect.OK(t, p.Flush(t.Context()))

		_, err := p.Send(ctx, "k", "v")
		expect.Error(t, err, context.Canceled)
		_, err = p.SendBatch(ctx, message{})
		expect.Error(t, err, context.Canceled)
		expect.OK(t, p.Close())
		expect.Equal(t, stored(t, db), 4)
	})
}

func TestSendWaitsForARecordThatWasTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		p := newProducer(t, db, events(1), nil)
		resume := stall(t, db)
		ctx, cancel := context.WithCancel(t.Context())
		one := start(func() error { _, err := p.Send(ctx, "k", "one"); return err })
		batch := start(func() error { _, err := p.SendBatch(ctx, message{Value: "batch"}); return err })
		cancel()
		wantBlocked(t, one)
		wantBlocked(t, batch)
		resume()
		expect.OK(t, errors.Join(<-one, <-batch))
		expect.Equal(t, values(t, db, 0), []string{"one", "batch"})
	})
}

func TestInterruptedWaitIsPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		p := newProducer(t, db, events(1), nil)
		expect.OK(t, p.Flush(t.Context()))
		resume := stall(t, db)
		enqueue(t, p, "first")
		receipt := enqueue(t, p, "second")

		_, err := receipt.Wait(cancelled())
		for _, err := range []error{err, p.Flush(cancelled())} {
			expect.Error(t, err, producer.ErrPending)
			expect.Equal(t, errors.Is(err, context.Canceled), false)
		}
		flushed := start(func() error { return p.Flush(t.Context()) })
		wantBlocked(t, flushed)
		resume()
		expect.OK(t, <-flushed)
		expect.Equal(t, stored(t, db), 2)
		pos, err := receipt.Wait(t.Context())
		expect.OK(t, err)
		expect.Equal(t, pos, at(0, 1))
	})
}

func TestCloseCommitsWhatWasTakenAndRefusesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		p, resume := fill(t, db)
		late := startEnqueue(t.Context(), p, kilobyte)
		closed := start(p.Close)
		wantBlocked(t, closed)
		resume()
		expect.OK(t, <-closed)
		expect.Error(t, <-late, streambed.ErrClosed)
		wantClosed(t, p)
		expect.Equal(t, stored(t, db), 4)
	})
}

func wantClosed(t *testing.T, p *producer.Producer[string, string]) {
	t.Helper()
	_, send := p.Send(t.Context(), "k", "v")
	_, del := p.Delete(t.Context(), "k")
	_, batch := p.SendBatch(t.Context(), message{})
	_, empty := p.SendBatch(t.Context())
	_, enqueued := p.Enqueue(t.Context(), message{})
	for _, err := range []error{send, del, batch, empty, enqueued, p.Flush(t.Context())} {
		expect.Error(t, err, streambed.ErrClosed)
	}
	expect.OK(t, p.Close())
}

func TestClosingTheDatabaseCommitsTheBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		db, err := streambed.Open(dir, nil)
		expect.OK(t, err)
		p, resume := fill(t, db)
		closed := start(db.Close)
		wantBlocked(t, closed)
		resume()
		expect.OK(t, <-closed)
		wantClosed(t, p)
		_, err = producer.New(db, events(1), nil)
		expect.Error(t, err, streambed.ErrClosed)

		db, err = streambed.Open(dir, nil)
		expect.OK(t, err)
		defer db.Close()
		expect.Equal(t, values(t, db, 0), slices.Repeat([]string{kilobyte}, 4))
	})
}

func TestDeletedTopicIsNotWrittenUnderItsNewIncarnation(t *testing.T) {
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(1), nil)
	expect.OK(t, db.DeleteTopic(t.Context(), "events"))
	expect.OK(t, db.CreateTopic(t.Context(), "events", streambed.TopicConfig{}))
	_, err := p.Send(t.Context(), "k", "v")
	expect.Error(t, err, streambed.ErrNotFound, "deleted")
	expect.OK(t, p.Close())
	expect.Equal(t, stored(t, db), 0)
}

func TestFailedCommitFailsAllThatFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		p := newProducer(t, db, events(1), nil)
		resume := stall(t, db)
		deleted := start(func() error { return db.DeleteTopic(t.Context(), "events") })
		first := enqueue(t, p, "first")
		synctest.Wait() // the next record goes in another commit
		second := enqueue(t, p, "second")
		resume()
		expect.OK(t, <-deleted)

		for _, receipt := range []producer.Receipt{first, second} {
			_, err := receipt.Wait(t.Context())
			expect.Error(t, err, streambed.ErrNotFound)
		}
		expect.Error(t, p.Flush(t.Context()), streambed.ErrNotFound)
		expect.Error(t, p.Close(), streambed.ErrNotFound)
	})
}
