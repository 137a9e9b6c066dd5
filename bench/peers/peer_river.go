package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite" // the driver of database/sql
)

// riverStore is River's tables in an SQLite file.
type riverStore struct {
	*sql.DB
}

// riverArgs is a record as a job.
type riverArgs struct {
	Key   string `json:"k"`
	Value string `json:"v"`
}

func (riverArgs) Kind() string { return "event" }

// Every commit is synced, and the cache of 128 MiB holds the whole backlog.
const sqliteSettings = "?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-131072)&_pragma=temp_store(MEMORY)"

// riverLogger keeps off the standard output, which carries the child's answer.
var riverLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

func openRiver(ctx context.Context, j job) (riverStore, error) {
	db, err := sql.Open("sqlite", filepath.Join(j.dataDir(), "river.db")+sqliteSettings)
	if err != nil {
		return riverStore{}, err
	}
	db.SetMaxOpenConns(1) // as River's driver advises
	migrator, err := rivermigrate.New(riversqlite.New(db), &rivermigrate.Config{Logger: riverLogger})
	if err != nil {
		return riverStore{}, err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return riverStore{db}, err
}

func (s riverStore) enqueue(ctx context.Context, batch workload) error {
	client, err := river.NewClient(riversqlite.New(s.DB), &river.Config{Logger: riverLogger})
	if err != nil {
		return err
	}
	jobs := make([]river.InsertManyParams, batch.len())
	for i := range jobs {
		jobs[i].Args = riverArgs{batch.key(i), batch.value(i)}
	}
	_, err = client.InsertManyFast(ctx, jobs)
	return err
}

func (riverStore) finish(context.Context) error { return nil }

func (s riverStore) count(ctx context.Context) (records int, err error) {
	err = s.QueryRowContext(ctx, "SELECT count(*) FROM river_job").Scan(&records)
	return records, err
}

// work waits for the events that follow the commits: River frees a worker before its
// job's completion is stored, and stores the completions in batches.
func (s riverStore) work(ctx context.Context, j job, handle handler) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		handle(job.Args.Key, job.Args.Value)
		return nil
	}))
	client, err := river.NewClient(riversqlite.New(s.DB), &river.Config{
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: 20 * time.Millisecond,
		Logger:            riverLogger,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: j.Goroutines}},
		Workers:           workers,
	})
	if err != nil {
		return err
	}
	events, unsubscribe := client.SubscribeConfig(&river.SubscribeConfig{
		ChanSize: j.Records, // a full channel drops events
		Kinds:    []river.EventKind{river.EventKindJobCompleted, river.EventKindJobFailed},
	})
	defer unsubscribe()
	if err := client.Start(ctx); err != nil {
		return err
	}
	return errors.Join(awaitCompleted(events, j.Records), client.Stop(ctx))
}

func awaitCompleted(events <-chan *river.Event, jobs int) error {
	for range jobs {
		event := <-events
		if event.Kind != river.EventKindJobCompleted {
			return fmt.Errorf("job %d failed: %v", event.Job.ID, event.Job.Errors)
		}
	}
	return nil
}

func (s riverStore) unacknowledged(ctx context.Context) (records int, err error) {
	err = s.QueryRowContext(ctx, "SELECT count(*) FROM river_job WHERE state != 'completed'").Scan(&records)
	return records, err
}
