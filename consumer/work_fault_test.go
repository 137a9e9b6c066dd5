package consumer_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
)

func TestAFaultOfTheDatabaseUsesUpNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		disk.SetCapacity(4 << 20)
		db := testdb.Healthy(t, store.Options{FS: disk})
		enqueue(t, db, "a1")
		noise := make([]byte, 900<<10)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		opts := &consumer.WorkOptions{MaxAttempts: 1}
		bounded := func(handle textHandler) error {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			return consumer.Work(ctx, db, events(0), "g", handle, opts)
		}
		err := bounded(func(_ context.Context, tx *streambed.Tx, _ textRecord) (err error) {
			for range 6 {
				err = errors.Join(err, results.Append(tx, "a", string(noise)))
			}
			return err
		})
		expect.Error(t, err, syscall.ENOSPC)
		expect.Error(t, bounded(failing("a1", streambed.ErrCorrupt)), streambed.ErrCorrupt)
		wantFigures(t, db, figures{waiting: 1})

		startWork(t, db, opts, failing("a1", syscall.ENOSPC)).stop() // a disk of the handler's own
		wantFigures(t, db, figures{dead: 1})
	})
}

func TestARunningHandlerCommitsNothingOnceItsKeyIsErased(t *testing.T) {
	for _, from := range []string{"topic", "trimmed topic", "letter", "deleted letter"} {
		for _, outcome := range []error{nil, errDown, consumer.Permanent(errDown)} {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				if from == "letter" || from == "deleted letter" {
					redriveOne(t, db)
				} else {
					enqueue(t, db, "a1")
				}
				enqueue(t, db, "b1")
				proceed := make(chan struct{})
				defer startWork(t, db, nil, func(_ context.Context, _ *streambed.Tx, r textRecord) error {
					<-proceed
					if r.Key == "a" {
						return outcome
					}
					return nil
				}).stop()
				switch from {
				case "trimmed topic":
					expect.OK(t, db.Trim(t.Context(), "events", at(0, 1)))
				case "deleted letter":
					expect.OK(t, db.DeleteTopic(t.Context(), letters.Name))
				}
				expect.OK(t, events(0).Erase(t.Context(), db, "a"))
				close(proceed)
				wantValues(t, db, results, "b1")
				wantValues(t, db, letters, "")
				wantFigures(t, db, figures{})
				wantCommitted(t, db, 2)
			})
		}
	}
}

func TestAHandlerCannotCloseItsOwnDatabase(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		other := testdb.On(t, disktest.New())
		enqueue(t, db, "a1")
		w := startWork(t, db, nil, func(ctx context.Context, _ *streambed.Tx, _ textRecord) error {
			expect.OK(t, other.Close())
			expect.Error(t, db.Close(), streambed.ErrInvalid, "handler")
			<-ctx.Done()
			expect.Error(t, db.Close(), streambed.ErrInvalid, "handler") // beside a Close that waits for it
			return nil
		})
		expect.OK(t, db.Close())
		expect.Error(t, <-w.ended, streambed.ErrClosed)
	})
}

func TestTheFiguresCountEachRecordOnce(t *testing.T) {
	const records = 600
	db := testdb.Healthy(t, store.Options{FS: disktest.New()})
	var messages []message
	for i := range records {
		messages = append(messages, message{Key: strconv.Itoa(i), Value: "a"})
	}
	send(t, db, messages...)
	go func() {
		_ = consumer.Work(t.Context(), db, events(0), "g", failing("a", consumer.Permanent(errDown)), &consumer.WorkOptions{Concurrency: 2})
	}()
	for range 3 {
		for dead := int64(0); dead < records; runtime.Gosched() {
			if info, err := db.DescribeGroup("g"); err == nil && info.Work != nil {
				s := info.Work
				expect.Equal(t, s.Waiting+s.Running+s.Retrying+s.Dead, records, "the records in the figures")
				dead = s.Dead
			}
		}
		wantRedriven(t, db, records)
	}
}
