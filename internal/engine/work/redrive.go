package work

import (
	"context"
	"math"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A group's ledger in a partition of its dead letters is like any other: a letter has been handled if it is before
// the position and has no entry. The mark in partRedriven divides the others. Those before it are redriven, and
// the rest are dead. The mark is either absent or no earlier than the position, so removing it is all that it
// takes to call a redrive off.

// Redrive has a group handle its dead letters again, and returns how many they are.
func (ws *Workers) Redrive(ctx context.Context, name string) (count int64, _ error) {
	if _, isWork := ws.groups.WorkTopic(name); !isWork {
		return 0, errs.New(errs.NotFound, "there is no work group %.300q; name one that consumer.Work has run", name)
	}
	select {
	case ws.redriving <- struct{}{}:
		defer func() { <-ws.redriving }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	var ops []store.Op
	if letters, err := ws.log.Topic(LettersName(name)); err == nil {
		for i, bounds := range ws.log.AllBounds(letters)[0] {
			l := newLedger(ws.store, name, letters, i)
			dead, err := ws.prepareRedrive(ctx, &l, bounds)
			if err != nil {
				return 0, err
			}
			count += dead
			ops = append(ops, l.op(func(w *store.Writer) { l.setOffset(w, partRedriven, bounds.End) }))
		}
	}
	if err := ws.store.Commit(ctx, ops...); err != nil {
		return 0, err
	}
	if w := ws.worker(name); w != nil {
		w.changed.Notify()
	}
	return count, nil
}

// op returns the op for some writes to the ledger, which must not outlast its topic.
func (l *ledger) op(write func(*store.Writer)) store.Op {
	return store.Funcs{OnCheck: func(*store.Writer) error { return l.topic.Err() }, OnApply: write}
}

// prepareRedrive gives a partition's dead letters all their attempts, and counts them.
func (ws *Workers) prepareRedrive(ctx context.Context, l *ledger, bounds log.Bounds) (dead int64, _ error) {
	redriven, err := l.offset(partRedriven)
	if err != nil {
		return 0, err
	}
	if redriven == 0 { // so no worker uses the entries
		if err := ws.forgetAttempts(ctx, l); err != nil {
			return 0, err
		}
	}
	return countDead(l, bounds)
}

func (ws *Workers) forgetAttempts(ctx context.Context, l *ledger) error {
	for from := int64(0); ; {
		var tried []int64
		err := l.scan(from, math.MaxInt64, func(e entry) error {
			if e.retry != untried {
				tried = append(tried, e.offset)
			}
			if len(tried) == maxBatchWrites {
				return errEnough
			}
			return nil
		})
		if err != nil || len(tried) == 0 {
			return err
		}
		err = ws.store.Commit(ctx, l.op(func(w *store.Writer) {
			for _, offset := range tried {
				w.Set(l.entryKey(offset))
			}
		}))
		if err != nil {
			return err
		}
		from = tried[len(tried)-1] + 1
	}
}

// countDead returns how many of a partition's letters are neither redriven nor handled.
func countDead(l *ledger, bounds log.Bounds) (count int64, _ error) {
	redriven, err := l.offset(partRedriven)
	if err != nil {
		return 0, err
	}
	if redriven > 0 {
		return countFrom(l, bounds, redriven)
	}
	position, err := l.offset(partPosition)
	if err != nil {
		return 0, err
	}
	var f finder
	err = l.scan(bounds.Start, position, func(e entry) error {
		letter, err := f.at(l, e.offset)
		if letter != nil {
			count++
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	untaken, err := countFrom(l, bounds, position)
	return count + untaken, err
}

// countFrom returns how many records a partition has from an offset on. It reads them only if some may have been removed.
func countFrom(l *ledger, bounds log.Bounds, next int64) (count int64, _ error) {
	next = max(next, bounds.Start)
	if l.topic.Deletions(l.index).Intact >= bounds.End {
		return max(bounds.End-next, 0), nil
	}
	var f finder
	for ; ; count++ {
		letter, err := f.from(l, next, bounds.End)
		if letter == nil {
			return count, err
		}
		next = letter.Offset + 1
	}
}
