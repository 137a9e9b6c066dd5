package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams/internal/run"
)

// An App is a running topology. It is safe for concurrent use, but the topology's
// own functions must not wait for it, or close it.
type App struct{ app *run.App }

var errNotStarted = errs.New(errs.Invalid, "the application is nil or was not started; check the error of Start")

func (a *App) started() bool { return a != nil && a.app != nil }

// Start runs a topology until it is closed or fails, from where it last stopped.
// ctx bounds the start only. The error lists every mistake in the topology.
func Start(ctx context.Context, db *streambed.DB, t *Topology, opts *Options) (*App, error) {
	e := access.Engine(db)
	if err := e.Err(); err != nil {
		return nil, err
	}
	resolved, err := cmp.Or(opts, &Options{}).resolve(t)
	if err := errors.Join(t.validate(), err); err != nil {
		return nil, err
	}
	resolved.Observe = observe
	app, err := run.Start(ctx, e, t.name, slices.Clone(t.nodes), resolved)
	if err != nil {
		return nil, err
	}
	if controls := access.ControlsIn(ctx); controls != nil {
		*controls = app.Controls()
	}
	return &App{app}, nil
}

// CatchUp returns once all that was committed before the call, and all that
// follows from it, is processed and committed. It waits for backfills too.
func (a *App) CatchUp(ctx context.Context) error {
	if !a.started() {
		return errNotStarted
	}
	return a.app.CatchUp(ctx)
}

// AdvanceTo says that the input is complete up to a time. It catches up, raises every watermark to t, and
// returns once what that makes due is committed: call it after finite input, to get the last final results.
// Records that come later, and are stamped before t, can be late.
func (a *App) AdvanceTo(ctx context.Context, t time.Time) error {
	if !a.started() {
		return errNotStarted
	}
	millis, err := typed.Millis(t)
	if err != nil {
		return errs.New(errs.Invalid, "cannot advance the application: %w", err)
	}
	return a.app.AdvanceTo(ctx, millis)
}

// WaitFor returns once the record at a position of one of the application's topics is
// processed and committed, so that a query sees it. Unlike CatchUp it waits for no
// other partition, and does not follow the record through a changelog.
func (a *App) WaitFor(ctx context.Context, topic string, position streambed.Position) error {
	if !a.started() {
		return errNotStarted
	}
	return a.app.WaitFor(ctx, topic, position.Partition, position.Offset)
}

// Done is closed once the application has stopped.
func (a *App) Done() <-chan struct{} {
	if !a.started() {
		done := make(chan struct{})
		close(done)
		return done
	}
	return a.app.Done()
}

// Err returns nil while the application runs, and then why it stopped: a failure,
// or [streambed.ErrClosed]. Waits return that too, while queries read the rows that were committed last.
func (a *App) Err() error {
	if !a.started() {
		return errNotStarted
	}
	return a.app.Err()
}

// Close commits what has been processed, and stops the application without waiting for the rest. It returns the
// failure that had stopped it, if one had. Closing again does nothing.
func (a *App) Close() error {
	if !a.started() {
		return errNotStarted
	}
	return a.app.Close()
}

// Reset removes the stores, offsets and changelogs of an application that is not
// running, in one commit. Started again, it reprocesses its topics from their oldest
// records. What it wrote to other topics stays.
func Reset(ctx context.Context, db *streambed.DB, application string) error {
	e := access.Engine(db)
	if err := e.Err(); err != nil {
		return err
	}
	return run.Reset(ctx, e, application)
}

// A StepError is a record that a step could not handle: it could not be decoded or
// encoded, its time was out of range, or a function failed or panicked on it.
type StepError struct {
	Application string
	// Step is the step's kind and where it was declared.
	Step string
	// Topic and Position are those of the input record in hand. Topic is empty if
	// the step was set off by the passing of time or by the end of a round.
	Topic    string
	Position streambed.Position
	Err      error
}

func (e *StepError) Error() string {
	at := "with no record in hand"
	if e.Topic != "" {
		at = fmt.Sprintf("at offset %d of %s/%d", e.Position.Offset, e.Topic, e.Position.Partition)
	}
	return fmt.Sprintf("streambed: application %s: step %s failed %s: %v", e.Application, e.Step, at, errs.Bare(e.Err))
}

// Unwrap returns the cause.
func (e *StepError) Unwrap() error { return e.Err }
