package clock

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// saveEvery is how far the stored history's latest time may fall behind that of the commits.
const saveEvery = time.Minute

// A Tracker gives a database's commits their times. It also keeps a history of the clock's
// steps, including those made while the database was closed, from which it can tell when a
// record really arrived. It makes no commits of its own: the history is stored with the next
// commit that comes. Times are in Unix milliseconds. It is safe for concurrent use.
//
// A clock other than a *System, such as a test's, is trusted: when it jumps ahead, that time has passed.
type Tracker struct {
	clock  Clock
	system *System // nil for any other clock
	// aheadRanges is the same as the history's, for the calls that are made for every record and take no lock.
	aheadRanges atomic.Pointer[aheadRanges]

	mu struct {
		sync.Mutex
		history
		commit   uint64 // the newest that was given a time
		followed int64  // that of the latest reading
		steps    uint64 // how many steps the steady time has taken since NewTracker
		// jumpedTo is the time after the latest step, if that went forward. Otherwise it is math.MaxInt64.
		jumpedTo int64

		changed   bool  // the history differs from the stored one in more than Seen
		mustSave  bool  // the ages of some records depend on that change
		savedSeen int64 // Seen in the stored history
	}
}

// NewTracker continues from what Save last returned, or from nil in a new database, and from
// the number of the newest commit. If stored is damaged, it starts a new history and says so.
func NewTracker(c Clock, stored []byte, commit uint64) (_ *Tracker, damaged bool) {
	t := &Tracker{clock: c}
	if system, ok := c.(*System); ok {
		t.system = system
		system.onTimestampInStep = t.timestampGiven
	}
	m := &t.mu
	now := t.read()
	h, ok := decodeHistory(stored)
	m.history = h
	m.commit = commit
	m.followed = now.followed
	m.savedSeen = h.Seen
	m.jumpedTo = math.MaxInt64
	switch {
	case !ok || h.System != (t.system != nil):
		m.begin(t.system != nil, now.steady, commit)
		m.changed = true
	case t.system != nil && now.steady > h.Seen:
		m.changed = m.stepForward(h.Seen, now.steady, commit)
		m.mustSave = m.changed
	}
	t.aheadRanges.Store(&h.AheadRanges)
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

// observe adds a reading to the history. The caller has held the lock since before the reading.
func (t *Tracker) observe(now reading) {
	m := &t.mu
	stepped := now.followed - m.followed
	before := now.steady - stepped // what the steady time would be without the step
	m.followed = now.followed
	defer t.endStep(now)
	switch {
	case stepped > 0:
		m.advance(before)
		corrected := m.stepCloser(before, now.steady, m.commit) || m.stepForward(before, now.steady, m.commit)
		m.mustSave = m.mustSave || corrected
		m.jumpedTo = now.steady
	case stepped < 0:
		if m.jumpedTo <= before { // this undoes a step forward, so the times since that one were ahead
			from := max(m.jumpedTo-TrustAfter.Milliseconds(), now.steady)
			t.addAheadRange(aheadRange{From: from, To: before, Ahead: -stepped, Through: m.commit})
		}
		m.stepBack(before, now.steady, m.commit)
		m.jumpedTo = math.MaxInt64
	case now.steady < m.Seen-2*tolerance.Milliseconds(): // it went back while the database was closed, or is not a System
		m.stepBack(m.Seen, now.steady, m.commit)
	case t.system == nil && m.undoesSetback(m.Seen, now.steady):
		m.SetbackAt += now.steady - m.Seen // the records that are still in the future do not age by this jump
		m.Behind = false
		m.Peak = 0
	default:
		m.advance(now.steady)
		return
	}
	m.advance(now.steady)
	m.changed = true
	m.steps++
}

// endStep forgets a step ahead once it is over, whether the steady time followed it or the wall clock came back.
func (t *Tracker) endStep(now reading) {
	if m := &t.mu; m.StepAhead > 0 && now.wall <= now.steady {
		m.StepAfter = 0
		m.StepAhead = 0
		m.changed = true
	}
}

// Now returns the steady time, and how many steps it has taken. A result that was worked out
// from times, such as a deadline, is valid only while that count stays the same.
func (t *Tracker) Now() (now int64, steps uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.read()
	t.observe(r)
	return r.steady, t.mu.steps
}

// Steps returns that count as of the latest reading, without reading the clock.
func (t *Tracker) Steps() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.steps
}

