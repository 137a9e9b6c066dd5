package engine

import (
	"context"

	"github.com/streambed/streambed/internal/ground/store"
)

// WriteBackup makes a backup in dir of the database in original, which another process has
// open, from the keys that fill gets from that process.
func WriteBackup(ctx context.Context, original, dir string, fill store.Fill) error {
	return store.WriteBackup(ctx, original, dir, withDefaults(store.Options{}), fill)
}
