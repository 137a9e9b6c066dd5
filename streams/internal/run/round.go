package run

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A round ends when its input does, or at one of these bounds.
const (
	maxRoundOutputBytes = 8 << 20
	// Under a backlog a round lasts several times as long as its commit takes, within
	// these bounds, so that many changed rows are not written over and over. It
	// goes on for as long again to come to the end of a commit of the input.
	minRoundTime, maxRoundTime = 100 * time.Millisecond, time.Second
	roundTimePerCommitTime     = 32
	// commitTimePerByte is about what a commit takes for each byte of changed state.
	commitTimePerByte = 6 * time.Nanosecond
	// closingTime is how long Close lets the application go on, to finish a commit of its input or a record.
	closingTime = time.Second
)

// A roundKeeper knows where the present round stands, and what became of the last.
type roundKeeper struct {
	began   time.Time // zero until the round has work
	records int
	// inCommit says that the latest record is not the last of its commit.
	inCommit bool
	// partial says that the last round ended inside a commit, so queries wait for this one.
	partial bool

	// alerted is set when the round's time is up, or the application is closing. It spares
	// each record a reading of the clock.
	alerted      atomic.Bool
	timer        *time.Timer
	commitTime   time.Duration // of the latest round, or what this one is expected to take if that is more
	closingSince time.Time

	// landed is closed once the latest commit is durable or has failed, and failed in the second case.
	landed, failed chan struct{}
	waiters        errgroup.Group
}

func (r *roundKeeper) init(partial bool) {
	r.partial, r.inCommit = partial, partial
	r.landed, r.failed = make(chan struct{}), make(chan struct{})
	close(r.landed)
}

func (r *roundKeeper) alert() { r.alerted.Store(true) }

func (r *roundKeeper) duration() time.Duration {
	return min(max(roundTimePerCommitTime*r.commitTime, minRoundTime), maxRoundTime)
}

// begin notes that the round has work.
func (r *roundKeeper) begin() {
	if r.timer == nil {
		r.began, r.timer = time.Now(), time.AfterFunc(r.duration(), r.alert)
	}
}

func (r *roundKeeper) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// prolong gives a round whose time is up more, if it has changed so much that its commit will take longer than the last.
func (x *executor) prolong() {
	r := &x.rounds
	r.commitTime = max(r.commitTime, time.Duration(x.graph.State.DirtyBytes())*commitTimePerByte)
	if left := r.duration() - time.Since(r.began); left > time.Millisecond {
		r.alerted.Store(false)
		r.timer.Reset(left)
		if x.app.isClosing() {
			r.alert()
		}
	}
}

// isFull reports whether the round must end, wherever it is.
func (x *executor) isFull() bool {
	r := &x.rounds
	return r.records >= x.app.opts.MaxRoundRecords || x.graph.State.Full() || x.outputs.size() >= maxRoundOutputBytes ||
		len(x.effects.deferred) >= x.effects.limit || r.alerted.Load() && time.Since(r.began) >= 2*r.duration()
}

func (x *executor) isClosing() bool { return x.rounds.alerted.Load() && x.app.isClosing() }

// closingTimeLeft is for an application that is closing.
func (x *executor) closingTimeLeft() time.Duration {
	if x.rounds.closingSince.IsZero() {
		x.rounds.closingSince = time.Now()
	}
	return closingTime - time.Since(x.rounds.closingSince)
}

// goesOnClosing reports whether an application that is closing should first finish the commit that it is
// inside. Calls to the world outside may be slow, so one that makes them does not.
func (x *executor) goesOnClosing() bool {
	return x.rounds.inCommit && x.cut != nil && !x.graph.hasEffects && x.closingTimeLeft() > 0
}

// closingDeadline returns when to stop waiting for the rest of that commit, or nil for at once.
func (x *executor) closingDeadline() <-chan time.Time {
	if !x.goesOnClosing() {
		return nil
	}
	return time.After(x.closingTimeLeft())
}

// afterRecord ends the round if it is time.
func (x *executor) afterRecord() error {
	r := &x.rounds
	x.graph.State.Trim()
	if r.alerted.Load() && r.timer != nil {
		x.prolong()
	}
	switch {
	case x.isClosing() && !x.goesOnClosing():
		return errClosing
	case x.row == len(x.chunk.rows)-1 && x.chunk.last:
		return nil // the cut's end follows
	case x.isFull() || !r.inCommit && (r.partial || r.alerted.Load()):
		if err := x.endRound(false); err != nil {
			return err
		}
		if x.isClosing() && !x.goesOnClosing() { // the wait for the commit before may have been long
			return errClosing
		}
	}
	return nil
}

// Between implements flow.Host.
func (x *executor) Between() error {
	x.rounds.begin()
	x.alarm.fired = true
	x.keepOutputs()
	x.graph.State.Trim()
	switch {
	case x.isClosing() && (x.graph.hasEffects || x.closingTimeLeft() <= 0):
		x.rounds.inCommit = true
		return errClosing
	case x.isFull():
		return x.commitRound(true, ticket{})
	}
	return nil
}

// endRound commits, and then does what waits for that. caughtUp says that no input can be read now.
func (x *executor) endRound(caughtUp bool) error {
	caughtUpTo := int64(watermark.Beginning)
	if caughtUp {
		caughtUpTo = x.cut.caughtUpTo()
	}
	if err := x.finishRound(caughtUpTo); err != nil {
		return err
	}
	partial, covered := x.rounds.inCommit, ticket{}
	if caughtUp {
		x.setAlarm()
		partial, covered = false, x.cut.ticket
	}
	if err := x.commitRound(partial, covered); err != nil {
		return err
	}
	if !partial && x.isTimeToFill() {
		if err := x.fillSome(); err != nil {
			return err
		}
	}
	return x.haltIfAsked(caughtUp)
}

// finishRound does what the wall clock has made due, and what waits for the end of the round.
func (x *executor) finishRound(caughtUpTo int64) error {
	g := x.graph
	x.readWall()
	g.Origin = flow.Origin{}
	if err := x.settle(); err != nil {
		return err
	}
	if err := g.FireWall(caughtUpTo); err != nil {
		return err
	}
	for holds := true; holds; holds = g.Holds() {
		if err := x.release(); err != nil {
			return err
		}
		if err := g.Settle(); err != nil {
			return err
		}
	}
	return nil
}

// release lets through what waits for the end of the round. After a failure that is not
// set aside, the rest cannot be, so the round is lost.
func (x *executor) release() error {
	if err := x.graph.Release(x.keepOutputs); err != nil {
		return lostRound{x.explain(err)}
	}
	return nil
}
