package topiclog

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Salvage writes a sound log from the remains of a damaged one. It trusts only the
// batches, which carry their own checksums and places. Bounds and indexes are made
// again from them, since any key may be missing or of an earlier commit. Readers'
// offsets are kept, and no partition ends before one of them.
func Salvage(ctx context.Context, from *store.Remains, put store.Put) error {
	s := &salvage{from: from, put: put, topics: map[uint64]*Topic{}, gaps: map[*part][]span{}, timelineEnds: map[uint64]uint64{}}
	for _, step := range []struct {
		space keyspace.Space
		visit func(key, value []byte) error
	}{
		{keyspace.Topics, s.addTopic},
		{keyspace.Partitions, s.addExtent},
		{keyspace.Batches, s.addBatch},
		{keyspace.KeyIndex, s.addTrimMark},
		{keyspace.Offsets, s.addOffset},
		{keyspace.Deliveries, s.addOffset}, // which begin with an offset too
		{keyspace.Sequences, s.addSequence},
	} {
		if err := from.Scan(ctx, step.space.Key(), step.visit); err != nil {
			return err
		}
	}
	return s.finish()
}

// In a salvage, a part's accepted extent is what has been written so far, and its
// visible one is what the remains claim.
type salvage struct {
	from    *store.Remains
	put     store.Put
	topics  map[uint64]*Topic
	gaps    map[*part][]span
	records batch.Reader
	// timelineEnds has the last commit that is left of each timeline, so that reading can go
	// on from any record that is saved.
	timelineEnds map[uint64]uint64
}

func (s *salvage) addTopic(key, value []byte) error {
	if stored, ok := decodeSettings(value); ok && len(key) == 9 {
		s.define(binary.BigEndian.Uint64(key[1:]), stored)
	}
	return nil
}

func (s *salvage) define(id uint64, stored settings) *Topic {
	t := cmp.Or(s.topics[id], &Topic{id: id, name: stored.Name})
	t.accepted = t.reshaped(stored)
	s.topics[id] = t
	s.from.Met(id)
	return t
}

func unnamed(id uint64) string { return fmt.Sprintf("salvaged-%d", id) }

// part returns the partition that a key is of, and makes up its topic if need be.
func (s *salvage) part(key []byte) *part {
	id, index, _, ok := keyspace.SplitPartition(key)
	if !ok || index >= MaxPartitions {
		return nil
	}
	t := s.topics[id]
	if t == nil {
		t = s.define(id, settings{Name: unnamed(id), Config: log.Config{}.WithDefaults()})
	}
	if grown := t.accepted.settings; index >= grown.Config.Partitions {
		grown.Config.Partitions = index + 1
		grown.Rehashed = true
		s.define(id, grown)
	}
	return t.accepted.parts[index]
}

func (s *salvage) addExtent(key, value []byte) error {
	if claimed, ok := decodeExtent(value); ok {
		if p := s.part(key); p != nil {
			p.visible = claimed
			s.from.Met(max(uint64(claimed.strays), claimed.lost.Commit))
			p.accepted.Start, p.accepted.End, p.accepted.maxTime = claimed.Start, claimed.Start, claimed.maxTime
			p.accepted.small = claimed.small
			p.accepted.past = claimed.past
		}
	}
	return nil
}

func (s *salvage) addBatch(key, value []byte) error {
	p := s.part(key)
	if p == nil {
		return nil
	}
	var e envelope
	b, err := p.unwrap(key, value, &e)
	if err != nil {
		s.from.Refuse(key, err)
		return nil
	}
	if b.LastOffset() < p.accepted.End {
		return nil // it was trimmed
	}
	// A lost deletion can leave small batches beside the one that they were merged into.
	var rest *batch.Builder
	if p.accepted.Bytes > 0 && b.BaseOffset() < p.accepted.End {
		rest = new(batch.Builder)
	}
	entries, count, err := s.sift(p, b, &e, rest)
	if err != nil {
		s.from.Refuse(key, p.damaged(b.LastOffset(), err))
		return nil
	}
	if rest != nil {
		b = rest.Finish(nil, b.Compression())
	}

	s.skipTo(p, b.BaseOffset())
	value = append(e.encode(key, b), b...)
	p.accepted.End = b.LastOffset() + 1
	p.accepted.Bytes = p.accepted.Bytes + int64(len(value))
	p.accepted.maxTime = max(p.accepted.maxTime, e.maxTime)
	s.from.Records += count
	p.accepted.newest = e.lastRun().seq
	s.from.Met(p.accepted.newest.Commit)
	for _, r := range e.runs {
		id := timelineOf(r.seq)
		s.timelineEnds[id] = max(s.timelineEnds[id], r.seq.Commit)
	}
	err = s.put(key, value)
	for _, entry := range entries {
		err = cmp.Or(err, s.put(entry, nil))
	}
	return err
}

