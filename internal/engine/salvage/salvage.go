// Package salvage makes a consistent database from what can be read of a damaged one.
//
// Package damaged supplies the keys, of which any may be missing or out of date. This package
// knows what the keys mean, and decides for each key space what to copy, what to work out
// again, and what to leave behind. A space that it does not name is left behind, such as the
// cleaner's, which then starts over.
package salvage

import (
	"context"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/damaged"
	"github.com/streambed/streambed/log"
)

// Run copies the database in from, which it does not change, to the new directory into.
func Run(ctx context.Context, from, into string, opts store.Options) (log.SalvageReport, error) {
	var report log.SalvageReport
	damage, err := damaged.Copy(ctx, from, into, opts, func(from *damaged.Reader, put store.Put) (err error) {
		if report.Records, report.Gaps, err = copyTopics(ctx, from, put); err != nil {
			return err
		}
		if report.WorkRepeats, err = dropsWork(ctx, from); err != nil {
			return err
		}
		report.ScheduledSuspect = from.MayHaveLost(keyspace.Schedules.Key(), store.After(keyspace.Schedules.Key()))
		if err := from.Scan(ctx, keyspace.ClockKey, put); err != nil {
			return err
		}
		if err := copyTransactionalIDs(ctx, from, put); err != nil {
			return err
		}
		report.StateDropped, err = copyApplications(ctx, from, put)
		return err
	})
	if err != nil {
		return log.SalvageReport{}, err
	}
	report.Damage = damage
	return report, nil
}

// copyTransactionalIDs copies the ids of Kafka's producers, unless one may be out of date. Such an id
// could tell its producer that a transaction is committed whose records are gone.
func copyTransactionalIDs(ctx context.Context, from *damaged.Reader, put store.Put) error {
	space := keyspace.Coordinator.Key()
	if from.MayHaveLost(space, store.After(space)) {
		return nil
	}
	return from.Scan(ctx, space, func(key, value []byte) error {
		if kept := transaction.Salvage(key, value); kept != nil {
			return put(key, kept)
		}
		return nil
	})
}

// copyApplications copies the catalogs and tables of all streams applications, or of none.
//
// A table's rows have no order or count to check them by, so one that has lost a write would
// give wrong answers for ever. Without its state, an application refuses to start until it is
// told to reprocess its input.
func copyApplications(ctx context.Context, from *damaged.Reader, put store.Put) (dropped bool, _ error) {
	isSuspect := func(space keyspace.Space) bool { return from.MayHaveLost(space.Key(), store.After(space.Key())) }
	stateSuspect := isSuspect(keyspace.Apps) || isSuspect(keyspace.State)
	offsetsSuspect := isSuspect(keyspace.Offsets)
	if !stateSuspect && !offsetsSuspect && !isSuspect(keyspace.Copies) && !isSuspect(keyspace.Meta) {
		if err := from.Scan(ctx, keyspace.Apps.Key(), put); err != nil {
			return false, err
		}
		return false, from.Scan(ctx, keyspace.State.Key(), put)
	}

	// Nothing was dropped if there certainly was no application.
	dropped = stateSuspect
	err := from.Scan(ctx, keyspace.Apps.Key(), func(_, _ []byte) error {
		dropped = true
		return nil
	})
	if err == nil && dropped && offsetsSuspect {
		err = put(keyspace.OffsetsLostKey, nil)
	}
	return dropped, err
}
