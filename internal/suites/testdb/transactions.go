package testdb

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// A Transaction is a Kafka client's, as the log knows it. Zero stands for none.
type Transaction uint64

// Write commits entries to a partition of a topic that exists, and returns the first one's offset.
func (id Transaction) Write(db *streambed.DB, name string, partition int, entries ...log.Entry) (int64, error) {
	e := access.Engine(db)
	topic, err := e.Log().Topic(name)
	if err != nil {
		return 0, err
	}
	a := topic.NewAppend()
	a.InTransaction(uint64(id))
	first := a.Add(partition, &entries[0])
	for _, entry := range entries[1:] {
		a.Add(partition, &entry)
	}
	a.Seal()
	err = e.Store().Commit(context.Background(), a)
	_, offset := first.Position()
	return offset, err
}

// Commit ends the transaction, and keeps its records.
func (id Transaction) Commit(db *streambed.DB) error {
	e := access.Engine(db)
	return e.Store().Commit(context.Background(), e.Log().CommitTransaction(uint64(id)))
}

// Abort ends the transaction, and removes its records.
func (id Transaction) Abort(db *streambed.DB) error {
	return access.Engine(db).Log().AbortTransaction(context.Background(), uint64(id))
}
