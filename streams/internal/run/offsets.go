package run

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/state"
)

// A place is how far the executor has come in one partition of an input.
type place struct {
	// next has, by source, the offset to read next.
	next [maxSources]int64
	end  int64 // of the present cut
	// moved says that the partition is in input.moved.
	moved bool
	// runTime is the largest time that the partition has in the run in hand, if inRun.
	inRun   bool
	runTime int64
	// row is one of the partition's in the chunk with this serial, and none before it is unread.
	row    int32
	serial uint64
}

// offsets says where a partition is read next as a stream, and as a table. The tags are part of the stored format.
type offsets struct {
	Stream int64 `json:"stream"`
	Table  int64 `json:"table"`
}

func (o offsets) of(role Role) int64 {
	if role == Stream {
		return o.Stream
	}
	return o.Table
}

func (o offsets) least() int64 { return min(o.Stream, o.Table) }

func (o offsets) encode() []byte { return appendInts(nil, o.least(), o.Stream, o.Table) }

func (in *input) bySource(o offsets) (next [maxSources]int64) {
	for i, s := range in.sources {
		next[i] = o.of(s.spec.Role)
	}
	return next
}

// offsets undoes bySource for the places of a partition.
func (in *input) offsets(partition int) offsets {
	next := &in.places[partition].next
	return offsets{Table: next[0], Stream: next[len(in.sources)-1]}
}

// storedOffsets returns zeros if there are none.
func (a *App) storedOffsets(keys ownKeys, t *topiclog.Topic, partition int) (o offsets, _ error) {
	stored, ok, err := a.db.Store().Get(keys.offsets(t, partition))
	var least int64
	if _, cutErr := layout.CutInts(stored, &least, &o.Stream, &o.Table); ok && cutErr != nil {
		err = errs.New(errs.Corrupt, "application %s: its offset in %s/%d is damaged", a.name, t.Name(), partition)
	}
	return o, err
}

// An application's offsets are those of the consumer group with its name. A topic
// that it reads both as a stream and as a table may be read at two places, and the
// group has the one that is further behind. Both are then kept in store 0.
// A reset moves whichever of them it passes.
func (a *App) liveOffsets(t *topiclog.Topic, partition int) (_ offsets, ok bool, _ error) {
	shared, ok := a.db.Groups().Committed(a.name, t, partition)
	if !ok {
		return offsets{}, false, nil
	}
	o, err := a.storedOffsets(a.keysIn(0), t, partition)
	return offsets{max(shared, o.Stream), max(shared, o.Table)}, true, err
}

// committed returns where each source of an input resumes.
func (a *App) committed(s *section, in *input, t *topiclog.Topic, partition int) (next [maxSources]int64, ok bool, _ error) {
	if s.replay != nil {
		o, err := a.storedOffsets(s.keys, t, partition)
		return in.bySource(o), true, err
	}
	o, ok, err := a.liveOffsets(t, partition)
	return in.bySource(o), ok, err
}

// addPlaces gives an input one for each partition that is new to it.
func (x *executor) addPlaces(in *input, partitions []log.Bounds) error {
	for p := len(in.places); p < len(partitions); p++ {
		next, committed, err := x.app.committed(x.section, in, in.topic, p)
		if err != nil {
			return err
		}
		in.places = append(in.places, place{next: next})
		if !committed { // Even the first offset is committed, so that the group shows its lag.
			in.places[p].next = [maxSources]int64{partitions[p].Start, partitions[p].Start}
			in.touch(p)
		}
	}
	return nil
}

// touch has a partition's offsets and times committed with the round.
func (in *input) touch(partition int) {
	if at := &in.places[partition]; !at.moved {
		at.moved = true
		in.moved = append(in.moved, partition)
	}
}

// moveTo notes that a source has read a partition up to an offset.
func (s *source) moveTo(partition int, next int64) {
	s.input.places[partition].next[s.index] = next
	s.input.touch(partition)
	s.step.Topic.Partitions[partition].Changed()
}

// flushOffsets returns the group's offsets for all that has moved, and adds to w the rows that go with them.
func (x *executor) flushOffsets(w *state.Writes) (all []group.Offset) {
	for _, in := range x.graph.inputs {
		for _, p := range in.moved {
			if len(in.sources) == maxSources || x.section.replay != nil {
				w.Put(x.section.keys.offsets(in.topic, p), nil, in.offsets(p).encode())
			}
			if x.section.replay == nil {
				all = append(all, in.groupOffset(p))
			}
			in.places[p].moved = false
		}
		in.moved = in.moved[:0]
	}
	return all
}

func (in *input) groupOffset(partition int) group.Offset {
	// The application holds compaction back, so what has expired is nothing that it needed.
	baseline := in.topic.Deletions(partition).SkipExpired(topiclog.Baseline{})
	return group.Offset{Topic: in.topic, Partition: partition, Next: in.offsets(partition).least(), Baseline: baseline}
}

func appendInts(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = layout.AppendInt(dst, n)
	}
	return dst
}

// updateInput takes in an input's part of a cut.
func (x *executor) updateInput(in *input, topic *topiclog.Topic, partitions []log.Bounds) (err error) {
	if in.topic == nil && topic != nil {
		in.topic = topic
		in.skipsCopies, err = x.app.hasCopies(in, topic)
	}
	if err == nil {
		err = x.addPlaces(in, partitions)
	}
	if err != nil {
		return err
	}
	for _, s := range in.sources {
		s.step.Topic.Grow(len(partitions))
	}
	for p, bounds := range partitions {
		if at := &in.places[p]; at.end != bounds.End {
			at.end = bounds.End
			for _, s := range in.sources {
				s.step.Topic.Partitions[p].Changed()
			}
		}
	}
	return nil
}
