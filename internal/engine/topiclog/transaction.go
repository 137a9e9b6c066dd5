package topiclog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A transaction is a Kafka client's, which spans many commits. Its records get their offsets and
// Seqs as they come, among those of other writers, and each partition notes which offsets they
// are (share.go). Readers and the cleaner stop before them (cut.go). To commit is to forget the
// notes. To abort is to remove the records first (abort.go). So nothing is left of a transaction
// that has ended but its records, or a gap.
//
// Its fields are under the commit lock, and do not change once it is aborting.
type transaction struct {
	id       uint64
	shares   map[*partitionLog]*share
	aborting bool
	// removing is held by the call that aborts it. It is a channel so that waiting can be cancelled.
	removing chan struct{}
}

// A Hold is where an open transaction first wrote to a partition. The zero Hold holds nothing.
type Hold struct {
	// After is later than the records of all earlier commits, and earlier than those of that commit.
	After log.Seq
	// Timeline and Arrival are those of that commit.
	Timeline uint64
	Arrival  int64

	transaction uint64
	first       int64 // the offset of its first record
	aborting    bool
}

// IsZero reports whether no transaction is in the way.
func (h Hold) IsZero() bool { return h.transaction == 0 }

func earlierHold(a, b Hold) Hold {
	if a.IsZero() || !b.IsZero() && b.After.Commit < a.After.Commit {
		return b
	}
	return a
}

// oldestHold returns that of the partition's oldest open transaction.
func (e *partitionState) oldestHold() Hold {
	if len(e.holds) == 0 {
		return Hold{}
	}
	return e.holds[0]
}

// stable returns the offset before which the partition has no record of an open transaction.
func (e *partitionState) stable() int64 {
	if len(e.holds) == 0 {
		return e.End
	}
	return max(e.holds[0].first, e.Start)
}

// AdmitTransaction reports why the topic takes no records of a transaction.
func (t *Topic) AdmitTransaction() error {
	if t.indexed() {
		return errs.New(errs.Invalid, "topic %s has IndexKeys, so its records count as soon as they are written; "+
			"write to it without a transaction", t.name)
	}
	return nil
}

// InTransaction makes the records part of a transaction, whose id is not zero. The first that are
// committed open it. An id must not be used again before its transaction has ended.
func (a *Append) InTransaction(id uint64) { a.transaction = id }

func (a *Append) checkTransaction(w *store.Writer) error {
	if a.transaction == 0 {
		return nil
	}
	w.Reserve(shareBytes * len(a.batches))
	return cmp.Or(a.topic.AdmitTransaction(), a.topic.log.checkNotAborting(a.transaction))
}

func (l *Log) checkNotAborting(id uint64) error {
	if tx := l.transactions[id]; tx != nil && tx.aborting {
		return errs.New(errs.Conflict, "transaction %d is being aborted; begin another", id)
	}
	return nil
}

// transaction returns the open transaction with an id, which it opens if there is none.
func (l *Log) transaction(id uint64) *transaction {
	tx := l.transactions[id]
	if tx == nil {
		tx = &transaction{id: id, shares: map[*partitionLog]*share{}, removing: make(chan struct{}, 1)}
		l.transactions[id] = tx
	}
	return tx
}

// add notes that some offsets, which this commit gave out, are the transaction's.
func (tx *transaction) add(w *store.Writer, p *partitionLog, offsets offsetRange) {
	s := tx.shares[p]
	if s == nil {
		l := p.topic.log
		hold := Hold{After: l.seqAfter(w.Number - 1), Timeline: l.timeline.id, Arrival: w.Time, transaction: tx.id, first: offsets.from}
		s = &share{Hold: hold, partition: p, latest: offsetRange{offsets.from, offsets.from}}
		tx.shares[p] = s
		p.accepted.holds = append(slices.Clip(p.accepted.holds), hold)
	}
	s.extend(w, offsets)
	p.accepted.openOffsets += offsets.to - offsets.from
}

