package topiclog

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// This file reads and writes the log's stored forms without an open Log, for package salvage.

// A StoredTopic is a topic's id and its settings, of which Name, Config and Rehashed may be changed.
type StoredTopic struct {
	ID uint64
	settings
}

// DecodeTopic reads a key and value of keyspace.Topics.
func DecodeTopic(key, value []byte) (_ StoredTopic, ok bool) {
	id, rest, keyOK := keyspace.SplitTopic(key)
	stored, valueOK := decodeSettings(value)
	return StoredTopic{id, stored}, keyOK && len(rest) == 0 && valueOK
}

// DefaultTopic returns a topic with the default settings.
func DefaultTopic(id uint64, name string) StoredTopic {
	return StoredTopic{id, settings{Name: name, Config: log.Config{}.WithDefaults()}}
}

// Put writes the topic's settings.
func (t *StoredTopic) Put(put store.Put) error {
	encoded, err := json.Marshal(t.settings)
	if err != nil {
		return err
	}
	return put(keyspace.Topics.Topic(t.ID), encoded)
}

// A StoredState is a value of keyspace.Partitions.
type StoredState struct{ partitionState }

// DecodeState reads one.
func DecodeState(value []byte) (_ StoredState, ok bool) {
	e, ok := decodeState(value)
	return StoredState{e}, ok
}

// LatestCommit returns the largest commit number among what StartFrom keeps.
func (e StoredState) LatestCommit() uint64 {
	return max(uint64(e.misplaced), e.lost.Commit, e.newest.Commit)
}

// Open returns how many offsets belonged to open transactions, and the first of them.
func (e StoredState) Open() (offsets, from int64) { return e.openOffsets, e.openFrom }

// DecodeOpenRange reads any value of keyspace.Shares, each of which has a range of an open transaction's offsets.
func DecodeOpenRange(value []byte) (from, to int64, ok bool) {
	offsets, ok := decodeRange(&varints{rest: value})
	return offsets.from, offsets.to, ok
}

// IsTrimMark reports whether a key and value of keyspace.KeyIndex are a trim mark, not an index entry.
func IsTrimMark(key, value []byte) bool { return len(key) == 1+8+len(keyHash{}) && len(value) == 8 }

// DeletedTopicsPrefix returns the prefix of the keys that record which topics were deleted.
func DeletedTopicsPrefix() []byte { return deletedTopicKey("") }

// A RebuiltPartition is a partition whose state is worked out again from its batches.
type RebuiltPartition struct {
	partition *partitionLog // only for its keys and its name
	indexKeys bool
	state     partitionState
}

// NewPartition returns one of the topic's partitions, with no batches yet.
func (t *StoredTopic) NewPartition(index int) *RebuiltPartition {
	return &RebuiltPartition{
		partition: &partitionLog{topic: &Topic{id: t.ID, name: t.Name, format1Timeline: format1Timeline(t.ID, t.UID)}, index: index},
		indexKeys: t.Config.IndexKeys,
		state:     partitionState{maxTime: math.MinInt64}, // intact stays zero, since any value may have been lost
	}
}

// StartFrom takes from the partition's old state what its batches cannot tell. It comes before any batch.
func (p *RebuiltPartition) StartFrom(old StoredState) {
	p.state = partitionState{
		Bounds:  log.Bounds{Start: old.Start, End: old.Start},
		maxTime: old.maxTime,
		small:   old.small,
		history: old.history,
	}
}

// End returns the offset after the last batch so far.
func (p *RebuiltPartition) End() int64 { return p.state.End }

// BatchKey returns the key of the batch whose last offset is last.
func (p *RebuiltPartition) BatchKey(last int64) []byte { return p.partition.batchKey(last) }

// PutState writes the state, with an end of at least minEnd.
func (p *RebuiltPartition) PutState(put store.Put, minEnd int64) error {
	e := p.state
	e.End = max(e.End, minEnd)
	return put(keyspace.Partitions.Partition(p.partition.topic.id, p.partition.index), e.encode())
}

// NoteLossBefore says that the partition may have lost records before the one with a Seq. A
// reader that goes on from an earlier Seq is then told so.
func (p *RebuiltPartition) NoteLossBefore(next log.Seq) {
	justBefore := beforeCommit(next.Commit)
	if next.Index > 0 {
		justBefore = next
		justBefore.Index--
	}
	p.state.lost = laterSeq(p.state.lost, justBefore)
}

