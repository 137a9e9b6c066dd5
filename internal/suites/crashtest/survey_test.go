package crashtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/streambed/streambed"
)

// A survey is all that a database holds.
type survey struct {
	records map[string][][]record // by topic and partition
	bounds  map[string][]streambed.PartitionInfo
	offsets map[groupPartition]int64

	levels  map[string]int64
	limited map[string]bool // the levels that rise only as far as they were allowed to
	digests map[place]string
	seqs    map[place]streambed.Seq
}

type groupPartition struct {
	group, topic string
	partition    int
}

// A place is a record's, as facts name it.
type place struct {
	end   string
	level int64
}

func newSurvey() *survey {
	return &survey{
		records: map[string][][]record{}, bounds: map[string][]streambed.PartitionInfo{}, offsets: map[groupPartition]int64{},
		levels: map[string]int64{}, limited: map[string]bool{}, digests: map[place]string{}, seqs: map[place]streambed.Seq{},
	}
}

func takeSurvey(ctx context.Context, db *streambed.DB) (_ *survey, err error) {
	s := newSurvey()
	if err := cmp.Or(createTopics(ctx, db), s.read(ctx, db, topics...)); err != nil {
		return nil, err
	}
	for _, t := range []topic{expiring, trimmed, erased} {
		s.levels[oldestOf(t.Name)] = s.bounds[t.Name][0].End
		if records := s.all(t); len(records) > 0 {
			s.levels[oldestOf(t.Name)] = records[0].Offset
		}
	}
	for p := range events.Config.Partitions {
		s.limited[offsetOf(autoGroup, p)] = true
	}
	s.limited[oldestOf(trimmed.Name)] = true
	s.limited[oldestOf(erased.Name)] = true
	s.limited[oldestScratch] = true
	s.levels[oldestScratch], s.levels[nextScratch], err = scratchRange(db)
	return s, err
}

// read takes in some topics, and the offsets of all groups.
func (s *survey) read(ctx context.Context, db *streambed.DB, topics ...topic) error {
	for _, t := range topics {
		if err := s.readTopic(ctx, db, t); err != nil {
			return err
		}
	}
	groups, err := db.Groups()
	for _, g := range groups {
		for _, p := range g.Partitions {
			if p.Committed > p.End {
				return fmt.Errorf("group %s is at %d in %s/%d, which ends at %d", g.Name, p.Committed, p.Topic, p.Partition, p.End)
			}
			s.offsets[groupPartition{g.Name, p.Topic, p.Partition}] = p.Committed
			if p.Topic == events.Name {
				s.levels[offsetOf(g.Name, p.Partition)] = max(p.Committed, 0)
			}
		}
	}
	return err
}

func (s *survey) readTopic(ctx context.Context, db *streambed.DB, t topic) error {
	info, err := db.DescribeTopic(t.Name)
	s.bounds[t.Name] = info.Partitions
	s.records[t.Name] = make([][]record, len(info.Partitions))
	for p, bounds := range info.Partitions {
		end := endOf(t.Name, p)
		s.levels[end] = bounds.End
		for r, err := range t.Scan(ctx, db, streambed.Position{Partition: p}) {
			if err != nil {
				return err
			}
			s.records[t.Name][p] = append(s.records[t.Name][p], r)
			s.digests[place{end, r.Offset + 1}] = digest(r.Message)
			s.seqs[place{end, r.Offset + 1}] = r.Seq
		}
	}
	return err
}

func (s *survey) all(t topic) []record { return slices.Concat(s.records[t.Name]...) }

// consumed returns the records that come before a group's offsets.
func (s *survey) consumed(group string, t topic) []record {
	return slices.DeleteFunc(s.all(t), func(r record) bool {
		return r.Offset >= s.offsets[groupPartition{group, t.Name, r.Partition}]
	})
}

func tableOf(records []record) map[string]string {
	table := map[string]string{}
	for _, r := range records {
		table[r.Key] = r.Value
		if r.Tombstone {
			delete(table, r.Key)
		}
	}
	return table
}

// same names one difference between two maps that hold no zero values.
func same[K, V comparable](what string, got, want map[K]V) error {
	for _, key := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		if got[key] != want[key] {
			return fmt.Errorf("%s: %v has %.60q, want %.60q", what, key, fmt.Sprint(got[key]), fmt.Sprint(want[key]))
		}
	}
	return nil
}
