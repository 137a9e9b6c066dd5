package transaction

import (
	"context"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
)

// A Partition is one that a transaction writes to.
type Partition struct {
	Topic *topiclog.Topic
	Index int32
}

func (p Partition) entry() entry { return entry{topic: p.Topic.ID(), partition: p.Index} }

// Add begins a producer's transaction unless it is ongoing, and lets it write to some partitions.
func (c *Coordinator) Add(ctx context.Context, r Request, partitions ...Partition) error {
	var s status
	check := func(*store.Writer) (err error) {
		s, err = c.admit(r)
		if err != nil {
			return err
		}
		added := 0
		for _, p := range partitions {
			if !c.has(r.ID, p) {
				added++
			}
		}
		return c.checkRoom(r.ID, added*entryBytes)
	}
	return c.store.Commit(ctx, store.Funcs{OnCheck: check, OnApply: func(w *store.Writer) {
		t := c.begin(w, r.ID, s)
		for _, p := range partitions {
			c.addPartition(w, t, p)
		}
		// An Add that is left over from an aborted transaction may have that one's writes behind it.
		if r.Connection.follows(r.Producer, s.LastAbort) {
			r.Connection.reached(r.Producer, t.number())
		}
	}})
}

func (c *Coordinator) has(id string, p Partition) bool {
	t := c.ongoing[id]
	if t == nil {
		return false
	}
	_, added := t.partitions[p.entry()]
	return added
}

func (c *Coordinator) addPartition(w *store.Writer, t *transaction, p Partition) {
	if !c.has(t.id, p) {
		t.partitions[p.entry()] = struct{}{}
		w.Set(p.entry().key(t.number()))
		c.grow(t, entryBytes)
	}
}

// A Write makes one batch part of its producer's transaction. Its methods belong in those of the op
// that appends the batch, and its Check before the Append's. All Writes of a commit must be for one id.
type Write struct {
	coordinator *Coordinator
	request     Request
	partition   Partition
	records     *topiclog.Append
	attempt     *attempt
	status      status
}

// NewWrite returns the Write for a batch that is in records, and begins with this sequence number.
func (c *Coordinator) NewWrite(r Request, records *topiclog.Append, partition, sequence int32) *Write {
	p := Partition{records.Topic(), partition}
	return &Write{coordinator: c, request: r, partition: p, records: records, attempt: r.Connection.newAttempt(r.Producer, subject{p.entry(), sequence})}
}

// Check refuses the batch of a fenced producer, and one that is outside its transaction.
func (wr *Write) Check(w *store.Writer) (err error) {
	c, r := wr.coordinator, wr.request
	wr.status, err = c.admit(r)
	if err != nil {
		return err
	}
	if !c.has(r.ID, wr.partition) {
		if !r.Version2 {
			return ErrState
		}
		if err := c.checkRoom(r.ID, entryBytes); err != nil {
			return err
		}
	}
	// Every batch of a committed transaction has been written, so its sequence number gives a late one away.
	if !wr.attempt.sentAfter(wr.status.LastAbort) {
		return ErrSendAgain
	}
	number := w.Number
	if wr.status.State == Ongoing {
		number = wr.status.Began.Commit
	}
	wr.records.InTransaction(number)
	return nil
}

// StartsAtZero reports, after Check, whether the producer numbers this transaction's batches from zero.
func (wr *Write) StartsAtZero() bool { return wr.request.Version2 && wr.status.LastEnd == 0 }

// Apply begins the transaction and adds the partition, if need be.
func (wr *Write) Apply(w *store.Writer) {
	c := wr.coordinator
	c.addPartition(w, c.begin(w, wr.request.ID, wr.status), wr.partition)
}
