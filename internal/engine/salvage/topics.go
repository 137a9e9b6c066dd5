package salvage

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/schedule"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/damaged"
	"github.com/streambed/streambed/log"
)

// copyTopics copies the topics and what belongs to them. It trusts only the batches, which
// carry their own checksums and offsets, and makes bounds and indexes again from those.
// Groups' offsets are kept, and no partition ends before one of them.
func copyTopics(ctx context.Context, from *damaged.Reader, put store.Put) (records int64, _ []log.Gap, _ error) {
	c := &topicCopy{from: from, put: put, topics: map[uint64]*topic{}}
	steps := []struct {
		prefix []byte
		visit  func(key, value []byte) error
	}{
		{keyspace.Topics.Key(), c.addTopic},
		{keyspace.Partitions.Key(), c.addState},
		{keyspace.Shares.Key(), c.addOpenRange},
		{keyspace.Batches.Key(), c.addBatch},
		{keyspace.Schedules.Key(), c.addScheduled},
		{keyspace.KeyIndex.Key(), c.addTrimMark},
		{keyspace.Offsets.Key(), c.addOffset},
		{keyspace.Deliveries.Key(), c.addOffset}, // their values begin with an offset too
		{keyspace.Copies.Key(), c.addCopies},
		{keyspace.Sequences.Key(), c.copyIfTopicKnown},
		{topiclog.DeletedTopicsPrefix(), put},
	}
	for _, step := range steps {
		if err := from.Scan(ctx, step.prefix, step.visit); err != nil {
			return 0, nil, err
		}
	}
	if err := c.copyWork(ctx); err != nil {
		return 0, nil, err
	}
	if err := c.batches.PutTimelines(put); err != nil {
		return 0, nil, err
	}
	if err := c.scheduled.Finish(put); err != nil {
		return 0, nil, err
	}
	gaps, err := c.finish()
	return c.records, gaps, err
}

type topicCopy struct {
	from      *damaged.Reader
	put       store.Put
	topics    map[uint64]*topic
	batches   topiclog.Rebuilder
	scheduled schedule.Rebuilder
	records   int64
}

type topic struct {
	topiclog.StoredTopic
	partitions []*partition
}

type partition struct {
	rebuilt *topiclog.RebuiltPartition
	// knownEnd is the largest end that the partition's old bounds, a group's offset or a run of copies show.
	knownEnd int64
	gaps     []log.Gap // with only From and To set
	open     openOffsets
}

// nameFor returns the name of a topic that cannot have its own.
func nameFor(id uint64) string { return fmt.Sprintf("salvaged-%d", id) }

func (c *topicCopy) addTopic(key, value []byte) error {
	if stored, ok := topiclog.DecodeTopic(key, value); ok {
		c.define(stored)
	}
	return nil
}

func (c *topicCopy) define(stored topiclog.StoredTopic) *topic {
	t := &topic{StoredTopic: stored}
	t.addPartitions()
	c.topics[t.ID] = t
	c.from.SawCommit(t.ID) // a topic's id is the number of the commit that created it
	return t
}

// addPartitions brings t.partitions up to the number in the topic's settings.
func (t *topic) addPartitions() {
	for i := len(t.partitions); i < t.Config.Partitions; i++ {
		t.partitions = append(t.partitions, &partition{rebuilt: t.NewPartition(i)})
	}
}

// partitionOf returns the partition that a key belongs to. If the topic's settings are lost
// or out of date, it makes the topic up, or gives it more partitions.
func (c *topicCopy) partitionOf(key []byte) (_ *topic, _ *partition, ok bool) {
	id, index, _, ok := keyspace.SplitPartition(key)
	if !ok || index >= topiclog.MaxPartitions {
		return nil, nil, false
	}
	t := c.topics[id]
	if t == nil {
		t = c.define(topiclog.DefaultTopic(id, nameFor(id)))
	}
	if index >= t.Config.Partitions {
		t.Config.Partitions = index + 1
		t.Rehashed = true
		t.addPartitions()
	}
	return t, t.partitions[index], true
}

func (c *topicCopy) addState(key, value []byte) error {
	old, ok := topiclog.DecodeState(value)
	if !ok {
		return nil
	}
	if _, p, ok := c.partitionOf(key); ok {
		p.rebuilt.StartFrom(old)
		p.knownEnd = old.End
		p.open.claimed, p.open.from = old.Open()
		c.from.SawCommit(old.LatestCommit())
	}
	return nil
}

