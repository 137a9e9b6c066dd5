package run

import (
	"bytes"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// progress is what an application stores of itself, beside its offsets and its stores.
type progress struct {
	// uptime is the clock that idleness goes by. It was last moved at this wall time, in the Open that began this timeline.
	uptime, wall, timeline int64
	// advancedTo is the latest time that AdvanceTo was given.
	advancedTo int64
	// ending says where the latest round ended.
	ending int64
	// origin is that of the record whose work the round ended in, if any.
	origin flow.Origin
}

// Where a round ends.
const (
	betweenCommits = iota
	insideCommit   // or inside what that made due
	beforeRecord   // inside what a record made due ahead of itself
	beforeCommit   // at the first record of a commit, which has moved time and then failed
)

func (p *progress) isPartial() bool { return p.ending == insideCommit || p.ending == beforeRecord }

func (p *progress) hasRecordInHand() bool {
	return p.ending == beforeRecord || p.ending == beforeCommit
}

// sourceTimes is what an application stores of a source, beside the times of its partitions.
type sourceTimes struct{ watermark, floor, woke int64 }

func (a *App) damaged() error {
	return errs.New(errs.Corrupt, "application %s: its stored times are damaged; call streams.Reset", a.name)
}

// cutTimes is layout.CutInts for numbers that are added to each other.
func (a *App) cutTimes(stored []byte, into ...*int64) error {
	_, err := layout.CutInts(stored, into...)
	if err != nil || slices.ContainsFunc(into, func(n *int64) bool { return *n < watermark.Beginning || *n > -watermark.Beginning/2 }) {
		return a.damaged()
	}
	return nil
}

func (a *App) loadProgress(keys ownKeys) (progress, error) {
	p := progress{advancedTo: watermark.Beginning, timeline: -1}
	stored, ok, err := a.db.Store().Get(keys.part(layout.PartProgress))
	if !ok {
		return p, err
	}
	// A timeline's id is no time, and can be any number.
	if stored, err = layout.CutInts(stored, &p.timeline); err != nil {
		return p, a.damaged()
	}
	numbers := []*int64{&p.uptime, &p.wall, &p.advancedTo, &p.ending}
	if err := a.cutTimes(stored, numbers...); err != nil {
		return p, err
	}
	var d flow.Decoder
	d.Rest, _ = layout.CutInts(stored, numbers...) // cutTimes has checked them
	if len(d.Rest) > 0 {
		p.origin = d.Origin()
	}
	if d.Err != nil {
		return p, a.damaged()
	}
	return p, nil
}

// drainedKey marks a topic that has no unread records from before the application began to hand its own on.
// Its value says whether there were any, which the application may then have written without listing them as copies.
func (a *App) drainedKey(topic string) []byte {
	return append(a.keysIn(0).part(layout.PartProgress), topic...)
}

const (
	drainedNothing byte = iota + 1
	drainedRecords
)

// mayHaveUnlistedCopies reports whether a replay could take one of a topic's records twice: handed on, and as it is stored.
func (a *App) mayHaveUnlistedCopies(topic string) bool {
	t, err := a.db.Log().Topic(topic)
	if err != nil || !a.handsOn(topic) {
		return false
	}
	mark, drained, _ := a.db.Store().Get(a.drainedKey(topic)) // the executor reports an error
	return !drained && t.WasWritten() || bytes.Equal(mark, []byte{drainedRecords})
}

func (a *App) handsOn(topic string) bool {
	return slices.ContainsFunc(a.nodes, func(n *Node) bool { return len(n.Sinks) > 0 && n.Sinks[0].Name == topic })
}

// undrained returns the inputs that may have such records, each ahead of those that feed it. They would
// otherwise come after what the application hands on, and replace newer rows.
func (a *App) undrained(g *Graph) (inputs []*input, _ error) {
	for _, in := range g.inputs {
		_, drained, err := a.db.Store().Get(a.drainedKey(in.name))
		if err != nil {
			return nil, err
		}
		if in.handedOn && !drained {
			in.drained = drainedNothing
			inputs = append(inputs, in)
		}
	}
	feeds := loopTopics(a.name, a.nodes)
	slices.SortStableFunc(inputs, func(x, y *input) int { return len(feeders(feeds, y.name)) - len(feeders(feeds, x.name)) })
	return inputs, nil
}

// loadTimes gives the groups what was stored of their topics.
func (x *executor) loadTimes() error {
	floors := map[*watermark.Group][]int64{}
	for _, s := range x.graph.sources {
		if s.input.topic == nil {
			continue
		}
		stored, ok, err := x.app.db.Store().Get(x.section.keys.source(layout.PartTopicTimes, s))
		if ok {
			err = x.app.cutTimes(stored, &s.saved.watermark, &s.saved.floor, &s.saved.woke)
			group := s.step.Topic.Group()
			s.step.Topic.Watermark, group.Woke = s.saved.watermark, max(group.Woke, s.saved.woke)
			floors[group] = append(floors[group], s.saved.floor)
		}
		if err == nil {
			err = x.loadPartitionTimes(s)
		}
		if err != nil {
			return err
		}
	}
	for _, group := range x.graph.groups {
		if stored := floors[group]; len(stored) > 0 { // They differ if the topology has joined two groups.
			group.Floor = slices.Min(stored)
		}
		group.Floor = max(group.Floor, x.progress.advancedTo)
	}
	return nil
}

func (x *executor) loadPartitionTimes(s *source) error {
	prefix, partitions := x.section.keys.source(layout.PartPartitionTimes, s), s.step.Topic.Partitions
	return store.ScanPrefix(x.app.db.Store(), prefix, func(key, times []byte) error {
		var index int64
		if _, err := layout.CutInts(key[len(prefix):], &index); err != nil || index < 0 || index >= int64(len(partitions)) {
			return x.app.damaged()
		}
		return x.app.cutTimes(times, &partitions[index].Time, &partitions[index].Heard)
	})
}

// saveTimes adds the times that have changed to w. It must come before flushOffsets.
func (x *executor) saveTimes(w *state.Writes) {
	for _, s := range x.graph.sources {
		if s.input.topic == nil {
			continue
		}
		topic := s.step.Topic
		if times := (sourceTimes{topic.Watermark, topic.Group().Floor, topic.Group().Woke}); times != s.saved {
			w.Put(x.section.keys.source(layout.PartTopicTimes, s), nil, appendInts(nil, times.watermark, times.floor, times.woke))
			s.saved = times
		}
		for _, index := range s.input.moved {
			if p := topic.Partitions[index]; p.Heard != watermark.Beginning {
				w.Put(x.section.keys.source(layout.PartPartitionTimes, s), appendInts(nil, int64(index)), appendInts(nil, p.Time, p.Heard))
			}
		}
	}
}

// saveProgress adds the progress to w, if the rest of the round depends on it. The uptime alone is not worth a commit.
func (x *executor) saveProgress(w *state.Writes) {
	p, saved := x.progress, &x.savedProgress
	// A round can end at one of the stops of a tick. A restart has yet to make the later ones.
	ahead := p.uptime - x.graph.Uptime
	p.uptime -= ahead
	p.wall -= ahead
	if x.keepsTime && w.Len() > 0 || x.savesUptime || p.ending != saved.ending || p.advancedTo != saved.advancedTo {
		if encoded := p.encode(); !bytes.Equal(encoded, saved.encode()) {
			w.Put(x.section.keys.part(layout.PartProgress), nil, encoded)
			*saved = p
		}
	}
	if !x.draining {
		for _, in := range x.undrained {
			w.Put(x.app.drainedKey(in.name), nil, []byte{in.drained})
		}
		x.undrained = nil
	}
}

func (p *progress) encode() []byte {
	encoded := appendInts(nil, p.timeline, p.uptime, p.wall, p.advancedTo, p.ending)
	if p.origin.Topic == "" {
		return encoded
	}
	return flow.AppendOrigin(encoded, &p.origin)
}
