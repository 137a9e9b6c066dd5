package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

func TestWorkIsParallelAcrossKeysAndOrderedWithinOne(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		w := startWork(t, db, &consumer.WorkOptions{Concurrency: 4}, func(context.Context, *streambed.Tx, textRecord) error {
			time.Sleep(time.Second)
			return nil
		})
		enqueue(t, db, "a1 a2 a3 b1")
		wantFigures(t, db, figures{waiting: 2, running: 2})
		send(t, db, message{NoKey: true}, message{NoKey: true}, message{NoKey: true})
		wantFigures(t, db, figures{waiting: 3, running: 4})
		time.Sleep(2 * time.Second)
		wantFigures(t, db, figures{running: 1})
		expect.Equal(t, describe(t, db).Work.OldestAge, 2*time.Second)
		time.Sleep(time.Second)
		wantFigures(t, db, figures{})
		wantCommitted(t, db, 7)
		expect.Equal(t, *describe(t, db).Work, streambed.WorkStats{Topic: "events", DeadLetters: letters.Name, Active: true})
		expect.Equal(t, recordsOf(t, db, results)[6].Value, "a3")
		w.stop()
	})
}

func TestAFailureHoldsUpOnlyItsKeyAndEndsAsADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := streambedtest.NewClock(time.Unix(1000, 500))
		db := streambedtest.Open(t, streambedtest.WithClock(clock))
		w := startWork(t, db, &consumer.WorkOptions{Concurrency: 1, MaxAttempts: 3}, failing("a1", errDown))
		enqueue(t, db, "b1 a1 a2 b2")
		w.wantCalls("b1 a1 b2")
		wantValues(t, db, results, "b1 b2")
		wantFigures(t, db, figures{waiting: 1, retrying: 1})
		wantCommitted(t, db, 1)

		time.Sleep(time.Hour) // which is not the database's time
		clock.Advance(time.Second - time.Millisecond)
		w.wantCalls("")
		clock.Advance(time.Millisecond)
		w.wantCalls("a1")
		clock.Advance(time.Second)
		w.wantCalls("")
		clock.Advance(time.Second)
		w.wantCalls("a1 a2")
		wantValues(t, db, results, "b1 b2 a2")
		wantFigures(t, db, figures{dead: 1})
		wantCommitted(t, db, 4)

		letter := recordsOf(t, db, letters)[0]
		got := []string{letter.Key, letter.Value}
		for _, name := range []string{"group", "topic", "partition", "offset", "attempts", "error"} {
			got = append(got, header(letter, "streambed."+name))
		}
		expect.Equal(t, got, []string{"a", "a1", "g", "events", "0", "1", "3", errDown.Error()})
	})
}

func TestEachKindOfFailureBecomesADeadLetter(t *testing.T) {
	for phrase, handle := range map[string]textHandler{
		"panicked: boom": func(context.Context, *streambed.Tx, textRecord) error { panic("boom") },
		"limit of 1m0s": func(ctx context.Context, _ *streambed.Tx, _ textRecord) error {
			<-ctx.Done()
			return nil
		},
		"exceeded: context deadline exceeded": func(ctx context.Context, _ *streambed.Tx, _ textRecord) error {
			<-ctx.Done()
			return ctx.Err()
		},
		"not a topic name": func(_ context.Context, tx *streambed.Tx, _ textRecord) error {
			_ = textTopic{Name: "?"}.Append(tx, "", "")
			return nil
		},
	} {
		for _, clock := range []*streambedtest.Clock{nil, streambedtest.NewClock(time.Unix(1000, 0))} {
			synctest.Test(t, func(t *testing.T) {
				pass, option := time.Sleep, streambedtest.Option(nil)
				if clock != nil {
					pass, option = clock.Advance, streambedtest.WithClock(clock)
				}
				db := streambedtest.Open(t, option)
				enqueue(t, db, "a1")
				w := startWork(t, db, &consumer.WorkOptions{MaxAttempts: 1}, handle)
				pass(time.Minute)
				w.wantCalls("a1")
				wantValues(t, db, results, "")
				expect.ErrorText(t, errors.New(header(recordsOf(t, db, letters)[0], "streambed.error")), phrase)
			})
		}
	}
}

