package run

import (
	"cmp"
	"context"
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
	"github.com/streambed/streambed/streams/internal/watermark"
)

// Options are streams.Options, checked and with their defaults.
type Options struct {
	// Tasks is how many goroutines may decode input. Unless TasksGiven, they are used only where that pays.
	Tasks           int
	TasksGiven      bool
	CacheBytes      int64
	MaxRoundRecords int
	MaxChangedKeys  int
	MaxFutureMillis int64
	Idleness        watermark.Settings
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
	// Observe returns what tools find of the application while it runs.
	Observe func(*App) engine.Application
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
	logged      []changelog
	graph       *Graph // only for queries: it never runs
	views       views
	inputWaits  bool // it was started with a backfill that holds the input up

	// These belong to the supervisor. wall is the time up to which the live section has done what the wall clock made due.
	replay *replay
	wall   int64
	pauses chan *pauseRequest

	changed wake.Signal   // there may be input, a ticket or an alarm
	tickets atomic.Uint64 // how many cuts have been asked for
	// endsWait asks for every partition to be taken as idle at the end of the next cut.
	endsWait atomic.Bool
	// calls counts the beginnings and ends of the calls of effects, so it is odd during one.
	calls atomic.Uint64
	// closing ends when stop is called.
	closing context.Context
	stop    func()
	done    chan struct{}
	undo    []func()

	mu struct {
		sync.Mutex
		rounds
		samples []Sample // by step
		// advanceTo is the latest time that AdvanceTo has been given.
		advanceTo int64
		advanced  chan struct{} // closed and replaced after each round
		err       error         // why it stopped
		failed    bool          // that is not Close, and Close has not yet said so
	}
}

// rounds is how far the commits of an application have come.
type rounds struct {
	served ticket // that of the newest cut that is committed
	// partial says that the latest round ended inside a commit of the input, or inside what that made due.
	partial bool
	whole   uint64 // how many rounds have not

	backfills backfills
}

// Start checks nodes against what the database holds, and starts them.
func Start(ctx context.Context, db *engine.DB, name string, nodes []*Node, opts Options) (_ *App, err error) {
	a := &App{db: db, name: name, nodes: nodes, opts: opts, changed: wake.New(), done: make(chan struct{}), pauses: make(chan *pauseRequest)}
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
	if err := db.Groups().RefuseWork(name); err != nil {
		return nil, err
	}
	started, err := a.joinErasures(ctx)
	if err != nil {
		return nil, err
	}
	defer started()
	if err := a.prepare(ctx); err != nil {
		return nil, err
	}
	if err := a.holdInputs(ctx); err != nil {
		return nil, err
	}
	a.started = db.Clock().Now()
	a.mu.samples, a.mu.advanceTo = make([]Sample, len(nodes)), watermark.Beginning
	x, err := a.firstExecutor(ctx)
	if err != nil {
		return nil, err
	}
	var topics []string
	for _, in := range a.graph.inputs {
		topics = append(topics, in.name)
	}
	a.undo = append(a.undo, db.Log().Watch(a.changed, topics...))

	closing, stop := context.WithCancel(context.Background())
	a.closing, a.stop = closing, stop
	detach, err := db.Attach(a.Close)
	if err != nil {
		stop()
		return nil, err
	}
	a.undo = append(a.undo, detach, stop, db.Register(name, opts.Observe(a)))
	go func() { a.finish(a.supervise(x)) }()
	return a, nil
}

// firstExecutor builds the graph for queries too.
func (a *App) firstExecutor(ctx context.Context) (*executor, error) {
	a.wall, a.logged = a.started.UnixMilli(), a.changelogs()
	a.graph = (&executor{app: a, section: a.wholeSection()}).build()
	dropped, err := a.dropOutdatedIndexes(ctx)
	if dropped {
		a.graph = (&executor{app: a, section: a.wholeSection()}).build()
	}
	if err := cmp.Or(err, a.graph.State.Err(), a.forgetCopies(ctx, a.graph)); err != nil {
		return nil, err
	}
	x, err := newExecutor(a, a.liveSection())
	if err != nil {
		return nil, err
	}
	a.mu.partial, a.views.none, a.mu.backfills = x.rounds.partial, x.rounds.partial, a.storedBackfills()
	a.inputWaits = a.replay.holdsInput() || x.fillsFirst()
	return x, nil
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

// advance says that a round is durable, and with it the cuts up to the one with a ticket.
func (a *App) advance(covered ticket, partial bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mu.partial = partial
	if !partial {
		a.mu.whole++
	}
	if covered.number > 0 && covered.number >= a.mu.served.number {
		a.mu.served = covered
	}
	a.wakeWaiters()
}

// wakeWaiters needs the lock.
func (a *App) wakeWaiters() {
	close(a.mu.advanced)
	a.mu.advanced = make(chan struct{})
}

// await returns once reached is true.
func (a *App) await(ctx context.Context, reached func(rounds) bool) error {
	for {
		a.mu.Lock()
		committed, advanced, err := a.mu.rounds, a.mu.advanced, a.mu.err
		a.mu.Unlock()
		if err != nil {
			<-a.done // so that the caller can start it again at once
			return err
		}
		if reached(committed) {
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
// processed and durable. That includes the Kafka transactions that are open in it, but none that begins later.
func (a *App) CatchUp(ctx context.Context) error {
	if err := a.await(ctx, func(r rounds) bool { return len(r.backfills) == 0 }); err != nil {
		return err
	}
	// Each pass takes the records through one more of the application's own topics.
	for range 1 + a.loops {
		commit := a.db.Store().Visible()
		number := a.tickets.Add(1)
		a.changed.Notify()
		if err := a.await(ctx, func(r rounds) bool { return r.served.number >= number && r.served.commit >= commit }); err != nil {
			return err
		}
	}
	return a.db.Eraser().Await(ctx) // for the erasures that the topology's functions have begun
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
	err = a.await(ctx, func(rounds) bool {
		next, _ := a.db.Groups().Committed(a.name, t, partition)
		return next > offset
	})
	if err != nil {
		return err
	}
	a.mu.Lock()
	before := a.mu.whole
	a.mu.Unlock()
	return a.await(ctx, func(r rounds) bool { return !r.partial || r.whole > before })
}

// AdvanceTo catches up, and then has the input taken as complete up to a time.
func (a *App) AdvanceTo(ctx context.Context, time int64) error {
	if err := a.CatchUp(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	a.mu.advanceTo = max(a.mu.advanceTo, time)
	a.mu.Unlock()
	return a.CatchUp(ctx)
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

func (a *App) isClosing() bool { return a.closing.Err() != nil }

// Done is closed once the application has stopped.
func (a *App) Done() <-chan struct{} { return a.done }

// Err returns why the application stopped, or nil while it runs.
func (a *App) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.mu.err
}

// Close commits what has been done, and stops the application. The first call returns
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
