package compact

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/streambed/streambed/log"
)

// An instant is a time on the database's clock, in Unix milliseconds.
type instant int64

const never instant = math.MaxInt64

func (c *Cleaner) now() instant { return instant(c.clock.Now().UnixMilli()) }

// plus returns the instant d later. A negative d is a setting's Forever.
func (i instant) plus(d time.Duration) instant {
	if i == never || d < 0 {
		return never
	}
	return i + instant(d.Milliseconds())
}

// A rest keeps work from being repeated too soon. The zero value is over.
type rest struct {
	from   instant
	length time.Duration
}

// until returns when the rest is over, which is now if the clock was set back.
func (r rest) until(now instant) instant {
	if r.length == 0 || now < r.from {
		return now
	}
	return r.from.plus(r.length)
}

// A policy is a topic's settings at the time when some work began.
type policy struct {
	log.Config
	now instant
}

func (t *topic) policy() policy { return policy{t.Config(), t.cleaner.now()} }

// errChanged ends work that has to be decided on again.
var errChanged = errors.New("streambed: the topic changed while it was being cleaned")

// guard is the log.Guard that keeps p from being applied once it has been replaced.
func (p policy) guard(config log.Config) error {
	if config != p.Config {
		return errChanged
	}
	return nil
}

// horizon returns the offset up to which a partition's records, starting at from,
// have all reached an age. Where the clock was set back it stops early.
func (t *topic) horizon(ctx context.Context, partition int, from int64, age time.Duration, now instant) (int64, error) {
	const pageBytes = 16 << 20 // bounds how long the store's files are held
	for {
		read := int64(0)
		err := t.Runs(partition, from, func(r log.Run) bool {
			if instant(r.Arrival).plus(age) > now {
				return false
			}
			from, read = r.End, read+r.Bytes
			return read < pageBytes
		})
		if err = cmp.Or(err, ctx.Err()); err != nil || read < pageBytes {
			return from, err
		}
	}
}

// An arrival remembers when the first record at or after some offset arrived, so
// that waiting for it to age takes no reads. If that record is removed the answer
// is too early, which costs one needless look.
type arrival struct {
	known  bool
	offset int64
	at     instant
}

// of returns never if there is no such record.
func (a *arrival) of(t *topic, partition int, offset int64) (instant, error) {
	if a.known && a.offset == offset {
		return a.at, nil
	}
	*a = arrival{offset: offset, at: never}
	err := t.Runs(partition, offset, func(r log.Run) bool {
		a.known, a.at = true, instant(r.Arrival)
		return false
	})
	return a.at, err
}
