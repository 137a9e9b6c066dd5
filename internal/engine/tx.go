package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/streambed/streambed/internal/engine/schedule"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// MaxAtomicBytes bounds the records of one atomic batch or transaction.
const MaxAtomicBytes = 256 << 20

// maxConditions bounds a transaction's expectations and consumer offsets, each of
// which is checked under the commit lock.
const maxConditions = 100_000

// A Tx gathers the ops of one commit. streambed.Tx is defined as it, so it has no
// exported field. Methods other than Do may be called only inside Do.
type Tx struct {
	db  *DB
	ctx context.Context // that of the Update, which the Tx does not outlive

	mu          sync.Mutex
	ops         []store.Op
	appends     map[*topiclog.Topic]*topiclog.Append
	firstAppend *topiclog.Append
	scheduled   *schedule.Changes
	size        int
	conditions  int
	outcomes    []func(err error)
	reached     []*UpdateWatch // of the consumers whose CommitIn it has called
	err         error          // of the first call that failed
	ended       bool
}

var (
	errAbandoned = errors.New("streambed: the transaction's function did not return")
	errPanicked  = errs.New(errs.Invalid, "a codec or partitioner panicked inside the transaction, so nothing was written")
)

// Update calls build once, and commits what it gathered unless it or any of its
// calls failed.
func (db *DB) Update(ctx context.Context, build func(*Tx) error) (err error) {
	if err := db.Err(); err != nil {
		return err
	}
	tx := &Tx{db: db, ctx: ctx}
	outcome, built := errAbandoned, false
	defer func() {
		tx.end()
		if !built {
			db.updates.noteCutShort(tx)
		}
		for _, tell := range tx.outcomes {
			tell(outcome)
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	outcome = build(tx)
	tx.end()
	if outcome == nil {
		outcome = tx.err
	}
	built = outcome == nil
	if !built || len(tx.ops) == 0 {
		return outcome
	}
	for _, a := range tx.appends {
		a.Seal()
	}
	commit := db.store.Commit
	if tx.scheduled != nil {
		commit = db.scheduler.Commit
	}
	outcome = commit(ctx, tx.ops...)
	if outcome == nil {
		db.updates.noteCommitted()
	}
	return outcome
}

func (tx *Tx) end() {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.ended = true
}

// Do runs one of a user's calls. If that fails, so does the transaction.
func (tx *Tx) Do(call func(ctx context.Context, db *DB) error) error {
	if tx == nil || tx.db == nil {
		return errs.New(errs.Invalid, "there is no transaction; use the one that DB.Update passes to its function")
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended {
		return errs.New(errs.Closed, "the transaction has ended; use it only inside the function given to DB.Update")
	}
	// A user's codec may panic, and the user recover: the rest must not commit.
	err := errPanicked
	defer func() { tx.err = cmp.Or(tx.err, err) }()
	// The context comes second, because a consumer must learn of its part in a failure.
	err = cmp.Or(call(tx.ctx, tx.db), tx.ctx.Err())
	return err
}

// Add makes op part of the commit.
func (tx *Tx) Add(op store.Op) { tx.ops = append(tx.ops, op) }

// AddConditions is Add for an op that checks n expectations or consumer offsets.
func (tx *Tx) AddConditions(n int, op store.Op) error {
	if n > maxConditions-tx.conditions {
		return errs.New(errs.TooLarge,
			"a transaction is over the limit of %d expectations and consumer offsets; split it", maxConditions)
	}
	tx.conditions += n
	tx.Add(op)
	return nil
}

// OnOutcome has tell called before Update returns, with nil if it committed.
func (tx *Tx) OnOutcome(tell func(err error)) { tx.outcomes = append(tx.outcomes, tell) }

// Append adds a record that takes about size bytes to a topic.
func (tx *Tx) Append(t *topiclog.Topic, writer *topiclog.Declaration, partition int, r *log.Entry, size int) (topiclog.Slot, error) {
	if err := tx.grow(size); err != nil {
		return topiclog.Slot{}, err
	}
	records := tx.appendTo(t)
	if err := records.AddWriter(writer); err != nil {
		return topiclog.Slot{}, err
	}
	slot := records.Add(partition, r)
	slot.Compress()
	return slot, nil
}

func (tx *Tx) grow(size int) error {
	if tx.size+size > MaxAtomicBytes {
		return errs.New(errs.TooLarge, "a transaction is over the limit of %d bytes; split it", MaxAtomicBytes)
	}
	tx.size += size
	return nil
}

// appendTo returns the transaction's Append to a topic. All of them share one order.
func (tx *Tx) appendTo(t *topiclog.Topic) *topiclog.Append {
	records := tx.appends[t]
	if records != nil {
		return records
	}
	if tx.firstAppend == nil {
		records = t.NewAppend()
		tx.firstAppend = records
		tx.appends = map[*topiclog.Topic]*topiclog.Append{}
	} else {
		records = tx.firstAppend.Beside(t)
	}
	tx.appends[t] = records
	tx.Add(records)
	return records
}
