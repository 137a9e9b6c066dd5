package group

import (
	"context"
	"hash/crc32"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// awaiting returns where a group notes that it began before a topic existed. The note
// is stored as an offset, so that it is loaded and deleted with the others. Its topic
// is 0, which is no topic's id, and its partition is a hash of the name.
func awaiting(topic string) partitionID {
	return partitionID{0, int(crc32.ChecksumIEEE([]byte(topic)) & math.MaxInt32)}
}

func (g *Groups) awaits(name, topic string) bool {
	g.store.RLock()
	defer g.store.RUnlock()
	note, ok := g.offsets[name][awaiting(topic)]
	return ok && note.metadata == topic
}

// Await records that the group began before a topic was there. It then reads the
// topic from its beginning, even if no member is open when that is made.
func (m *Member) Await(ctx context.Context, topic string) error {
	g := m.membership.groups
	name := m.membership.name
	if g.awaits(name, topic) {
		return nil
	}
	at := awaiting(topic)
	note := storedOffset{metadata: topic}
	return g.store.Commit(ctx, store.Funcs{
		OnApply:   func(w *store.Writer) { w.Set(at.offsetKey(name), note.encode()) },
		OnPublish: func() { g.setOffset(name, at, note) },
	})
}

// commitStart commits start in the partitions of t where the group has yet to begin.
func (m *Member) commitStart(ctx context.Context, t *topiclog.Topic, start log.Start) error {
	g := m.membership.groups
	name := m.membership.name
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
	if awaited && !m.manual() { // a manual member leaves the note for the other partitions
		at := awaiting(t.Name())
		ops = append(ops, store.Funcs{
			OnApply:   func(w *store.Writer) { w.Delete(at.offsetKey(name)) },
			OnPublish: func() { delete(g.offsets[name], at) },
		})
	}
	return g.store.Commit(ctx, ops...)
}

// unstarted returns the partitions of t in which m decides where the group starts.
func (m *Member) unstarted(t *topiclog.Topic) []int {
	ms := m.membership
	g := ms.groups
	g.store.RLock()
	defer g.store.RUnlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	shared := ms.topics[t]
	started := func(p int) bool {
		_, committed := g.offsets[ms.name][partitionID{t.ID(), p}]
		return committed || shared != nil && p < len(shared.leases) && shared.leases[p] != nil
	}
	if m.manual() {
		return slices.DeleteFunc(slices.Clone(m.opts.Partitions), started)
	}
	for p := range t.Partitions() {
		if started(p) {
			return nil
		}
	}
	return OrAll(nil, t)
}
