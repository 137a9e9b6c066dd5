// Package damaged reads what is left of a damaged store. Pebble refuses a whole directory for
// one bad file, so this package reads the tables and the write-ahead logs (WALs) itself, and
// merges them as Pebble would. It also keeps track of which keys the damage may have reached.
package damaged

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// A Reader has the keys that can still be read of a damaged store.
type Reader struct {
	dir       *datadir.Dir
	sources   []source
	deletions []rawfile.Deletion
	commit    uint64 // the newest that the store is known to have made

	bulkPrefix []byte
	bodies     bodyIndex

	damage []error
	// suspect has the keys of which a write or a deletion may be lost.
	suspect []rawfile.KeyRange
}

// Copy reads the store in from, which it leaves as it is, and makes a new one in into from
// what fill puts. It returns an error for each piece of damage, apart from any error that
// kept it from finishing.
func Copy(ctx context.Context, from, into string, opts store.Options, fill func(*Reader, store.Put) error) (damage []error, _ error) {
	dir, err := datadir.Open(opts.FS, from, true, opts.Logger)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	r := &Reader{dir: dir, bulkPrefix: opts.Bulk.Prefix}
	names, err := r.checkDir()
	if err != nil {
		return nil, err
	}
	lock, err := dir.Lock(true)
	if err != nil {
		return nil, err
	}
	err = store.WriteBackup(ctx, from, into, opts, func(put store.Put) (commit uint64, _ error) {
		if err := r.load(ctx, names); err != nil {
			return 0, err
		}
		err := fill(r, put)
		return r.commit, err
	})
	return r.damage, errors.Join(err, lock.Close())
}

// checkDir returns the names of the directory's files, unless it never held a store.
func (r *Reader) checkDir() ([]string, error) {
	names, err := r.dir.List()
	if err != nil {
		return nil, err
	}
	switch isNew, err := r.dir.IsNew(); {
	case errors.Is(err, errs.Corrupt):
		r.report(err)
	case err != nil:
		return nil, err
	case isNew:
		return nil, errs.New(errs.NotFound, "there is no database in %s to salvage", r.dir.Path)
	}
	if err := r.dir.CheckUnmixed(names); errors.Is(err, errs.Corrupt) {
		r.report(err, rawfile.AllKeys)
	}
	slices.Sort(names)
	return names, nil
}

// report records damage, and the keys that it may have reached.
func (r *Reader) report(damage error, suspect ...rawfile.KeyRange) {
	// The advice to salvage is of no use to someone who is doing that.
	if text, hadAdvice := strings.CutSuffix(errs.Bare(damage).Error(), "; "+store.WayOut); hadAdvice {
		damage = errs.New(errs.Corrupt, "%s", text)
	}
	r.damage = append(r.damage, damage)
	r.suspect = append(r.suspect, suspect...)
}

func (r *Reader) reportFile(name string, cause error, suspect ...rawfile.KeyRange) {
	r.report(datadir.Damaged(r.dir.Join(name), cause), suspect...)
}

// Reject records that the value of key failed one of the caller's checks.
func (r *Reader) Reject(key []byte, cause error) { r.report(cause, rawfile.OnlyKey(key)) }

// SawCommit records a commit number that the caller found in the data, so that the new
// store does not give it out again.
func (r *Reader) SawCommit(commit uint64) { r.commit = max(r.commit, commit) }

// MayHaveLost reports whether a write or a deletion of a key from lower up to upper may be
// lost. The loss of the latest commits as a whole does not count, since it leaves the store
// as it once was.
func (r *Reader) MayHaveLost(lower, upper []byte) bool {
	keys := rawfile.KeyRange{Lower: lower, Upper: upper}
	return slices.ContainsFunc(r.suspect, keys.Overlaps)
}

// Scan calls visit, in order, with the latest readable value of each key that begins with
// prefix. The slices are valid during the call.
func (r *Reader) Scan(ctx context.Context, prefix []byte, visit func(key, value []byte) error) error {
	rawfile.SortDeletions(r.deletions)
	filter := rawfile.NewDeletionFilter(r.deletions)
	var previous []byte
	for e, err := range merge(r.sources, rawfile.KeyRange{Lower: prefix, Upper: store.After(prefix)}) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if bytes.Equal(e.Key, previous) {
			continue // an older entry of the same key
		}
		previous = append(previous[:0], e.Key...)
		if e.Deleted || filter.IsDeleted(e.Key, e.SeqNum) {
			continue
		}
		value, found, err := r.wholeValue(e)
		if found {
			err = visit(e.Key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
