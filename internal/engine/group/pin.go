package group

import (
	"context"
	"hash/crc32"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// awaiting returns where a group notes that it began before a topic existed. The note
// is stored as an offset, so that it is loaded and deleted with the others. Its topic
// is 0, which is no topic's id, and its partition is a hash of the name.
func awaiting(topic string) place {
	return place{0, int(crc32.ChecksumIEEE([]byte(topic)) & math.MaxInt32)}
}

func (p place) key(group string) []byte {
	return append(keyspace.Offsets.Partition(p.topic, p.partition), group...)
}

func (g *Groups) awaits(name, topic string) bool {
	g.store.RLock()
	defer g.store.RUnlock()
	note, ok := g.offsets[name][awaiting(topic)]
	return ok && note.note == topic
}

// Await records that the group began before a topic was there. It then reads the
// topic from its beginning, even if no member is open when that is made.
func (m *Member) Await(ctx context.Context, topic string) error {
	g, name := m.roster.groups, m.roster.name
	if g.awaits(name, topic) {
		return nil
	}
	at := awaiting(topic)
	note := stored{note: topic}
	return g.store.Commit(ctx, store.Funcs{
		OnApply:   func(w *store.Writer) { w.Set(at.key(name), note.encode()) },
		OnPublish: func() { g.set(name, at, note) },
	})
}

// pin commits start in the partitions of t where the group has yet to begin.
func (m *Member) pin(ctx context.Context, t *topiclog.Topic, start log.Start) error {
	g, name := m.roster.groups, m.roster.name
	if start == (log.Start{}) {
		return nil
	}
	awaited := g.awaits(name, t.Name())
	if awaited {
		start = log.Earliest()
	}
	offsets, err := resolveEach(ctx, start, t, m.unstarted(t))
	if err != nil || len(offsets) == 0 {
		return err
	}
	ops := []store.Op{g.Move(name, offsets)}
	if awaited && !m.byHand() { // or else the note is still needed, for the other partitions
		at := awaiting(t.Name())
		ops = append(ops, store.Funcs{
			OnApply:   func(w *store.Writer) { w.Delete(at.key(name)) },
			OnPublish: func() { delete(g.offsets[name], at) },
		})
	}
	return g.store.Commit(ctx, ops...)
}

// unstarted returns the partitions of t in which m decides where the group starts.
func (m *Member) unstarted(t *topiclog.Topic) []int {
	r, g := m.roster, m.roster.groups
	g.store.RLock()
	defer g.store.RUnlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	shared := r.topics[t]
	started := func(p int) bool {
		_, committed := g.offsets[r.name][place{t.ID(), p}]
		return committed || shared != nil && p < len(shared.leases) && shared.leases[p] != nil
	}
	if m.byHand() {
		return slices.DeleteFunc(slices.Clone(m.terms.Partitions), started)
	}
	for p := range t.Partitions() {
		if started(p) {
			return nil
		}
	}
	return OrAll(nil, t)
}
