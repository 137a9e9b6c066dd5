package run

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A target is where the live section stood at one moment, for a replay to come to. The tags are part of the stored format.
type target struct {
	// Offsets is by topic id, and then by partition.
	Offsets map[uint64][]offsets `json:"offsets"`
	// Watermarks has those of the stores that the replay has copies of. A copy that went further would close a
	// window that the store is yet to close, and one that stayed behind would never give a result that the store has.
	Watermarks map[string]flow.Watermarks `json:"watermarks"`
	AdvancedTo int64                      `json:"advancedTo"`
	// Wall is the time of that moment or, if that is earlier, the arrival of the oldest unread record.
	Wall int64 `json:"wall"`
	// Quiet is how much uptime had passed since the latest record, if the live section kept time.
	Quiet *int64 `json:"quiet,omitempty"`
}

func (t *target) offsets(topic *topiclog.Topic, partition int) offsets {
	if all := t.Offsets[topic.ID()]; partition < len(all) {
		return all[partition]
	}
	return offsets{}
}

func (t *target) encode() []byte {
	encoded, _ := json.Marshal(t) // it has only numbers and names
	return encoded
}

// storedTarget returns that of a replay's first pass, or nil once that is over.
func (a *App) storedTarget() (*target, error) {
	stored, ok, err := a.db.Store().Get(a.keysIn(a.catalog.Replay.ID).part(layout.PartTarget))
	if !ok {
		return nil, err
	}
	t := &target{}
	if json.Unmarshal(stored, t) != nil {
		return nil, errs.New(errs.Corrupt, "application %s: the record of its backfill is damaged; call streams.Reset", a.name)
	}
	return t, nil
}

// takeTarget must be called while the live section is halted.
func (a *App) takeTarget(ctx context.Context, p *replayPlan, first bool) (*target, error) {
	t, err := a.timesOf(a.keysIn(0), storeNames(p.copies), func(s layout.Store) uint64 { return s.ID })
	if err != nil {
		return nil, err
	}
	topics := a.existing(p.topics())
	// A transaction's records have their places while it is open. The replay waits for those before its target.
	cut := a.db.Log().AllBounds(topics...)
	var ahead []topiclog.Range // what the live section has yet to read
	var own []int              // the topics in which it has no place to go by
	for i, topic := range topics {
		if slices.Contains(p.unread, topic.Name()) && (first || !p.readsLive(topic.Name())) {
			own = append(own, i)
			continue
		}
		for partition, bounds := range cut[i] {
			at, _, err := a.liveOffsets(topic, partition)
			if err != nil {
				return nil, err
			}
			t.Offsets[topic.ID()] = append(t.Offsets[topic.ID()], at)
			ahead = append(ahead, topiclog.Range{Topic: topic, Partition: partition, From: max(at.least(), bounds.Start), To: bounds.End})
		}
	}
	var oldest log.Seq
	t.Wall = a.db.Clock().Now().UnixMilli()
	for record, err := range topiclog.Read(ctx, ahead) {
		if err != nil && !errors.Is(err, errs.Trimmed) { // which is for the live section to report
			return nil, err
		}
		if err == nil {
			oldest, t.Wall = record.Seq, min(t.Wall, a.arrival(record))
		}
		break
	}
	for _, i := range own {
		t.Offsets[topics[i].ID()], err = p.offsetsBefore(ctx, topics[i], cut[i], oldest)
		if err != nil {
			return nil, err
		}
	}
	if first {
		t.Quiet, err = a.quietIn(topics)
	}
	return t, err
}

// quietIn returns how much uptime the live section has counted since the latest record of some topics, or nil if it has not kept their times.
func (a *App) quietIn(topics []*topiclog.Topic) (*int64, error) {
	keys, latest := a.keysIn(0), int64(watermark.Beginning)
	progress, err := a.loadProgress(keys)
	for _, t := range topics {
		if err == nil {
			err = store.ScanPrefix(a.db.Store(), appendInts(keys.part(layout.PartPartitionTimes), int64(t.ID())), func(_, stored []byte) error {
				var time, heard int64
				err := a.cutTimes(stored, &time, &heard)
				latest = max(latest, heard)
				return err
			})
		}
	}
	if err != nil || latest == watermark.Beginning {
		return nil, err
	}
	return new(progress.uptime - latest), nil
}

