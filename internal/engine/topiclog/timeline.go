package topiclog

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A timeline is the commits between one Open and the next.
//
// A restore, or a crash that loses unsynced commits, has the database give out commit numbers
// again. Nothing tells a copied directory from its original, so every Open begins a timeline
// with a random id, and its first commit stores where the one before ended. A Seq that names
// an unknown timeline, or a commit past its timeline's end, is from history that was lost.
type timeline struct {
	id       uint64
	previous []uint64 // the id of the one before, or those of format 1
	openedAt uint64   // the number of the last commit before this one's first
}

var timelineKey = append(keyspace.Meta.Key(), "timeline"...)

// timelineEndKey holds the number of a timeline's last commit.
func timelineEndKey(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(keyspace.Meta.Key(), "timeline "...), id)
}

// newTimeline is given the topics that the store has.
func newTimeline(s *store.Store, topics []*Topic) (timeline, error) {
	const idBits = 56 // the top one is set, so that an id takes 8 bytes as a uvarint
	t := timeline{id: 1<<(idBits-1) | rand.Uint64()>>(65-idBits), openedAt: s.Visible()}
	previous, stored, err := getNumber(s, timelineKey)
	if stored {
		t.previous = []uint64{previous}
		return t, nil
	}
	t.previous = []uint64{afterFormat1}
	for _, topic := range topics {
		t.previous = append(t.previous, topic.format1Timeline)
	}
	return t, err
}

// getNumber takes a damaged value for a missing one, which makes no Seq pass that should not.
func getNumber(s *store.Store, key []byte) (number uint64, ok bool, _ error) {
	value, _, err := s.Get(key)
	if len(value) != 8 {
		return 0, false, err
	}
	return binary.BigEndian.Uint64(value), true, nil
}

func encodeNumber(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

// RecordTimeline must be part of every commit. It stores the timeline with the first.
func (l *Log) RecordTimeline(w *store.Writer) {
	t := &l.timeline
	if w.Number != t.openedAt+1 {
		return
	}
	for _, id := range t.previous {
		w.Set(timelineEndKey(id), encodeNumber(t.openedAt))
	}
	w.Set(timelineKey, encodeNumber(t.id))
}

// Format 1 stored neither timelines nor an order within a commit. Each of its partitions counts
// as a timeline, so a commit's records go by topic, partition and offset. From the top down, the
// id of such a timeline has a set bit, the topic's id, a checksum of the topic's UID, which
// tells it from another database's, and the partition.
const (
	format1Bit    = 1 << 63
	checksumBits  = 14
	partitionBits = 14 // enough for MaxPartitions
	partitionMask = 1<<partitionBits - 1
	// afterFormat1 is later than all of them.
	afterFormat1 = math.MaxUint64 &^ partitionMask
)

// format1Timeline returns the timeline of a topic's first partition.
func format1Timeline(topic uint64, uid string) uint64 {
	checksum := uint64(crc32.ChecksumIEEE([]byte(uid))) % (1 << checksumBits)
	return format1Bit | (topic<<checksumBits|checksum)<<partitionBits
}

// timelineOf returns the id under which the end of a Seq's timeline is stored. The partitions
// of a topic of format 1 share one.
func timelineOf(s log.Seq) uint64 {
	if s.Timeline&format1Bit != 0 {
		return s.Timeline &^ partitionMask
	}
	return s.Timeline
}

// Timeline returns that of the commits since Open.
func (l *Log) Timeline() uint64 { return l.timeline.id }

// LatestSeq returns a Seq that is after all the records so far, and before any to come. It marks a
// place in history. A reader that is to go on from it takes StableSeq instead.
func (l *Log) LatestSeq() log.Seq { return l.seqAfter(l.store.Visible()) }

// seqAfter returns the Seq that ends a commit, which is this timeline's or the last before it.
func (l *Log) seqAfter(commit uint64) log.Seq {
	latest := log.Seq{Commit: commit, Timeline: l.timeline.id, Index: math.MaxInt64}
	switch latest.Commit {
	case 0:
		return log.Seq{}
	case l.timeline.openedAt:
		latest.Timeline = slices.Max(l.timeline.previous)
	}
	return latest
}

// CheckSeq returns an error unless s is the beginning, or a place in this database's history.
func (l *Log) CheckSeq(s log.Seq) error {
	if s.IsZero() {
		return nil
	}
	end, err := l.timelineEnd(timelineOf(s))
	if err != nil || 0 < s.Commit && s.Commit <= end {
		return err
	}
	return errs.New(errs.Conflict, "the Seq %s is not in this database's history: it is another database's, or a restore or a crash "+
		"has lost the records up to it; discard what was made of them, and read again from the zero Seq", s)
}

// timelineEnd returns the number of a timeline's last commit, or zero if it is unknown.
func (l *Log) timelineEnd(id uint64) (uint64, error) {
	switch {
	case id == l.timeline.id:
		return l.store.Visible(), nil
	case slices.Contains(l.timeline.previous, id):
		return l.timeline.openedAt, nil
	}
	end, _, err := getNumber(l.store, timelineEndKey(id))
	return end, err
}

// A commitOrder gives the records of one or more Appends their order within their commit.
type commitOrder struct {
	count uint64  // how many records have been added
	first log.Seq // of the first of them, once the commit is accepted
}

// reserveSeqs gives the records of n their Seqs, after those of the commit's earlier Appends. It
// runs under the commit lock.
func (l *Log) reserveSeqs(n *commitOrder, w *store.Writer) {
	if !n.first.IsZero() {
		return
	}
	if l.nextSeq.Commit != w.Number {
		l.nextSeq = log.Seq{Commit: w.Number, Timeline: l.timeline.id}
	}
	n.first = l.nextSeq
	l.nextSeq.Index += n.count
}

func laterSeq(a, b log.Seq) log.Seq {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}

// beforeCommit returns a Seq that is later than the records of all earlier commits, and earlier
// than the commit's own.
func beforeCommit(number uint64) log.Seq { return log.Seq{Commit: number} }