// A Rebuilder adds stored batches to RebuiltPartitions. Its zero value is ready.
type Rebuilder struct {
	records batch.Reader
	// timelineEnds has the last commit of each timeline among the batches.
	timelineEnds map[uint64]uint64
}

// A RebuiltBatch is what to store for a batch. It is zero if the partition has no use for it.
type RebuiltBatch struct {
	Value        []byte   // for the batch's own key
	IndexEntries [][]byte // keys with empty values
	Records      int64
	FirstOffset  int64
	FirstSeq     log.Seq
	LatestCommit uint64
}

// AddBatch checks a key and value of keyspace.Batches, and adds the batch to the end of p.
// After an error, p is as it was.
func (r *Rebuilder) AddBatch(p *RebuiltPartition, key, value []byte) (RebuiltBatch, error) {
	var e envelope
	b, err := p.partition.unwrap(key, value, &e)
	if err != nil || b.LastOffset() < p.state.End { // such a batch was trimmed
		return RebuiltBatch{}, err
	}
	// A lost deletion can leave small batches beside the one that they were merged into.
	// That one is then cut down to the records that follow them.
	var rest *batch.Builder
	if p.state.Bytes > 0 && b.BaseOffset() < p.state.End {
		rest = new(batch.Builder)
	}
	rebuilt, err := r.readNewRecords(p, b, &e, rest)
	if err != nil {
		return RebuiltBatch{}, p.partition.damaged(b.LastOffset(), err)
	}
	if rest != nil {
		fromClient := b.FromClient()
		b = rest.Finish(nil, b.Compression())
		b.SetFromClient(fromClient)
	}
	rebuilt.Value = append(e.encode(key, b), b...)
	rebuilt.FirstOffset = b.BaseOffset()
	rebuilt.LatestCommit = e.lastRun().seq.Commit

	p.state.End = b.LastOffset() + 1
	p.state.Bytes += int64(len(rebuilt.Value))
	p.state.maxTime = max(p.state.maxTime, e.maxTime)
	p.state.newest = e.lastRun().seq
	r.extendTimelines(&e)
	return rebuilt, nil
}

// readNewRecords counts and indexes those of b's records that come after p's end. Unless rest
// is nil, it also adds them to rest, and leaves only their runs in e.
func (r *Rebuilder) readNewRecords(p *RebuiltPartition, b batch.Batch, e *envelope, rest *batch.Builder) (found RebuiltBatch, _ error) {
	_ = r.records.Reset(b) // Err reports it
	runs := e.runReader()
	if rest != nil {
		e.runs = nil
	}
	record := new(log.Record)
	for r.records.Next(&record.Entry) {
		runs.complete(record)
		if record.Offset < p.state.End {
			continue
		}
		if found.Records == 0 {
			found.FirstSeq = record.Seq
		}
		found.Records++
		if rest != nil {
			rest.Add(&record.Entry)
			e.extend(record)
		}
		if p.indexKeys && record.Key != nil {
			found.IndexEntries = append(found.IndexEntries, p.partition.topic.indexKey(hashKey(record.Key), record.Offset))
		}
	}
	if found.Records == 0 {
		return found, cmp.Or(r.records.Err(), errors.New("it has no last record"))
	}
	return found, r.records.Err()
}

func (r *Rebuilder) extendTimelines(e *envelope) {
	if r.timelineEnds == nil {
		r.timelineEnds = map[uint64]uint64{}
	}
	for _, run := range e.runs {
		id := timelineOf(run.seq)
		r.timelineEnds[id] = max(r.timelineEnds[id], run.seq.Commit)
	}
}

// AfterAll returns a Seq that is later than every record in the batches so far.
func (r *Rebuilder) AfterAll() log.Seq {
	var last uint64
	for _, end := range r.timelineEnds {
		last = max(last, end)
	}
	return beforeCommit(last + 1)
}

// PutTimelines writes where the batches' timelines end, so that a reader can go on from the
// Seq of any record in them.
func (r *Rebuilder) PutTimelines(put store.Put) error {
	for id, end := range r.timelineEnds {
		if err := put(timelineEndKey(id), encodeNumber(end)); err != nil {
			return err
		}
	}
	return nil
}
