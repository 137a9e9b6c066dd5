package run

import (
	"bytes"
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

func (a *App) copiesKey(t *topiclog.Topic, partition int, end int64) []byte {
	return layout.CopiesKey(t.ID(), a.name, partition, end)
}

// copiesAfter returns the first run of copies that ends after an offset. If there is none, that is past every offset.
func (a *App) copiesAfter(t *topiclog.Topic, partition int, offset int64) (offsetRange, error) {
	run := offsetRange{math.MaxInt64, math.MaxInt64}
	err := store.Scan(a.db.Store(), a.copiesKey(t, partition, offset+1), a.copiesKey(t, partition, math.MaxInt64), func(key, start []byte) error {
		var ok bool
		_, _, run.to, ok = layout.SplitCopiesKey(key)
		if _, err := layout.CutInts(start, &run.from); err != nil || !ok || run.to <= offset {
			return errs.New(errs.Corrupt, "application %s: its list of what it wrote to %s/%d is damaged", a.name, t.Name(), partition)
		}
		return store.Stop
	})
	return run, err
}

// hasCopies reports whether a topic may have any.
func (a *App) hasCopies(in *input, t *topiclog.Topic) (bool, error) {
	if in.handedOn || in.sources[0].replays { // a replay that does not hand them on reads them
		return in.handedOn, nil
	}
	return a.listsCopies(t)
}

func (a *App) listsCopies(t *topiclog.Topic) (found bool, _ error) {
	err := store.ScanPrefix(a.db.Store(), layout.CopiesPrefix(t.ID(), a.name), func(_, _ []byte) error {
		found = true
		return store.Stop
	})
	return found, err
}

// hasHandedOn reports whether the application hands records on through a topic, and has read input that leads there. Unless
// orWould is set, it must have done so already. A topic with other records has those as its history.
func (a *App) hasHandedOn(topic string, orWould bool) bool {
	if a.catalog.ID == 0 || !a.handsOn(topic) || len(a.readSoFar(feeders(loopTopics(a.name, a.nodes), topic))) == 0 {
		return false
	}
	t, err := a.db.Log().Topic(topic)
	if err != nil || !t.WasWritten() {
		return orWould
	}
	listed, _ := a.listsCopies(t) // the reader reports an error
	return listed
}

// forgetCopies removes the runs that no longer matter: those that were trimmed, and those of a topic
// that the application reads anew and does not write, which are then its input.
func (a *App) forgetCopies(ctx context.Context, g *Graph) error {
	var stale [][]byte
	for _, in := range g.inputs {
		t, _ := a.db.Log().Topic(in.name)
		if t == nil {
			continue
		}
		read, _ := a.placeIn(in.name)
		err := store.ScanPrefix(a.db.Store(), layout.CopiesPrefix(t.ID(), a.name), func(key, _ []byte) error {
			_, partition, end, _ := layout.SplitCopiesKey(key)
			bounds, err := t.Bounds(partition)
			if err != nil || end <= bounds.Start || !in.handedOn && !read {
				stale = append(stale, bytes.Clone(key))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(stale) == 0 {
		return nil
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