// CommitTime returns the time for a new commit, given its number.
func (t *Tracker) CommitTime(commit uint64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.read()
	t.observe(r)
	t.recordIfAhead(r) // a writer may have read the wall clock itself
	m := &t.mu
	if ahead := r.wall - r.steady; ahead > m.StepAhead {
		if m.StepAhead == 0 {
			m.StepAfter = commit - 1
		}
		m.StepAhead = ahead + tolerance.Milliseconds() // the margin is for drift
		m.changed = true
	}
	m.commit = commit
	return r.steady
}

func (t *Tracker) timestampGiven(r reading) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordIfAhead(r)
}

// recordIfAhead adds a reading's wall time to the aheadRanges, if it is ahead of the steady time.
// The range has a margin. That covers the timestamps given just before and after, and it
// lets a step that lasts change the history only once a second.
func (t *Tracker) recordIfAhead(r reading) {
	ahead := r.wall - r.steady
	margin := tolerance.Milliseconds()
	covers := func(wall int64) bool { return wall-t.mu.AheadRanges.steady(wall) >= max(ahead-margin, 1) }
	if ahead > 0 && (!covers(r.wall) || !covers(r.wall+2)) { // Millis may give timestamps up to a millisecond later
		t.addAheadRange(aheadRange{From: r.wall - margin, To: r.wall + margin, Ahead: ahead})
	}
}

func (t *Tracker) addAheadRange(added aheadRange) {
	next := t.mu.AheadRanges.with(added)
	t.mu.AheadRanges = next
	t.mu.changed = true
	t.aheadRanges.Store(&next)
}

// Save returns the history if the present commit must store it, and otherwise nil.
func (t *Tracker) Save() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := &t.mu
	if !m.changed && m.Seen-m.savedSeen < saveEvery.Milliseconds() {
		return nil
	}
	m.changed = false
	m.mustSave = false
	m.savedSeen = m.Seen
	return m.encode()
}

// NeedsCommit reports whether the history has a change that must be stored. If the database
// were closed without another commit, the ages of some records would start again from zero.
func (t *Tracker) NeedsCommit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.mustSave
}

// Arrival returns when a commit arrived, given the time that was stored with it, corrected
// for the steps since. If the stored time cannot be right, Arrival returns a time by which
// the commit had certainly arrived, and exact is false.
func (t *Tracker) Arrival(commit uint64, stored int64) (at int64, exact bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := &t.mu
	at, exact = m.arrival(commit, stored, m.Seen)
	m.mustSave = m.mustSave || !exact && m.changed
	return at, exact
}

// ReachedBy is Reached for the arrival of a commit. It leaves alone one that came when that time really had.
func (t *Tracker) ReachedBy(commit uint64, arrival int64) int64 {
	ranges := *t.aheadRanges.Load()
	if i := ranges.search(arrival); i < len(ranges) && commit <= ranges[i].Through {
		return ranges.steady(arrival)
	}
	return arrival
}

// Explains reports whether a step ahead is why a timestamp lies in the future. That is so if
// the wall clock showed that time during a step, or is in a step now and within slack of it.
func (t *Tracker) Explains(timestamp, slack int64) bool {
	now := t.read()
	wasShown := t.aheadRanges.Load().steady(timestamp) != timestamp
	isAheadNow := now.wall > now.steady
	return wasShown || isAheadNow && timestamp-now.wall <= slack
}

// Reached returns the time that must have been reached, given that a record has this timestamp.
// That is normally the timestamp itself. If the wall clock gave it during a step ahead, it is
// the steady time of that moment. If the result is beyond limit, ok is false: the system clock
// was wrong when the record was accepted, or is wrong now.
func (t *Tracker) Reached(timestamp, limit int64) (reached int64, ok bool) {
	reached = t.aheadRanges.Load().steady(timestamp)
	return reached, reached <= limit || t.system == nil
}
