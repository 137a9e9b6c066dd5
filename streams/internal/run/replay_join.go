package run

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// join hands a replay's stores to the live section, which is halted at the same place, in one commit.
func (x *executor) join() error {
	a, r := x.app, x.section.replay
	own := &state.Writes{} // of the live section
	if x.keepsTime {
		if err := x.handOverTimes(own); err != nil {
			return lostRound{err}
		}
	}
	var moved []group.Offset
	for _, in := range x.graph.inputs {
		if r.readsLive(in.name) {
			continue
		}
		for p := range in.places {
			moved = append(moved, in.groupOffset(p))
			if len(in.sources) == maxSources {
				own.Put(a.keysIn(0).offsets(in.topic, p), nil, in.offsets(p).encode())
			}
		}
	}
	if _, err := a.noteInputs(moved); err != nil {
		return lostRound{err}
	}
	a.noteShapes()
	for n := range r.stores {
		a.markBackfilled(n)
	}
	x.moreOps = append(a.forgetReplay(), own, a.catalog.Save(a.name))
	if len(moved) > 0 {
		x.moreOps = append(x.moreOps, a.db.Groups().Commit(a.name, moved))
	}
	return x.commitRound(false, ticket{})
}

// handOverTimes gives the live section the times that only the replay has kept.
func (x *executor) handOverTimes(w *state.Writes) error {
	live := x.app.keysIn(0)
	shift, err := x.alignUptimes(w)
	if err != nil {
		return err
	}
	x.graph.ShiftUptime(shift)
	shifted := func(uptime int64) int64 {
		if uptime == watermark.Beginning {
			return uptime
		}
		return uptime + shift
	}
	for _, s := range x.graph.sources {
		if s.input.topic == nil {
			continue
		}
		topic, key := s.step.Topic, live.source(layout.PartTopicTimes, s)
		_, known, err := x.app.db.Store().Get(key)
		if err != nil {
			return err
		}
		if !known {
			w.Put(key, nil, appendInts(nil, topic.Watermark, topic.Group().Floor, shifted(topic.Group().Woke)))
		}
		for _, p := range topic.Partitions {
			key := appendInts(live.source(layout.PartPartitionTimes, s), int64(p.Index))
			time, heard := int64(watermark.Beginning), int64(watermark.Beginning)
			stored, known, err := x.app.db.Store().Get(key)
			if known {
				err = x.app.cutTimes(stored, &time, &heard)
			}
			if err != nil {
				return err
			}
			if p.Heard != watermark.Beginning {
				w.Put(key, nil, appendInts(nil, max(time, p.Time), max(heard, shifted(p.Heard))))
			}
		}
	}
	return nil
}

// alignUptimes returns what to add to an uptime of the replay to make it one of the live section. If that has never
// kept time, it takes the replay's.
func (x *executor) alignUptimes(w *state.Writes) (shift int64, _ error) {
	keys, own := x.app.keysIn(0), &x.progress
	live, err := x.app.loadProgress(keys)
	if err != nil {
		return 0, err
	}
	keptTime := false
	err = store.ScanPrefix(x.app.db.Store(), keys.part(layout.PartTopicTimes), func(_, _ []byte) error {
		keptTime = true
		return store.Stop
	})
	switch {
	case !keptTime:
		live.timeline, live.uptime, live.wall = own.timeline, own.uptime, own.wall
		w.Put(keys.part(layout.PartProgress), nil, live.encode())
		return 0, err
	case live.timeline == own.timeline:
		return live.uptime - own.uptime + min(own.wall-live.wall, 0), err
	}
	return live.uptime - own.uptime, err
}
