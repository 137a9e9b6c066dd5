package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
)

// Remains are what can still be read of a damaged store. Pebble refuses a whole
// directory for one bad file, so they read its tables and WALs directly, and merge
// them as Pebble would.
type Remains struct {
	Report

	store     *Store // for its directory and options; Pebble is not open
	runs      []run
	deletions []deletion
	doubts    []keyRange
	commit    uint64
}

// Report is streambed.SalvageReport, which documents it. The layers above fill in
// their parts.
type Report struct {
	Damage       []error
	Records      int64
	Gaps         []Gap
	StateDropped bool
}

// Gap is streambed.Gap.
type Gap struct {
	Topic     string
	Partition int
	From, To  int64
}

// A keyRange is the keys from lower up to, but not including, upper.
type keyRange struct{ lower, upper []byte }

var allKeys = keyRange{[]byte{}, []byte{0xff}}

func (r keyRange) has(key []byte) bool {
	return bytes.Compare(r.lower, key) <= 0 && bytes.Compare(key, r.upper) < 0
}

func (r keyRange) overlaps(other keyRange) bool {
	return bytes.Compare(r.lower, other.upper) < 0 && bytes.Compare(other.lower, r.upper) < 0
}

func (r keyRange) within(other keyRange) keyRange {
	return keyRange{
		slices.MaxFunc([][]byte{r.lower, other.lower}, bytes.Compare),
		slices.MinFunc([][]byte{r.upper, other.upper}, bytes.Compare),
	}
}

// successor returns the first key after key.
func successor(key []byte) []byte { return append(slices.Clip(key), 0) }

// Salvage reads the store in from, which it leaves as it is, and builds one in into
// from what fill puts.
func Salvage(ctx context.Context, from, into string, opts Options, fill func(*Remains, Put) error) (Report, error) {
	opts.ReadOnly = true
	s, err := newStore(from, opts)
	if err != nil {
		return Report{}, err
	}
	defer closeDisk(s.guard.FS)
	r := &Remains{store: s}
	names, err := r.inspect()
	if err != nil {
		return Report{}, err
	}
	if s.lock, err = lockDir(s.guard.FS, s.dir, true); err != nil {
		return Report{}, err
	}
	err = s.build(ctx, into, func(put Put) (uint64, error) {
		err := r.gather(ctx, names)
		if err == nil {
			err = fill(r, put)
		}
		return r.commit, err
	})
	for i, damage := range r.Damage {
		if text, advises := strings.CutSuffix(errs.Bare(damage).Error(), "; "+WayOut); advises {
			r.Damage[i] = errs.New(errs.Corrupt, "%s", text)
		}
	}
	return r.Report, errors.Join(err, s.lock.Close())
}

// inspect returns the directory's files, unless it never was a store of ours.
func (r *Remains) inspect() ([]string, error) {
	s := r.store
	names, err := s.guard.List(s.dir)
	if err != nil {
		return nil, unusable(s.dir, err)
	}
	switch fresh, err := inspectDir(s.guard.FS, s.dir); {
	case errors.Is(err, errs.Corrupt):
		r.Damage = append(r.Damage, err)
	case err != nil:
		return nil, err
	case fresh:
		return nil, errs.New(errs.NotFound, "there is no database in %s to salvage", s.dir)
	}
	if err := s.checkUnmixed(names); errors.Is(err, errs.Corrupt) {
		r.Damage = append(r.Damage, err)
		r.doubts = append(r.doubts, allKeys)
	}
	return slices.Sorted(slices.Values(names)), nil
}

func (r *Remains) damaged(name string, cause error, doubts ...keyRange) {
	path := r.store.guard.PathJoin(r.store.dir, name)
	r.Damage = append(r.Damage, damagedFile(path, cause))
	r.doubts = append(r.doubts, doubts...)
}

// Refuse notes that the value of key failed a check.
func (r *Remains) Refuse(key []byte, cause error) {
	r.Damage = append(r.Damage, cause)
	r.doubts = append(r.doubts, keyRange{bytes.Clone(key), successor(key)})
}

