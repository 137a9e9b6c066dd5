package engine

import (
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/store"
)

// loadTracker has the clock's tracker give every commit its time. The tracker, the log's
// timeline and the database's identity are stored with the commits.
func (db *DB) loadTracker() error {
	stored, _, err := db.store.Get(keyspace.ClockKey)
	if err != nil {
		return err
	}
	db.identity, err = loadIdentity(db.store)
	if err != nil {
		return err
	}
	db.store.SetFirstOp(store.Funcs{
		OnCheck: func(w *store.Writer) error {
			w.Time = db.tracker.CommitTime(w.Number)
			return nil
		},
		OnApply: func(w *store.Writer) {
			db.log.RecordTimeline(w)
			db.identity.record(w)
			if history := db.tracker.Save(); history != nil {
				w.Set(keyspace.ClockKey, history)
			}
		},
	})
	var damaged bool
	db.tracker, damaged = clock.NewTracker(db.clock, stored, db.store.Visible())
	if damaged {
		db.logger.Warn("the history of the clock is damaged, so it starts over")
	}
	return nil
}

// clockStepped has everything that has a timer work out again what is due.
func (db *DB) clockStepped() {
	db.logger.Warn("the system clock has stepped, and the database follows it", "now", db.clock.Now(), "after", clock.TrustAfter)
	db.log.WakeAll()
	db.scheduler.ClockStepped()
	db.transactions.ClockStepped()
}
