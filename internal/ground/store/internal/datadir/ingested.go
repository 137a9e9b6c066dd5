package datadir

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// An ingest is one that a commit in the WALs has taken.
type ingest struct {
	commit   uint64
	lastBody []byte // its key
}

// appendIngests appends those that a commit's batch names.
func appendIngests(ingests []ingest, commit uint64, batch []byte) []ingest {
	if !bytes.Contains(batch, rawfile.IngestedKey) {
		return ingests
	}
	entries, _, _ := rawfile.DecodeBatch(batch) // Pebble's recovery reports an error
	for _, e := range entries {
		if bytes.Equal(e.Key, rawfile.IngestedKey) {
			ingests = append(ingests, ingest{commit, bytes.Clone(e.Value)})
		}
	}
	return ingests
}

// checkNoIngestLost makes sure that the manifest lists the tables that commits in the WALs point to.
// Otherwise a manifest that has lost its end would pass, and Pebble would remove those tables.
// Any deletion of their bodies is in the WALs too, so only shrinking can have acted on it.
func (d *Dir) checkNoIngestLost(inv *Inventory, ingests []ingest) error {
	if len(ingests) == 0 {
		return nil
	}
	shrunk := slices.DeleteFunc(slices.Clone(inv.Tables), func(t Table) bool { return t.Bytes == t.ListedBytes })
	_, err := ViewTables(d, nil, func(db *pebble.DB) error {
		for _, in := range ingests {
			mayBeShrunk := slices.ContainsFunc(shrunk, func(t Table) bool { return t.Keys.Has(in.lastBody) })
			if !mayBeShrunk && lacks(db, in.lastBody) {
				return errs.New(errs.Corrupt, "%s has lost the end of its MANIFEST, which listed a table of commit %d; %s",
					d.Path, in.commit, WayOut)
			}
		}
		return nil
	})
	return err
}

// lacks reports whether db surely does not have key. A damaged table is reported by whoever needs it.
func lacks(db *pebble.DB, key []byte) bool {
	_, closer, err := db.Get(key)
	if err == nil {
		_ = closer.Close() // it only releases memory
	}
	return errors.Is(err, pebble.ErrNotFound)
}
