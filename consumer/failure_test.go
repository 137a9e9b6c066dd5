package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
)

type record = streambed.Record[string, string]

// drain polls until nothing has come for a minute of the bubble's clock.
func drain(t *testing.T, c *textConsumer, handle func([]record)) {
	t.Helper()
	for range 100 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		records, err := c.Poll(ctx)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return
		}
		expect.OK(t, err)
		handle(records)
	}
	t.Fatal("records are still coming after 100 polls")
}

func resultValues(t *testing.T, db *streambed.DB) string {
	t.Helper()
	var values []string
	for r, err := range results.Scan(t.Context(), db, at(0, 0)) {
		expect.OK(t, err)
		values = append(values, r.Value)
	}
	return strings.Join(values, " ")
}

// copyRecord copies r to the results. Unless mishap is empty, it fails before CommitIn.
func copyRecord(ctx context.Context, db *streambed.DB, c *textConsumer, r record, mishap string) (err error) {
	defer func() {
		if recover() != nil {
			err = errFailed
		}
	}()
	if mishap == "context" {
		ctx = cancelled()
	}
	return db.Update(ctx, func(tx *streambed.Tx) error {
		switch mishap {
		case "error":
			return errFailed
		case "panic":
			panic(errFailed)
		case "call":
			return textTopic{Name: "no spaces"}.Append(tx, "k", r.Value)
		}
		return errors.Join(results.Append(tx, "k", r.Value), c.CommitIn(tx, r.Position))
	})
}

func onWorker(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

func TestAnUpdateThatFailsBeforeCommitInLosesNothing(t *testing.T) {
	type scenario struct {
		bad, mishap    string
		times          int
		goesOn, worker bool
		opts           consumer.Options
	}
	var scenarios []scenario
	for _, bad := range []string{"a", "b", "c"} {
		for _, goesOn := range []bool{false, true} {
			for _, mishap := range []string{"error", "panic", "context", "call"} {
				scenarios = append(scenarios, scenario{bad: bad, mishap: mishap, times: 1, goesOn: goesOn})
			}
			scenarios = append(scenarios,
				scenario{bad: bad, mishap: "error", times: 9, goesOn: goesOn},
				scenario{bad: bad, mishap: "error", times: 9, goesOn: goesOn, opts: consumer.Options{MaxPollRecords: 1}})
		}
		scenarios = append(scenarios, scenario{bad: bad, mishap: "error", times: 2, opts: consumer.Options{ManualCommit: true}})
	}
	for _, times := range []int{1, 9} {
		scenarios = append(scenarios, scenario{bad: "a", mishap: "error", times: times, worker: true, goesOn: true})
		for _, bad := range []string{"b", "c"} {
			scenarios = append(scenarios,
				scenario{bad: bad, mishap: "error", times: times, worker: true},
				scenario{bad: bad, mishap: "error", times: times, worker: true, goesOn: true})
		}
	}
	for i, s := range scenarios {
		t.Run(fmt.Sprint(i, s.bad, s.mishap), func(t *testing.T) {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				s.opts.Group = "g"
				c := newConsumer(t, db, events(1), &s.opts)
				write(t, db, 0, "a b c")
				drain(t, c, func(records []record) {
					for _, r := range records {
						mishap := ""
						if r.Value == s.bad && s.times > 0 {
							mishap = s.mishap
							s.times--
						}
						var err error
						if s.worker {
							onWorker(func() { err = copyRecord(t.Context(), db, c, r, mishap) })
						} else {
							err = copyRecord(t.Context(), db, c, r, mishap)
						}
						if err != nil && !s.goesOn {
							return
						}
					}
				})
				expect.Equal(t, resultValues(t, db), "a b c")
				wantCommitted(t, db, 3)
			})
		})
	}
}

func TestAWorkersFirstFailureIsFoundByItsFirstCommitIn(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		c := newConsumer(t, db, events(1), &consumer.Options{Group: "g", MaxPollRecords: 1})
		write(t, db, 0, "a b")
		mishap := "error"
		drain(t, c, func(records []record) {
			onWorker(func() { _ = copyRecord(t.Context(), db, c, records[0], mishap) }) // it polls again either way
			mishap = ""
		})
		expect.Equal(t, resultValues(t, db), "a b")
	})
}

func failUpdate(t *testing.T, db *streambed.DB) {
	expect.Error(t, db.Update(t.Context(), func(*streambed.Tx) error { return errFailed }), errFailed)
}

func TestAFailedUpdateIsTriedAgainAcrossAGapOrAsABatch(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		expect.OK(t, db.CreateTopic(t.Context(), "events", streambed.TopicConfig{Compact: true}))
		send(t, db, message{Key: "1", Value: "old"}, message{Key: "1", Value: "a"},
			message{Key: "2", Value: "b"}, message{Key: "3", Value: "c"}, message{Key: "4", Value: "d"})
		expect.OK(t, db.Compact(t.Context(), "events"))
		c := newConsumer(t, db, events(0), auto())
		wantPoll(t, c, "a b c d")
		failUpdate(t, db)
		process(t, db, c, nil, at(0, 1))
		failUpdate(t, db)
		expect.Error(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return c.CommitIn(tx, at(0, 3)) }),
			streambed.ErrInvalid, "offset 2 may not be handled", "its position too")
		process(t, db, c, errFailed, at(0, 2), at(0, 3), at(0, 4))
		process(t, db, c, nil, at(0, 2), at(0, 3), at(0, 4))
		wantCommitted(t, db, 5)
	})
}

