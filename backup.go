package streambed

import "context"

// Backup copies the database, as of one commit, into a new or empty directory,
// which then opens with [Open]. Reads and writes carry on meanwhile. The copy
// shares no file with the original, and is on disk when Backup returns. One that
// was not finished refuses to open. Retention and compaction leave the copy alone
// until something is written to it. dir must be outside the database's directory.
func (db *DB) Backup(ctx context.Context, dir string) error {
	if err := db.engine().Err(); err != nil {
		return err
	}
	return db.engine().Store().Backup(ctx, dir)
}

// Verify reads the whole database from disk, and checks every checksum, every
// record's framing, each partition's bounds, each index, the progress of work groups and
// every file that [Open] needs. Reads and writes carry on meanwhile. The error matches
// [ErrCorrupt] and lists all that is damaged.
func (db *DB) Verify(ctx context.Context) error {
	if err := db.engine().Err(); err != nil {
		return err
	}
	return db.engine().Verify(ctx)
}
