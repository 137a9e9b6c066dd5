package group

import (
	"math"
	"slices"
	"time"
)

// A member that neither polls nor commits within its MaxPollInterval is overdue, and is
// evicted. But a slow member looks just like a stuck one, and evicting it throws its work
// away. Three rules keep a group of slow members from evicting each other for ever:
//
//   - A poll returns as many records as the member can handle in half its MaxPollInterval,
//     judged by its previous poll. A member that took more while it was alone in the group
//     gets the time that the others would need for them.
//   - When a member turns out to have been slow, all members get twice the time that it took.
//   - A member is evicted only while another is polling for records of its topics.

// minPollLimit is the most records in a member's first poll, and the lowest limit that a
// slow member gets. Without it, work that takes equally long for any number of records
// would end up with one record in each poll.
const minPollLimit = 100

// An activity is what a member has been doing. It is under Groups.mu.
type activity struct {
	polls     int // how many are in progress
	lastSeen  time.Time
	polled    int       // how many records the latest poll returned
	polledAt  time.Time // when that poll returned
	pollLimit int       // how many records it can handle in time, or zero if that is unknown
}

// A watchdog notices overdue members. It is under Groups.mu.
type watchdog struct {
	due  time.Time // when the timer fires
	stop func()    // stops the timer, and is nil unless that is set
	// overdue says that a member is overdue, and was not evicted because no other was polling.
	overdue bool

	// timePerRecord is measured on the latest poll of at least minPollLimit records.
	timePerRecord time.Duration
	// A member that was last seen before extendedUntil may take extendedInterval, if that
	// is longer than its MaxPollInterval.
	extendedInterval time.Duration
	extendedUntil    time.Time
}

// BeginPoll keeps the member alive until EndPoll, and undoes an eviction. It returns
// the most records that the poll should take.
func (m *Member) BeginPoll() (pollLimit int) {
	ms := m.membership
	a := &m.activity
	ms.groups.mu.Lock()
	defer ms.groups.mu.Unlock()
	if a.polled > 0 {
		now := ms.clock.Now()
		m.noteAlive(now)
		perRecord := max(now.Sub(a.polledAt)/time.Duration(a.polled), 1)
		if a.polled >= minPollLimit {
			ms.watchdog.timePerRecord = perRecord
		}
		a.pollLimit = int(min(m.opts.MaxPollInterval/2/perRecord, math.MaxInt32))
		a.polled = 0
	}
	a.polls++
	if m.evicted {
		m.evicted = false
		ms.noteChange(m)
	}
	if len(ms.members) == 1 || m.manual() {
		return math.MaxInt // nobody can evict it
	}
	return max(a.pollLimit, minPollLimit)
}

// EndPoll starts the time in which the member must handle the records that it got.
func (m *Member) EndPoll(records int) {
	ms := m.membership
	a := &m.activity
	ms.groups.mu.Lock()
	defer ms.groups.mu.Unlock()
	a.polls--
	a.lastSeen = ms.clock.Now()
	a.polledAt = a.lastSeen
	a.polled = records
	ms.setTimer(m)
}

// noteProgress says that the member has moved an offset, so it is not stuck.
func (m *Member) noteProgress() {
	ms := m.membership
	ms.groups.mu.Lock()
	defer ms.groups.mu.Unlock()
	m.noteAlive(ms.clock.Now())
}

// noteAlive notes that the member is not stuck. If it has spent over half its interval on
// the records of a poll, the whole group is allowed twice that time for a while.
func (m *Member) noteAlive(now time.Time) {
	w := &m.membership.watchdog
	a := &m.activity
	extendedInterval := 2 * min(now.Sub(a.lastSeen), math.MaxInt64/2)
	a.lastSeen = now
	if a.polled == 0 || extendedInterval <= m.opts.MaxPollInterval {
		return
	}
	if extendedInterval > w.extendedInterval || !now.Before(w.extendedUntil) {
		w.extendedInterval = extendedInterval
	}
	w.extendedUntil = now.Add(extendedInterval)
}

// deadline returns when m is overdue, as things stand.
func (ms *membership) deadline(m *Member) (_ time.Time, ok bool) {
	w := &ms.watchdog
	a := &m.activity
	if a.polls > 0 || !m.active() || m.manual() {
		return time.Time{}, false
	}
	allowed := m.opts.MaxPollInterval
	if a.lastSeen.Equal(a.polledAt) {
		allowed = max(allowed, 2*w.timePerRecord*time.Duration(a.polled))
	}
	if a.lastSeen.Before(w.extendedUntil) {
		allowed = max(allowed, w.extendedInterval)
	}
	return a.lastSeen.Add(allowed), true
}

// setTimer makes sure that the timer fires no later than m's deadline. A timer that fires
// early is set again, so nothing needs doing when a deadline moves later.
func (ms *membership) setTimer(m *Member) {
	w := &ms.watchdog
	due, ok := ms.deadline(m)
	if !ok || w.stop != nil && !w.due.After(due) {
		return
	}
	w.stopTimer()
	w.due = due
	w.stop = ms.clock.AfterFunc(due.Sub(ms.clock.Now()), ms.onTimer)
}

func (w *watchdog) stopTimer() {
	if w.stop != nil {
		w.stop()
		w.stop = nil
	}
}

func (ms *membership) onTimer() {
	_ = ms.evictOverdue(nil) // the members are told of a failure when they try again
}

// EvictOverdue evicts the members that became overdue while no other was polling. m is
// ready to take their partitions.
func (m *Member) EvictOverdue() error {
	ms := m.membership
	ms.groups.mu.Lock()
	overdue := ms.watchdog.overdue && !m.manual()
	ms.groups.mu.Unlock()
	if !overdue {
		return nil
	}
	return ms.evictOverdue(m)
}

// evictOverdue evicts in favour of the members that are polling, and of ready, which may be nil.
func (ms *membership) evictOverdue(ready *Member) error {
	ms.groups.mu.Lock()
	evicted := ms.markOverdue(ready)
	ms.groups.mu.Unlock()
	if len(evicted) == 0 {
		return nil
	}
	for _, m := range evicted {
		ms.logger.Warn("a consumer has stopped polling, and its partitions go to the rest of its group; "+
			"if it is only slow, raise MaxPollInterval or lower MaxPollRecords",
			"group", ms.name, "member", m.opts.Name, "MaxPollInterval", m.opts.MaxPollInterval)
	}
	return ms.rebalanceForOthers()
}

// markOverdue marks the members to evict, and sets the timer for the others.
func (ms *membership) markOverdue(ready *Member) (evicted []*Member) {
	ms.watchdog.stopTimer()
	ms.watchdog.overdue = false
	now := ms.clock.Now()
	var overdue []*Member
	wanted := map[*sharedTopic]bool{}
	for _, m := range ms.members {
		if due, ok := ms.deadline(m); ok && !now.Before(due) {
			overdue = append(overdue, m)
			continue
		}
		ms.setTimer(m)
		if m.active() && !m.manual() && (m.activity.polls > 0 || m == ready) {
			for _, t := range m.topics {
				wanted[t] = true
			}
		}
	}
	for _, m := range overdue {
		if slices.ContainsFunc(m.topics, func(t *sharedTopic) bool { return wanted[t] }) {
			m.evicted = true
			ms.noteChange(m)
			evicted = append(evicted, m)
		} else {
			ms.watchdog.overdue = true
		}
	}
	return evicted
}
