package consumer_test

import (
	"context"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams"
)

func TestAWorkGroupIsNotShared(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		ctx := t.Context()
		succeed := failing("", nil)
		enqueue(t, db, "a1 a2")
		c := newConsumer(t, db, events(0), manual())
		expect.Error(t, consumer.Work(ctx, db, events(0), "g", succeed, nil), streambed.ErrInUse, "consumers")
		wantPoll(t, c, "a1 a2")
		expect.OK(t, c.Commit(ctx, at(0, 0)))
		expect.OK(t, c.Close())

		w := startWork(t, db, nil, nil)
		w.wantCalls("a2") // where the consumers have left off
		expect.Error(t, consumer.Work(ctx, db, events(0), "g", succeed, nil), streambed.ErrInUse, "consumer.Work")
		expect.Error(t, db.DeleteGroup(ctx, "g"), streambed.ErrInUse)
		expect.Error(t, db.ResetGroup(ctx, "g", "events", streambed.Earliest()), streambed.ErrInUse)
		w.stop()

		_, err := consumer.New(db, events(0), auto())
		expect.Error(t, err, streambed.ErrInUse, "consumer.Work")
		topology := streams.New("g")
		streams.From(topology, events(0)).To(results)
		_, err = streams.Start(ctx, db, topology, nil)
		expect.Error(t, err, streambed.ErrInUse, "consumer.Work")
		expect.Error(t, consumer.Work(ctx, db, results, "g", succeed, nil), streambed.ErrInUse, "events")
		expect.OK(t, db.DeleteGroup(ctx, "g"))
		app, err := streams.Start(ctx, db, topology, nil)
		expect.OK(t, err)
		expect.OK(t, app.Close())
		expect.Error(t, consumer.Work(ctx, db, events(0), "g", succeed, nil), streambed.ErrInUse, "application")
	})
}

func TestCleaningWaitsForAStoppedWorkGroup(t *testing.T) {
	for name, config := range map[string]streambed.TopicConfig{
		"age": {RetainFor: time.Minute}, "size": {RetainBytes: 1}, "compaction": {Compact: true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				ctx := t.Context()
				w := startWork(t, db, serial(), failing("a2", errDown))
				expect.OK(t, db.CreateTopic(ctx, "events", config))
				for _, value := range []string{"b0", "b1", "a2", "a3", "c4", "c5"} {
					enqueue(t, db, value)
				}
				w.stop()
				time.Sleep(10 * time.Minute)
				expect.OK(t, db.Compact(ctx, "events"))
				held, released := "a2 a3 c4 c5", ""
				if config.Compact {
					held, released = "b1 a2 a3 c4 c5", "b1 a3 c5"
				}
				wantValues(t, db, events(0), held)
				stats, err := db.Stats()
				expect.OK(t, err)
				holder := stats.Holders[0]
				expect.Equal(t, []any{holder.Name, holder.Kind, holder.Offsets, holder.Running}, []any{"g", "work group", int64(4), false})

				expect.OK(t, db.DeleteGroup(ctx, "g"))
				if config.Compact {
					expect.OK(t, db.Compact(ctx, "events"))
				}
				time.Sleep(2 * time.Minute)
				wantValues(t, db, events(0), released)
			})
		})
	}
}

func TestATrimReleasesAKeyThatWaits(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		enqueue(t, db, "a1 a2 b1 a3")
		w := startWork(t, db, serial(), failing("a1", errDown))
		w.wantCalls("a1 b1")
		expect.OK(t, db.Trim(t.Context(), "events", at(0, 2)))
		w.wantCalls("a3")
		wantFigures(t, db, figures{})
		wantCommitted(t, db, 4)
	})
}

func TestEraseReachesWhatWaitsRunsAndIsDead(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		proceed := make(chan struct{})
		opts := &consumer.WorkOptions{Concurrency: 2, Backoff: every(time.Hour), Timeout: streambed.Forever}
		w := startWork(t, db, opts, func(_ context.Context, _ *streambed.Tx, r textRecord) error {
			switch r.Value[1:] {
			case "-dies":
				return consumer.Permanent(errDown)
			case "-waits":
				return errDown
			case "-runs":
				<-proceed
				return consumer.Permanent(errDown)
			}
			return nil
		})
		for _, values := range []string{"a-dies", "c-dies", "a-waits a1", "c-waits c1", "b-runs b1"} {
			enqueue(t, db, values)
		}
		w.wantCalls("a-dies c-dies a-waits c-waits b-runs")
		var report streambed.ErasureReport
		expect.OK(t, events(0).EraseAll(t.Context(), db, []string{"a", "b"}, streambed.ReportTo(&report)))
		expect.Equal(t, report.Erased, []streambed.Place{{Topic: letters.Name, Removed: 1}})
		enqueue(t, db, "a2 b2")
		w.wantCalls("a2")
		close(proceed)
		w.wantCalls("b2")
		wantValues(t, db, letters, "c-dies")
		wantFigures(t, db, figures{waiting: 1, retrying: 1, dead: 1})

		w.stop()
		expect.OK(t, db.DeleteGroup(t.Context(), "g"))
		expect.OK(t, events(0).Erase(t.Context(), db, "c"))
		wantValues(t, db, letters, "")
	})
}

