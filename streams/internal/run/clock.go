package run

import (
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// jitterMillis is how far the wall clock may seem to go back without having been set.
const jitterMillis = 2000

// uptimeAt returns the uptime at a wall time of some timeline. The time from the last thing seen
// in one timeline to the next Open does not count.
func (x *executor) uptimeAt(timeline uint64, wall int64) int64 {
	p, present := &x.progress, x.app.db.Log().Timeline()
	switch {
	case int64(timeline) == p.timeline:
	case p.timeline == int64(present):
		return p.uptime // a new source has older records
	case timeline == present:
		p.timeline, p.wall = int64(timeline), x.app.db.Opened().UnixMilli()
	default:
		p.timeline, p.wall = int64(timeline), wall
	}
	if wall > p.wall || wall < p.wall-jitterMillis {
		p.uptime += max(wall-p.wall, 0)
		p.wall = wall
	}
	return p.uptime
}

// readWall gives the steps the present time. Those of a replay go by the arrivals of its records instead.
func (x *executor) readWall() {
	if x.section.replay == nil {
		x.graph.Wall = x.app.db.Clock().Now().UnixMilli()
	}
}

// tick moves the clock that idleness goes by, and stops wherever a partition falls idle.
func (x *executor) tick(uptime int64) error {
	g := x.graph
	for g.Uptime < uptime {
		g.Uptime = min(uptime, max(x.nextChange(), g.Uptime+1))
		for _, group := range g.groups {
			group.SetUptime(g.Uptime)
		}
		if err := x.settle(); err != nil {
			return err
		}
	}
	return nil
}

func (x *executor) nextChange() int64 {
	next := int64(watermark.Never)
	for _, group := range x.graph.groups {
		next = min(next, group.NextChange())
	}
	return next
}

// settle brings every watermark up to date, and does what that makes due.
func (x *executor) settle() error {
	for _, group := range x.graph.groups {
		group.Raise()
	}
	return x.graph.Settle()
}

// keepWait has the time that a closing application has waited since it caught up count at its next
// start. Otherwise a program whose runs are each shorter than IdleAfter could wait for ever.
func (x *executor) keepWait() {
	if !x.caughtUp || !x.keepsTime || x.section.replay != nil || x.nextChange() > watermark.Forever/2 && x.graph.RunOnWait() > watermark.Forever/2 {
		return
	}
	a := x.app
	now := a.db.Clock().Now().UnixMilli()
	hasInput := func(in *input) bool { return apps.Lag(a.db, a.name, in.name) > 0 }
	if x.rounds.awaitLanding() != nil || slices.ContainsFunc(x.graph.inputs, hasInput) {
		return // the wait ended at some record, which the next start comes to
	}
	x.graph.Uptime = max(min(x.uptimeAt(a.db.Log().Timeline(), now), x.nextChange()-1), x.graph.Uptime)
	x.savesUptime = true
}

// advanceAsked returns the latest time that AdvanceTo has been given.
func (a *App) advanceAsked() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.mu.advanceTo
}

// advance takes the input as complete up to a time.
func (x *executor) advance(target int64) {
	if target == x.advanced {
		return
	}
	x.advanced = target
	x.progress.advancedTo = max(x.progress.advancedTo, target)
	x.graph.AdvanceTo(target)
	for _, group := range x.graph.groups {
		group.Floor = max(group.Floor, target)
	}
}

// highest returns the latest time that the input has brought the application to.
func (x *executor) highest() int64 {
	highest := x.graph.Highest()
	for _, group := range x.graph.groups {
		highest = max(highest, group.Highest())
	}
	if highest <= x.progress.advancedTo {
		return watermark.Beginning
	}
	return highest
}

// rewindIfMistaken takes time back if it followed the system clock into a future from which that has
// since returned. If it stayed there, every record would be late.
func (x *executor) rewindIfMistaken(wall int64) {
	highest := x.highest()
	if reached, _ := x.app.db.Tracker().Reached(highest, wall); highest > wall+jitterMillis && reached != highest {
		x.rewind(wall)
	}
}

// rewindIfStranded takes time back if it is so far ahead of the system clock, and of a new record, that one of them
// was wrong at an Open. Nothing tells which, but so far back there are no windows to reopen, and staying would make
// every record late.
func (x *executor) rewindIfStranded(stamp int64) {
	const farMillis = 30 * 24 * 60 * 60 * 1000
	wall, maxFuture := x.graph.Wall, x.app.opts.MaxFutureMillis
	if max(stamp-wall, wall-stamp) > maxFuture || x.highest()-stamp < farMillis {
		return
	}
	if _, believable := x.app.db.Tracker().Reached(x.highest(), wall+maxFuture); !believable {
		x.rewind(wall)
	}
}

func (x *executor) rewind(to int64) {
	to = max(to, x.progress.advancedTo)
	x.graph.Rewind(to)
	for _, group := range x.graph.groups {
		group.Rewind(to)
	}
	for _, in := range x.graph.inputs {
		for partition := range in.places {
			in.touch(partition)
		}
	}
}

// An alarm wakes the reader when time alone gives the application work.
type alarm struct {
	stop func()
	// runOnWait is what clocks that run on had left at this uptime, and fired says that something was due since.
	runOnWait, uptime int64
	fired             bool
}

func (x *executor) setAlarm() {
	const (
		longestMillis = 365 * 24 * 60 * 60 * 1000
		// stuckMillis is the least wait for a watermark that stands still, behind a step that passes it on in jumps.
		stuckMillis = 1000
	)
	g, clock := x.graph, x.app.db.Clock()
	runOnWait := g.RunOnWait()
	wait := max(runOnWait, 1)
	if runOnWait == x.alarm.runOnWait && g.Uptime > x.alarm.uptime && !x.alarm.fired {
		wait = max(wait, stuckMillis)
	}
	wait = min(wait, g.UntilRunOn(), max(x.nextChange()-g.Uptime, 1))
	at := g.NextWall(x.cut.caughtUpTo())
	if x.cut.hold.IsZero() { // otherwise the uptime stands still
		at = min(at, x.progress.wall+wait)
	}
	x.alarm.stop()
	x.alarm = alarm{stop: func() {}, runOnWait: runOnWait, uptime: g.Uptime}
	if at > watermark.Forever/2 {
		return
	}
	wait = min(max(at-clock.Now().UnixMilli(), 0), longestMillis)
	x.alarm.stop = clock.AfterFunc(time.Duration(wait)*time.Millisecond, x.app.changed.Notify)
	if clock.Now().UnixMilli() >= at {
		x.app.changed.Notify() // a manual clock may have moved in between
	}
}