// placeOfOutputs returns the place up to which the outputs of the catalog's replay need no more input.
func (a *App) placeOfOutputs() (*target, error) {
	t, err := a.storedTarget()
	if t != nil || err != nil {
		return t, err
	}
	was := a.catalog.Replay
	keys := a.keysIn(was.ID)
	t, err = a.timesOf(keys, was.Copies, func(s layout.Store) uint64 { return s.Copy })
	for _, topic := range a.existing(slices.Concat(was.Streams, was.Tables)) {
		if err != nil {
			return nil, err
		}
		all := make([]offsets, topic.Partitions())
		for partition := 0; partition < len(all) && err == nil; partition++ {
			all[partition], err = a.storedOffsets(keys, topic, partition)
		}
		t.Offsets[topic.ID()] = all
	}
	return t, err
}

// isPast reports whether the live section has read beyond a target in some of the topics.
func (a *App) isPast(t *target, topics []string) (bool, error) {
	for _, topic := range a.existing(topics) {
		for partition := range topic.Partitions() {
			at, _, err := a.liveOffsets(topic, partition)
			if err != nil || at.least() > t.offsets(topic, partition).least() {
				return true, err
			}
		}
	}
	return false, nil
}

// timesOf returns a target that has the times of a section, and no offsets yet.
func (a *App) timesOf(keys ownKeys, stores []string, idOf func(layout.Store) uint64) (*target, error) {
	progress, err := a.loadProgress(keys)
	if err != nil {
		return nil, err
	}
	t := &target{Offsets: map[uint64][]offsets{}, Watermarks: map[string]flow.Watermarks{}, AdvancedTo: progress.advancedTo, Wall: progress.wall}
	for _, name := range stores {
		watermarks, timed, err := a.storedWatermarks(idOf(a.catalog.Stores[name]))
		if err != nil {
			return nil, err
		}
		if timed {
			t.Watermarks[name] = watermarks
		}
	}
	return t, nil
}

func (a *App) storedWatermarks(storeID uint64) (w flow.Watermarks, timed bool, _ error) {
	stored, timed, err := a.db.Store().Get(append(layout.StorePrefix(a.catalog.ID, storeID), layout.PartClock))
	if timed {
		w, err = flow.StoredWatermarks(stored)
	}
	return w, timed, err
}

// offsetsBefore returns how far a topic can be read without passing a Seq, unless that is zero. A table that
// reads ahead of the one order is read to its end.
func (p *replayPlan) offsetsBefore(ctx context.Context, topic *topiclog.Topic, partitions []log.Bounds, seq log.Seq) (all []offsets, err error) {
	readsAhead := p.history.has(func(n *Node) bool {
		return n.Source != nil && n.Source.Topic == topic.Name() && n.Source.Role == Global
	})
	for partition, bounds := range partitions {
		end := bounds.End
		if !seq.IsZero() {
			end, err = topic.OffsetAfter(ctx, partition, seq)
		}
		if err != nil {
			return nil, err
		}
		end = min(end, bounds.End)
		all = append(all, offsets{end, end})
		readsAhead = readsAhead || topic.Deletions(partition).Applied > end
	}
	for partition := 0; readsAhead && partition < len(all); partition++ {
		all[partition].Table = partitions[partition].End
	}
	return all, nil
}

// distance returns how many offsets lie between an earlier target and t.
func (t *target) distance(from *target) (total int64) {
	for topic, partitions := range t.Offsets {
		for partition, at := range partitions {
			var before offsets
			if partition < len(from.Offsets[topic]) {
				before = from.Offsets[topic][partition]
			}
			total += max(at.least()-before.least(), 0)
		}
	}
	return total
}
