package crashtest

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/streambed/streambed"
)

// keepTime moves the clock, which sets off the cleaner, automatic commits and timed
// syncs. Nothing else does, so its records arrive at the times that they bear.
func (l *life) keepTime(ctx context.Context, _ *rand.Rand) error {
	return l.repeat(expiring, steps, func(p *sender, n int64) error {
		l.allow(clockLevel, l.clock.Now().Add(tick).Unix())
		l.clock.Advance(tick)
		m := event(l.own("timekeeper"), n)
		m.Time = l.clock.Now()
		return l.write(ctx, p, expiring, m)
	})
}

func (l *life) trim(ctx context.Context, random *rand.Rand) error {
	return l.repeat(trimmed, steps/4, func(p *sender, n int64) error {
		writer := l.own("trimmer")
		if err := l.write(ctx, p, trimmed, event(writer, 3*n), event(writer, 3*n+1), event(writer, 3*n+2)); err != nil {
			return err
		}
		info, err := l.db.DescribeTopic(trimmed.Name)
		if err != nil || random.IntN(2) == 0 {
			return err
		}
		bounds := info.Partitions[0]
		before := bounds.Start + random.Int64N(bounds.End-bounds.Start+1)
		return l.raise(oldestOf(trimmed.Name), before, func() error {
			return l.db.Trim(ctx, trimmed.Name, streambed.Position{Offset: before})
		})
	})
}

// raise makes a call that brings a limited level to a value.
func (l *life) raise(name string, level int64, call func() error) error {
	l.allow(name, level)
	err := call()
	if err == nil {
		l.reach(name, level)
	}
	return err
}

// erase gives each record its own key, and in some lives erases the oldest.
func (l *life) erase(ctx context.Context, random *rand.Rand) error {
	err := l.repeat(erased, 2, func(p *sender, n int64) error {
		return l.write(ctx, p, erased, message{Key: fmt.Sprint(l.Life, ".", n), Value: filler(random)})
	})
	if err != nil || random.IntN(4) > 0 {
		return err
	}
	s := newSurvey()
	if err := s.readTopic(ctx, l.db, erased); err != nil {
		return err
	}
	oldest := s.all(erased)[0]
	return l.raise(oldestOf(erased.Name), oldest.Offset+1, func() error { return erased.Erase(ctx, l.db, oldest.Key) })
}

// administer replaces the scratch topic, and makes the backup.
func (l *life) administer(ctx context.Context, _ *rand.Rand) error {
	oldest, next, err := scratchRange(l.db)
	if err != nil {
		return err
	}
	scratch := topic{Name: fmt.Sprint(scratchPrefix, next), Config: config{IndexKeys: true}}
	if err := l.await(scratch); err != nil {
		return err
	}
	err = l.repeat(scratch, 3, func(p *sender, n int64) error {
		l.reach(nextScratch, next+1)
		_, err := p.SendBatch(ctx, event("administrator", n))
		return err
	})
	for n := oldest; n < next && err == nil; n++ {
		err = l.raise(oldestScratch, n+1, func() error { return l.db.DeleteTopic(ctx, fmt.Sprint(scratchPrefix, n)) })
	}
	if err != nil || !l.Backup {
		return err
	}
	l.enter(backingUp)
	follows := l.count()
	if err = l.db.Backup(ctx, l.site.backup(l.plan)); err == nil {
		l.report(fact{Kind: backedUp, Follows: follows})
	}
	return err
}