func TestAProgramWithoutCommitInMayDropAFailedUpdate(t *testing.T) {
	for _, input := range []string{"a bad b", "bad a b", "a b bad"} {
		bubble(t, func(t *testing.T, db *streambed.DB) {
			c := newConsumer(t, db, events(1), auto())
			for _, values := range []string{input, "bad", "c"} {
				write(t, db, 0, values)
				drain(t, c, func(records []record) {
					for _, r := range records {
						_ = db.Update(t.Context(), func(tx *streambed.Tx) error { // the program does not care
							if r.Value == "bad" {
								return errFailed
							}
							return results.Append(tx, "k", r.Value)
						})
					}
				})
			}
			expect.Equal(t, resultValues(t, db), "a b c")
			wantCommitted(t, db, 5)
		})
	}
}

func TestAProgramWhoseUpdatesAlwaysFailGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		c := newConsumer(t, db, events(1), &consumer.Options{Group: "g", MaxPollRecords: 1})
		write(t, db, 0, "bad a bad b")
		var seen []string
		drain(t, c, func(records []record) {
			seen = append(seen, records[0].Value)
			if records[0].Value == "bad" {
				failUpdate(t, db)
			}
		})
		expect.Equal(t, strings.Join(seen, " "), "bad bad bad bad bad bad a bad b")
		wantCommitted(t, db, 4)
	})
}

func TestOthersFailuresStopNoConsumer(t *testing.T) {
	for _, usesCommitIn := range []bool{false, true} {
		bubble(t, func(t *testing.T, db *streambed.DB) {
			c := newConsumer(t, db, events(1), auto())
			write(t, db, 0, "a b c d")
			var seen []string
			drain(t, c, func(records []record) {
				for _, r := range records {
					seen = append(seen, r.Value)
					onWorker(func() { failUpdate(t, db) })
					if usesCommitIn && r.Value == "c" { // the others need no transaction
						process(t, db, c, nil, r.Position)
					}
				}
			})
			expect.Equal(t, strings.Join(seen, " "), "a b c d")
			wantCommitted(t, db, 4)
		})
	}
}

func TestAFailureIsFoundWhateverElseTheProgramCommits(t *testing.T) {
	for name, commitsIn := range map[string]func(r record) bool{
		"each record":     func(record) bool { return true },
		"the last record": func(r record) bool { return r.Value == "c" || r.Value == "d" },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				c := newConsumer(t, db, events(1), auto())
				failed := false
				var seen []string
				for _, values := range []string{"a b c", "d"} {
					write(t, db, 0, values)
					drain(t, c, func(records []record) {
						expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return textTopic{Name: "audit"}.Append(tx, "k", "polled") }))
						for _, r := range records {
							if !failed {
								failed = true
								failUpdate(t, db)
								return
							}
							if commitsIn(r) && copyRecord(t.Context(), db, c, r, "") != nil {
								return
							}
							seen = append(seen, r.Value)
						}
					})
				}
				expect.Equal(t, strings.Join(seen, " "), "a b c d")
				wantCommitted(t, db, 4)
			})
		})
	}
}

func TestWithManualCommitAProgramMayPassOverAFailedUpdate(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		c := newConsumer(t, db, events(1), &consumer.Options{Group: "g", ManualCommit: true})
		write(t, db, 0, "a error b")
		drain(t, c, func(records []record) {
			for _, r := range records {
				_ = copyRecord(t.Context(), db, c, r, r.Value)
			}
		})
		expect.Equal(t, resultValues(t, db), "a b")
		wantCommitted(t, db, 3)
	})
}

func TestNoRecordComesAgainThatAProducerHasAnswered(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		c := newConsumer(t, db, events(1), auto())
		letters, err := producer.New(db, results, nil)
		expect.OK(t, err)
		write(t, db, 0, "bad")
		drain(t, c, func(records []record) {
			failUpdate(t, db)
			_, err := letters.Send(t.Context(), "k", records[0].Value)
			expect.OK(t, err)
		})
		expect.Equal(t, resultValues(t, db), "bad")
	})
}

func TestAWholeBatchIsTriedAgainUnderItsLastPosition(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		c := newConsumer(t, db, events(1), auto())
		write(t, db, 0, "a b c")
		wantPoll(t, c, "a b c")
		failUpdate(t, db)
		commit := func(tx *streambed.Tx) error { return c.CommitIn(tx, at(0, 2)) }
		expect.Error(t, db.Update(t.Context(), commit), streambed.ErrInvalid, "offset 0 may not be handled")
		expect.OK(t, db.Update(t.Context(), commit))
		wantCommitted(t, db, 3)
	})
}

