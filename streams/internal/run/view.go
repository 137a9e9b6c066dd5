package run

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// views hands out snapshots of an application's state that hold only durable rounds, and only
// whole commits of its input. While a round's commit is on its way, that is one taken just before
// it, which stays for as long as rounds end inside a commit.
// At other times none is kept, since a snapshot keeps deleted data on disk.
type views struct {
	store   *store.Store
	watched watchedTables

	mu     sync.Mutex
	pinned *snapshot
	// none says that the application has yet to finish a commit of its input, and has no snapshot from
	// before that: it was started inside the commit, or gave the snapshot up.
	none bool
	// watch runs giveWay while a snapshot is pinned inside a commit.
	watch *time.Timer
}

// giveWayEvery is about how long Erase waits for a pinned snapshot.
const giveWayEvery = time.Second

// stuckTime is how long something waits for one call of a user's function that may in turn be waiting for it.
const stuckTime = 5 * time.Second

type snapshot struct {
	*store.Snapshot
	users atomic.Int64
	// outdated is set as the commit after the snapshot is published, so whoever
	// sees a round's output sees its state too.
	outdated atomic.Bool
}

func (v *views) take() (*snapshot, error) {
	taken, err := v.store.Snapshot()
	if err != nil {
		return nil, err
	}
	s := &snapshot{Snapshot: taken}
	s.users.Store(1)
	return s, nil
}

func (s *snapshot) release() {
	if s.users.Add(-1) == 0 {
		s.Close()
	}
}

// hideNextCommit returns the op to put first in that commit. Unless it is partial, unpin must follow.
func (v *views) hideNextCommit(partial bool) (_ store.Op, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.pinned == nil {
		if v.pinned, err = v.take(); err != nil {
			return nil, err
		}
	}
	s := v.pinned
	if partial && v.watch == nil {
		v.watch = time.AfterFunc(giveWayEvery, func() { v.giveWay(s) })
	}
	return store.Funcs{OnPublish: func() { s.outdated.Store(!partial) }}, nil
}

// giveWay gives up a pinned snapshot that Erase is waiting for. The commit may never be finished
// otherwise, since a function of the topology can be the one that erases.
func (v *views) giveWay(s *snapshot) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.pinned != s:
	case v.store.Scrubbing():
		v.none = true
		v.drop()
	default:
		v.watch.Reset(giveWayEvery)
	}
}

func (v *views) unpin() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.none = false
	v.drop()
}

// drop needs the lock.
func (v *views) drop() {
	if v.watch != nil {
		v.watch.Stop()
		v.watch = nil
	}
	if v.pinned != nil {
		v.pinned.release()
		v.pinned = nil
	}
}

// A View is an application's tables as of one round. It is a store.Source, and
// safe for concurrent use.
type View struct {
	app *App
	// behind is from before the snapshot was taken.
	behind backfills
	// progress counts the rows that a scan has handed over.
	progress atomic.Int64

	mu      sync.RWMutex
	source  store.Source // nil once closed
	release func()
	// watch runs while a scan holds the view. gaveWay says that it has closed the view.
	watch   *time.Timer
	gaveWay bool
}

// View returns the tables as of the latest durable round. Close it.
func (a *App) View() (*View, error) { return a.viewUntil(context.Background()) }

func (a *App) viewUntil(ctx context.Context) (*View, error) {
	behind := a.Backfills()
	v, err := a.view(ctx)
	if err == nil {
		v.behind = behind
	}
	return v, err
}

func (a *App) view(ctx context.Context) (*View, error) {
	v, err := a.lockViews(ctx)
	if err != nil {
		return nil, err
	}
	// Under the lock, because a failed commit stays pinned until Err is set.
	if a.Err() != nil {
		v.mu.Unlock()
		return a.viewStopped()
	}
	defer v.mu.Unlock()
	s := v.pinned
	if s != nil && !s.outdated.Load() {
		s.users.Add(1)
		return &View{app: a, source: s, release: s.release}, nil
	}
	if s, err = v.take(); err != nil {
		return nil, err
	}
	return &View{app: a, source: s, release: s.release}, nil
}

