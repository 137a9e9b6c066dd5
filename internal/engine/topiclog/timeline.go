package topiclog

import (
	"encoding/binary"
	"math/rand/v2"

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
	previous uint64 // the id of the one before; zero for all that format 1 wrote
	openedAt uint64 // the number of the last commit before this one's first
}

var timelineKey = append(keyspace.Meta.Key(), "timeline"...)

// timelineEndKey holds the number of a timeline's last commit.
func timelineEndKey(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(keyspace.Meta.Key(), "timeline "...), id)
}

func newTimeline(s *store.Store) (timeline, error) {
	const idBits = 56 // the top one is set, so that an id takes 8 bytes as a uvarint
	previous, _, err := getNumber(s, timelineKey)
	return timeline{id: 1<<(idBits-1) | rand.Uint64()>>(65-idBits), previous: previous, openedAt: s.Visible()}, err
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
	if t := &l.timeline; w.Number == t.openedAt+1 {
		w.Set(timelineEndKey(t.previous), encodeNumber(t.openedAt))
		w.Set(timelineKey, encodeNumber(t.id))
	}
}

const (
	format1Bit    = 1 << 63
	partitionBits = 14 // enough for MaxPartitions
)

// format1Seq places a record of format 1, which stored no order within a commit. Each of its
// partitions counts as a timeline, so a commit's records go by topic, partition and offset.
func format1Seq(commit, topic uint64, partition int, offset int64) log.Seq {
	return log.Seq{Commit: commit, Timeline: format1Bit | topic<<partitionBits | uint64(partition), Index: uint64(offset)}
}

// timelineOf returns the id under which the end of a Seq's timeline is stored.
func timelineOf(s log.Seq) uint64 {
	if s.Timeline&format1Bit != 0 {
		return 0
	}
	return s.Timeline
}

// CheckSeq returns an error unless s is the beginning, or a place in this database's history.
func (l *Log) CheckSeq(s log.Seq) error {
	if s.IsZero() {
		return nil
	}
	end, err := l.timelineEnd(timelineOf(s))
	if err != nil || s.Timeline != 0 && s.Commit <= end {
		return err
	}
	return errs.New(errs.Conflict, "the Seq %s is not in this database's history: it is another database's, or a restore or a crash "+
		"has lost the records up to it; discard what was made of them, and read again from the zero Seq", s)
}

// timelineEnd returns the number of a timeline's last commit, or zero if it is unknown.
func (l *Log) timelineEnd(id uint64) (uint64, error) {
	switch id {
	case l.timeline.id:
		return l.store.Visible(), nil
	case l.timeline.previous:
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

// afterCommit returns a Seq that is later than every record up to a commit, and earlier
// than all others.
func afterCommit(number uint64) log.Seq { return log.Seq{Commit: number + 1} }