func TestOthersFailuresRepeatNothingThatWorkersHold(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		c := newConsumer(t, db, events(1), &consumer.Options{Group: "g", ManualCommit: true, MaxPollRecords: 1})
		write(t, db, 0, "a b c")
		var queue []record
		drain(t, c, func(records []record) {
			queue = append(queue, records...)
			onWorker(func() { failUpdate(t, db) })
			if len(queue) == 2 {
				onWorker(func() { expect.OK(t, copyRecord(t.Context(), db, c, queue[0], "")) })
				queue = queue[1:]
			}
		})
		expect.OK(t, copyRecord(t.Context(), db, c, queue[0], ""))
		expect.Equal(t, resultValues(t, db), "a b c")
	})
}

func TestAStopInMidBatchCommitsNoneOfIt(t *testing.T) {
	for name, stop := range map[string]func(*testing.T, *streambed.DB, *textConsumer){
		"a cancelled poll": func(t *testing.T, _ *streambed.DB, c *textConsumer) {
			expect.Error(t, pollOnce(cancelled(), c).err, context.Canceled)
			expect.OK(t, c.Close())
		},
		"Close from elsewhere": func(t *testing.T, _ *streambed.DB, c *textConsumer) {
			onWorker(func() { expect.OK(t, c.Close()) })
		},
		"a failed Update": func(t *testing.T, db *streambed.DB, c *textConsumer) {
			failUpdate(t, db)
			expect.OK(t, c.Close())
		},
	} {
		for _, commitsInHook := range []bool{false, true} {
			t.Run(fmt.Sprint(name, commitsInHook), func(t *testing.T) {
				bubble(t, func(t *testing.T, db *streambed.DB) {
					var c *textConsumer
					c = newConsumer(t, db, events(1), &consumer.Options{Group: "g", MaxPollRecords: 2, OnRevoked: func(string, []int) {
						expect.Error(t, pollOnce(t.Context(), c).err, streambed.ErrClosed)
						if commitsInHook {
							expect.OK(t, c.Commit(t.Context()))
						}
					}})
					write(t, db, 0, "a b c d")
					wantPoll(t, c, "a b")
					wantPoll(t, c, "c d")
					stop(t, db, c)
					wantCommitted(t, db, 2)
				})
			})
		}
	}
}

func TestARebalanceAfterACancelledPollHandsItsRecordsOn(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		a := newConsumer(t, db, events(2), auto())
		write(t, db, 1, "x y")
		wantPoll(t, a, "x y")
		expect.Error(t, pollOnce(cancelled(), a).err, context.Canceled)
		wantPoll(t, newConsumer(t, db, events(2), auto()), "x y")
	})
}

// A panicky codec reads text, and panics the first time that it meets "boom".
type panicky struct{ done *bool }

func (panicky) Name() string                                { return "panicky" }
func (panicky) Append(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }

func (p panicky) Decode(data []byte) (string, error) {
	if string(data) == "boom" && !*p.done {
		*p.done = true
		panic(errFailed)
	}
	return string(data), nil
}

func TestAPollThatPanicsTakesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		topic := events(2)
		topic.Value = panicky{new(bool)}
		c := newConsumer(t, db, topic, auto())
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			return errors.Join(topic.Append(tx, "a", "a"), topic.Append(tx, "d", "b"), topic.Append(tx, "d", "boom"))
		}))
		func() {
			defer func() { expect.Equal(t, recover(), any(errFailed)) }()
			pollOnce(t.Context(), c)
		}()
		expect.Equal(t, len(strings.Fields(pollOnce(t.Context(), c).values)), 3)
	})
}

func TestAPollThatPanicsLeavesAnOpenTransactionItsRecords(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		topic := events(1)
		topic.Value = panicky{new(bool)}
		c := newConsumer(t, db, topic, &consumer.Options{Group: "g", MaxPollRecords: 2})
		testdb.Write(t, db, topic, []streambed.Message[string, string]{{Value: "a"}, {Value: "b"}, {Value: "c"}, {Value: "boom"}}...)
		wantPoll(t, c, "a b")
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			defer func() { expect.Equal(t, recover(), any(errFailed)) }()
			expect.OK(t, c.CommitIn(tx))
			pollOnce(t.Context(), c)
			return nil
		}))
		wantPoll(t, c, "c boom")
	})
}

func TestLatestHoldsForATopicThatIsMadeWhileTheGroupIsAway(t *testing.T) {
	dir := t.TempDir()
	opts := &consumer.Options{Group: "g", Start: streambed.Latest()}
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	newConsumer(t, db, events(0), opts)
	newConsumer(t, db, events(0), &consumer.Options{Group: "deleted", Start: streambed.Latest()})
	expect.OK(t, db.Close())

	db, err = streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.DeleteGroup(t.Context(), "deleted")))
	write(t, db, 0, "a")
	wantOffsets(t, newConsumer(t, db, events(0), opts), 0, 0, 0)
	wantOffsets(t, newConsumer(t, db, events(0), &consumer.Options{Group: "deleted", Start: streambed.Latest()}), 0, 1, 1)
}
