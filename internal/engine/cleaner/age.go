package cleaner

import (
	"cmp"
	"context"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// The arrival time that is stored with a record is what the clock said then, and the clock may
// have been wrong. So the cleaner gets every age through this file, which asks the tracker.

// arrived returns when a run arrived. If the answer is not exact, the run arrived no later.
func (t *topic) arrived(r topiclog.Run) (_ millis, exact bool) {
	at, exact := t.cleaner.tracker.Arrival(r.Commit, r.Arrival)
	return millis(at), exact
}

// firstTooYoung returns the offset of a partition's first record, at or after from, that is not yet
// due by a rule. If they all are, it returns the offset after the last one.
func (t *topic) firstTooYoung(ctx context.Context, partition int, from int64, r rule, now millis) (int64, error) {
	const pageBytes = 16 << 20 // bounds how long the store's files are held
	for {
		read := int64(0)
		exact := true
		err := t.Runs(partition, from, func(run topiclog.Run) bool {
			at, isExact := t.arrived(run)
			if dueBy(r, at) > now {
				exact = isExact
				return false
			}
			from = run.End
			read += run.Bytes
			return read < pageBytes
		})
		err = cmp.Or(err, ctx.Err())
		if err != nil || exact && read < pageBytes {
			return from, err
		}
		if !exact {
			at, end, err := t.laterArrival(partition, from)
			if err != nil || dueBy(r, at) > now {
				return from, err
			}
			from = end
		}
	}
}

// laterArrival looks for a run after an offset whose arrival time is exact. It returns that time
// and the run's end, or never if it finds no such run. The records before the run are at least as
// old. It doubles its stride, because no time in the whole partition may be exact.
func (t *topic) laterArrival(partition int, offset int64) (at millis, end int64, err error) {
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

// A cachedArrival remembers when the first record at or after some offset arrived, so that
// the cleaner need not read it again while it waits for the record to age. If the record is
// removed, the answer is too early, and the job wakes once for nothing.
type cachedArrival struct {
	known  bool
	offset int64
	steps  uint64 // of the tracker
	at     millis
}

// get returns when the first record at or after offset arrived, or never if there is none.
func (a *cachedArrival) get(t *topic, partition int, offset int64) (millis, error) {
	steps := t.cleaner.tracker.Steps()
	if a.known && a.offset == offset && a.steps == steps {
		return a.at, nil
	}
	at := never
	exact := true
	err := t.Runs(partition, offset, func(r topiclog.Run) bool {
		at, exact = t.arrived(r)
		return false
	})
	if err == nil && !exact {
		var later millis
		later, _, err = t.laterArrival(partition, offset)
		at = min(at, later)
	}
	*a = cachedArrival{known: err == nil && at != never, offset: offset, steps: steps, at: at}
	return at, err
}

// saveAges makes an empty commit if the tracker has learned something about the clock that
// is not yet stored. The tracker adds that to any commit. Without it, some records would
// start to age afresh at the next Open.
func (c *Cleaner) saveAges(ctx context.Context) error {
	if !c.tracker.NeedsCommit() {
		return nil
	}
	return c.store.Commit(ctx)
}
