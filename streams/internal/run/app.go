package run

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/streams/internal/flow"
)

// Options are streams.Options, checked and with their defaults.
type Options struct {
	Tasks           int
	Thrifty         bool // as of a flow.Step
	CacheBytes      int64
	MaxRoundRecords int
	MaxFuture       time.Duration
	IdleAfter       time.Duration
	SkipTrimmed     bool
	OnChange        OnChange
	// Continue carries on after a step's failure.
	Continue bool
	// DeadLetters, if set, is the topic that the records that fail go to.
	// DeadLettersNamed says that the user chose it.
	DeadLetters      string
	DeadLettersNamed bool
	// Explain makes a step's failure into the error that users get.
	Explain func(step string, origin flow.Origin, cause error) error
}

// An App is a running topology.
type App struct {
	db      *engine.DB
	name    string
	nodes   []*Node
	opts    Options
	started time.Time

	catalog     layout.Catalog
	notes       notes
	topics      map[string]*topiclog.Topic // those that it declared at the start
	declared    declared
	deadLetters *topiclog.Topic
	loops       int // how many topics it both writes and reads
	steps       []*flow.Step
	graph       *Graph
	views       views

	changed wake.Signal   // there may be input, a ticket or an alarm
	tickets atomic.Uint64 // how many cuts have been asked for
	stop    func()
	done    chan struct{}
	undo    []func()

	mu struct {
		sync.Mutex
		served   uint64        // the newest ticket whose cut is committed
		advanced chan struct{} // closed and replaced after each round
		err      error         // why it stopped
		failed   bool          // that is not Close, and Close has not yet said so
	}
}

// Start checks nodes against what the database holds, and starts them.
func Start(ctx context.Context, db *engine.DB, name string, nodes []*Node, opts Options) (_ *App, err error) {
	a := &App{db: db, name: name, nodes: nodes, opts: opts, changed: wake.New(), done: make(chan struct{})}
	a.views.store, a.mu.advanced = db.Store(), make(chan struct{})
	a.loops = len(loopTopics(name, nodes))
	release, err := db.Groups().Reserve(name)
	if err != nil {
		return nil, err
	}
	a.undo = append(a.undo, release)
	defer func() {
		if err != nil {
			a.finish(err)
		}
	}()
	if err := a.prepare(ctx); err != nil {
		return nil, err
	}
	if err := a.holdInputs(ctx); err != nil {
		return nil, err
	}
	a.steps, a.started = a.newSteps(), db.Clock().Now()
	a.graph = a.build(a.steps)
	if err := a.graph.state.Err(); err != nil {
		return nil, err
	}

	var topics []string
	for _, in := range a.graph.inputs {
		topics = append(topics, in.node.Source.Topic)
	}
	a.undo = append(a.undo, db.Log().Watch(a.changed, topics...))
	running, stop := context.WithCancel(context.Background())
	a.stop = stop
	detach, err := db.Attach(a.Close)
	if err != nil {
		stop()
		return nil, err
	}
	a.undo = append(a.undo, detach, stop, db.Register(name, observed{a}))
	go func() { a.finish(a.run(running)) }()
	return a, nil
}

func (a *App) newSteps() (steps []*flow.Step) {
	for _, n := range a.nodes {
		steps = append(steps, &flow.Step{ID: n.ID, Name: n.Name, Thrifty: a.opts.Thrifty})
	}
	return steps
}

func (a *App) run(ctx context.Context) error {
	err := a.execute(ctx, a.graph, nil)
	h, halted := errors.AsType[*halt](err)
	if !halted {
		return err
	}
	// Commit what came before the bad record, so that where the application stops
	// does not depend on where rounds happened to end.
	if err := a.execute(context.Background(), a.build(a.newSteps()), h); err != nil {
		a.db.Logger().Warn("could not commit the input before a failure", "application", a.name, "error", err)
	}
	return h.error
}

func (a *App) finish(failure error) {
	a.mu.Lock()
	if a.mu.err, a.mu.failed = failure, failure != nil; failure == nil {
		a.mu.err = errs.New(errs.Closed, "application %s, or its database, is closed; start it again", a.name)
	}
	a.mu.Unlock()
	if failure != nil && a.stop != nil {
		a.db.Logger().Error("application stopped", "application", a.name, "error", failure)
	}
	a.views.unpin()
	for _, undo := range a.undo {
		undo()
	}
	close(a.done)
}

// advance says that a round is durable, and with it the cuts up to ticket.
func (a *App) advance(ticket uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mu.served = max(a.mu.served, ticket)
	close(a.mu.advanced)
	a.mu.advanced = make(chan struct{})
}

// await returns once reached, which is given the newest ticket served, is true.
func (a *App) await(ctx context.Context, reached func(served uint64) bool) error {
	for {
		a.mu.Lock()
		served, advanced, err := a.mu.served, a.mu.advanced, a.mu.err
		a.mu.Unlock()
		if err != nil {
			<-a.done // so that the caller can start it again at once
			return err
		}
		if reached(served) {
			return nil
		}
		select {
		case <-advanced:
		case <-a.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// CatchUp returns once the input so far, and all that follows from it, is
// processed and durable.
func (a *App) CatchUp(ctx context.Context) error {
	// Each pass takes the records through one more of the application's own topics.
	for range 1 + a.loops {
		ticket := a.tickets.Add(1)
		a.changed.Notify()
		if err := a.await(ctx, func(served uint64) bool { return served >= ticket }); err != nil {
			return err
		}
	}
	return nil
}

// WaitFor returns once the record at an offset is processed and durable.
func (a *App) WaitFor(ctx context.Context, topic string, partition int, offset int64) error {
	if !slices.ContainsFunc(a.nodes, func(n *Node) bool { return n.Source != nil && n.Source.Topic == topic }) {
		return errs.New(errs.Invalid, "application %s does not read topic %s, so it would wait for ever", a.name, topic)
	}
	if err := a.Err(); err != nil {
		return err
	}
	t, err := a.db.Log().Topic(topic)
	if err != nil {
		return err
	}
	bounds, err := t.Bounds(partition)
	if err != nil {
		return err
	}
	if offset < 0 || offset >= bounds.End {
		return errs.New(errs.Invalid, "%s/%d has no offset %d; wait for a position that a write returned", topic, partition, offset)
	}
	return a.await(ctx, func(uint64) bool {
		next, _ := a.db.Groups().Committed(a.name, t, partition)
		return next > offset
	})
}

// StepName returns a step's kind and where it was declared.
func (a *App) StepName(step int) string { return a.nodes[step].Name }

// Lag returns the topic that a step reads, if any, and how many of its offsets are not
// yet processed.
func (a *App) Lag(step int) (topic string, lag int64) {
	source := a.nodes[step].Source
	if source == nil {
		return "", 0
	}
	return source.Topic, apps.Lag(a.db, a.name, source.Topic)
}

// Done is closed once the application has stopped.
func (a *App) Done() <-chan struct{} { return a.done }

// Err returns why the application stopped, or nil while it runs.
func (a *App) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.mu.err
}

// Close stops the application at the end of its round. The first call returns
// the failure that had stopped it, if one had.
func (a *App) Close() error {
	a.stop()
	<-a.done
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.mu.failed {
		return nil
	}
	a.mu.failed = false
	return a.mu.err
}
