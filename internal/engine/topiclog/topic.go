package topiclog

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A Topic is one incarnation of a name: once it is deleted it stays so, even if
// another topic takes the name. It is safe for concurrent use.
type Topic struct {
	ref  Ref // must come first
	log  *Log
	id   uint64
	name string
	// format1Timeline is that of the records that format 1 wrote to its first partition.
	format1Timeline uint64

	accepted *description // under the commit lock
	visible  atomic.Pointer[description]
	// deleted is set before the data goes, so that no reader takes the topic
	// for empty.
	deleted    atomic.Pointer[deletedTopic]
	roundRobin atomic.Uint32
	misplaced  atomic.Uint64 // Deletions.Misplaced
	garbage    garbage

	typeChecks typeChecks
	bookmarks  bookmarks
}

// A description is a topic's settings and partitions. It is replaced, never changed.
type description struct {
	settings
	partitions []*partitionLog
}

func (t *Topic) describe(s settings) *description {
	next := &description{settings: s}
	if t.accepted != nil {
		next.partitions = slices.Clone(t.accepted.partitions)
	}
	for i := len(next.partitions); i < s.Config.Partitions; i++ {
		empty := partitionState{maxTime: math.MinInt64, intact: math.MaxInt64}
		next.partitions = append(next.partitions, &partitionLog{topic: t, index: i, accepted: empty, visible: empty, editing: make(chan struct{}, 1)})
	}
	return next
}

// ID returns a number that no other topic of this database ever has.
func (t *Topic) ID() uint64 { return t.id }

// Name returns the topic's name.
func (t *Topic) Name() string { return t.name }

// Config returns the topic's settings, with the defaults filled in.
func (t *Topic) Config() log.Config { return t.visible.Load().Config }

func (t *Topic) indexed() bool { return t.visible.Load().Config.IndexKeys }

// Partitions returns how many partitions the topic has.
func (t *Topic) Partitions() int { return len(t.visible.Load().partitions) }

// NextPartition returns the partitions in turn, for records without a key.
func (t *Topic) NextPartition() int { return int((t.roundRobin.Add(1) - 1) % uint32(t.Partitions())) }

// Codecs returns the names of the codecs of the topic's first typed writer.
func (t *Topic) Codecs() (key, value string) {
	s := t.visible.Load()
	return s.KeyCodec, s.ValueCodec
}

// Err returns an error once the topic has been deleted.
func (t *Topic) Err() error {
	if t.deleted.Load() != nil {
		return errs.New(errs.NotFound, "topic %s was deleted while it was in use; to use a new topic of that name, begin again", t.name)
	}
	return nil
}

// Bounds returns a partition's bounds as of the newest durable commit. They include the records of
// open transactions, so a reader takes its end from Cut or StableBounds.
func (t *Topic) Bounds(partition int) (log.Bounds, error) {
	p, err := t.partition(partition)
	if err != nil {
		return log.Bounds{}, err
	}
	return p.published().Bounds, nil
}

// SmallBatches returns how many small batches were ever appended to a partition
// right after another. Its growth tells when a Rewrite would find much to merge.
func (t *Topic) SmallBatches(partition int) (int64, error) {
	p, err := t.partition(partition)
	if err != nil {
		return 0, err
	}
	return p.published().small, nil
}

// Copied returns the offset before which a partition's records came from a mirror's
// source. Their commits say nothing of their order across partitions.
func (t *Topic) Copied(partition int) int64 {
	return t.visible.Load().partitions[partition].published().copied
}

func (t *Topic) partition(index int) (*partitionLog, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	partitions := t.visible.Load().partitions
	if index < 0 || index >= len(partitions) {
		return nil, errs.New(errs.Invalid, "topic %s has no partition %d; use 0 to %d", t.name, index, len(partitions)-1)
	}
	return partitions[index], nil
}

// A partitionLog is one partition.
type partitionLog struct {
	topic *Topic
	index int

	accepted partitionState // under the commit lock
	visible  partitionState // under the publish lock
	// endsLarge says that the batch appended last was not small. It is under the
	// commit lock.
	endsLarge bool
	// editing is held from an edit's first read until it is visible. It is a
	// channel so that waiting can be cancelled.
	editing chan struct{}

	// Pebble shows a removal before it is durable. So these copies of accepted's fields are set
	// before a removal reaches Pebble, and a reader that finds data missing can tell why
	// without a lock.
	start      atomic.Int64            // accepted.Start
	trimmed    atomic.Int64            // accepted.Start, less accepted.vacant
	expiring   atomic.Int64            // accepted.expired
	intact     atomic.Int64            // accepted.intact
	forgotten  atomic.Int64            // accepted.forgotten
	remembered atomic.Int64            // accepted.remembered
	lost       atomic.Pointer[log.Seq] // accepted.lost
	// edits grows before and after each commit that removes or rewrites batches. A reader that
	// sees it change drops what it has read ahead.
	edits atomic.Uint64

	// These two are set only once their commits are durable.
	expired atomic.Int64 // visible.expired
	applied atomic.Int64 // what the cleaner gave to SetApplied

	heldEnds [4]atomic.Pointer[heldEnd] // the latest answers of endBefore
}

// An offsetRange is the offsets from one up to, but not including, another.
type offsetRange struct{ from, to int64 }

func (s offsetRange) has(offset int64) bool { return s.from <= offset && offset < s.to }

// published returns the visible state, for a caller that does not hold the publish lock.
func (p *partitionLog) published() partitionState {
	p.topic.log.store.RLock()
	defer p.topic.log.store.RUnlock()
	return p.visible
}

// newRecord returns a record of the partition, to decode into.
func (p *partitionLog) newRecord() *log.Record {
	return &log.Record{Topic: p.topic.name, Partition: p.index}
}

func (p *partitionLog) String() string { return fmt.Sprintf("%s/%d", p.topic.name, p.index) }

// batchKey returns the key of the batch whose last offset is last.
func (p *partitionLog) batchKey(last int64) []byte {
	return binary.BigEndian.AppendUint64(keyspace.Batches.Partition(p.topic.id, p.index), uint64(last))
}

// scan visits the stored batches whose last offsets are from from up to end.
func (p *partitionLog) scan(from, end int64, visit func(key, value []byte) error) error {
	if from >= end {
		return nil
	}
	return store.Scan(p.topic.log.store, p.batchKey(from), p.batchKey(end), visit)
}

// checkPresent returns an error if what was read at offset may have been removed. Call
// it after the read.
func (p *partitionLog) checkPresent(offset int64) error {
	if err := p.topic.Err(); err != nil {
		return err
	}
	if offset < p.trimmed.Load() {
		return errs.New(errs.Trimmed, "%s: offset %d was removed by retention or trimming; the oldest is %d",
			p, offset, p.start.Load())
	}
	return nil
}
