package clock

import (
	"testing"
	"time"
)

const year = 365 * 24 * time.Hour

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A machine's clocks stand still until the test moves them.
type machine struct {
	wall      time.Time
	monotonic time.Duration
}

func (m *machine) clock() *System {
	return &System{Source: func() (time.Time, time.Duration) { return m.wall, m.monotonic }}
}

func (m *machine) pass(d time.Duration) {
	m.wall = m.wall.Add(d)
	m.monotonic += d
}

func TestAStepIsBelievedOnceItHasLasted(t *testing.T) {
	// Each move steps the wall clock and lets time pass. off is how far Now has then stepped.
	type move struct{ step, pass, off time.Duration }
	const minute, hour = time.Minute, time.Hour
	for name, moves := range map[string][]move{
		"ahead":            {{year, TrustAfter - 1, 0}, {0, 1, year}, {0, hour, year}},
		"back":             {{-year, TrustAfter - 1, 0}, {0, 1, -year}},
		"for a moment":     {{year, 9 * minute, 0}, {-year, minute, 0}, {year, 9 * minute, 0}, {-year, hour, 0}},
		"both ways":        {{year, 9 * minute, 0}, {-2 * year, 9 * minute, 0}, {0, minute, -year}},
		"partly undone":    {{year, 9 * minute, 0}, {hour - year, minute, hour}},
		"two short sleeps": {{hour, 6 * minute, 0}, {hour, 4 * minute, hour}, {0, 5 * minute, hour}, {0, minute, 2 * hour}},
		"small steps":      {{time.Second, minute, time.Second}, {time.Second, minute, 0}, {0, 9 * minute, 2 * time.Second}},
	} {
		m := &machine{wall: start}
		s := m.clock()
		s.Now()
		for i, move := range moves {
			m.wall = m.wall.Add(move.step)
			s.Now()
			m.pass(move.pass)
			if off := s.Now().Sub(start.Add(m.monotonic)); off != move.off {
				t.Errorf("%s: after move %d the clock has stepped %v, want %v", name, i, off, move.off)
			}
		}
	}
}

func TestDriftIsFollowed(t *testing.T) {
	for perMinute, lag := range map[time.Duration]time.Duration{
		30 * time.Millisecond:  0,
		-30 * time.Millisecond: 0,
		5 * time.Second:        time.Minute, // a series of steps, each believed in its turn
	} {
		m := &machine{wall: start}
		s := m.clock()
		for range 24 * 60 {
			m.pass(time.Minute)
			m.wall = m.wall.Add(perMinute)
			if behind := m.wall.Sub(s.Now()).Abs(); behind > lag {
				t.Fatalf("with %v of drift a minute, the clock is %v off after %v", perMinute, behind, m.monotonic)
			}
		}
	}
}

func TestTheZeroSystemIsTheMachinesClock(t *testing.T) {
	var s System
	before := time.Now()
	now := s.Now()
	millis := s.Millis()
	if after := time.Now(); now.Before(before) || now.After(after) || millis < before.UnixMilli() || millis > after.UnixMilli() {
		t.Errorf("between %v and %v it showed %v and %d", before, after, now, millis)
	}
}