func TestAHandlerSaysNeverOrWhen(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		enqueue(t, db, "a1 b1 c1")
		w := startWork(t, db, serial(), func(ctx context.Context, _ *streambed.Tx, r textRecord) error {
			switch {
			case r.Key == "a":
				return fmt.Errorf("sending: %w", consumer.Permanent(errDown))
			case r.Key == "b" && consumer.Attempt(ctx) == 1:
				return consumer.RetryAt(time.Now().Add(72*time.Hour), nil)
			case r.Key == "c":
				return consumer.RetryAt(time.Unix(1<<60, 0), errDown)
			}
			return consumer.Permanent(nil)
		})
		w.wantCalls("a1 b1 c1")
		wantValues(t, db, letters, "a1")
		time.Sleep(72*time.Hour - time.Millisecond)
		w.wantCalls("")
		time.Sleep(time.Millisecond)
		w.wantCalls("b1")
		wantFigures(t, db, figures{retrying: 1, dead: 1})
	})
}

func TestARecordThatCannotBeDecodedIsADeadLetterAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		numbers := streambed.Topic[string, int64]{Name: "events"}
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return numbers.Append(tx, "a", 1) }))
		go func() {
			_ = consumer.Work(t.Context(), db, numbers, "g", func(context.Context, *streambed.Tx, streambed.Record[string, int64]) error { return nil }, nil)
		}()
		synctest.Wait()
		raw := streambed.Topic[[]byte, []byte]{Name: "events"}
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return raw.Append(tx, []byte("a"), []byte("junk")) }))
		wantValues(t, db, letters, "junk")
		wantFigures(t, db, figures{dead: 1})
	})
}

func TestAConflictUsesUpNoAttempt(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		counter := textTopic{Name: "counter", Config: streambed.TopicConfig{IndexKeys: true}}
		expect.OK(t, db.CreateTopic(t.Context(), counter.Name, counter.Config))
		enqueue(t, db, "a b c d e f z")
		w := startWork(t, db, &consumer.WorkOptions{MaxAttempts: 1}, func(ctx context.Context, tx *streambed.Tx, r textRecord) error {
			if r.Key == "z" {
				return counter.Expect(tx, "absent", 1000)
			}
			latest, _, err := counter.Latest(ctx, db, "n")
			version := streambed.Version(len(latest.Value))
			time.Sleep(time.Millisecond)
			return errors.Join(err, counter.Expect(tx, "n", version), counter.Append(tx, "n", latest.Value+"|"))
		})
		time.Sleep(1500 * time.Millisecond)
		wantValues(t, db, counter, "| || ||| |||| ||||| ||||||")
		wantFigures(t, db, figures{retrying: 1}) // which would otherwise have kept the bubble's time from moving
		w.stop()
	})
}

func TestAttemptsSurviveARestartAndStoppingUsesNone(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		enqueue(t, db, "a1 a2 b1")
		w := startWork(t, db, serial(), failing("a1", errDown))
		w.wantCalls("a1 b1")
		w.stop()
		wantFigures(t, db, figures{waiting: 1, retrying: 1})

		for i := range 3 {
			w = startWork(t, db, serial(), func(ctx context.Context, _ *streambed.Tx, _ textRecord) error {
				if got := consumer.Attempt(ctx); got != 2 {
					t.Errorf("the attempt is number %d, want 2", got)
				}
				<-ctx.Done()
				if i == 2 {
					return nil // it has finished after all
				}
				return ctx.Err()
			})
			if i == 0 {
				w.wantCalls("")
				time.Sleep(time.Hour)
			}
			w.wantCalls("a1")
			w.stop()
		}
		wantValues(t, db, results, "b1 a1")
		wantCommitted(t, db, 1)
		startWork(t, db, serial(), nil).wantCalls("a2")
	})
}

func TestRedriveGivesTheHandlerTheOriginalRecords(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		redrive := func(want int64) {
			t.Helper()
			count, err := db.Redrive(t.Context(), "g")
			expect.OK(t, err)
			expect.Equal(t, count, want)
		}
		_, err := db.Redrive(t.Context(), "g")
		expect.Error(t, err, streambed.ErrNotFound, "no work group")
		send(t, db, message{Key: "x", Value: "x"}, message{Key: "a", Value: "a1", Headers: []streambed.Header{{Key: "trace", Value: []byte("7")}}})
		original := recordsOf(t, db, events(0))[1]
		w := startWork(t, db, serial(), failing("a1", consumer.Permanent(errDown)))
		w.wantCalls("x a1")
		expect.OK(t, db.Trim(t.Context(), "events", at(0, 2)))
		redrive(1)
		w.wantCalls("a1")
		wantValues(t, db, letters, "a1 a1")
		wantFigures(t, db, figures{dead: 1})
		w.stop()

		redrive(1)
		redrive(0)
		wantFigures(t, db, figures{waiting: 1})
		var got textRecord
		w = startWork(t, db, serial(), func(_ context.Context, _ *streambed.Tx, r textRecord) error {
			got = r
			return nil
		})
		w.wantCalls("a1")
		expect.Equal(t, got, original)
		wantFigures(t, db, figures{})
		wantValues(t, db, events(0), "")
	})
}

