package run

import (
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/state"
)

// offsets has the next offset to read in partitions of sources.
type offsets map[place]int64

type place struct{ source, partition int }

// An application's offsets are those of the consumer group with its name. A topic
// that it reads both as a stream and as a table is read at two places, and the
// group has the one that is further behind. Both are then kept in store 0,
// after the group's offset. A reset moves whichever of them it passes.
func splitKey(app uint64, t *topiclog.Topic, partition int) []byte {
	return layout.AppendInt(layout.AppendInt(layout.StorePrefix(app, 0), int64(t.ID())), int64(partition))
}

// committed returns where a source resumes.
func (a *App) committed(source *SourceSpec, t *topiclog.Topic, partition int) (next int64, ok bool, err error) {
	if next, ok = a.db.Groups().Committed(a.name, t, partition); !ok {
		return 0, false, nil
	}
	stored, split, err := a.db.Store().Get(splitKey(a.catalog.ID, t, partition))
	if !split {
		return next, true, err
	}
	var shared, stream, table int64
	if _, err := layout.CutInts(stored, &shared, &stream, &table); err != nil {
		return 0, false, errs.New(errs.Corrupt, "application %s: its offset in %s/%d is damaged", a.name, t.Name(), partition)
	}
	if source.Role == Stream {
		return max(next, stream), true, nil
	}
	return max(next, table), true, nil
}

// progress is how far the executor has come, and which of that is not committed.
type progress struct {
	next  offsets
	moved map[place]*topiclog.Topic
}

func (p *progress) apply(moves []move) {
	for _, m := range moves {
		at := place{m.source, m.partition}
		p.next[at], p.moved[at] = m.next, m.topic
	}
}

// flush returns the group's offsets for all that has moved, and adds to w the
// rows that go with them.
func (p *progress) flush(g *Graph, w *state.Writes) (all []group.Offset, _ error) {
	for at, topic := range p.moved {
		in := g.inputs[at.source]
		o := group.Offset{Topic: topic, Partition: at.partition, Next: p.next[at]}
		// The application holds compaction back, so what has expired is nothing that it needed.
		o.Baseline = topic.Deletions(at.partition).SkipExpired(topiclog.Baseline{})
		twin := slices.IndexFunc(g.inputs, func(other *input) bool {
			return other != in && other.node.Source.Topic == topic.Name()
		})
		if twin >= 0 {
			other, ok := p.next[place{twin, at.partition}]
			if !ok {
				var err error
				if other, _, err = g.app.committed(g.inputs[twin].node.Source, topic, at.partition); err != nil {
					return nil, err
				}
				// Ask only once: while a commit is on its way, the group's offset
				// and the split row disagree.
				p.next[place{twin, at.partition}] = other
			}
			stream, table := o.Next, other
			if in.node.Source.Role != Stream {
				stream, table = table, stream
			}
			o.Next = min(stream, table)
			value := layout.AppendInt(layout.AppendInt(layout.AppendInt(nil, o.Next), stream), table)
			w.Put(splitKey(g.app.catalog.ID, topic, at.partition), "", value)
		}
		all = append(all, o)
	}
	clear(p.moved)
	return all, nil
}

// before returns the offsets that leave out input seq of s and all after it.
func (p *progress) before(s *slice, seq int) offsets {
	next := maps.Clone(p.next)
	for _, o := range s.Origins[:seq] {
		next[place{o.Source, o.Partition}] = o.Offset + 1
	}
	return next
}
