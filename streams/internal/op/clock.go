package op

import (
	"math"
	"slices"
	"sort"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// beforeTime is a clock that has seen nothing. Durations can be added to it and
// taken from it without overflow.
const beforeTime = math.MinInt64 / 2

// A clock is an operator's stream time: the largest timestamp that it has taken
// in, over all keys. It is worked out for a whole slice before the tasks start,
// so each sees the time that one goroutine would have.
type clock struct {
	site *Site
	now  *state.Number
	// at has the time at each input of the slice, that input included.
	at []int64
	// The stream and wall times of the last input, which an idle clock runs on from.
	anchored           bool
	anchor, anchorWall int64
}

func newClock(site *Site) *clock {
	return &clock{site: site, now: site.Store.Number(layout.PartClock, beforeTime)}
}

// advance takes in the slice's n inputs. time returns false for one that does
// not move the clock.
func (c *clock) advance(s *flow.Slice, n int, time func(i int) (int64, bool)) {
	c.at = c.at[:0]
	active := !c.anchored || s.Wall < c.anchorWall
	if c.isMistaken(s) {
		c.now.Value, active = s.Wall, true
	}
	for i := range n {
		if t, ok := time(i); ok {
			if c.isStranded(s, t) {
				c.now.Value = s.Wall
			}
			c.now.Value, active = max(c.now.Value, c.reached(s, t)), true
		}
		c.at = append(c.at, c.now.Value)
	}
	if active {
		c.anchored, c.anchor, c.anchorWall = true, c.now.Value, s.Wall
	}
	if quiet := s.Wall - c.anchorWall; s.Idle && c.runsIdle() && quiet >= c.site.IdleAfter {
		c.now.Value = max(c.now.Value, c.anchor+quiet)
	}
}

// reached returns the stream time that a timestamp proves. That is the timestamp itself,
// unless it owes something to a wrong system clock.
func (c *clock) reached(s *flow.Slice, t int64) int64 {
	if reached, ok := s.Tracker.Reached(t, s.Wall+c.site.MaxFuture); ok {
		return reached
	}
	return c.now.Value
}

// isMistaken reports whether the clock followed the system's into a future from which that
// has since come back. If it stayed there, every record would be late.
func (c *clock) isMistaken(s *flow.Slice) bool {
	const jitterMillis = 2000
	reached, _ := s.Tracker.Reached(c.now.Value, s.Wall)
	return c.now.Value > s.Wall+jitterMillis && reached != c.now.Value
}

// isStranded reports whether the clock is so far ahead of the system's, and of a record
// stamped t, that one of them was wrong at an Open. Nothing tells which, but so far back
// there are no windows to reopen, and staying would make every record late.
func (c *clock) isStranded(s *flow.Slice, t int64) bool {
	const farMillis = 30 * 24 * 60 * 60 * 1000
	if c.now.Value-t < farMillis || max(t-s.Wall, s.Wall-t) > c.site.MaxFuture {
		return false
	}
	_, believable := s.Tracker.Reached(c.now.Value, s.Wall+c.site.MaxFuture)
	return !believable
}

func (c *clock) runsIdle() bool { return c.site.IdleAfter > 0 && c.anchor != beforeTime }

// wakeFor asks for a tick when an idle clock would reach due.
func (c *clock) wakeFor(s *flow.Slice, due int64) {
	if c.runsIdle() && due != flow.Never {
		s.SetAlarm(c.anchorWall + max(c.site.IdleAfter, max(due, c.anchor)-c.anchor))
	}
}

// cause returns the input of the slice that took the clock to due, and the Meta
// of what that sets off. If the wall clock did it, the input is one past the last.
func (c *clock) cause(s *flow.Slice, work flow.Work, due int64) (input int, m flow.Meta) {
	input = sort.Search(len(c.at), func(i int) bool { return c.at[i] >= due })
	if input == len(c.at) {
		return input, s.Spontaneous(c.site.Step)
	}
	m = work.Meta(input)
	m.Headers = nil
	return input, m
}

// counts is a clock's view of a stream: keyless records and tombstones do not move it.
//
//go:noinline
func counts[K, V any](events []flow.Event[K, V]) func(i int) (int64, bool) {
	return func(i int) (int64, bool) { return events[i].Time, !events[i].NoKey && !events[i].Tombstone }
}

// lateness collects which inputs the tasks found late.
type lateness []bool

func (l *lateness) begin(n int) { *l = append((*l)[:0], make([]bool, n)...) }

// report counts the late inputs, and lists them in the site. order is nil for an
// operator with one input.
func (l lateness) report(site *Site, order []side) {
	site.Late = [2][]int{site.Late[0][:0], site.Late[1][:0]}
	for i, late := range l {
		if late {
			list, index := &site.Late[0], i
			if order != nil {
				if index = int(order[i].index); order[i].right {
					list = &site.Late[1]
				}
			}
			*list = append(*list, index)
			site.Step.Late.Add(1)
		}
	}
}

// lateAmong appends the late inputs of the given sides, in order and once each.
func (site *Site) lateAmong(sides, late []int) []int {
	for _, side := range sides {
		late = append(late, site.Late[side]...)
	}
	slices.Sort(late)
	return slices.Compact(late)
}

// LateRecords yields the records of in that the operator at other dropped as late.
// sides says which of its inputs in is.
func LateRecords[K, V any](site *Site, in *flow.Pipe[K, V], other *Site, sides []int) *flow.Pipe[K, V] {
	var late []int
	tap, stage := in.Tap(), flow.NewStage[K, V](site.Step, 1)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		late = other.lateAmong(sides, late[:0])
		work := flow.Work{N: len(late), Meta: func(i int) flow.Meta { return events[late[i]].Meta }}
		stage.Run(s, work, func(t *flow.Task[K, V], i int) error {
			e := &events[late[i]]
			t.Emit(e.Meta, e.Key, e.Value)
			return nil
		})
	}
	return &stage.Out
}
