package engine

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// updates tells consumers of the Updates that were cut short: their function failed,
// panicked or never ran, so it may have been on its way to a CommitIn.
//
// Such an Update names no consumer, and Go has no other link between two calls than
// where they were made. So it is taken for a consumer's own if it ran on the goroutine
// that polled, or if the same call of Update in the source has reached that consumer's
// CommitIn at another time. A call that is seen to commit with no CommitIn is nobody's.
// A wrong guess makes records come again, and never loses one.
type updates struct {
	watches atomic.Int64

	mu       sync.Mutex
	tick     uint64 // numbers the events, so that a watch can tell which are news
	cutShort uint64 // the tick of the latest failure on a goroutine that does not poll
	sites    map[uintptr]*callSite
	pollers  map[uint64][]*UpdateWatch // by goroutine
}

// A callSite is one call of Update in the program's source. Its numbers are ticks.
type callSite struct {
	reachesCommitIn bool
	committed       uint64 // its latest commit
	cutShort        uint64 // its latest failure on a goroutine that does not poll
}

// standsAlone reports whether the site has committed since a tick, and never with a CommitIn.
func (s *callSite) standsAlone(since uint64) bool { return s.committed > since && !s.reachesCommitIn }

// An UpdateWatch is one consumer's view of the Updates that were cut short. It is
// safe for concurrent use.
type UpdateWatch struct {
	updates *updates

	// Under updates.mu.
	poller      uint64      // the goroutine that polled last
	first, seen uint64      // the ticks of the first poll, and of the latest Take
	sites       []*callSite // those that have reached the consumer's CommitIn
	cutShort    []*callSite // those whose failures Take has yet to report
}

// A Failure says whose Update was cut short.
type Failure int

// The failures, from the least certain to the most.
const (
	NoFailure Failure = iota
	FailureElsewhere
	OwnFailure
)

// WatchUpdates returns a watch, which the caller must stop.
func (db *DB) WatchUpdates() *UpdateWatch {
	db.updates.watches.Add(1)
	return &UpdateWatch{updates: &db.updates}
}

// Polling says that the calling goroutine is the one that polls.
func (w *UpdateWatch) Polling() {
	u, poller := w.updates, goroutine()
	u.mu.Lock()
	defer u.mu.Unlock()
	if poller != w.poller {
		w.forgetPoller()
		if u.pollers == nil {
			u.pollers = map[uint64][]*UpdateWatch{}
		}
		w.poller = poller
		u.pollers[poller] = append(u.pollers[poller], w)
	}
	if w.first == 0 {
		u.tick++
		w.first = u.tick
	}
}

// OnPoller reports whether the calling goroutine is the one that polled last.
func (w *UpdateWatch) OnPoller() bool {
	caller := goroutine()
	w.updates.mu.Lock()
	defer w.updates.mu.Unlock()
	return caller == w.poller
}

// Reached says that tx has called the consumer's CommitIn, which is then told of
// its outcome directly. Call it inside tx.Do.
func (w *UpdateWatch) Reached(tx *Tx) {
	if !slices.Contains(tx.reached, w) {
		tx.reached = append(tx.reached, w)
	}
	w.updates.mu.Lock()
	defer w.updates.mu.Unlock()
	site := w.updates.site(tx.caller)
	site.reachesCommitIn = true
	if slices.Contains(w.sites, site) {
		return
	}
	w.sites = append(w.sites, site)
	if site.cutShort > w.first { // its earlier failures turn out to be the consumer's
		w.cutShort = append(w.cutShort, site)
	}
}

// Take returns the most certain failure since it was last called.
func (w *UpdateWatch) Take() Failure {
	u := w.updates
	u.mu.Lock()
	defer u.mu.Unlock()
	failure := NoFailure
	switch {
	case slices.ContainsFunc(w.cutShort, func(s *callSite) bool { return !s.standsAlone(w.first) }),
		slices.ContainsFunc(w.sites, func(s *callSite) bool { return s.cutShort > w.seen }):
		failure = OwnFailure
	case u.cutShort > w.seen:
		failure = FailureElsewhere
	}
	w.seen, w.cutShort = u.tick, nil
	return failure
}

// Stop ends the watch. Call it once.
func (w *UpdateWatch) Stop() {
	w.updates.watches.Add(-1)
	w.updates.mu.Lock()
	defer w.updates.mu.Unlock()
	w.forgetPoller()
}

func (w *UpdateWatch) forgetPoller() {
	pollers := w.updates.pollers
	if rest := slices.DeleteFunc(pollers[w.poller], func(other *UpdateWatch) bool { return other == w }); len(rest) > 0 {
		pollers[w.poller] = rest
	} else {
		delete(pollers, w.poller)
	}
}

func (u *updates) site(caller uintptr) *callSite {
	if u.sites == nil {
		u.sites = map[uintptr]*callSite{}
	}
	if u.sites[caller] == nil {
		u.sites[caller] = &callSite{}
	}
	return u.sites[caller]
}

// caller returns the place that streambed.DB.Update was called from, or zero if
// nobody wants to know. Only DB.Update may call it.
func (u *updates) caller() uintptr {
	var pc [1]uintptr
	if u.watches.Load() > 0 {
		const skip = 4 // runtime.Callers, this function, and both packages' Update
		runtime.Callers(skip, pc[:])
	}
	return pc[0]
}

func (u *updates) noteCommitted(tx *Tx) {
	if tx.caller == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tick++
	u.site(tx.caller).committed = u.tick
}

// noteCutShort runs on the goroutine of the Update.
func (u *updates) noteCutShort(tx *Tx) {
	if u.watches.Load() == 0 {
		return
	}
	caller := goroutine()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tick++
	site := u.site(tx.caller)
	for _, w := range u.pollers[caller] {
		if !slices.Contains(tx.reached, w) && !slices.Contains(w.cutShort, site) {
			w.cutShort = append(w.cutShort, site)
		}
	}
	if len(tx.reached) > 0 || site.standsAlone(0) {
		return
	}
	if len(u.pollers[caller]) == 0 {
		u.cutShort, site.cutShort = u.tick, u.tick
	}
}

// goroutine returns the number of the calling goroutine, with which a stack trace
// begins: "goroutine 7 [running]:".
func goroutine() uint64 {
	var trace [32]byte
	runtime.Stack(trace[:], false)
	digits, _, _ := bytes.Cut(trace[len("goroutine "):], []byte(" "))
	number, _ := strconv.ParseUint(string(digits), 10, 64) // on an error all goroutines are one, which is safe
	return number
}
