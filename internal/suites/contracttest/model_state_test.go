package contracttest

import (
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/partition"
)

// This file is what a database should be: plain slices. model_test.go compares them.

type (
	stringTopic   = streambed.Topic[string, string]
	stringMessage = streambed.Message[string, string]
	stringRecord  = streambed.Record[string, string]
)

type modelRecord struct {
	Offset     int64
	Key, Value string
	Tombstone  bool
	Millis     int64
}

func modelRecordOf(r stringRecord) modelRecord {
	return modelRecord{r.Offset, r.Key, r.Value, r.Tombstone, r.Time.UnixMilli()}
}

type modelTopic struct {
	stringTopic
	partitions []*modelPartition
	sequence   int64 // of its named producer
	writes     *int  // how many records the database has had, in all topics
	// trimmedAt has the version of each key's last record that a trim took, until the key
	// is written or erased.
	trimmedAt map[string]streambed.Version
}

type modelPartition struct {
	records []modelRecord
	start   int64
	// These have every record that it ever had, by offset.
	arrivals []time.Time
	ranks    []int           // its place among the calls that wrote to any topic
	seqs     []streambed.Seq // as first read, or zero

	// The topic's group. An offset may stand for any up to the next record.
	committed, next int64
	owner           *modelMember
	epoch           int // counts the changes of owner
	// restarted says that the owner has gone back to the oldest record, and not committed since.
	restarted bool
	// owed is the offset that the first failed transaction since the last poll would have committed.
	owed    int64
	deleted int64 // the offset after the last tombstone that it ever had
}

func (t *modelTopic) grow(total int) {
	for len(t.partitions) < total {
		t.partitions = append(t.partitions, &modelPartition{})
	}
}

func (t *modelTopic) home(key string) int { return partition.Hash([]byte(key), len(t.partitions)) }

func (t *modelTopic) append(m stringMessage, now time.Time) streambed.Position {
	index := t.home(m.Key)
	p := t.partitions[index]
	offset := p.end()
	delete(t.trimmedAt, m.Key)
	p.records = append(p.records, modelRecord{offset, m.Key, m.Value, m.Tombstone, m.Time.UnixMilli()})
	p.arrivals = append(p.arrivals, now)
	p.ranks = append(p.ranks, *t.writes)
	p.seqs = append(p.seqs, streambed.Seq{})
	*t.writes++
	if m.Tombstone {
		p.deleted = offset + 1
	}
	return streambed.Position{Partition: index, Offset: offset}
}

func (t *modelTopic) history(key string) []modelRecord {
	return t.partitions[t.home(key)].where(func(r modelRecord) bool { return r.Key == key })
}

func (t *modelTopic) version(key string) streambed.Version {
	if history := t.history(key); len(history) > 0 {
		return streambed.Version(history[len(history)-1].Offset + 1)
	}
	return 0
}

func (p *modelPartition) end() int64 { return int64(len(p.arrivals)) }

func (p *modelPartition) where(keep func(modelRecord) bool) []modelRecord {
	return slices.DeleteFunc(slices.Clone(p.records), func(r modelRecord) bool { return !keep(r) })
}

func (p *modelPartition) from(offset int64) []modelRecord {
	return p.where(func(r modelRecord) bool { return r.Offset >= offset })
}

// first returns the offset of the first record that matches, or the end.
func (p *modelPartition) first(match func(modelRecord) bool) int64 {
	if i := slices.IndexFunc(p.records, match); i >= 0 {
		return p.records[i].Offset
	}
	return p.end()
}

func (p *modelPartition) superseded(r modelRecord) bool {
	return slices.ContainsFunc(p.from(r.Offset+1), func(later modelRecord) bool { return later.Key == r.Key })
}

// cleaned returns what is left once all that config allows is removed, and the
// furthest that the start may move.
func (p *modelPartition) cleaned(config streambed.TopicConfig, now time.Time) (_ []modelRecord, start int64) {
	reached := func(offset int64, age time.Duration) bool { return age > 0 && now.Sub(p.arrivals[offset]) >= age }
	for start = p.start; start < p.end() && reached(start, config.RetainFor); {
		start++
	}
	return p.where(func(r modelRecord) bool {
		obsolete := p.superseded(r) || r.Tombstone && reached(r.Offset, config.RetainTombstonesFor)
		return r.Offset >= start && !(config.Compact && obsolete)
	}), start
}

// commitTo moves the group forwards, or also backwards after a restart.
func (p *modelPartition) commitTo(next int64) {
	if p.restarted || next > p.committed {
		p.committed = next
		p.restarted = false
	}
}

// owes reports whether the record of a failed transaction is still uncommitted.
func (p *modelPartition) owes() bool { return p.owed > p.committed || p.owed > 0 && p.restarted }

func (p *modelPartition) handTo(owner *modelMember) {
	if p.owner == owner {
		return
	}
	if p.owner != nil {
		p.owner.lost = true
	}
	p.owner = owner
	p.next = p.committed
	p.restarted = false
	p.owed = 0
	p.epoch++
}
