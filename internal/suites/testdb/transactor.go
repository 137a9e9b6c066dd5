package testdb

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A Transactor does what a transactional Kafka producer does, with no listener.
type Transactor struct {
	transaction.Request
	db *engine.DB
}

// NewTransactor takes a transactional id, whose transactions time out after an hour.
func NewTransactor(ctx context.Context, db *streambed.DB, id string) (*Transactor, error) {
	producer, err := (*engine.DB)(db).Transactions().Init(ctx, id, time.Hour, transaction.NoProducer)
	return ResumeTransactor(db, id, producer), err
}

// ResumeTransactor goes on as a producer from before.
func ResumeTransactor(db *streambed.DB, id string, producer transaction.Producer) *Transactor {
	e := (*engine.DB)(db)
	return &Transactor{transaction.Request{ID: id, Producer: producer, Version2: true, Connection: e.Transactions().NewConnection(true)}, e}
}

// Write adds a record to the transaction, in the first partition of a topic that exists.
func (p *Transactor) Write(ctx context.Context, topic, value string) error {
	t, err := p.db.Log().Topic(topic)
	if err != nil {
		return err
	}
	records := t.NewAppend()
	records.Add(0, &log.Entry{Time: p.db.Clock().Now().UnixMilli(), Value: []byte(value)})
	records.Seal()
	write := p.db.Transactions().NewWrite(p.Request, records, 0, 0)
	return p.db.Store().Commit(ctx, store.Funcs{OnCheck: write.Check, OnApply: write.Apply}, records)
}

// Move has the transaction move a group in the first partition of a topic.
func (p *Transactor) Move(ctx context.Context, name, topic string, next int64) error {
	t, err := p.db.Log().Topic(topic)
	if err != nil {
		return err
	}
	op, done := p.db.Transactions().AddOffsets(p.Request, name, []group.Offset{{Topic: t, Next: next}})
	defer done()
	return p.db.Store().Commit(ctx, op)
}

// End commits or aborts the transaction.
func (p *Transactor) End(ctx context.Context, commit bool) error {
	next, err := p.db.Transactions().End(ctx, p.Request, commit)
	if err == nil {
		p.Producer = next
	}
	return err
}
