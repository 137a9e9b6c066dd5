package engine

import (
	"context"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/salvage"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Salvage copies what is readable in from into a new database. It fills in the options that are zero.
func Salvage(ctx context.Context, from, into string, opts store.Options) (log.SalvageReport, error) {
	return salvage.Run(ctx, from, into, withDefaults(opts))
}

// MayHaveLostApplications reports whether the database was salvaged without its
// applications' state and perhaps their offsets. Nothing then tells an application
// that has run before from a new one.
func (db *DB) MayHaveLostApplications() (bool, error) {
	_, marked, err := db.store.Get(keyspace.OffsetsLostKey)
	return marked, err
}