// sift returns the index entries and the number of b's records that p does not have
// yet. Unless rest is nil, it adds those records to it, and leaves only them in e.
func (s *salvage) sift(p *part, b batch.Batch, e *envelope, rest *batch.Builder) (entries [][]byte, count int64, _ error) {
	_ = s.records.Reset(b) // Err reports it
	runs := e.runReader()
	if rest != nil {
		e.runs = nil
	}
	for r := new(log.Record); s.records.Next(&r.Entry); {
		runs.complete(r)
		if r.Offset < p.accepted.End {
			continue
		}
		count++
		if rest != nil {
			rest.Add(&r.Entry)
			e.extend(r)
		}
		if p.topic.accepted.Config.IndexKeys && r.Key != nil {
			entries = append(entries, p.topic.indexKey(hashKey(r.Key), r.Offset))
		}
	}
	if count == 0 {
		return nil, 0, cmp.Or(s.records.Err(), errors.New("it has no last record"))
	}
	return entries, count, s.records.Err()
}

// skipTo notes the offsets that p passes over on its way to offset, if damage can
// be why. Compaction leaves gaps everywhere, so a compacted partition gets one.
func (s *salvage) skipTo(p *part, offset int64) {
	gap := span{p.accepted.End, offset}
	if gap.from >= gap.to || !s.from.Doubtful(p.batchKey(gap.from), p.batchKey(gap.to)) {
		return
	}
	if gaps := s.gaps[p]; len(gaps) > 0 && p.topic.accepted.Config.Compact {
		gaps[0].to = gap.to
		return
	}
	s.gaps[p] = append(s.gaps[p], gap)
}

func (s *salvage) addTrimMark(key, value []byte) error {
	if !isTrimMark(key, value) || s.topics[binary.BigEndian.Uint64(key[1:])] == nil {
		return nil
	}
	return s.put(key, value)
}

func (s *salvage) addOffset(key, value []byte) error {
	id, index, _, ok := keyspace.SplitPartition(key)
	t := s.topics[id]
	if !ok || t == nil || index >= len(t.accepted.parts) || len(value) < 8 {
		return nil
	}
	p := t.accepted.parts[index]
	p.visible.End = max(p.visible.End, int64(binary.BigEndian.Uint64(value)))
	return s.put(key, value)
}

func (s *salvage) addSequence(key, value []byte) error {
	if len(key) < 9 || s.topics[binary.BigEndian.Uint64(key[1:])] == nil {
		return nil
	}
	return s.put(key, value)
}

// finish writes the topics and their bounds. Of two with one name the newer keeps
// it, since the older one had been deleted.
func (s *salvage) finish() error {
	for id, end := range s.timelineEnds {
		if err := s.put(timelineEndKey(id), encodeNumber(end)); err != nil {
			return err
		}
	}
	newest := map[string]uint64{}
	for id, t := range s.topics {
		newest[t.name] = max(newest[t.name], id)
	}
	for _, id := range slices.Sorted(maps.Keys(s.topics)) {
		t := s.topics[id]
		stored := t.accepted.settings
		if newest[t.name] != id {
			stored.Name = unnamed(id)
		}
		encoded, err := json.Marshal(stored)
		if err = cmp.Or(err, s.put(keyspace.Topics.Topic(id), encoded)); err != nil {
			return err
		}
		for _, p := range t.accepted.parts {
			s.skipTo(p, p.visible.End)
			p.accepted.intact = 0 // any value may have been lost
			p.accepted.End = max(p.accepted.End, p.visible.End)
			if err := s.put(keyspace.Partitions.Partition(id, p.index), p.accepted.encode()); err != nil {
				return err
			}
			for _, gap := range s.gaps[p] {
				s.from.Gaps = append(s.from.Gaps, store.Gap{Topic: stored.Name, Partition: p.index, From: gap.from, To: gap.to})
			}
		}
	}
	return nil
}
