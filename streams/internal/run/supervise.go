package run

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// When an executor is to halt. It does so only after a round that ended between two commits of the input.
const (
	haltNever int32 = iota
	haltWhenCaughtUp
	haltSoon
)

// errHalted ends an executor that has committed all its work.
var errHalted = lostRound{errClosing}

// supervise runs the application until it is closed or fails. It does so in stages. Each has new executors,
// which begin from what is stored, just as after a restart. Between two, nothing is cached or in flight.
func (a *App) supervise(first *executor) error {
	for live := first; !a.isClosing(); live = nil {
		request, err := a.runStage(live)
		if err != nil {
			return err
		}
		if r := a.replay; r != nil && r.last && r.reached {
			err = a.endReplay()
		}
		if request != nil {
			a.serve(request)
		}
		if err == nil && a.replay != nil && !a.isClosing() {
			err = a.afterStage()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runStage returns once all its executors have stopped. It is given the live one, if that has been built.
func (a *App) runStage(live *executor) (request *pauseRequest, err error) {
	var replaying *executor
	switch {
	case a.replay.holdsInput():
		live = nil
	case live == nil:
		live, err = newExecutor(a, a.liveSection())
	}
	if a.replay != nil && !a.replay.reached && err == nil {
		replaying, err = newExecutor(a, a.replaySection())
	}
	if err != nil {
		return nil, err
	}
	if a.replay != nil && replaying == nil {
		live.halt(haltWhenCaughtUp)
	}
	began := time.Now()
	liveDone, replayDone, pauses := live.launch(), replaying.launch(), a.pauses
	for liveDone != nil || replayDone != nil {
		var failure error
		select {
		case request = <-pauses:
			pauses = nil
			live.halt(haltSoon)
			replaying.halt(haltSoon)
		case failure = <-liveDone:
			liveDone, a.wall = nil, live.graph.Wall
		case failure = <-replayDone:
			replayDone = nil
			a.replay.took += time.Since(began)
			live.halt(haltWhenCaughtUp)
		}
		if failure != nil {
			err = cmp.Or(err, failure)
			a.stop()
		}
	}
	if a.replay != nil {
		a.replay.noteStage(live, replaying, request != nil)
	}
	return request, err
}

// launch runs an executor, if there is one, and returns where its result arrives.
func (x *executor) launch() <-chan error {
	if x == nil {
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- x.execute(x.reader.run, x.run) }()
	return done
}

// halt is for the supervisor. The executor may be nil.
func (x *executor) halt(when int32) {
	if x != nil {
		x.halting.Store(max(x.halting.Load(), when))
		x.section.changed.Notify()
	}
}

// haltIfAsked follows a commit.
func (x *executor) haltIfAsked(caughtUp bool) error {
	when := x.halting.Load()
	if x.rounds.partial || when == haltNever || when == haltWhenCaughtUp && !caughtUp {
		return nil
	}
	x.finished = caughtUp && x.section.replay == nil
	return errHalted
}

// A pauseRequest is a call of pause.
type pauseRequest struct {
	last   func(*executor) error
	during func() error
	// taken is set by the supervisor, which then answers, or by a caller who has given up.
	taken  atomic.Bool
	answer chan error
}

// pause halts the application between two rounds. It calls last with an executor of each section, and commits what
// that did. Then it calls during, and goes on from what is stored.
// Their errors go to the caller alone. The topology's own functions must not call it.
func (a *App) pause(ctx context.Context, last func(*executor) error, during func() error) error {
	request := &pauseRequest{last: last, during: during, answer: make(chan error, 1)}
	select {
	case a.pauses <- request:
	case <-a.done:
		return a.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-request.answer:
		return err
	case <-a.done:
	case <-ctx.Done():
	}
	if !request.taken.CompareAndSwap(false, true) {
		return <-request.answer
	}
	return cmp.Or(ctx.Err(), a.Err())
}

func (a *App) serve(request *pauseRequest) {
	if a.isClosing() || !request.taken.CompareAndSwap(false, true) {
		return
	}
	err := a.once(a.liveSection(), request.last)
	if a.replay != nil && err == nil {
		err = a.once(a.replaySection(), request.last)
	}
	if err == nil {
		err = request.during()
	}
	request.answer <- err
}

// once has a new executor commit one piece of work, and take no input.
func (a *App) once(s *section, work func(*executor) error) error {
	x, err := newExecutor(a, s)
	if err != nil {
		return err
	}
	round := func() error {
		c, err := x.reader.cut(context.Background())
		if err != nil {
			return err
		}
		x.readWall()
		if err := x.beginCut(c); err != nil {
			return err
		}
		if err := work(x); err != nil {
			return err
		}
		x.keepOutputs()
		return x.commitRound(x.rounds.partial, ticket{})
	}
	return x.execute(func(context.Context) {}, func() error { return x.explain(unwrapLost(round())) })
}
