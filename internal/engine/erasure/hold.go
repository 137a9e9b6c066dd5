package erasure

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
)

const wholeGate = math.MaxInt32

// An Application is one that runs.
type Application interface {
	// Pause halts the application, carries out a retraction and commits. It then calls during, with
	// nothing cached or in flight, and goes on from what is stored. ctx bounds only the wait for the
	// halt, which may also end with ErrStopped or ErrStuck.
	Pause(ctx context.Context, r *Retraction, during func() error) error
	// InFunction reports whether the caller has been called by the steps of any application.
	InFunction() bool
}

// These are for Application.Pause.
var (
	// ErrStopped says that the application has stopped for good instead.
	ErrStopped = errors.New("the application has stopped")
	// ErrStuck says that it makes no progress, perhaps because one of its functions waits for the erasure.
	ErrStuck = errs.New(errs.Conflict, "an application does not finish its round")
)

// A Retraction has a running application delete a key's rows, so that the tables downstream follow.
type Retraction struct {
	// Rows has, by store, the rows to delete.
	Rows map[string][]Rows

	// The application sets the rest. Done says that all the tables have followed.
	Done bool
	// Removed counts the rows that each store has lost.
	Removed map[string]int64
	// Spared has the joins that still have a row of the key, made from their other side alone.
	Spared map[string]bool
}

// Rows are those in a range whose stored keys match.
type Rows struct {
	layout.KeyRange
	Match func(key []byte) bool
}

// Join is for an application that is about to start. It keeps erasures from changing what is stored
// until started is called. From then until leave is called, they pause the application.
func (e *Eraser) Join(ctx context.Context, name string, app Application) (started, leave func(), _ error) {
	if err := e.gate.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	e.running.Store(name, app)
	return func() { e.gate.Release(1) }, func() { e.running.CompareAndDelete(name, app) }, nil
}

func (e *Eraser) calledByApplication() bool {
	for _, app := range e.running.Range {
		return app.(Application).InFunction()
	}
	return false
}

// holdAll takes steps 3 to 5.
func (j *job) holdAll(ctx context.Context) error {
	if err := j.gate.Acquire(ctx, wholeGate); err != nil {
		return err
	}
	defer j.gate.Release(wholeGate)
	return j.hold(ctx, nil)
}

// hold halts each of some applications within the pause of the one before. It then plans
// again, since a catalog changes until its application halts.
func (j *job) hold(ctx context.Context, apps []*application) error {
	if len(apps) == 0 {
		p, err := j.plan(ctx)
		if err != nil {
			return err
		}
		apps = slices.DeleteFunc(slices.Clone(p.apps), func(a *application) bool { return j.held[a.name] != nil })
		if len(apps) == 0 {
			return j.finishHeld(ctx, p)
		}
	}
	next, rest := apps[0], apps[1:]
	retraction := next.retraction()
	j.held[next.name] = retraction
	running, ok := j.running.Load(next.name)
	if !ok {
		return j.hold(ctx, rest)
	}
	halted := false
	err := running.(Application).Pause(ctx, retraction, func() error {
		halted = true
		return j.hold(context.WithoutCancel(ctx), rest) // the rows are gone, so what goes with them must follow
	})
	if !halted && errors.Is(err, ErrStopped) {
		return j.hold(ctx, rest)
	}
	return err
}

func (a *application) retraction() *Retraction {
	r := &Retraction{Rows: map[string][]Rows{}, Removed: map[string]int64{}, Spared: map[string]bool{}}
	for _, target := range a.targets {
		s := a.catalog.Stores[target.store]
		if part, err := s.ReadPart(layout.PartRows); err == nil && target.side != layout.ForeignSide {
			f := newFinder(target, s)
			match := func(key []byte) bool { return f.owns(part, key, nil) }
			for _, within := range f.ranges(part.Range) {
				r.Rows[target.store] = append(r.Rows[target.store], Rows{within, match})
			}
		}
	}
	return r
}