// lockViews first waits for the end of a commit from before which there is no snapshot. The topology's own functions
// would wait for themselves, so they get the rows as they were committed. So does everyone once the
// application is closing, since that waits for a function which may be waiting for the query. Until then,
// a query that has waited all of stuckTime for one call is refused.
func (a *App) lockViews(caller context.Context) (*views, error) {
	v := &a.views
	for {
		a.mu.Lock()
		before := a.mu.whole
		a.mu.Unlock()
		v.mu.Lock()
		if !v.none || a.isClosing() || isExecutor() {
			return v, nil
		}
		v.mu.Unlock()
		if a.inputWaits && len(a.Backfills()) > 0 {
			return nil, errs.New(ErrBackfilling, "application %s stopped inside a transaction of its input, and cannot finish that and be "+
				"queried until its backfill has caught up; App.CatchUp waits for that", a.name)
		}
		calls := a.calls.Load()
		ctx, cancel := context.WithTimeout(a.closing, stuckTime)
		stop := context.AfterFunc(caller, cancel)
		err := a.await(ctx, func(r rounds) bool { return r.whole > before }) // View looks at Err
		stop()
		cancel()
		if err := caller.Err(); err != nil {
			return nil, err
		}
		if errors.Is(err, context.DeadlineExceeded) && calls%2 == 1 && a.calls.Load() == calls {
			return nil, errs.New(errs.Conflict, "application %s has to finish a transaction of its input before it can be queried, and a "+
				"call of ForEach or Do has held that up for %v; if that call waits for this query, make the query on the call's own goroutine",
				a.name, stuckTime)
		}
	}
}

// isExecutor reports whether an executor has called the caller.
func isExecutor() bool {
	const deepest = 1024
	callers := make([]uintptr, deepest)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	self, more := frames.Next()
	prefix := strings.TrimSuffix(self.Function, "isExecutor") + "(*executor)."
	for more {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, prefix) {
			return true
		}
	}
	return false
}

// viewStopped returns the committed tables of an application that has stopped, and may have been started again.
func (a *App) viewStopped() (*View, error) {
	<-a.done
	v := &View{app: a}
	var err error
	if successor, ok := a.db.Running(a.name); ok {
		v.source, v.release, err = successor.View()
	} else {
		var s *store.Snapshot
		s, err = a.db.Store().DurableSnapshot(context.Background())
		v.source, v.release = s, s.Close
	}
	if err != nil {
		return nil, errors.Join(a.Err(), err)
	}
	if err := a.checkStillStored(v.source); err != nil {
		v.release()
		return nil, err
	}
	return v, nil
}

// checkStillStored reports stores that a stopped application can no longer read as its own.
func (a *App) checkStillStored(src store.Source) error {
	now, err := layout.LoadCatalog(src, a.name)
	if err != nil {
		return err
	}
	for _, n := range a.nodes {
		if n.Store == nil {
			continue
		}
		was, is := a.catalog.Stores[n.Store.Name], now.Stores[n.Store.Name]
		if now.ID != a.catalog.ID || is.ID != was.ID || !is.Equal(was.Schema) && !is.Equal(n.Store.Schema) {
			return errs.New(errs.Closed, "application %s has stopped, and its store %s has since been reset or changed; start it again",
				a.name, n.Store.Name)
		}
	}
	return nil
}

// Graph returns the graph whose tables can be read through v, if n is one of its
// nodes.
func (v *View) Graph(n *Node) (*Graph, error) {
	if !v.app.graph.Has(n) {
		return nil, errs.New(errs.Invalid,
			"application %s was not started with this table; use the handle from the topology given to Start", v.app.name)
	}
	return v.app.graph, v.behind.check(v.app.name, n)
}

// Iter implements store.Source.
func (v *View) Iter(lower, upper []byte) (*store.Iter, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.gaveWay {
		return nil, errs.New(errs.Conflict, "a loop over All or Range kept Erase waiting at one row for %v, and cannot go on as of "+
			"the same instant; use streams.Scan, which holds nothing up", stuckTime)
	}
	if v.source == nil {
		return nil, errs.New(errs.Closed, "the view has ended; use it only inside the function given to App.View")
	}
	return v.source.Iter(lower, upper)
}

// giveWayIfStuck has the view closed if Erase waits for it while its scan makes no progress. The body of
// the loop may be what has called Erase.
func (v *View) giveWayIfStuck() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.watch != nil {
		return
	}
	var progress int64
	var stuck time.Duration
	v.watch = time.AfterFunc(giveWayEvery, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		stuck += giveWayEvery
		if now := v.progress.Load(); now != progress || !v.app.db.Store().Scrubbing() {
			progress, stuck = now, 0
		}
		switch {
		case v.source == nil:
		case stuck >= stuckTime:
			v.gaveWay = true
			v.close()
		default:
			v.watch.Reset(giveWayEvery)
		}
	})
}

// Close ends the view.
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.close()
}

// close needs the lock.
func (v *View) close() {
	if v.watch != nil {
		v.watch.Stop()
	}
	if v.source != nil {
		v.release()
		v.source = nil
	}
}
