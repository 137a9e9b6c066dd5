package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A site is where a database and its backups are. A nil disk is the real one.
type site struct {
	disk *disktest.Disk
	root string
}

func (s site) database() string     { return path.Join(s.root, "db") }
func (s site) backup(p plan) string { return path.Join(s.root, fmt.Sprint("backup-", p.Life)) }

func (s site) open(dir string, opts store.Options) (*streambed.DB, error) {
	if s.disk != nil {
		opts.FS = s.disk
	}
	return testdb.Unmanaged(dir, opts)
}

// A plan says what one life does.
type plan struct {
	Life          int // its number in the chain
	Seed          uint64
	Clock         int64 // when it begins, in Unix seconds
	Buffered      bool
	Backup        bool
	MemtableBytes int
	IngestBytes   int
	CacheBytes    int64
}

// steps is about how many times each writer writes in a life.
const steps = 24

// A life is one run of the workload, from Open to Close.
type life struct {
	plan
	*reporter
	site  site
	clock *streambedtest.Clock
	db    *streambed.DB
	app   application

	closing atomic.Bool
	workers uint64 // how many have been started
	mu      sync.Mutex
	errs    []error
}

// errUnreadable marks a failure to read what the database holds.
var errUnreadable = errors.New("the last read failed")

// live returns the errors that the calls of a life gave. Ending ctx hurries it up.
func live(ctx context.Context, at site, p plan, w *reporter) []error {
	l := &life{plan: p, reporter: w, site: at, clock: streambedtest.NewClock(time.Unix(p.Clock, 0))}
	opts := store.Options{Clock: l.clock, MemtableBytes: p.MemtableBytes, IngestBytes: p.IngestBytes, CacheBytes: p.CacheBytes}
	if p.Buffered {
		opts.SyncEvery = 4 * tick
	}
	l.enter(opening)
	defer l.enter(closed)
	var err error
	if l.db, err = at.open(at.database(), opts); err != nil {
		return []error{fmt.Errorf("opening: %w", err)}
	}
	l.enter(working)
	var readers sync.WaitGroup
	l.note(ctx, "work", l.work(ctx, &readers))

	// Close finds the readers, the producers and the application still running.
	l.enter(closing)
	l.closing.Store(true)
	l.note(ctx, "Close", l.sync(l.db.Close))
	readers.Wait()
	return l.errs
}

// work returns when the writers are done, and leaves the readers running.
func (l *life) work(ctx context.Context, readers *sync.WaitGroup) (err error) {
	if err := createTopics(ctx, l.db); err != nil {
		return err
	}
	random := l.random()
	l.app, err = startApplication(ctx, l.db, &streams.Options{
		Tasks: random.IntN(4), MaxRoundRecords: 8 << random.IntN(6), CacheBytes: 1 << (10 + random.IntN(12)),
	})
	if err != nil {
		return err
	}
	l.start(ctx, readers, []worker{
		{"watcher", l.watch}, {"querier", l.query}, {"reader", l.consume}, {"copier", l.copy}, {"copier", l.copy},
		{"follower", l.followProfiles},
	})
	var writers sync.WaitGroup
	l.start(ctx, &writers, []worker{
		{"sender", l.send}, {"enqueuer", l.enqueue}, {"batcher", l.sendBatches}, {"numberer", l.sendNumbered},
		{"teller", l.transfer}, {"teller", l.transfer}, {"profiler", l.churn}, {"timekeeper", l.keepTime},
		{"trimmer", l.trim}, {"eraser", l.erase}, {"administrator", l.administer},
	})
	writers.Wait()
	if random.IntN(2) == 0 {
		l.note(ctx, "CatchUp", l.app.CatchUp(ctx))
	}
	for _, t := range []topic{events, profiles} {
		err := newSurvey().readTopic(ctx, l.db, t)
		// The cleaner may overtake a scan, but only a few times, as the clock now stands still.
		for try := 0; try < 10 && errors.Is(err, streambed.ErrTrimmed); try++ {
			err = newSurvey().readTopic(ctx, l.db, t)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
	}
	return nil
}

type worker struct {
	name string
	run  func(context.Context, *rand.Rand) error
}

func (l *life) start(ctx context.Context, group *sync.WaitGroup, workers []worker) {
	for _, w := range workers {
		random := l.random()
		group.Go(func() { l.note(ctx, w.name, w.run(ctx, random)) })
	}
}

func (l *life) random() *rand.Rand {
	l.workers++
	return rand.New(rand.NewPCG(l.Seed, l.workers))
}

// note keeps an error, unless it only says that the life is ending.
func (l *life) note(ctx context.Context, who string, err error) {
	hurried := ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, producer.ErrPending))
	if err == nil || hurried || l.closing.Load() && errors.Is(err, streambed.ErrClosed) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.errs = append(l.errs, fmt.Errorf("%s: %w", who, err))
}

// sync makes a call that puts all acknowledged commits on disk.
func (l *life) sync(call func() error) error {
	follows := l.count()
	err := call()
	if err == nil {
		l.report(fact{Kind: synced, Follows: follows})
	}
	return err
}