// CommitTransaction returns the op that lets readers have a transaction's records, in all of its
// partitions at once. It does nothing if the transaction is not open, and refuses once an abort has begun.
func (l *Log) CommitTransaction(id uint64) store.Op {
	var changed stateChanges
	return store.Funcs{
		OnCheck: func(*store.Writer) error { return l.checkNotAborting(id) },
		OnApply: func(w *store.Writer) {
			if tx := l.transactions[id]; tx != nil {
				changed = l.endTransaction(w, tx)
			}
		},
		OnPublish: func() { changed.publish() },
	}
}

// endTransaction forgets which records were a transaction's.
func (l *Log) endTransaction(w *store.Writer, tx *transaction) (changed stateChanges) {
	delete(l.transactions, tx.id)
	for _, s := range tx.liveShares() {
		p := s.partition
		s.delete(w)
		p.accepted.holds = slices.DeleteFunc(slices.Clone(p.accepted.holds), func(h Hold) bool { return h.transaction == tx.id })
		p.accepted.openOffsets -= s.offsets
		changed = append(changed, stateChange{p, p.save(w)})
	}
	return changed
}

// liveShares returns the shares in topics that have not been deleted, by topic and partition.
func (tx *transaction) liveShares() []*share {
	shares := slices.SortedFunc(maps.Values(tx.shares), func(a, b *share) int { return byPlace(a.partition, b.partition) })
	return slices.DeleteFunc(shares, func(s *share) bool { return s.partition.topic.Err() != nil })
}

func byPlace(a, b *partitionLog) int {
	return cmp.Or(byName(a.topic, b.topic), cmp.Compare(a.index, b.index))
}

// forgetTransactions ends the transactions that have written only to t and to other topics that
// were deleted. It runs under the commit lock, once t is deleted.
func (t *Topic) forgetTransactions() {
	for id, tx := range t.log.transactions {
		if len(tx.liveShares()) == 0 {
			delete(t.log.transactions, id)
		}
	}
}

// A stateChange is the state that a commit gave a partition.
type stateChange struct {
	partition *partitionLog
	state     partitionState
}

type stateChanges []stateChange

func (changes stateChanges) publish() {
	for _, c := range changes {
		p := c.partition
		p.visible = c.state
		p.noteHolds()
		p.topic.log.notify(p.topic.name)
	}
}

// noteHolds brings Log.held up to date with the visible state. It runs under the publish lock.
func (p *partitionLog) noteHolds() {
	if held := p.topic.log.held; len(p.visible.holds) > 0 {
		held[p] = struct{}{}
	} else {
		delete(held, p)
	}
}

// An OpenTransaction has written records, and has not ended.
type OpenTransaction struct {
	ID uint64
	// Aborting says that some of its records may be gone, so it can only be aborted.
	Aborting   bool
	Partitions []OpenPartition
}

// An OpenPartition is where an open transaction first wrote to a partition.
type OpenPartition struct {
	Topic     *Topic
	Partition int
	// First is the offset of that record. Commit and Arrival are as in a Run.
	First   int64
	Commit  uint64
	Arrival int64
}

// OpenTransactions returns them by id, each with its partitions in order.
func (l *Log) OpenTransactions() []OpenTransaction {
	l.store.RLock()
	defer l.store.RUnlock()
	byID := map[uint64]OpenTransaction{}
	for _, p := range slices.SortedFunc(maps.Keys(l.held), byPlace) {
		for _, h := range p.visible.holds {
			at := OpenPartition{Topic: p.topic, Partition: p.index, First: h.first, Commit: h.After.Commit + 1, Arrival: h.Arrival}
			byID[h.transaction] = OpenTransaction{h.transaction, h.aborting, append(byID[h.transaction].Partitions, at)}
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b OpenTransaction) int { return cmp.Compare(a.ID, b.ID) })
}
