package group

import (
	"context"
	"log/slog"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
)

// A membership is a group's members and what they own.
type membership struct {
	groups     *Groups
	name       string
	clock      clock.Clock
	logger     *slog.Logger
	changeLock chan struct{} // lets one rebalance or subscription happen at a time

	// Under Groups.mu.
	members  []*Member // oldest first
	joins    int       // how many members have ever joined, which gives each its id
	changed  []*Member // those that the next rebalance must look at
	topics   map[*topiclog.Topic]*sharedTopic
	pools    map[*pool]*sharedTopic
	assignor assignor
	watchdog watchdog
}

// A sharedTopic is a topic that some member subscribes to.
type sharedTopic struct {
	*topiclog.Topic
	pool            *pool
	members         int             // how many subscribe to it
	manualOwners    map[int]*Member // by partition, for those that a member chose itself
	leases          []*Lease        // the current one of each partition, or nil
	knownPartitions int             // how many partitions the latest visible rebalance knew of
}

func newMembership(g *Groups, name string, c clock.Clock, logger *slog.Logger) *membership {
	return &membership{
		groups:     g,
		name:       name,
		clock:      c,
		logger:     logger,
		changeLock: make(chan struct{}, 1),
		topics:     map[*topiclog.Topic]*sharedTopic{},
		pools:      map[*pool]*sharedTopic{},
	}
}

// lockChanges takes the changeLock, unless ctx ends first.
func (ms *membership) lockChanges(ctx context.Context) error {
	select {
	case ms.changeLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (ms *membership) unlockChanges() { <-ms.changeLock }

// addTopic counts one more member of t.
func (ms *membership) addTopic(t *topiclog.Topic) *sharedTopic {
	shared := ms.topics[t]
	if shared == nil {
		shared = &sharedTopic{Topic: t, pool: newPool(int(t.ID())), manualOwners: map[int]*Member{}}
		ms.topics[t] = shared
		ms.pools[shared.pool] = shared
	}
	shared.members++
	return shared
}

func (ms *membership) dropTopic(t *sharedTopic) {
	t.members--
	if t.members == 0 {
		delete(ms.topics, t.Topic)
		delete(ms.pools, t.pool)
	}
}

// noteChange has the next rebalance look at m.
func (ms *membership) noteChange(m *Member) {
	m.upToDate = false
	if !m.queued {
		m.queued = true
		ms.changed = append(ms.changed, m)
	}
}

func (ms *membership) rebalance(ctx context.Context) error {
	if err := ms.lockChanges(ctx); err != nil {
		return err
	}
	defer ms.unlockChanges()
	return ms.groups.store.Commit(ctx, &rebalance{membership: ms, affected: map[*Member]bool{}})
}

// rebalanceForOthers is rebalance for a caller that will not try again. If it fails, as
// on a full disk, it has the remaining members try again, so that no partition is left unread.
func (ms *membership) rebalanceForOthers() error {
	err := ms.rebalance(context.Background())
	if err != nil {
		ms.groups.mu.Lock()
		defer ms.groups.mu.Unlock()
		for _, m := range ms.members {
			m.upToDate = false
			m.opts.Changed.Notify()
		}
	}
	return err
}

func (ms *membership) indexOf(id int) int {
	i, _ := slices.BinarySearchFunc(ms.members, id, func(m *Member, id int) int { return m.subscriber.id - id })
	return i
}

func (ms *membership) member(id int) *Member { return ms.members[ms.indexOf(id)] }
