package transaction

import (
	"maps"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
)

func offsetBytes(e entry, o pendingOffset) int { return 2*entryBytes + len(e.group) + len(o.metadata) }

// AddOffsets returns the op that has a transaction move a group when it commits. A negative offset
// deletes the group's. Commit the op while the group is reserved for Kafka's clients, and then call done.
//
// The offsets are unstable from this call on. So if the commit checks that a member owns their
// partitions, the next owner cannot read the offsets from before, however soon it asks.
func (c *Coordinator) AddOffsets(r Request, name string, offsets []group.Offset) (_ store.Op, done func()) {
	op := &addOffsets{Coordinator: c, request: r, group: name, offsets: offsets}
	op.attempt = r.Connection.newAttempt(r.Producer, subject{entry: entry{group: name}})
	for _, o := range offsets {
		c.countUnstable(op.entry(o), 1)
	}
	return op, func() {
		for _, o := range offsets {
			c.countUnstable(op.entry(o), -1)
		}
	}
}

type addOffsets struct {
	*Coordinator
	request Request
	group   string
	offsets []group.Offset
	attempt *attempt
	status  status
}

func (op *addOffsets) entry(o group.Offset) entry {
	return entry{o.Topic.ID(), int32(o.Partition), op.group}
}

func pending(o group.Offset) pendingOffset { return pendingOffset{o.Next, o.Beyond, o.Metadata} }

// Check implements store.Op.
func (op *addOffsets) Check(w *store.Writer) (err error) {
	op.status, err = op.admit(op.request)
	if err != nil {
		return err
	}
	t := op.ongoing[op.request.ID]
	if t == nil && !op.request.Version2 {
		return ErrState
	}
	// What is left over from a committed transaction does harm only by moving the group back.
	after := op.status.LastAbort
	bytes := 0
	for _, o := range op.offsets {
		bytes += offsetBytes(op.entry(o), pending(o))
		if t != nil && op.status.LastEnd != 0 && o.Next < op.latest(t, o) {
			after = t.number()
		}
	}
	if !op.attempt.sentAfter(after) {
		return ErrSendAgain
	}
	w.Reserve(bytes)
	return op.checkRoom(op.request.ID, bytes)
}

// latest returns where the group would be in o's partition if t committed now.
func (op *addOffsets) latest(t *transaction, o group.Offset) int64 {
	if earlier, ok := t.offsets[op.entry(o)]; ok {
		return earlier.next
	}
	committed, _ := op.groups.Committed(op.group, o.Topic, o.Partition)
	return committed
}

// Apply implements store.Op.
func (op *addOffsets) Apply(w *store.Writer) {
	t := op.begin(w, op.request.ID, op.status)
	for _, o := range op.offsets {
		e := op.entry(o)
		if earlier, ok := t.offsets[e]; ok {
			op.grow(t, -offsetBytes(e, earlier))
		} else {
			op.holdOffset(t, e)
		}
		t.offsets[e] = pending(o)
		op.grow(t, offsetBytes(e, pending(o)))
		w.Set(e.key(t.number()), pending(o).encode())
	}
}

// Publish implements store.Op.
func (*addOffsets) Publish() {}

// Supersede returns the op that goes with a commit of offsets outside any transaction. The later word
// counts, as in Kafka, so the transactions forget what they have had for those partitions until now.
func (c *Coordinator) Supersede(name string, offsets []group.Offset) store.Op {
	var forgotten []entry
	return store.Funcs{
		OnApply: func(w *store.Writer) {
			for _, t := range c.ongoingIn(name) {
				for _, o := range offsets {
					e := entry{o.Topic.ID(), int32(o.Partition), name}
					if earlier, ok := t.offsets[e]; ok {
						delete(t.offsets, e)
						c.grow(t, -offsetBytes(e, earlier))
						w.Delete(e.key(t.number()))
						forgotten = append(forgotten, e)
					}
				}
			}
		},
		OnPublish: func() {
			for _, e := range forgotten {
				c.releaseOffset(e)
			}
		},
	}
}

// ongoingIn returns the ongoing transactions that have offsets for a group. The caller has the commit lock.
func (c *Coordinator) ongoingIn(name string) (found []*transaction) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.mu.unstable[name]) == 0 {
		return nil
	}
	for _, t := range c.ongoing {
		if _, ok := t.groups[name]; ok {
			found = append(found, t)
		}
	}
	return found
}

// moves returns the ops that store a transaction's offsets, but for those of deleted topics.
func (c *Coordinator) moves(t *transaction) (ops []store.Op) {
	topics := c.topicsOf(maps.Keys(t.offsets))
	byGroup := map[string][]group.Offset{}
	for e, o := range t.offsets {
		switch topic := topics[e.topic]; {
		case topic == nil:
		case o.next < 0:
			ops = append(ops, c.groups.DeleteOffset(e.group, topic, int(e.partition)))
		default:
			moved := group.Offset{Topic: topic, Partition: int(e.partition), Next: o.next, Beyond: o.beyond, Metadata: o.metadata}
			byGroup[e.group] = append(byGroup[e.group], moved)
		}
	}
	for name, offsets := range byGroup {
		ops = append(ops, c.groups.Move(name, offsets))
	}
	return ops
}

// holdOffset notes that a transaction has an offset, until releaseOffset.
func (c *Coordinator) holdOffset(t *transaction, e entry) {
	c.groups.CountPending(e.group, 1)
	c.countUnstable(e, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	t.groups[e.group] = struct{}{}
}

func (c *Coordinator) releaseOffset(e entry) {
	c.groups.CountPending(e.group, -1)
	c.countUnstable(e, -1)
}

func (c *Coordinator) countUnstable(e entry, change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := c.mu.unstable[e.group]
	if counts == nil {
		counts = map[entry]int{}
		c.mu.unstable[e.group] = counts
	}
	counts[e] += change
	if counts[e] == 0 {
		delete(counts, e)
	}
	if len(counts) == 0 {
		delete(c.mu.unstable, e.group)
	}
}

// Unstable returns a function that tells which of a group's offsets an open transaction may yet
// move, as of this call. Read the offsets afterwards.
func (c *Coordinator) Unstable(name string) func(t *topiclog.Topic, partition int32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := maps.Clone(c.mu.unstable[name])
	return func(t *topiclog.Topic, partition int32) bool { return counts[entry{t.ID(), partition, name}] > 0 }
}
