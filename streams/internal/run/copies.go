package run

import (
	"context"
	"math"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// An application hands the records for its own input topics on directly, and stores copies of them there. To
// tell those from the records of other writers, it stores their offsets in the same commit: a key for the
// topic, the partition and the end of each run of copies, whose value is the run's start.

// An offsetRange is the offsets from one up to, but not including, another.
type offsetRange struct{ from, to int64 }

func (a *App) copiesPrefix(t *topiclog.Topic) []byte {
	return layout.AppendInt(layout.CopiesPrefix(a.name), int64(t.ID()))
}

func (a *App) copiesKey(t *topiclog.Topic, partition int, end int64) []byte {
	return layout.AppendInt(layout.AppendInt(a.copiesPrefix(t), int64(partition)), end)
}

// copiesAfter returns the first run of copies that ends after an offset. If there is none, that is past every offset.
func (a *App) copiesAfter(t *topiclog.Topic, partition int, offset int64) (offsetRange, error) {
	run := offsetRange{math.MaxInt64, math.MaxInt64}
	err := store.Scan(a.db.Store(), a.copiesKey(t, partition, offset+1), a.copiesKey(t, partition, math.MaxInt64), func(key, start []byte) error {
		_, keyErr := layout.CutInts(key[len(key)-8:], &run.to)
		if _, err := layout.CutInts(start, &run.from); err != nil || keyErr != nil || run.to <= offset {
			return errs.New(errs.Corrupt, "application %s: its list of what it wrote to %s/%d is damaged", a.name, t.Name(), partition)
		}
		return store.Stop
	})
	return run, err
}

// hasCopies reports whether a topic may have any.
func (a *App) hasCopies(in *input, t *topiclog.Topic) (found bool, _ error) {
	if in.handedOn {
		return true, nil
	}
	err := store.ScanPrefix(a.db.Store(), a.copiesPrefix(t), func(_, _ []byte) error {
		found = true
		return store.Stop
	})
	return found, err
}

// forgetCopies removes the runs that no longer matter: those of topics that are gone, those that were trimmed,
// and those of a topic that the application reads anew and does not write, which are then its input.
func (a *App) forgetCopies(ctx context.Context, g *Graph) error {
	kept := map[int64]*topiclog.Topic{}
	for _, t := range a.db.Log().Topics() {
		read, _ := a.placeIn(t.Name())
		if in := g.input(t.Name()); in == nil || in.handedOn || read {
			kept[int64(t.ID())] = t
		}
	}
	var stale [][]byte
	prefix := layout.CopiesPrefix(a.name)
	err := store.ScanPrefix(a.db.Store(), prefix, func(key, _ []byte) error {
		var id, partition, end int64
		_, _ = layout.CutInts(key[len(prefix):], &id, &partition, &end) // no topic has the id zero
		if t := kept[id]; t != nil {
			if bounds, err := t.Bounds(int(partition)); err == nil && end > bounds.Start {
				return nil
			}
		}
		stale = append(stale, append([]byte{}, key...))
		return nil
	})
	if err != nil || len(stale) == 0 {
		return err
	}
	return a.db.Store().Commit(ctx, store.Funcs{OnApply: func(w *store.Writer) {
		for _, key := range stale {
			w.Delete(key)
		}
	}})
}

// A copyPlace is a partition that gets copies.
type copyPlace struct {
	topic     *topiclog.Topic
	partition int
}

// A slotRange is the first and the last copy that a round writes to one partition.
type slotRange struct{ first, last topiclog.Slot }

// noteCopies returns the op that stores a round's runs. It must follow the ops that append them.
func (x *executor) noteCopies(written map[copyPlace]slotRange) store.Op {
	return store.Funcs{OnApply: func(w *store.Writer) {
		for at, slots := range written {
			_, first := slots.first.Position()
			_, last := slots.last.Position()
			run := offsetRange{first, last + 1}
			if before, ok := x.latestCopies[at]; ok && before.to == run.from {
				w.Delete(x.app.copiesKey(at.topic, at.partition, before.to))
				run.from = before.from
			}
			w.Set(x.app.copiesKey(at.topic, at.partition, run.to), layout.AppendInt(nil, run.from))
			x.latestCopies[at] = run
		}
	}}
}
