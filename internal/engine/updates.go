package engine

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/internal/ground/store"
)

// updates tells consumers of the Updates that were cut short: their function failed,
// panicked or never ran, so it may have been on its way to a CommitIn.
//
// Such an Update names no consumer. The only link between it and a poll is that one
// goroutine made both calls, so failures are matched to consumers by goroutine.
type updates struct {
	watches atomic.Int64 // how many have not been stopped
	// failed counts the watches with a failure on their goroutine that is yet to be taken.
	failed atomic.Int64

	mu        sync.Mutex
	elsewhere uint64                    // counts the failures on goroutines that do not poll
	pollers   map[uint64][]*UpdateWatch // by goroutine
}

// An UpdateWatch is one consumer's view of the Updates that were cut short. It is
// safe for concurrent use.
type UpdateWatch struct {
	updates *updates
	store   *store.Store

	// Under updates.mu.
	poller    uint64 // the goroutine that was last given records, or zero
	commits   uint64 // the number of the newest commit at that time
	elsewhere uint64 // updates.elsewhere at the latest Take
	report    UpdateReport
}

// An UpdateReport says what has become of the Updates that did not reach a consumer's CommitIn.
type UpdateReport struct {
	// FailedHere says that one was cut short on the goroutine that polled.
	FailedHere bool
	// CarriedOn says that the same goroutine has committed another Update since.
	CarriedOn bool
	// FailedElsewhere says that one was cut short on a goroutine that does not poll.
	FailedElsewhere bool
}

// WatchUpdates returns a watch, which the caller must stop.
func (db *DB) WatchUpdates() *UpdateWatch {
	db.updates.watches.Add(1)
	return &UpdateWatch{updates: &db.updates, store: db.store}
}

// Delivered says that the calling goroutine has been given records.
func (w *UpdateWatch) Delivered() {
	u := w.updates
	poller := goroutine()
	newest := w.store.Visible()
	u.mu.Lock()
	defer u.mu.Unlock()
	w.commits = newest
	w.elsewhere = u.elsewhere
	if poller == w.poller {
		return
	}
	w.forgetPoller()
	if u.pollers == nil {
		u.pollers = map[uint64][]*UpdateWatch{}
	}
	w.poller = poller
	u.pollers[poller] = append(u.pollers[poller], w)
}

// OnPoller reports whether the calling goroutine is the one that was last given records.
func (w *UpdateWatch) OnPoller() bool {
	caller := goroutine()
	w.updates.mu.Lock()
	defer w.updates.mu.Unlock()
	return caller == w.poller
}

// AnyCommitted reports whether there has been a commit since records were last delivered.
func (w *UpdateWatch) AnyCommitted() bool {
	newest := w.store.Visible()
	w.updates.mu.Lock()
	defer w.updates.mu.Unlock()
	return newest != w.commits
}

// Reached says that tx has called the consumer's CommitIn, which is then told of
// its outcome directly. Call it inside tx.Do.
func (w *UpdateWatch) Reached(tx *Tx) {
	if !slices.Contains(tx.reached, w) {
		tx.reached = append(tx.reached, w)
	}
}

// Take reports what has happened since it was last called.
func (w *UpdateWatch) Take() UpdateReport {
	u := w.updates
	u.mu.Lock()
	defer u.mu.Unlock()
	report := w.report
	report.FailedElsewhere = w.poller != 0 && w.elsewhere != u.elsewhere
	if report.FailedHere {
		u.failed.Add(-1)
	}
	w.report = UpdateReport{}
	w.elsewhere = u.elsewhere
	return report
}

// Stop ends the watch. Call it once.
func (w *UpdateWatch) Stop() {
	w.updates.mu.Lock()
	w.forgetPoller()
	w.updates.mu.Unlock()
	w.Take()
	w.updates.watches.Add(-1)
}

func (w *UpdateWatch) forgetPoller() {
	pollers := w.updates.pollers
	rest := slices.DeleteFunc(pollers[w.poller], func(other *UpdateWatch) bool { return other == w })
	if len(rest) == 0 {
		delete(pollers, w.poller)
	} else {
		pollers[w.poller] = rest
	}
}

// noteCommitted runs on the goroutine of the Update.
func (u *updates) noteCommitted() {
	if u.failed.Load() == 0 {
		return
	}
	caller := goroutine()
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, w := range u.pollers[caller] {
		w.report.CarriedOn = w.report.FailedHere
	}
}

// noteCutShort runs on the goroutine of the Update.
func (u *updates) noteCutShort(tx *Tx) {
	if u.watches.Load() == 0 {
		return
	}
	caller := goroutine()
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, w := range u.pollers[caller] {
		if !w.report.FailedHere && !slices.Contains(tx.reached, w) {
			w.report.FailedHere = true
			u.failed.Add(1)
		}
	}
	// The failure of a worker's attempt concerns its own record, and none that was polled.
	if len(u.pollers[caller]) == 0 && len(tx.reached) == 0 && work.Attempt(tx.ctx) == 0 {
		u.elsewhere++
	}
}

// goroutine returns the number of the calling goroutine, with which a stack trace
// begins: "goroutine 7 [running]:".
func goroutine() uint64 {
	var trace [32]byte
	runtime.Stack(trace[:], false)
	digits, _, _ := bytes.Cut(trace[len("goroutine "):], []byte(" "))
	number, _ := strconv.ParseUint(string(digits), 10, 64) // the runtime's own format
	return number
}
