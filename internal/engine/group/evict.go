package group

import (
	"math"
	"slices"
	"time"
)

// A member that neither polls nor commits for too long is evicted. From outside, a slow
// member looks like a stuck one, and evicting it throws its work away. Three rules keep
// a group of slow members from doing that for ever:
//
//   - A member's polls are sized to take half of its MaxIdle, at the pace of the last.
//     One that took more, while it was alone, gets time for that at the others' pace.
//   - When a member turns out to have been slow, all get twice the time that it took.
//   - A member is evicted only while another is asking for records of its topics.

// minQuota is the size of a member's first poll, and the least that a slow pace cuts
// one to. Work that costs the same for any number of records would otherwise be left
// with one record at a time.
const minQuota = 100

// An activity is what a member has been doing. It is under Groups.mu.
type activity struct {
	polls    int // in progress
	lastSeen time.Time
	inHand   int       // how many records the latest poll returned
	polledAt time.Time // when it did
	quota    int       // how many records fit into its time; zero until that is known
}

// A watchdog notices overdue members. It is under Groups.mu.
type watchdog struct {
	due  time.Time
	stop func() // nil unless the timer is set
	// overdue says that some member is, and that nobody was there to take over.
	overdue bool

	// pace is the time that a record took, in the latest poll of at least minQuota.
	pace time.Duration
	// A member that was last seen before patientUntil has at least patience.
	patience     time.Duration
	patientUntil time.Time
}

// BeginPoll keeps the member alive until EndPoll, and undoes an eviction. It returns
// the most records that the poll should take.
func (m *Member) BeginPoll() (quota int) {
	r, a := m.roster, &m.activity
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	if a.inHand > 0 {
		now := r.clock.Now()
		m.see(now)
		perRecord := max(now.Sub(a.polledAt)/time.Duration(a.inHand), 1)
		if a.inHand >= minQuota {
			r.watchdog.pace = perRecord
		}
		a.quota = int(min(m.terms.MaxIdle/2/perRecord, math.MaxInt32))
		a.inHand = 0
	}
	a.polls++
	if m.evicted {
		m.evicted = false
		r.noteChange(m)
	}
	if len(r.members) == 1 || m.byHand() {
		return math.MaxInt // nobody can evict it
	}
	return max(a.quota, minQuota)
}

// EndPoll starts the time in which the member must handle the records that it got.
func (m *Member) EndPoll(records int) {
	r, a := m.roster, &m.activity
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	a.polls--
	a.lastSeen = r.clock.Now()
	a.polledAt = a.lastSeen
	a.inHand = records
	r.watch(m)
}

// noteProgress says that the member has moved an offset, so it is not stuck.
func (m *Member) noteProgress() {
	r := m.roster
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	m.see(r.clock.Now())
}

// see notes a sign of life. If the member was silent for long with records in hand,
// then that is what this group's work can take.
func (m *Member) see(now time.Time) {
	w, a := &m.roster.watchdog, &m.activity
	patience := 2 * min(now.Sub(a.lastSeen), math.MaxInt64/2)
	a.lastSeen = now
	if a.inHand == 0 || patience <= m.terms.MaxIdle {
		return
	}
	if patience > w.patience || !now.Before(w.patientUntil) {
		w.patience = patience
	}
	w.patientUntil = now.Add(patience)
}

// deadline returns when m is overdue, as things stand.
func (r *roster) deadline(m *Member) (_ time.Time, ok bool) {
	w, a := &r.watchdog, &m.activity
	if a.polls > 0 || !m.active() || m.byHand() {
		return time.Time{}, false
	}
	allowed := m.terms.MaxIdle
	if a.lastSeen.Equal(a.polledAt) {
		allowed = max(allowed, 2*w.pace*time.Duration(a.inHand))
	}
	if a.lastSeen.Before(w.patientUntil) {
		allowed = max(allowed, w.patience)
	}
	return a.lastSeen.Add(allowed), true
}

// watch makes sure that the timer rings no later than m's deadline. A sign of life
// only puts a deadline off, so it need not touch the timer.
func (r *roster) watch(m *Member) {
	w := &r.watchdog
	due, ok := r.deadline(m)
	if !ok || w.stop != nil && !w.due.After(due) {
		return
	}
	w.silence()
	w.due, w.stop = due, r.clock.AfterFunc(due.Sub(r.clock.Now()), r.ring)
}

func (w *watchdog) silence() {
	if w.stop != nil {
		w.stop()
		w.stop = nil
	}
}

func (r *roster) ring() {
	_ = r.evictOverdue(nil) // the members are told of a failure when they try again
}

// TakeOver says that m is ready for more partitions, and evicts the members that were
// overdue while nobody was.
func (m *Member) TakeOver() error {
	r := m.roster
	r.groups.mu.Lock()
	overdue := r.watchdog.overdue && !m.byHand()
	r.groups.mu.Unlock()
	if !overdue {
		return nil
	}
	return r.evictOverdue(m)
}

// evictOverdue evicts in favour of the members that are polling, and of ready, which may be nil.
func (r *roster) evictOverdue(ready *Member) error {
	r.groups.mu.Lock()
	evicted := r.markOverdue(ready)
	r.groups.mu.Unlock()
	if len(evicted) == 0 {
		return nil
	}
	for _, m := range evicted {
		r.logger.Warn("a consumer has stopped polling, and its partitions go to the rest of its group; "+
			"if it is only slow, raise MaxPollInterval or lower MaxPollRecords",
			"group", r.name, "member", m.terms.Name, "MaxPollInterval", m.terms.MaxIdle)
	}
	return r.rebalanceForOthers()
}

// markOverdue marks the members to evict, and sets the timer for the others.
func (r *roster) markOverdue(ready *Member) (evicted []*Member) {
	r.watchdog.silence()
	r.watchdog.overdue = false
	now := r.clock.Now()
	var overdue []*Member
	wanted := map[*sharedTopic]bool{}
	for _, m := range r.members {
		if due, ok := r.deadline(m); ok && !now.Before(due) {
			overdue = append(overdue, m)
			continue
		}
		r.watch(m)
		if m.active() && !m.byHand() && (m.activity.polls > 0 || m == ready) {
			for _, t := range m.topics {
				wanted[t] = true
			}
		}
	}
	for _, m := range overdue {
		if slices.ContainsFunc(m.topics, func(t *sharedTopic) bool { return wanted[t] }) {
			m.evicted = true
			r.noteChange(m)
			evicted = append(evicted, m)
		} else {
			r.watchdog.overdue = true
		}
	}
	return evicted
}
