package group

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// A group needs the tombstones of all that it was given, committed or not. So before a
// member delivers its first record of a compacted partition, it stores a receipt: its
// baseline, with a Given that covers whatever may follow. When it leaves it stores how far
// it really came. A receipt is no offset, and has no say in where the group resumes.

func receiptKey(name string, at place) []byte {
	return append(keyspace.Receipts.Partition(at.topic, at.partition), name...)
}

func encodeReceipt(b topiclog.Baseline) []byte {
	value := binary.BigEndian.AppendUint64(nil, uint64(b.From))
	value = binary.BigEndian.AppendUint64(value, b.Strays)
	return binary.BigEndian.AppendUint64(value, uint64(b.Given))
}

func (g *Groups) loadReceipts() error {
	g.receipts = map[string]map[place]topiclog.Baseline{}
	return store.ScanPrefix(g.store, keyspace.Receipts.Key(), func(key, value []byte) error {
		topic, partition, name, ok := keyspace.SplitPartition(key)
		if !ok || len(value) != 24 || ValidateName(string(name)) != nil {
			return errs.New(errs.Corrupt, "the record of what group %.300q was given is damaged", name)
		}
		number := binary.BigEndian.Uint64
		b := topiclog.Baseline{From: int64(number(value)), Strays: number(value[8:]), Given: int64(number(value[16:]))}
		g.setReceipt(string(name), place{topic, partition}, b)
		return nil
	})
}

// setReceipt removes the receipt if b is Unread.
func (g *Groups) setReceipt(name string, at place, b topiclog.Baseline) {
	if b.Unread {
		delete(g.receipts[name], at)
		if len(g.receipts[name]) == 0 {
			delete(g.receipts, name)
		}
		return
	}
	if g.receipts[name] == nil {
		g.receipts[name] = map[place]topiclog.Baseline{}
	}
	g.receipts[name][at] = b
	g.noteReader(name, at.topic)
}

func (g *Groups) hasReceipt(name string, at place) bool {
	g.store.RLock()
	defer g.store.RUnlock()
	_, found := g.receipts[name][at]
	return found
}

// storeReceipts returns the op that stores the receipts of the leases that keep allows.
func (m *Member) storeReceipts(receipts []Progress, keep func(*Lease) bool) store.Op {
	g, name := m.roster.groups, m.roster.name
	var kept []Progress
	return store.Funcs{
		OnApply: func(w *store.Writer) {
			kept = slices.DeleteFunc(slices.Clone(receipts), func(p Progress) bool { return p.Lease.Topic.Err() != nil || !keep(p.Lease) })
			for _, p := range kept {
				if key := receiptKey(name, p.Lease.place()); p.Mark.Baseline.Unread {
					w.Delete(key)
				} else {
					w.Set(key, encodeReceipt(p.Mark.Baseline))
				}
			}
		},
		OnPublish: func() {
			for _, p := range kept {
				g.setReceipt(name, p.Lease.place(), p.Mark.Baseline)
			}
		},
	}
}

func (l *Lease) place() place { return place{l.Topic.ID(), l.Partition} }

func (l *Lease) current() bool { return !l.Revoked() }

// receipt returns what the lease's owner has been given, if a receipt covers that.
func (l *Lease) receipt() (_ topiclog.Baseline, stored bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.given, l.mu.given.Given > 0
}

func (l *Lease) setGiven(b topiclog.Baseline) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.given = b
}

// Give must succeed before the member delivers the records up to each mark. It writes
// only for a lease's first records, and for the first after its baseline has changed.
func (m *Member) Give(ctx context.Context, delivery []Progress) error {
	var receipts []Progress
	for _, p := range delivery {
		b := p.Mark.Baseline
		if last, stored := p.Lease.receipt(); !stored || last.From != b.From || last.Strays != b.Strays {
			p.Mark.Baseline.Given = math.MaxInt64
			receipts = append(receipts, p)
		}
	}
	if len(receipts) > 0 {
		// The records are delivered even if their lease has just been revoked.
		if err := m.roster.groups.store.Commit(ctx, m.storeReceipts(receipts, func(*Lease) bool { return true })); err != nil {
			return err
		}
	}
	for _, p := range delivery {
		b := p.Mark.Baseline
		b.Given = max(b.Given, p.Mark.Next)
		p.Lease.setGiven(b)
	}
	return nil
}

// BeginAfresh removes the receipts of partitions that the member is to read as a new reader.
func (m *Member) BeginAfresh(ctx context.Context, leases []*Lease) error {
	var receipts []Progress
	for _, l := range leases {
		if m.roster.groups.hasReceipt(m.roster.name, l.place()) {
			l.setGiven(topiclog.Baseline{})
			receipts = append(receipts, Progress{l, Mark{Baseline: topiclog.Baseline{Unread: true}}})
		}
	}
	if len(receipts) == 0 {
		return nil
	}
	return m.roster.groups.store.Commit(ctx, m.storeReceipts(receipts, (*Lease).current))
}

// closeReceipts stores how far a member that is leaving came.
func (m *Member) closeReceipts() {
	g := m.roster.groups
	g.mu.Lock()
	leases := m.assignment.Leases
	g.mu.Unlock()
	var receipts []Progress
	for _, l := range leases {
		if given, stored := l.receipt(); stored {
			receipts = append(receipts, Progress{l, Mark{Baseline: given}})
		}
	}
	if len(receipts) > 0 {
		// If this fails, the receipts that stay cover more, as they do after a crash.
		_ = g.store.Commit(context.Background(), m.storeReceipts(receipts, (*Lease).current))
	}
}
