package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/run"
)

// Options configure an application. The zero value, like nil, suits most.
// Tasks, CacheBytes and MaxRoundRecords change its speed and never its results.
type Options struct {
	// Tasks is how many goroutines share a step's work, at most 1,024. Zero means
	// one for each core.
	Tasks int
	// CacheBytes bounds the rows kept in memory, over all stores. Zero means 128 MiB.
	CacheBytes int64
	// MaxRoundRecords bounds the input of one commit. Zero leaves it to the bounds
	// on a round's time and size.
	MaxRoundRecords int
	// MaxFuture is how far ahead of the wall clock a record's time may be. One that
	// is further is a failure, and moves no clock. Zero means an hour.
	MaxFuture time.Duration
}

const (
	maxTasks          = 1024
	defaultCacheBytes = 128 << 20
)

func (o *Options) resolve(t *Topology) (run.Options, error) {
	var mistakes []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			mistakes = append(mistakes, errs.New(errs.Invalid, "streams.Options."+format, args...))
		}
	}
	refuse(o.Tasks < 0 || o.Tasks > maxTasks, "Tasks is %d; use 1 to %d, or zero for one a core", o.Tasks, maxTasks)
	refuse(o.CacheBytes < 0, "CacheBytes is %d; use a positive size, or zero for the default", o.CacheBytes)
	refuse(o.MaxRoundRecords < 0, "MaxRoundRecords is %d; use a positive number, or zero", o.MaxRoundRecords)
	refuse(o.MaxFuture < 0, "MaxFuture is %v; use a positive time, or zero for an hour", o.MaxFuture)
	return run.Options{
		Tasks:           cmp.Or(o.Tasks, min(runtime.GOMAXPROCS(0), maxTasks)),
		CacheBytes:      cmp.Or(o.CacheBytes, defaultCacheBytes),
		MaxRoundRecords: cmp.Or(o.MaxRoundRecords, math.MaxInt32),
		MaxFuture:       cmp.Or(o.MaxFuture, time.Hour),
		Explain: func(step string, origin flow.Origin, cause error) error {
			position := streambed.Position{Partition: origin.Partition, Offset: origin.Offset}
			return &StepError{Application: t.name, Step: step, Topic: origin.Topic, Position: position, Err: cause}
		},
	}, errors.Join(mistakes...)
}

// An App is a running topology. It is safe for concurrent use, but the topology's
// own functions must not wait for it, or close it.
type App struct{ app *run.App }

var errNotStarted = errs.New(errs.Invalid, "the application is nil or was not started; check the error of Start")

func (a *App) started() bool { return a != nil && a.app != nil }

// Start runs a topology until it is closed or fails, from where it last stopped.
// ctx bounds the start only. The error lists every mistake in the topology.
func Start(ctx context.Context, db *streambed.DB, t *Topology, opts *Options) (*App, error) {
	e := (*engine.DB)(db)
	if err := e.Err(); err != nil {
		return nil, err
	}
	resolved, err := cmp.Or(opts, &Options{}).resolve(t)
	if err := errors.Join(t.validate(), err); err != nil {
		return nil, err
	}
	app, err := run.Start(ctx, e, t.name, slices.Clone(t.nodes), resolved)
	if err != nil {
		return nil, err
	}
	return &App{app}, nil
}

// CatchUp returns once all that was committed before the call, and all that
// follows from it, is processed and committed.
func (a *App) CatchUp(ctx context.Context) error {
	if !a.started() {
		return errNotStarted
	}
	return a.app.CatchUp(ctx)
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
// or [streambed.ErrClosed]. Queries and waits return that too.
func (a *App) Err() error {
	if !a.started() {
		return errNotStarted
	}
	return a.app.Err()
}

// Close commits the round in progress and stops the application. It returns the
// failure that had stopped it, if one had. Closing again does nothing.
func (a *App) Close() error {
	if !a.started() {
		return errNotStarted
	}
	return a.app.Close()
}

// A StepError is a record that a step could not handle: it could not be decoded or
// encoded, its time was out of range, or a function failed or panicked on it.
type StepError struct {
	Application string
	// Step is the step's kind and where it was declared.
	Step string
	// Topic and Position are those of the input record in hand. Topic is empty if
	// the step was set off by the wall clock or by the end of a round.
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
