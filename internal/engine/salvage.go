package engine

import (
	"context"
	"errors"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
)

// Salvage copies what is readable in from into a new database. The cleaner's marks
// are left behind, which only has it start over.
func Salvage(ctx context.Context, from, into string, opts store.Options) (store.Report, error) {
	return store.Salvage(ctx, from, into, withDefaults(opts), func(remains *store.Remains, put store.Put) error {
		if err := topiclog.Salvage(ctx, remains, put); err != nil {
			return err
		}
		if err := remains.Scan(ctx, clockKey, put); err != nil {
			return err
		}
		// A table's rows have no order or count to check them by, so one that has lost a
		// write would give wrong answers for ever. Without its state, an application
		// refuses to start until it is told to reprocess.
		inDoubt := func(space keyspace.Space) bool { return remains.Doubtful(space.Key(), store.After(space.Key())) }
		remains.StateDropped = inDoubt(keyspace.Apps) || inDoubt(keyspace.State)
		if remains.StateDropped ||
			inDoubt(keyspace.Offsets) || inDoubt(keyspace.Meta) {
			return dropState(ctx, remains, put, inDoubt(keyspace.Offsets))
		}
		return errors.Join(remains.Scan(ctx, keyspace.Apps.Key(), put), remains.Scan(ctx, keyspace.State.Key(), put))
	})
}

// WriteBackup makes a backup in dir of the database in original, which another process has
// open, from the keys that fill gets from that process.
func WriteBackup(ctx context.Context, original, dir string, fill store.Fill) error {
	return store.WriteBackup(ctx, original, dir, withDefaults(store.Options{}), fill)
}

var offsetsLostKey = append(keyspace.Meta.Key(), "offsets lost"...)

func dropState(ctx context.Context, remains *store.Remains, put store.Put, offsetsToo bool) error {
	err := remains.Scan(ctx, keyspace.Apps.Key(), func(_, _ []byte) error {
		remains.StateDropped = true
		return nil
	})
	if err != nil || !remains.StateDropped || !offsetsToo {
		return err
	}
	return put(offsetsLostKey, nil)
}

// MayHaveLostApplications reports whether the database was salvaged without its
// applications' state and perhaps their offsets. Nothing then tells an application
// that has run before from a new one.
func (db *DB) MayHaveLostApplications() (bool, error) {
	_, marked, err := db.store.Get(offsetsLostKey)
	return marked, err
}
