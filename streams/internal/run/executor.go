package run

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/store"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
)

// A round ends when its input does, or at one of these bounds.
const (
	maxRoundTime        = 100 * time.Millisecond
	maxRoundInputBytes  = 32 << 20
	maxRoundOutputBytes = 8 << 20
)

// A slice grows while it is quick and gives little, and shrinks when it is not.
const (
	firstSliceRecords = 64
	maxSliceRecords   = 4096
	maxSliceTime      = 25 * time.Millisecond
	maxSliceEvents    = 1 << 17
)

// An executor runs slices through a graph, and commits rounds of them.
type executor struct {
	app    *App
	graph  *Graph
	reader *reader
	// replaying says that the slices have been run before, effects and all.
	replaying bool

	progress progress
	round    round
	tick     slice
	ticket   uint64 // the calls of CatchUp that the input so far covers
	// landed is closed once the latest commit is durable or has failed.
	landed    chan struct{}
	waiters   errgroup.Group
	failed    chan struct{}
	stopAlarm func()
}

// A round is the slices since the last commit.
type round struct {
	began          time.Time
	records, bytes int
	outputs        outputs
	afterCommit    []deferredCall
}

var errGoexit = errors.New("streambed: a function of the topology ended its goroutine, as testing's Fatal does")

// execute runs g until ctx ends or, if until is set, to those offsets.
func (a *App) execute(ctx context.Context, g *Graph, until offsets) error {
	x := &executor{
		app: a, graph: g, reader: newReader(a, g.inputs, until), replaying: until != nil,
		progress: progress{next: offsets{}, moved: map[place]*log.Topic{}},
		landed:   make(chan struct{}), failed: make(chan struct{}), stopAlarm: func() {},
	}
	close(x.landed)
	x.tick.buffer = -1
	x.setLimit(firstSliceRecords)

	// Either goroutine runs users' code, which may end it without returning.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	readErr, runErr := errGoexit, errGoexit
	var group errgroup.Group
	group.Go(func() error {
		defer func() {
			if readErr != nil {
				cancel()
			}
		}()
		x.reader.run(ctx)
		readErr = nil
		return nil
	})
	group.Go(func() error {
		defer cancel()
		runErr = x.run(ctx)
		return nil
	})
	_ = group.Wait()
	x.stopAlarm()
	g.state.Release()
	return cmp.Or(x.waiters.Wait(), runErr, readErr)
}

func (x *executor) setLimit(records int) {
	x.reader.limit.Store(int64(min(max(records, 1), maxSliceRecords, x.app.opts.MaxRoundRecords)))
}

func (x *executor) run(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case s := <-x.reader.filled:
			if done, err := x.consume(s); done || err != nil {
				return err
			}
			x.reader.free <- s
		case <-x.failed:
			return nil // the waiter has the error
		case <-ctx.Done():
		}
	}
	if x.round.began.IsZero() {
		return nil
	}
	return x.endRound(false)
}

// consume adds a slice to the round, and ends the round if it is time.
func (x *executor) consume(s *slice) (done bool, err error) {
	if x.round.records > x.app.opts.MaxRoundRecords-len(s.Origins) {
		if err := x.endRound(false); err != nil {
			return true, err
		}
	}
	began, outputBytes := time.Now(), x.round.outputs.size()
	if x.round.began.IsZero() {
		x.round.began = began
	}
	s.Wall = x.app.db.Clock().Now().UnixMilli()
	if err := x.process(s); err != nil {
		return true, err
	}
	x.round.records, x.round.bytes = x.round.records+len(s.Origins), x.round.bytes+s.bytes
	// A replay stops short of the input, so it answers no call of CatchUp.
	if s.last && !x.replaying {
		x.ticket = s.ticket
	}

	cacheFull := x.graph.state.Trim()
	limit := int(x.reader.limit.Load())
	switch heavy := time.Since(began) > maxSliceTime || s.Emitted > maxSliceEvents ||
		x.round.outputs.size()-outputBytes > maxRoundOutputBytes || cacheFull && x.round.records == len(s.Origins); {
	case heavy:
		x.setLimit(min(limit, len(s.Origins)) / 2)
	case len(s.Origins) >= limit:
		x.setLimit(2 * limit)
	}

	// A small cut does not get a commit of its own while the next is waiting.
	idle := s.last && len(x.reader.filled) == 0
	if idle || s.err != nil || cacheFull || x.round.records >= x.app.opts.MaxRoundRecords ||
		x.round.bytes >= maxRoundInputBytes || x.round.outputs.size() >= maxRoundOutputBytes ||
		time.Since(x.round.began) >= maxRoundTime {
		err = x.endRound(s.last)
	}
	return s.last && x.replaying, cmp.Or(err, s.err)
}

