package run

import (
	"sync"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/wake"
)

// A section is the steps that one executor runs, and where it keeps their state. An application
// has one, with every step, unless a backfill is replaying history beside it.
type section struct {
	nodes nodeSet
	// storeIDs is by the stores' names.
	storeIDs   map[string]uint64
	keys       ownKeys
	cacheBytes int64
	// changed wakes the section's reader.
	changed wake.Signal
	// turn, if set, is held while the section's steps run, so that processors and effects are called one at a time.
	turn *sync.Mutex
	// replay is nil in the live section.
	replay *replay
}

// wholeSection returns the section that has all the steps.
func (a *App) wholeSection() *section {
	s := &section{nodes: setOf(a.nodes...), storeIDs: map[string]uint64{}, keys: a.keysIn(0), cacheBytes: a.opts.CacheBytes, changed: a.changed}
	for name, have := range a.catalog.Stores {
		s.storeIDs[name] = have.ID
	}
	return s
}

// liveSection returns the one that takes new input.
func (a *App) liveSection() *section {
	s := a.wholeSection()
	if r := a.replay; r != nil {
		s.nodes, s.turn = r.live, r.turn
		s.cacheBytes -= s.cacheBytes / 2
	}
	return s
}

// shows reports whether the figures of a step are the section's to publish.
func (s *section) shows(n *Node) bool { return s.nodes[n] && (s.replay == nil || !s.replay.live[n]) }

// ownKeys begins the keys of a section's offsets and times.
type ownKeys []byte

func (a *App) keysIn(storeID uint64) ownKeys { return layout.StorePrefix(a.catalog.ID, storeID) }

func (k ownKeys) part(part byte) []byte { return append(k[:len(k):len(k)], part) }

func (k ownKeys) source(part byte, s *source) []byte {
	isTable := int64(min(s.spec.Role, 1))
	return appendInts(k.part(part), int64(s.input.topic.ID()), isTable)
}

func (k ownKeys) offsets(t *topiclog.Topic, partition int) []byte {
	return appendInts(k[:len(k):len(k)], int64(t.ID()), int64(partition))
}
