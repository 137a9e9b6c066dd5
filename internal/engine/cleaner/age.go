package cleaner

import (
	"cmp"
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// A record's stored arrival is what the clock said then, which may have been wrong. So
// ages come from this file alone, which asks the tracker.

// arrived returns when a run arrived or, if it is not exact, a time by which it had.
func (t *topic) arrived(r topiclog.Run) (_ instant, exact bool) {
	at, exact := t.cleaner.tracker.Arrival(r.Commit, r.Arrival)
	return instant(at), exact
}

// horizon returns the offset up to which a partition's records, starting at from,
// have all reached an age.
func (t *topic) horizon(ctx context.Context, partition int, from int64, age time.Duration, now instant) (int64, error) {
	const pageBytes = 16 << 20 // bounds how long the store's files are held
	for {
		read, exact := int64(0), true
		err := t.Runs(partition, from, func(r topiclog.Run) bool {
			at, isExact := t.arrived(r)
			if at.plus(age) > now {
				exact = isExact
				return false
			}
			from = r.End
			read += r.Bytes
			return read < pageBytes
		})
		err = cmp.Or(err, ctx.Err())
		if err != nil || exact && read < pageBytes {
			return from, err
		}
		if !exact {
			at, end, err := t.laterArrival(partition, from)
			if err != nil || at.plus(age) > now {
				return from, err
			}
			from = end
		}
	}
}

// laterArrival looks for a run after an offset whose arrival is exact, and returns that and
// its end. What comes before the run is at least as old. It doubles its stride, since a
// whole partition may be in doubt, and returns never if it finds none.
func (t *topic) laterArrival(partition int, offset int64) (at instant, end int64, err error) {
	bounds, err := t.Bounds(partition)
	at = never
	for stride := int64(1); err == nil && at == never && offset < bounds.End-1; stride *= 2 {
		offset = min(offset+stride, bounds.End-1)
		err = t.Runs(partition, offset, func(r topiclog.Run) bool {
			if arrived, exact := t.arrived(r); exact {
				at = arrived
				end = r.End
			}
			return false
		})
	}
	return at, end, err
}

// An arrival remembers when the first record at or after some offset arrived, so
// that waiting for it to age takes no reads. If that record is removed the answer
// is too early, which costs one needless look.
type arrival struct {
	known  bool
	offset int64
	steps  uint64 // of the tracker
	at     instant
}

// of returns never if there is no such record.
func (a *arrival) of(t *topic, partition int, offset int64) (instant, error) {
	steps := t.cleaner.tracker.Steps()
	if a.known && a.offset == offset && a.steps == steps {
		return a.at, nil
	}
	at, exact := never, true
	err := t.Runs(partition, offset, func(r topiclog.Run) bool {
		at, exact = t.arrived(r)
		return false
	})
	if err == nil && !exact {
		var later instant
		later, _, err = t.laterArrival(partition, offset)
		at = min(at, later)
	}
	*a = arrival{known: err == nil && at != never, offset: offset, steps: steps, at: at}
	return at, err
}

// saveAges commits, if only that keeps ages from beginning again at the next Open. The
// tracker adds to the commit what it needs.
func (c *Cleaner) saveAges(ctx context.Context) error {
	if !c.tracker.NeedsCommit() {
		return nil
	}
	return c.store.Commit(ctx)
}