// process runs every step over s, and adds what comes out to the round.
func (x *executor) process(s *slice) error {
	for _, in := range x.graph.inputs {
		in.decoder.deliver(s.buffer)
	}
	// Stages catch the panics of users' functions, but a store calls its codecs
	// outside them too.
	err := flow.Protect(func() error {
		for _, site := range x.graph.sites {
			if site.Run != nil {
				site.Run(&s.Slice)
			}
		}
		return x.graph.state.Err()
	})
	if err != nil {
		return err
	}
	x.act(s)
	if err := x.handleFailures(s); err != nil {
		return err
	}
	records := x.graph.outputs.Read(&s.Slice)
	for i := range records {
		x.round.outputs.add(records[i].Key, &records[i].Value)
	}
	x.progress.apply(s.moves)
	return nil
}

// endRound gives the steps a tick, and commits. idle says that no input waits.
func (x *executor) endRound(idle bool) error {
	tick := &x.tick
	tick.Reset()
	tick.Origins, tick.Tick = append(tick.Origins, flow.Origin{}), true
	if !x.replaying {
		tick.Wall, tick.Idle = x.app.db.Clock().Now().UnixMilli(), idle
	}
	if err := x.process(tick); err != nil {
		return err
	}
	x.setAlarm(tick.Alarm)

	var ops []store.Op
	err := flow.Protect(func() (err error) {
		ops, err = x.changes()
		return err
	})
	if err != nil {
		return err
	}
	calls := x.round.afterCommit
	x.round = round{}
	if err := x.commit(ops, len(calls) > 0); err != nil {
		return err
	}
	x.graph.state.Trim()
	if len(calls) == 0 {
		return nil
	}
	if <-x.landed; x.hasFailed() {
		return nil
	}
	if err := x.actAfterCommit(calls); err != nil {
		return err
	}
	x.app.advance(x.ticket)
	return nil
}

// changes returns all that the round did, as the ops of one commit.
func (x *executor) changes() ([]store.Op, error) {
	writes := x.graph.state.Flush()
	offsets, err := x.progress.flush(x.graph, writes)
	if err = cmp.Or(x.graph.state.Err(), err); err != nil {
		return nil, err
	}
	ops := x.round.outputs.seal(nil)
	if writes.Len() > 0 {
		ops = append(ops, writes)
	}
	if len(offsets) > 0 {
		ops = append(ops, x.app.db.Groups().Commit(x.app.name, offsets))
	}
	return ops, nil
}

// commit submits ops once the commit before has landed, and leaves a goroutine to
// wait for them. Unless more is to follow, that goroutine answers CatchUp.
func (x *executor) commit(ops []store.Op, more bool) error {
	if <-x.landed; x.hasFailed() {
		return x.waiters.Wait()
	}
	ticket := x.ticket
	if more {
		ticket = 0
	}
	if len(ops) == 0 {
		x.app.advance(ticket)
		return nil
	}
	hide, err := x.app.views.hideNextCommit()
	if err != nil {
		return err
	}
	c, err := x.app.db.Store().Submit(context.Background(), append([]store.Op{hide}, ops...)...)
	if err != nil {
		return err
	}
	landed := make(chan struct{})
	x.landed = landed
	x.waiters.Go(func() error {
		defer close(landed)
		if err := c.Wait(); err != nil {
			close(x.failed)
			return err
		}
		x.app.views.unpin()
		x.app.advance(ticket)
		return nil
	})
	return nil
}

func (x *executor) hasFailed() bool {
	select {
	case <-x.failed:
		return true
	default:
		return false
	}
}

func (x *executor) setAlarm(at int64) {
	x.stopAlarm()
	x.stopAlarm = func() {}
	if at == flow.Never || x.replaying {
		return
	}
	const longest = int64(365 * 24 * time.Hour / time.Millisecond)
	clock := x.app.db.Clock()
	wait := min(at-clock.Now().UnixMilli(), longest)
	x.stopAlarm = clock.AfterFunc(time.Duration(max(wait, 0))*time.Millisecond, x.app.changed.Notify)
	if clock.Now().UnixMilli() >= at {
		x.app.changed.Notify() // a manual clock may have moved in between
	}
}