func TestOtherKeysGoOnPastALongQueue(t *testing.T) {
	for name, stick := range map[string]func() error{
		"retrying": func() error { return errDown },
		"running":  func() error { time.Sleep(time.Hour); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				var queue []string
				for i := range 2000 {
					queue = append(queue, fmt.Sprint("a", i))
				}
				enqueue(t, db, strings.Join(queue, " ")+" b1")
				opts := &consumer.WorkOptions{Concurrency: 2, Backoff: every(time.Hour), Timeout: streambed.Forever}
				startWork(t, db, opts, func(ctx context.Context, _ *streambed.Tx, r textRecord) error {
					if r.Value == "a0" && consumer.Attempt(ctx) == 1 {
						return stick()
					}
					return nil
				})
				wantValues(t, db, results, "b1")
				time.Sleep(time.Hour)
				wantValues(t, db, results, "b1 "+strings.Join(queue, " "))
				wantFigures(t, db, figures{})
			})
		})
	}
}

func TestWorkRefusesMistakes(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		ctx := t.Context()
		succeed := failing("", nil)
		work := func(topic textTopic, group string, opts consumer.WorkOptions) error {
			return consumer.Work(ctx, db, topic, group, succeed, &opts)
		}
		expect.Error(t, work(events(0), "g", consumer.WorkOptions{Concurrency: -1}), streambed.ErrInvalid, "Concurrency")
		expect.Error(t, work(events(0), "g", consumer.WorkOptions{MaxAttempts: -1}), streambed.ErrInvalid, "MaxAttempts")
		expect.Error(t, work(events(0), "g", consumer.WorkOptions{Timeout: -2}), streambed.ErrInvalid, "Timeout")
		expect.Error(t, work(events(0), "", consumer.WorkOptions{}), streambed.ErrInvalid, "group name")
		expect.Error(t, work(events(0), "a b", consumer.WorkOptions{}), streambed.ErrInvalid, "dead letters")
		expect.Error(t, work(letters, "g", consumer.WorkOptions{}), streambed.ErrInvalid, "Redrive")
		expect.Error(t, consumer.Work(ctx, db, events(0), "g", nil, nil), streambed.ErrInvalid, "function")
		expect.Error(t, consumer.Work(ctx, nil, events(0), "g", succeed, nil), streambed.ErrInvalid)
		expect.Error(t, consumer.Work(cancelled(), db, events(0), "g", succeed, nil), context.Canceled)

		enqueue(t, db, "a1")
		w := startWork(t, db, nil, func(context.Context, *streambed.Tx, textRecord) error { runtime.Goexit(); return nil })
		expect.Error(t, <-w.ended, streambed.ErrInvalid, "Goexit")
		w = startWork(t, db, &consumer.WorkOptions{Backoff: func(int) time.Duration { panic("boom") }}, failing("a1", errDown))
		expect.Error(t, <-w.ended, streambed.ErrInvalid, "Backoff panicked")
		wantFigures(t, db, figures{waiting: 1})
	})
}

func TestARecordIsInTheFiguresUntilItsOutcomeCanBeRead(t *testing.T) {
	db := testdb.Healthy(t, store.Options{FS: disktest.New()})
	go func() {
		_ = consumer.Work(t.Context(), db, events(0), "g", failing("a", consumer.Permanent(errDown)), nil)
	}()
	for dead := range int64(50) {
		send(t, db, message{Key: "a", Value: "a"})
		for {
			info, err := db.DescribeGroup("g")
			if s := info.Work; err == nil && s != nil && s.Waiting+s.Running+s.Retrying == 0 {
				expect.Equal(t, s.Dead, dead+1)
				break
			}
			runtime.Gosched()
		}
	}
}