func (c *topicCopy) addBatch(key, value []byte) error {
	t, p, ok := c.partitionOf(key)
	if !ok {
		return nil
	}
	if c.dropsOpen(p, key) {
		return nil
	}
	end := p.rebuilt.End()
	b, err := c.batches.AddBatch(p.rebuilt, key, value)
	if err != nil {
		c.from.Reject(key, err)
		return nil
	}
	if b.Records == 0 {
		return nil
	}
	c.addGap(t, p, end, b.FirstOffset, b.FirstSeq)
	c.records += b.Records
	c.from.SawCommit(b.LatestCommit)
	for _, entry := range b.IndexEntries {
		if err := c.put(entry, nil); err != nil {
			return err
		}
	}
	return c.put(key, b.Value)
}

// addGap records that a partition has no records in a range of offsets, if damage may be the
// reason. Compaction leaves such ranges everywhere, so a compacted partition gets one gap.
// next is the Seq of what follows the range.
func (c *topicCopy) addGap(t *topic, p *partition, from, to int64, next log.Seq) {
	doubted := p.open.doubted
	p.open.doubted = false
	if from >= to || !doubted && !c.from.MayHaveLost(p.rebuilt.BatchKey(from), p.rebuilt.BatchKey(to)) {
		return
	}
	p.rebuilt.NoteLossBefore(next)
	if len(p.gaps) > 0 && t.Config.Compact {
		p.gaps[0].To = to
		return
	}
	p.gaps = append(p.gaps, log.Gap{From: from, To: to})
}

func (c *topicCopy) addScheduled(key, value []byte) error {
	m, err := schedule.Salvage(key, value)
	if err != nil {
		c.from.Reject(key, err)
	}
	if m == nil {
		return nil
	}
	if _, _, ok := c.partitionOf(keyspace.Partitions.Partition(m.Topic, max(m.Partition, 0))); !ok {
		return nil
	}
	c.from.SawCommit(m.Commit)
	return c.scheduled.Put(m, c.put)
}

// addTrimMark skips the index's entries, which addBatch has made again.
func (c *topicCopy) addTrimMark(key, value []byte) error {
	if !topiclog.IsTrimMark(key, value) {
		return nil
	}
	return c.copyIfTopicKnown(key, value)
}

func (c *topicCopy) addOffset(key, value []byte) error {
	id, index, _, ok := keyspace.SplitPartition(key)
	t := c.topics[id]
	if !ok || t == nil || index >= len(t.partitions) || len(value) < 8 {
		return nil
	}
	p := t.partitions[index]
	p.knownEnd = max(p.knownEnd, int64(binary.BigEndian.Uint64(value)))
	return c.put(key, value)
}

// addCopies keeps the note of some records that an application wrote for itself, even if the application's
// state is dropped, or it would take them for input when it starts over. No new record may get their offsets.
func (c *topicCopy) addCopies(key, value []byte) error {
	id, index, end, ok := layout.SplitCopiesKey(key)
	if !ok || c.topics[id] == nil {
		return nil
	}
	if _, p, ok := c.partitionOf(keyspace.Partitions.Partition(id, index)); ok {
		p.knownEnd = max(p.knownEnd, end)
	}
	return c.put(key, value)
}

func (c *topicCopy) copyIfTopicKnown(key, value []byte) error {
	if id, _, ok := keyspace.SplitTopic(key); !ok || c.topics[id] == nil {
		return nil
	}
	return c.put(key, value)
}

// finish writes the topics' settings and bounds, and returns all their gaps. Of two topics
// with one name the newer keeps it, since the older one had been deleted.
func (c *topicCopy) finish() (gaps []log.Gap, _ error) {
	newest := map[string]uint64{}
	for id, t := range c.topics {
		newest[t.Name] = max(newest[t.Name], id)
	}
	for _, id := range slices.Sorted(maps.Keys(c.topics)) {
		t := c.topics[id]
		if newest[t.Name] != id {
			t.Name = nameFor(id)
		}
		if err := t.Put(c.put); err != nil {
			return nil, err
		}
		for i, p := range t.partitions {
			c.addGap(t, p, p.rebuilt.End(), p.knownEnd, c.batches.AfterAll())
			if err := p.rebuilt.PutState(c.put, p.knownEnd); err != nil {
				return nil, err
			}
			for _, gap := range p.gaps {
				gaps = append(gaps, log.Gap{Topic: t.Name, Partition: i, From: gap.From, To: gap.To})
			}
		}
	}
	return gaps, nil
}
