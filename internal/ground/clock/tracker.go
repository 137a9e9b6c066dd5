package clock

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// saveEvery is how stale the stored time of the latest commit may be.
const saveEvery = time.Minute

// A Tracker gives a database's commits their times, and remembers where the clock
// stepped between them, also while the database was closed. That is how it can tell
// when a record really arrived. It makes no commits: what it has to store goes with the
// next one. Times are in Unix milliseconds. It is safe for concurrent use.
//
// A clock other than a *System is believed: its time has passed, however it jumps ahead.
type Tracker struct {
	clock  Clock
	system *System // nil for any other clock
	// strays is the history's, for those who ask about every record.
	strays atomic.Pointer[strays]

	mu struct {
		sync.Mutex
		history
		commit  uint64 // the newest that was given a time
		adopted int64  // as of the latest reading
		steps   uint64
		// leapt is the time that the latest step took the clock forward to, if it did.
		leapt int64

		changed bool  // more than Seen differs from what is stored
		needed  bool  // and ages depend on it
		savedAt int64 // the stored Seen
	}
}

// NewTracker continues from what Save returned last, which is nil if there is none, and
// from the number of the newest commit. If stored is damaged, it starts afresh and says so.
func NewTracker(c Clock, stored []byte, commit uint64) (_ *Tracker, damaged bool) {
	t := &Tracker{clock: c}
	if system, ok := c.(*System); ok {
		t.system = system
		system.stamped = t.stamped
	}
	m := &t.mu
	now := t.read()
	h, ok := decodeHistory(stored)
	m.history = h
	m.commit = commit
	m.adopted = now.adopted
	m.savedAt = h.Seen
	m.leapt = math.MaxInt64
	switch {
	case !ok || h.System != (t.system != nil):
		m.begin(t.system != nil, now.steady, commit)
		m.changed = true
	case t.system != nil && now.steady > h.Seen:
		m.changed = m.stepForward(h.Seen, now.steady, commit)
		m.needed = m.changed
	}
	t.strays.Store(&h.Strays)
	t.observe(now)
	return t, !ok && stored != nil
}

func (t *Tracker) read() reading {
	if t.system != nil {
		return t.system.read()
	}
	now := t.clock.Now().UnixMilli()
	return reading{steady: now, wall: now}
}

// observe adds a reading to the history. The caller has held the lock since it was taken.
func (t *Tracker) observe(now reading) {
	m := &t.mu
	stepped := now.adopted - m.adopted
	before := now.steady - stepped
	m.adopted = now.adopted
	defer t.endStep(now)
	switch {
	case stepped > 0:
		m.pass(before)
		corrected := m.stepCloser(before, now.steady, m.commit) || m.stepForward(before, now.steady, m.commit)
		m.needed = m.needed || corrected
		m.leapt = now.steady
	case stepped < 0:
		if m.leapt <= before { // so the step forward was a mistake
			t.addStray(stray{From: max(m.leapt-TrustAfter.Milliseconds(), now.steady), To: before, Ahead: -stepped})
		}
		m.stepBack(before, now.steady, m.commit)
		m.leapt = math.MaxInt64
	case now.steady < m.Seen-2*tolerance.Milliseconds(): // while closed, or another clock
		m.stepBack(m.Seen, now.steady, m.commit)
	case t.system == nil && m.returns(m.Seen, now.steady):
		m.SetbackAt += now.steady - m.Seen // what is still in the future has not aged by that
		m.Behind = false
		m.Peak = 0
	default:
		m.pass(now.steady)
		return
	}
	m.pass(now.steady)
	m.changed = true
	m.steps++
}

// endStep forgets a step ahead once it is over, whether it was believed or taken back.
func (t *Tracker) endStep(now reading) {
	if m := &t.mu; m.StepAhead > 0 && now.wall <= now.steady {
		m.StepAfter = 0
		m.StepAhead = 0
		m.changed = true
	}
}

// Now returns the steady time, and how many steps it has taken. What was worked out
// from times holds only while that count stays the same.
func (t *Tracker) Now() (now int64, steps uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.read()
	t.observe(r)
	return r.steady, t.mu.steps
}

// Steps returns the count that Now would return last, without reading the clock.
func (t *Tracker) Steps() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.steps
}

// Stamp returns the time of a commit, which is the newest so far.
func (t *Tracker) Stamp(commit uint64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.read()
	t.observe(r)
	t.noteStray(r) // a writer may have read the wall clock itself
	m := &t.mu
	if ahead := r.wall - r.steady; ahead > m.StepAhead {
		if m.StepAhead == 0 {
			m.StepAfter = commit - 1
		}
		m.StepAhead = ahead + tolerance.Milliseconds()
		m.changed = true // with room for drift
	}
	m.commit = commit
	return r.steady
}

func (t *Tracker) stamped(r reading) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noteStray(r)
}

// noteStray remembers a reading if the wall clock is ahead. The margin takes in the
// timestamps around it, and lets a lasting step change the history only once a second.
func (t *Tracker) noteStray(r reading) {
	ahead := r.wall - r.steady
	margin := tolerance.Milliseconds()
	covers := func(wall int64) bool { return wall-t.mu.Strays.steady(wall) >= max(ahead-margin, 1) }
	if ahead > 0 && (!covers(r.wall) || !covers(r.wall+2)) { // Millis runs on for a millisecond
		t.addStray(stray{From: r.wall - margin, To: r.wall + margin, Ahead: ahead})
	}
}

func (t *Tracker) addStray(added stray) {
	next := t.mu.Strays.with(added)
	t.mu.Strays = next
	t.mu.changed = true
	t.strays.Store(&next)
}

// Save returns what the commit in hand must store, or nil.
func (t *Tracker) Save() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := &t.mu
	if !m.changed && m.Seen-m.savedAt < saveEvery.Milliseconds() {
		return nil
	}
	m.changed = false
	m.needed = false
	m.savedAt = m.Seen
	return m.encode()
}

// NeedsCommit reports whether some records' ages would begin again if the database were
// closed without another commit.
func (t *Tracker) NeedsCommit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.needed
}

// Arrival returns when a commit arrived by the present clock, given the time that it was
// stored with. If that time cannot be right, it returns one by which the commit had
// arrived for certain, and exact is false.
func (t *Tracker) Arrival(commit uint64, stored int64) (at int64, exact bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := &t.mu
	at, exact = m.arrival(commit, stored, m.Seen)
	m.needed = m.needed || !exact && m.changed
	return at, exact
}

// Explains reports whether a step ahead accounts for a timestamp in the future: the system
// clock showed that time during a step, or is stepped to within slack of it now.
func (t *Tracker) Explains(timestamp, slack int64) bool {
	now := t.read()
	return t.strays.Load().steady(timestamp) != timestamp || now.wall > now.steady && timestamp-now.wall <= slack
}

// Reached returns how far a timestamp proves that time has come. One that the system clock
// gave during a step ahead proves only the steady time of that moment. One beyond limit
// proves nothing: the system clock was wrong when it was accepted, or is wrong now.
func (t *Tracker) Reached(timestamp, limit int64) (reached int64, ok bool) {
	reached = t.strays.Load().steady(timestamp)
	return reached, reached <= limit || t.system == nil
}
