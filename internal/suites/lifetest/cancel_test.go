package lifetest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/producer"
)

// A fuse is a context that is cancelled once it has been consulted so many times.
type fuse struct {
	context.Context
	left   atomic.Int64
	cancel func()
}

func (f *fuse) burn() {
	if f.left.Add(-1) < 0 {
		f.cancel()
	}
}

func (f *fuse) Err() error {
	f.burn()
	return f.Context.Err()
}

func (f *fuse) Done() <-chan struct{} {
	f.burn()
	return f.Context.Done()
}

func TestCancelWhereverACallLooks(t *testing.T) {
	// With nothing to wait for, these have their answer whatever the context says.
	answered := []string{"Flush", "CatchUp", "WaitFor"}
	inWorld(t, func(t *testing.T, w *world) {
		for _, c := range slices.Concat(waitingCalls, readingCalls) {
			for looks, cancelled := int64(0), true; cancelled; looks += 1 + looks/8 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second) // for the poll that waits for good
				f := &fuse{Context: ctx, cancel: cancel}
				f.left.Store(looks)
				err := c.do(f, w)
				cancelled = errors.Is(ctx.Err(), context.Canceled)
				cancel()
				switch {
				case !cancelled:
					wantErr(t, c.name, err, nil, context.DeadlineExceeded)
				case looks == 0 && !slices.Contains(answered, c.name):
					wantErr(t, c.name, err, context.Canceled)
				default:
					wantErr(t, c.name, err, nil, context.Canceled, producer.ErrPending)
				}
			}
		}
		expect.OK(t, w.db.Verify(t.Context()))
	})
}

// stall keeps the application, the producer and every commit from moving.
func (w *world) stall(t *testing.T) (resume func()) {
	expect.OK(t, w.append(t.Context(), events, "stall"))
	go func() {
		wantErr(t, "the stalling commit", access.Engine(w.db).Store().Commit(t.Context(), store.Funcs{OnCheck: func(*store.Writer) error {
			<-w.resume
			return nil
		}}), nil)
	}()
	synctest.Wait()
	expect.OK(t, second(w.producer.Enqueue(t.Context(), message{})))
	expect.OK(t, second(w.loader.EnqueueNumbered(t.Context(), 1, message{})))
	return func() {
		close(w.resume)
		synctest.Wait()
	}
}

func TestCancelEndsEveryWait(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		defer w.stall(t)()
		for _, c := range waitingCalls {
			cancelWaiting(t, c.name, func(ctx context.Context) error { return c.do(ctx, w) })
		}
	})
}

// A call must see its own commit out, but can leave while it waits for another's sync.
func TestCancelEndsAWaitForAnotherCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		w := populate(t, testdb.On(t, disk), "/spare")
		hold := disk.HoldSyncs()
		defer hold.Release()
		expect.OK(t, second(w.producer.Enqueue(t.Context(), message{Key: "new"})))
		<-hold.Waiting()

		cancelWaiting(t, "Backup", func(ctx context.Context) error { return w.db.Backup(ctx, w.spare) })
		cancelWaiting(t, "a conflict", func(ctx context.Context) error {
			return w.db.Update(ctx, func(tx *streambed.Tx) error { return events.Expect(tx, "new", 0) })
		})
		cancelWaiting(t, "Verify", w.db.Verify)
	})
}

func cancelWaiting(t *testing.T, name string, do func(ctx context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	outcome := make(chan error, 1)
	go func() { outcome <- do(ctx) }()
	synctest.Wait()
	if len(outcome) > 0 {
		t.Errorf("%s did not wait", name)
	}
	cancel()
	synctest.Wait()
	if len(outcome) == 0 {
		t.Fatalf("%s is still waiting", name)
	}
	wantErr(t, name, <-outcome, context.Canceled, producer.ErrPending)
}
