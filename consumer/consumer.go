package consumer

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// ErrNotOwner is matched by the error of a call on a partition that is not, or is
// no longer, assigned to the consumer. After a commit it is no reason to stop: the
// partition's owner reads those records again.
var ErrNotOwner = errs.NotOwner

// A Consumer reads one or more topics. It is safe for concurrent use, but each call
// of Poll says that all records returned so far have been handled: goroutines that
// share a group's consumer should set [Options.ManualCommit]. While one call waits
// for an automatic commit or a rebalance, the others wait too, whatever their contexts.
type Consumer[K, V any] struct {
	core   *core
	topics []typed.Topic[K, V] // indexed as core.subs
	scope  *string             // the name given to Topic, if this was returned by that method
}

// core is all of a consumer that does not depend on its types.
type core struct {
	db            *engine.DB
	opts          Options
	subs          []*subscription
	adaptiveLimit bool                // the program has not set MaxPollRecords, so the group may lower it
	member        *group.Member       // nil without a group, and in a read-only database
	failedTxs     *engine.UpdateWatch // nil if member is nil
	changed       wake.Signal         // notified when a topic, the assignment or the consumer itself changes
	undo          []func()            // what Close must release

	mu struct {
		sync.Mutex
		closing bool // Close has begun, and may be calling OnRevoked
		closed  bool
		// interrupted says that the program may have stopped in the middle of its records.
		interrupted bool

		assignment   *group.Assignment  // the one that the readers were last matched to
		lost         []*partitionReader // revoked, and kept until Poll has called OnRevoked
		hooksDue     bool               // partitions have been assigned or revoked since the hooks last ran
		runningHooks bool               // a Poll is calling OnAssigned or OnRevoked now

		polls  int                // how many calls of Poll are in progress
		inHand []*partitionReader // have moved since the latest poll began

		cursor   log.Cursor[*partitionReader] // has the readers with records before the cut; see order.go
		backlog  int64                        // at most so many records are left before the cut
		reads    uint64                       // how many times a poll has set about reading
		needsCut bool                         // there may be records that the cursor does not have

		memory    typed.Memory // for the keys and values that Poll returns
		delivered bool         // the latest poll returned records

		rewindDue bool // some reader has failed; see failure.go
		program   program
		doubt     doubt

		uncommitted  bool // some records are handled, and wait for an automatic commit
		lastCommit   time.Time
		transactions int // calls of CommitIn whose outcome is open
	}
}

// New returns a consumer of topic. With a group, it has its share of the partitions
// by the time New returns.
func New[K, V any](db *streambed.DB, topic streambed.Topic[K, V], opts *Options) (*Consumer[K, V], error) {
	return Subscribe(db, []streambed.Topic[K, V]{topic}, opts)
}

// Subscribe is New for several topics. Calls that take positions or partitions then
// go through [Consumer.Topic].
func Subscribe[K, V any](db *streambed.DB, topics []streambed.Topic[K, V], opts *Options) (*Consumer[K, V], error) {
	e := access.Engine(db)
	if err := e.Err(); err != nil {
		return nil, err
	}
	checked, err := opts.checked(e.Store().ReadOnly())
	if err != nil {
		return nil, err
	}
	if len(topics) == 0 {
		return nil, errs.New(errs.Invalid, "consumer: there is nothing to subscribe to; give at least one topic")
	}
	c := &Consumer[K, V]{core: &core{db: e, opts: checked, changed: wake.New()}}
	c.core.adaptiveLimit = opts == nil || opts.MaxPollRecords == 0
	for i, topic := range topics {
		if slices.Contains(c.core.names(), topic.Name) {
			return nil, errs.New(errs.Invalid, "consumer: topic %s is given twice; give each once", topic.Name)
		}
		t, err := typed.New(topic.Name, topic.Key, topic.Value, topic.Config, nil)
		if err != nil {
			return nil, err
		}
		c.topics = append(c.topics, t)
		c.core.subs = append(c.core.subs, &subscription{index: i, name: t.Spec.Name, find: t.Spec.IfExists})
	}
	if err := c.core.open(); err != nil {
		_ = c.core.release() // it has nothing to commit, so it cannot fail in a way that matters
		return nil, err
	}
	return c, nil
}

func (c *core) names() (names []string) {
	for _, s := range c.subs {
		names = append(names, s.name)
	}
	return names
}

// open joins the group, and makes a reader for each partition that the consumer has.
func (c *core) open() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.opts.Group != "" && !c.db.Store().ReadOnly() {
		c.member, err = c.db.Groups().Join(c.opts.Group, c.db.Clock(), c.db.Logger(), group.MemberOptions{
			Name:            c.opts.Name,
			Partitions:      c.opts.Partitions,
			MaxPollInterval: c.opts.MaxPollInterval,
			Changed:         c.changed,
		})
		if err != nil {
			return err
		}
		c.failedTxs = c.db.WatchUpdates()
		c.undo = append(c.undo, c.failedTxs.Stop)
	}
	c.undo = append(c.undo, c.db.Log().Watch(c.changed, c.names()...))
	c.mu.lastCommit = c.db.Clock().Now()
	if err := c.refreshFrom(context.Background(), c.opts.Start); err != nil {
		return err
	}
	detach, err := c.db.Attach(c.close)
	if err == nil {
		c.undo = append(c.undo, detach)
	}
	return err
}

// Topic returns a view of the consumer whose positions and partitions are those of
// one of its topics. The view's Poll and Close are the whole consumer's.
//
//	err := c.Topic(record.Topic).Commit(ctx, record.Position)
func (c *Consumer[K, V]) Topic(name string) *Consumer[K, V] {
	return &Consumer[K, V]{core: c.core, topics: c.topics, scope: &name}
}

// Close calls [Options.OnRevoked], makes a last automatic commit, hands the
// partitions to the rest of the group, and ends a Poll that is waiting. That commit
// does not cover the records of the latest Poll: once they are handled, call Commit
// first. Closing again does nothing.
func (c *Consumer[K, V]) Close() error {
	if c == nil || c.core == nil {
		return errNotMade
	}
	return c.core.close()
}

var errNotMade = errs.New(errs.Invalid, "there is no consumer to close; check the error of New")

func (c *core) close() (err error) {
	c.mu.Lock()
	c.mu.closing = true
	if c.failedTxs != nil && len(c.mu.inHand) > 0 && !c.failedTxs.OnPoller() {
		c.mu.interrupted = true
	}
	revoked := toRevoke(c.mu.lost)
	for _, s := range c.subs {
		revoked = append(revoked, toRevoke(s.readers)...)
	}
	c.mu.Unlock()
	defer func() { err = c.release() }() // even if the hook panics
	c.callHook(c.opts.OnRevoked, revoked)
	return nil
}

// release leaves the group, which commits what is handled, and stops watching the database.
func (c *core) release() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mu.closed {
		return nil
	}
	c.mu.closed = true
	c.changed.Notify()
	if c.member != nil {
		err = c.member.Leave()
	}
	for _, undo := range c.undo {
		undo()
	}
	return err
}

func (c *core) errClosed() error {
	return errs.New(errs.Closed, "the consumer of %s, or its database, is closed; make a new one",
		strings.Join(c.names(), ", "))
}
