package run

import (
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// views hands out snapshots of an application's state that hold only durable
// rounds. While a round's commit is on its way, that is one taken just before it.
// At other times none is kept, since a snapshot keeps deleted data on disk.
type views struct {
	store *store.Store

	mu     sync.Mutex
	pinned *snapshot
}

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

// hideNextCommit returns the op to put first in that commit. unpin must follow.
func (v *views) hideNextCommit() (store.Op, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s, err := v.take()
	if err != nil {
		return nil, err
	}
	v.pinned = s
	return store.Funcs{OnPublish: func() { s.outdated.Store(true) }}, nil
}

func (v *views) unpin() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.pinned != nil {
		v.pinned.release()
		v.pinned = nil
	}
}

// A View is an application's tables as of one round. It is a store.Source, and
// safe for concurrent use.
type View struct {
	app *App

	mu       sync.RWMutex
	snapshot *snapshot // nil once closed
}

// View returns the tables as of the latest durable round. Close it.
func (a *App) View() (_ *View, err error) {
	v := &a.views
	v.mu.Lock()
	defer v.mu.Unlock()
	// Under the lock, because a failed commit stays pinned until Err is set.
	if err := a.Err(); err != nil {
		return nil, err
	}
	s := v.pinned
	if s != nil && !s.outdated.Load() {
		s.users.Add(1)
	} else if s, err = v.take(); err != nil {
		return nil, err
	}
	return &View{app: a, snapshot: s}, nil
}

// Graph returns the graph whose tables can be read through v, if n is one of its
// nodes.
func (v *View) Graph(n *Node) (*Graph, error) {
	if !v.app.graph.Has(n) {
		return nil, errs.New(errs.Invalid,
			"application %s was not started with this table; use the handle from the topology given to Start", v.app.name)
	}
	return v.app.graph, nil
}

// Iter implements store.Source.
func (v *View) Iter(lower, upper []byte) (*store.Iter, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.snapshot == nil {
		return nil, errs.New(errs.Closed, "the view has ended; use it only inside the function given to App.View")
	}
	return v.snapshot.Iter(lower, upper)
}

// Close ends the view. Call it once.
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.snapshot.release()
	v.snapshot = nil
}
