package producer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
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
				check(t, <-result)
				synctest.Wait() // no Flush and no timer is needed
				equal(t, stored(t, db), 5)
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
		wantError(t, <-result, context.Canceled)
		resume()
		check(t, p.Flush(t.Context()))

		_, err := p.Send(ctx, "k", "v")
		wantError(t, err, context.Canceled)
		_, err = p.SendBatch(ctx, message{})
		wantError(t, err, context.Canceled)
		check(t, p.Close())
		equal(t, stored(t, db), 4)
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
		check(t, errors.Join(<-one, <-batch))
		equal(t, values(t, db, 0), []string{"one", "batch"})
	})
}

func TestInterruptedWaitIsPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		p := newProducer(t, db, events(1), nil)
		check(t, p.Flush(t.Context()))
		resume := stall(t, db)
		enqueue(t, p, "first")
		receipt := enqueue(t, p, "second")

		_, err := receipt.Wait(cancelled())
		for _, err := range []error{err, p.Flush(cancelled())} {
			wantError(t, err, producer.ErrPending)
			equal(t, errors.Is(err, context.Canceled), false)
		}
		flushed := start(func() error { return p.Flush(t.Context()) })
		wantBlocked(t, flushed)
		resume()
		check(t, <-flushed)
		equal(t, stored(t, db), 2)
		pos, err := receipt.Wait(t.Context())
		check(t, err)
		equal(t, pos, at(0, 1))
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
		check(t, <-closed)
		wantError(t, <-late, streambed.ErrClosed)
		wantClosed(t, p)
		equal(t, stored(t, db), 4)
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
		wantError(t, err, streambed.ErrClosed)
	}
	check(t, p.Close())
}

func TestClosingTheDatabaseCommitsTheBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		db, err := streambed.Open(dir, nil)
		check(t, err)
		p, resume := fill(t, db)
		closed := start(db.Close)
		wantBlocked(t, closed)
		resume()
		check(t, <-closed)
		wantClosed(t, p)
		_, err = producer.New(db, events(1), nil)
		wantError(t, err, streambed.ErrClosed)

		db, err = streambed.Open(dir, nil)
		check(t, err)
		defer db.Close()
		equal(t, values(t, db, 0), slices.Repeat([]string{kilobyte}, 4))
	})
}

func TestDeletedTopicIsNotWrittenUnderItsNewIncarnation(t *testing.T) {
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(1), nil)
	check(t, db.DeleteTopic(t.Context(), "events"))
	check(t, db.CreateTopic(t.Context(), "events", streambed.TopicConfig{}))
	_, err := p.Send(t.Context(), "k", "v")
	wantError(t, err, streambed.ErrNotFound, "deleted")
	check(t, p.Close())
	equal(t, stored(t, db), 0)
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
		check(t, <-deleted)

		for _, receipt := range []producer.Receipt{first, second} {
			_, err := receipt.Wait(t.Context())
			wantError(t, err, streambed.ErrNotFound)
		}
		wantError(t, p.Flush(t.Context()), streambed.ErrNotFound)
		wantError(t, p.Close(), streambed.ErrNotFound)
	})
}
