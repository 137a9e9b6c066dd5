package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// An Inventory is what Pebble's recovery will find in the directory.
type Inventory struct {
	Names   []string
	Durable uint64 // the commit in DurableFile
	Tables  []Table
	WALs    []WAL // those that recovery replays, oldest first
	version int   // of the format
}

// A Table is a file that the manifest lists.
type Table struct {
	Name           string
	Keys           rawfile.KeyRange
	Oldest, Newest pebble.SeqNum // of its entries
	ListedBytes    int64         // its size in the manifest
	Bytes          int64         // its size on the disk, which is less if the store has shrunk it
}

// A WAL is a write-ahead log that recovery replays.
type WAL struct {
	Name string
	// Bytes is the size up to the end of the last whole batch, or zero if it has no commit.
	Bytes int64
}

// TableBytes returns the size of all the tables.
func (inv *Inventory) TableBytes() (bytes int64) {
	for _, t := range inv.Tables {
		bytes += t.Bytes
	}
	return bytes
}

// WALBytes returns the size of all the commits in the WALs.
func (inv *Inventory) WALBytes() (bytes int64) {
	for _, w := range inv.WALs {
		bytes += w.Bytes
	}
	return bytes
}

// InspectNew is Inspect for a directory in which a database is being created.
func (d *Dir) InspectNew() (*Inventory, error) {
	names, err := d.List()
	if err != nil {
		return nil, err
	}
	inv := &Inventory{Names: names, version: formatVersion}
	return inv, d.checkNoForeignFile(inv)
}

// Inspect makes sure that the directory is one whole database, and changes nothing. It comes
// before Pebble's recovery, which would replay what it can and then remove the rest.
func (d *Dir) Inspect() (_ *Inventory, err error) {
	inv := &Inventory{}
	if inv.Names, err = d.List(); err != nil {
		return nil, err
	}
	if !slices.Contains(inv.Names, formatFile) {
		return nil, d.lostFormat()
	}
	if inv.version, err = d.readFormat(); err != nil {
		return nil, err
	}
	if err := d.CheckUnmixed(inv.Names); err != nil {
		return nil, err
	}
	if inv.Durable, err = d.ReadDurable(); err != nil {
		return nil, d.OpenError(err)
	}
	var inTables uint64
	wals, err := ViewTables(d, nil, func(db *pebble.DB) (err error) {
		if inv.Tables, err = listTables(d, db); err != nil {
			return err
		}
		inTables, err = LatestCommit(d, db)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := d.checkNoForeignFile(inv); err != nil {
		return nil, err
	}
	return inv, d.checkNoCommitLost(inv, inTables, wals)
}

// listTables returns the tables of a manifest, if each is on the disk with its size.
func listTables(d *Dir, db *pebble.DB) (tables []Table, _ error) {
	levels, err := db.SSTables()
	if err != nil {
		return nil, d.OpenError(err)
	}
	for _, listed := range slices.Concat(levels...) {
		t := Table{
			Name:        rawfile.TableName(listed),
			Keys:        rawfile.TableBounds(listed),
			Oldest:      listed.SmallestSeqNum,
			Newest:      listed.LargestSeqNum,
			ListedBytes: int64(listed.Size),
		}
		info, err := d.FS.Stat(d.Join(t.Name))
		if err != nil {
			return nil, d.OpenError(err)
		}
		t.Bytes = info.Size()
		if t.Bytes != t.ListedBytes {
			err = d.checkShrunk(t)
		}
		if IsSystemError(err) {
			return nil, d.OpenError(err)
		}
		if err != nil {
			return nil, Damaged(d.Join(t.Name), fmt.Errorf("it has %d bytes, and the MANIFEST says %d", t.Bytes, t.ListedBytes))
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// ShrunkProperty returns the name of the property that the store gives its smaller copy of
// the table. It tells that copy from any other table that has taken the file's place.
func (t Table) ShrunkProperty() string {
	return fmt.Sprintf("%s shrunk from %d bytes", t.Name, t.ListedBytes)
}

// checkShrunk returns an error unless the file is the store's smaller copy of the table.
func (d *Dir) checkShrunk(t Table) error {
	return rawfile.WithTable(d.FS, d.Join(t.Name), func(reader *sstable.Reader) error {
		if _, ok := reader.UserProperties[t.ShrunkProperty()]; !ok {
			return errors.New("it is another table")
		}
		return nil
	})
}

// checkNoCommitLost makes sure that the WALs carry on from the tables' latest commit, without
// a gap, at least up to the commit that is known to be durable. It fills in inv.WALs.
func (d *Dir) checkNoCommitLost(inv *Inventory, latest uint64, wals []string) error {
	suspect := "a write-ahead log (*.log)"
	var ingests []ingest
	for _, name := range wals {
		var afterGap uint64 // the first commit after a gap, if there is one
		var hasCommits bool
		reader := rawfile.WALReader{Visit: func(commit uint64, batch []byte) bool {
			if commit > latest+1 {
				afterGap = commit
				return false
			}
			if commit > latest {
				ingests = appendIngests(ingests, commit, batch)
			}
			latest = max(latest, commit)
			hasCommits = true
			return true
		}}
		if err := reader.ReadFile(d.FS, d.Join(name)); err != nil {
			return d.OpenError(err)
		}
		if afterGap != 0 {
			return d.LostCommits(latest+1, afterGap-1, "the write-ahead log before "+name)
		}
		wal := WAL{Name: name}
		if hasCommits {
			wal.Bytes = reader.End
		}
		inv.WALs = append(inv.WALs, wal)
		suspect = "the write-ahead log " + name + ", a later one,"
	}
	durable := inv.Durable
	if durable == 0 {
		// Otherwise a manifest that has lost its end would pass, and Pebble would remove
		// the tables that it does not list.
		durable = d.NewestCommitInTables(inv.Names)
	}
	if latest < durable {
		return d.LostCommits(latest+1, durable, suspect)
	}
	return d.checkNoIngestLost(inv, ingests)
}

// NewestCommitInTables returns the newest commit in any readable table among the named files,
// whether or not the manifest lists it.
func (d *Dir) NewestCommitInTables(names []string) (newest uint64) {
	for _, name := range names {
		if !rawfile.IsTable(name) {
			continue
		}
		_ = rawfile.WithTable(d.FS, d.Join(name), func(table *sstable.Reader) error { // a damaged one tells nothing
			for e, err := range rawfile.Entries(table, rawfile.OnlyKey(rawfile.CommitKey)) {
				if err == nil && len(e.Value) == 8 {
					newest = max(newest, binary.BigEndian.Uint64(e.Value))
				}
			}
			return nil
		})
	}
	return newest
}

// LatestCommit returns the number of the latest commit in db, which is open in d.
func LatestCommit(d *Dir, db *pebble.DB) (uint64, error) {
	value, closer, err := db.Get(rawfile.CommitKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, d.OpenError(err)
	}
	defer closer.Close() //nolint:errcheck // it only releases memory
	if len(value) != 8 {
		return 0, errs.New(errs.Corrupt, "%s: the commit number is damaged; %s", d.Path, WayOut)
	}
	return binary.BigEndian.Uint64(value), nil
}
