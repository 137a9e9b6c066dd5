package run

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/streams/internal/flow"
)

// A round ends when its input does, or at one of these bounds.
const (
	maxRoundInputBytes  = 128 << 20
	maxRoundOutputBytes = 8 << 20
	// Under a backlog a round lasts several times as long as its commit took, within
	// these bounds, so that many changed rows are not written over and over.
	minRoundTime, maxRoundTime = 100 * time.Millisecond, time.Second
	roundTimePerCommitTime     = 32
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

	progress   progress
	round      round
	tick       slice
	commitTime time.Duration // of the latest round
	ticket     uint64        // the calls of CatchUp that the input so far covers
	// landed is closed once the latest commit is durable or has failed.
	landed    chan struct{}
	waiters   errgroup.Group
	failed    chan struct{}
	stopAlarm func()
}

// A round is the slices since the last commit.
type round struct {
	began          time.Time
	starting       bool // it is of the first cut
	records, bytes int
	outputs        outputs
	afterCommit    []deferredCall
}

var errGoexit = errors.New("streambed: a function of the topology ended its goroutine, as testing's Fatal does")

// execute runs g until ctx ends or, given a halt, up to where that says.
func (a *App) execute(ctx context.Context, g *Graph, replay *halt) error {
	x := &executor{
		app: a, graph: g, reader: newReader(a, g.inputs, replay), replaying: replay != nil,
		progress: progress{next: offsets{}, moved: map[place]*topiclog.Topic{}},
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
	s.Wall, x.round.starting = x.app.db.Clock().Now().UnixMilli(), s.starting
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

	// A round stays within one cut, so that a replay of it has the same order.
	if s.last || s.err != nil || cacheFull || x.round.records >= x.app.opts.MaxRoundRecords ||
		x.round.bytes >= maxRoundInputBytes || x.round.outputs.size() >= maxRoundOutputBytes ||
		time.Since(x.round.began) >= min(max(roundTimePerCommitTime*x.commitTime, minRoundTime), maxRoundTime) {
		err = x.endRound(s.last)
	}
	return s.last && x.replaying, cmp.Or(err, s.err)
}

// process runs every step over s, and adds what comes out to the round.
func (x *executor) process(s *slice) error {
	s.Tracker = x.app.db.Tracker()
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
