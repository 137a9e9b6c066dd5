package damaged

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// load finds what is readable in the named files: first the tables, and then the commits
// in the WALs that came after them.
func (r *Reader) load(ctx context.Context, names []string) error {
	listed, err := listedTables(r.dir)
	if err != nil {
		r.report(err, rawfile.AllKeys)
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		if err := r.addTable(ctx, name, listed[name]); err != nil {
			return err
		}
	}
	commits := r.readWALs(names)
	durable, _ := r.dir.ReadDurable() // without it, the loss of the latest commits only goes unreported
	if durable == 0 {
		durable = r.dir.NewestCommitInTables(names)
	}
	if err := r.readLatestCommit(ctx); err != nil {
		return err
	}

	// A table that the manifest does not list is normally left over, and may hold what was
	// deleted since. It is worth reading only when the manifest is out of date.
	unread := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !rawfile.IsTable(name) || listed[name] != nil })
	if listed == nil || r.lostFlush(commits, durable) || lostCompaction(listed, names) {
		for _, name := range unread {
			if err := r.addUnlistedTable(ctx, name); err != nil {
				return err
			}
		}
		unread = nil
		if err := r.readLatestCommit(ctx); err != nil {
			return err
		}
	}
	if err := r.indexBodies(ctx, unread); err != nil {
		return err
	}
	r.addCommits(commits, durable)
	return nil
}

// lostFlush reports whether there were commits after the listed tables' latest, and the WALs lack the first of them.
func (r *Reader) lostFlush(commits map[uint64][]byte, durable uint64) bool {
	newest := durable
	for commit := range commits {
		newest = max(newest, commit)
	}
	return newest > r.commit && commits[r.commit+1] == nil
}

// lostCompaction reports whether the manifest lists a table that is gone, as a compaction's inputs would be.
func lostCompaction(listed map[string][]rawfile.KeyRange, names []string) bool {
	for name := range listed {
		if !slices.Contains(names, name) {
			return true
		}
	}
	return false
}

// readLatestCommit sets r.commit from the tables that were added so far.
func (r *Reader) readLatestCommit(ctx context.Context) error {
	return r.Scan(ctx, rawfile.CommitKey, func(_, value []byte) error {
		if len(value) == 8 {
			r.commit = binary.BigEndian.Uint64(value)
		}
		return nil
	})
}

// readWALs returns the batch of each commit that is whole, by number.
func (r *Reader) readWALs(names []string) map[uint64][]byte {
	commits := map[uint64][]byte{}
	for _, name := range names {
		if !rawfile.IsWAL(name) {
			continue
		}
		wal := rawfile.WALReader{SkipDamage: true, Visit: func(commit uint64, batch []byte) bool {
			commits[commit] = bytes.Clone(batch)
			return true
		}}
		if err := wal.ReadFile(r.dir.FS, r.dir.Join(name)); err != nil {
			r.reportFile(name, err)
		}
	}
	return commits
}

// addCommits adds the commits that came after the tables' latest, and reports those that are missing.
func (r *Reader) addCommits(commits map[uint64][]byte, durable uint64) {
	var all []rawfile.Entry
	for _, commit := range slices.Sorted(maps.Keys(commits)) {
		if commit <= r.commit {
			continue
		}
		if commit > r.commit+1 {
			r.report(r.lostCommits(commit-1), rawfile.AllKeys)
		}
		entries, deletions, err := rawfile.DecodeBatch(commits[commit])
		if err != nil {
			r.reportFile("", fmt.Errorf("commit %d: %w", commit, err), rawfile.AllKeys)
		}
		all = append(all, entries...)
		r.deletions = append(r.deletions, deletions...)
		r.commit = commit
	}
	if durable > r.commit {
		r.report(r.lostCommits(durable))
		r.commit = durable
	}
	r.sources = append(r.sources, sourceInMemory(all))
}

// lostCommits returns the error for the commits after r.commit, up to and including last.
func (r *Reader) lostCommits(last uint64) error {
	format := "%s has lost commits %d to %d from its write-ahead log"
	if r.MayHaveLost(rawfile.CommitKey, rawfile.Successor(rawfile.CommitKey)) {
		format = "%s has lost the number of its latest commit, so some of commits %d to %d may be missing"
	}
	return errs.New(errs.Corrupt, format, r.dir.Path, r.commit+1, last)
}
