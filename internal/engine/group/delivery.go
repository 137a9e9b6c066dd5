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

// A program that has been handed a record of a compacted topic must also get that key's
// tombstone, even if it never committed the record. So the group stores a delivery for each
// such partition: a topiclog.Baseline whose Given says how far records have been handed out.
//
// To save a commit in each poll, a member stores a delivery with the largest possible Given
// before it hands out its first record. When it leaves, it stores how far it really came.
// A delivery is not an offset, and has no effect on where the group resumes.

func deliveryKey(name string, at partitionID) []byte {
	return append(keyspace.Deliveries.Partition(at.topic, at.partition), name...)
}

func encodeDelivery(b topiclog.Baseline) []byte {
	value := binary.BigEndian.AppendUint64(nil, uint64(b.From))
	value = binary.BigEndian.AppendUint64(value, b.Misplaced)
	return binary.BigEndian.AppendUint64(value, uint64(b.Given))
}

func (g *Groups) loadDeliveries() error {
	g.deliveries = map[string]map[partitionID]topiclog.Baseline{}
	return store.ScanPrefix(g.store, keyspace.Deliveries.Key(), func(key, value []byte) error {
		topic, partition, name, ok := keyspace.SplitPartition(key)
		if !ok || len(value) != 24 || ValidateName(string(name)) != nil {
			return errs.New(errs.Corrupt, "the record of what group %.300q was given is damaged", name)
		}
		g.setDelivery(string(name), partitionID{topic, partition}, topiclog.Baseline{
			From:      int64(binary.BigEndian.Uint64(value)),
			Misplaced: binary.BigEndian.Uint64(value[8:]),
			Given:     int64(binary.BigEndian.Uint64(value[16:])),
		})
		return nil
	})
}

func (g *Groups) removeDelivery(name string, at partitionID) {
	delete(g.deliveries[name], at)
	if len(g.deliveries[name]) == 0 {
		delete(g.deliveries, name)
	}
}

func (g *Groups) setDelivery(name string, at partitionID, b topiclog.Baseline) {
	if g.deliveries[name] == nil {
		g.deliveries[name] = map[partitionID]topiclog.Baseline{}
	}
	g.deliveries[name][at] = b
	g.noteReader(name, at.topic)
}

func (g *Groups) hasDelivery(name string, at partitionID) bool {
	g.store.RLock()
	defer g.store.RUnlock()
	_, found := g.deliveries[name][at]
	return found
}

// A leasedDelivery is a delivery to store. One whose baseline is Unread is removed instead.
type leasedDelivery struct {
	lease    *Lease
	baseline topiclog.Baseline
}

// storeDeliveries commits the deliveries of the leases for which keep returns true. It
// calls keep under the commit lock.
func (m *Member) storeDeliveries(ctx context.Context, deliveries []leasedDelivery, keep func(*Lease) bool) error {
	if len(deliveries) == 0 {
		return nil
	}
	g := m.membership.groups
	name := m.membership.name
	var kept []leasedDelivery
	return g.store.Commit(ctx, store.Funcs{
		OnApply: func(w *store.Writer) {
			kept = slices.DeleteFunc(deliveries, func(d leasedDelivery) bool {
				return d.lease.Topic.Err() != nil || !keep(d.lease)
			})
			for _, d := range kept {
				key := deliveryKey(name, d.lease.id())
				if d.baseline.Unread {
					w.Delete(key)
				} else {
					w.Set(key, encodeDelivery(d.baseline))
				}
			}
		},
		OnPublish: func() {
			for _, d := range kept {
				if d.baseline.Unread {
					g.removeDelivery(name, d.lease.id())
				} else {
					g.setDelivery(name, d.lease.id(), d.baseline)
				}
			}
		},
	})
}

func (l *Lease) id() partitionID { return partitionID{l.Topic.ID(), l.Partition} }

func (l *Lease) current() bool { return !l.Revoked() }

// delivered returns what has been handed out under the lease, and whether a stored
// delivery covers that.
func (l *Lease) delivered() (_ topiclog.Baseline, stored bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.delivered, l.mu.delivered.Given > 0
}

func (l *Lease) setDelivered(b topiclog.Baseline) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.delivered = b
}

// StoreDelivery must succeed before the member hands out the records up to each checkpoint.
// It writes only for a lease's first records, and for the first after its baseline has changed.
func (m *Member) StoreDelivery(ctx context.Context, progress []Progress) error {
	var deliveries []leasedDelivery
	for _, p := range progress {
		baseline := p.Checkpoint.Baseline
		last, stored := p.Lease.delivered()
		if !stored || last.From != baseline.From || last.Misplaced != baseline.Misplaced {
			baseline.Given = math.MaxInt64
			deliveries = append(deliveries, leasedDelivery{p.Lease, baseline})
		}
	}
	// The records are handed out even if their lease has just been revoked.
	if err := m.storeDeliveries(ctx, deliveries, func(*Lease) bool { return true }); err != nil {
		return err
	}
	for _, p := range progress {
		baseline := p.Checkpoint.Baseline
		baseline.Given = max(baseline.Given, p.Checkpoint.Next)
		p.Lease.setDelivered(baseline)
	}
	return nil
}

// ForgetDeliveries removes the deliveries of partitions that the member is to read as a new reader.
func (m *Member) ForgetDeliveries(ctx context.Context, leases []*Lease) error {
	var removals []leasedDelivery
	for _, l := range leases {
		if m.membership.groups.hasDelivery(m.membership.name, l.id()) {
			l.setDelivered(topiclog.Baseline{})
			removals = append(removals, leasedDelivery{l, topiclog.Baseline{Unread: true}})
		}
	}
	return m.storeDeliveries(ctx, removals, (*Lease).current)
}

// storeFinalDeliveries stores how far a member that is leaving came.
func (m *Member) storeFinalDeliveries() {
	g := m.membership.groups
	g.mu.Lock()
	leases := m.assignment.Leases
	g.mu.Unlock()
	var deliveries []leasedDelivery
	for _, l := range leases {
		if baseline, stored := l.delivered(); stored {
			deliveries = append(deliveries, leasedDelivery{l, baseline})
		}
	}
	// If this fails, the stored deliveries cover more than was handed out, which is safe.
	_ = m.storeDeliveries(context.Background(), deliveries, (*Lease).current)
}