func TestAHandlerErasesItsOwnKey(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		enqueue(t, db, "a1 a2")
		w := startWork(t, db, serial(), func(ctx context.Context, _ *streambed.Tx, r textRecord) error {
			return events(0).Erase(ctx, db, r.Key)
		})
		time.Sleep(30 * time.Second)
		w.wantCalls("a1")
		wantValues(t, db, results, "a1")
		wantFigures(t, db, figures{})
	})
}

func wantNoWorkStored(t *testing.T, db *streambed.DB) {
	t.Helper()
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), keyspace.Work.Key(), func(key, _ []byte) error {
		t.Errorf("the key %q is left", key)
		return nil
	}))
}

func TestResettingAndDeletingAWorkGroup(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		run := func(calls string) {
			t.Helper()
			w := startWork(t, db, serial(), failing("a1", errDown))
			w.wantCalls(calls)
			w.stop()
		}
		enqueue(t, db, "b1 a1 c1")
		run("b1 a1 c1")
		run("")
		expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.AtOffset(1)))
		wantFigures(t, db, figures{waiting: 2})
		run("a1 c1")
		expect.OK(t, db.DeleteGroup(t.Context(), "g"))
		wantNoWorkStored(t, db)
		run("b1 a1 c1")
		expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.Latest()))
		wantFigures(t, db, figures{})
		time.Sleep(time.Hour)
		run("")
	})
}

func TestAKeyKeepsItsOrderWhenPartitionsAreAdded(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		enqueue(t, db, "a1")
		w := startWork(t, db, serial(), failing("a1", errDown))
		expect.OK(t, db.AddPartitions(t.Context(), "events", 2))
		send(t, db, message{Key: "a", Value: "a2", To: partition.At(1)}, message{Key: "a", Value: "a3", To: partition.At(0)},
			message{Key: "b", Value: "b1", To: partition.At(1)})
		w.wantCalls("a1 b1")
		w.stop()
		w = startWork(t, db, serial(), nil)
		time.Sleep(time.Hour)
		w.wantCalls("a1 a2 a3")
	})
}

func TestWorkOutlivesItsLettersButNotItsTopicOrDatabase(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		ctx := t.Context()
		enqueue(t, db, "a1")
		opts := &consumer.WorkOptions{MaxAttempts: 2, Backoff: every(time.Hour)}
		w := startWork(t, db, opts, failing("a1", errDown))
		time.Sleep(time.Hour)
		wantFigures(t, db, figures{dead: 1})
		_, err := db.Redrive(ctx, "g")
		expect.OK(t, err)
		wantFigures(t, db, figures{retrying: 1})
		enqueue(t, db, "a2 a1 a3")
		w.wantCalls("a1 a1 a1")
		expect.OK(t, db.DeleteTopic(ctx, letters.Name))
		w.wantCalls("a2 a1")
		wantFigures(t, db, figures{waiting: 1, retrying: 1})

		expect.OK(t, db.DeleteTopic(ctx, "events"))
		expect.Error(t, <-w.ended, streambed.ErrNotFound, "deleted")
		wantNoWorkStored(t, db)
		w = startWork(t, db, nil, func(ctx context.Context, _ *streambed.Tx, _ textRecord) error {
			<-ctx.Done()
			return ctx.Err()
		})
		enqueue(t, db, "b1")
		w.wantCalls("b1")
		expect.OK(t, db.Close())
		expect.Error(t, <-w.ended, streambed.ErrClosed)
	})
}

func TestABackupAndASalvageKeepAWorkGroupsProgress(t *testing.T) {
	backup, salvaged := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "salvaged")
	synctest.Test(t, func(t *testing.T) {
		db, err := streambed.Open(t.TempDir(), nil)
		expect.OK(t, err)
		enqueue(t, db, "a1 a2 b1")
		startWork(t, db, serial(), failing("a1", errDown)).wantCalls("a1 b1")
		expect.OK(t, db.Backup(t.Context(), backup))
		expect.OK(t, db.Close())
		_, err = streambed.Salvage(t.Context(), backup, salvaged)
		expect.OK(t, err)

		db, err = streambed.Open(backup, &streambed.Options{ReadOnly: true})
		expect.OK(t, err)
		wantFigures(t, db, figures{waiting: 1, retrying: 1})
		expect.Error(t, <-startWork(t, db, nil, nil).ended, streambed.ErrReadOnly)
		expect.OK(t, db.Close())

		time.Sleep(time.Hour)
		for _, dir := range []string{backup, salvaged} {
			db, err = streambed.Open(dir, nil)
			expect.OK(t, err)
			wantFigures(t, db, figures{waiting: 1, retrying: 1})
			startWork(t, db, nil, nil).wantCalls("a1 a2")
			expect.OK(t, db.Close())
		}
	})
}