// Met notes a commit number in the data, which the new store must not give out again.
func (r *Remains) Met(commit uint64) { r.commit = max(r.commit, commit) }

// Doubtful reports whether a write or a deletion of a key from lower up to upper may
// be lost, other than by the store having gone back to an earlier commit.
func (r *Remains) Doubtful(lower, upper []byte) bool {
	return slices.ContainsFunc(r.doubts, keyRange{lower, upper}.overlaps)
}

func (r *Remains) gather(ctx context.Context, names []string) error {
	listed, err := r.listedTables()
	if err != nil {
		r.Damage = append(r.Damage, err)
		r.doubts = append(r.doubts, allKeys)
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		if err := r.addTable(ctx, name, listed[name]); err != nil {
			return err
		}
	}
	commits := r.readWALs(names)
	noted, _ := readNote(r.store.guard, r.store.dir) // without it, a lost end only goes unreported
	if noted == 0 {
		noted = r.store.newestInTables(names)
	}
	if err := r.findCommit(ctx); err != nil {
		return err
	}

	// A table that the manifest does not list is normally left over, and may hold
	// what was since deleted. It is worth reading when the manifest is out of date:
	// it has lost a flush, or a compaction whose inputs are gone.
	behind := commits[r.commit+1] == nil && (noted > r.commit || len(commits) > 0 && lastKey(commits) > r.commit)
	gone := func(name string) bool { return !slices.Contains(names, name) }
	if listed == nil || behind || slices.ContainsFunc(slices.Collect(maps.Keys(listed)), gone) {
		for _, name := range names {
			if isTable(name) && listed[name] == nil {
				if err := r.addTable(ctx, name, nil); err != nil {
					return err
				}
			}
		}
		if err := r.findCommit(ctx); err != nil {
			return err
		}
	}
	r.addCommits(commits, noted)
	return nil
}

func lastKey(commits map[uint64][]byte) uint64 { return slices.Max(slices.Collect(maps.Keys(commits))) }

// findCommit notes the newest commit that the tables have.
func (r *Remains) findCommit(ctx context.Context) error {
	return r.Scan(ctx, commitKey, func(_, value []byte) error {
		if len(value) == 8 {
			r.commit = binary.BigEndian.Uint64(value)
		}
		return nil
	})
}

// readWALs returns the batch of each commit that is whole, by number.
func (r *Remains) readWALs(names []string) map[uint64][]byte {
	commits := map[uint64][]byte{}
	for _, name := range names {
		if _, ok := walNumber(name); !ok {
			continue
		}
		wal := walReader{onward: true, visit: func(commit uint64, batch []byte) bool {
			commits[commit] = bytes.Clone(batch)
			return true
		}}
		if err := wal.readFile(r.store.guard, r.store.guard.PathJoin(r.store.dir, name)); err != nil {
			r.damaged(name, err)
		}
	}
	return commits
}

// addCommits adds those that came after the tables'.
func (r *Remains) addCommits(commits map[uint64][]byte, noted uint64) {
	lost := func(last uint64) {
		format := "%s has lost commits %d to %d from its write-ahead log"
		if r.Doubtful(commitKey, successor(commitKey)) {
			format = "%s has lost the number of its latest commit, so some of commits %d to %d may be missing"
		}
		r.Damage = append(r.Damage, errs.New(errs.Corrupt, format, r.store.dir, r.commit+1, last))
	}
	var entries []entry
	for _, commit := range slices.Sorted(maps.Keys(commits)) {
		if commit <= r.commit {
			continue
		}
		if commit > r.commit+1 {
			lost(commit - 1)
			r.doubts = append(r.doubts, allKeys)
		}
		var err error
		if entries, r.deletions, err = decodeBatch(commits[commit], entries, r.deletions); err != nil {
			r.damaged("", fmt.Errorf("commit %d: %w", commit, err), allKeys)
		}
		r.commit = commit
	}
	if noted > r.commit {
		lost(noted)
		r.commit = noted
	}
	r.runs = append(r.runs, sortedRun(entries))
}
