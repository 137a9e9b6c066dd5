package engine

import (
	"context"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
)

var clusterKey = append(keyspace.Meta.Key(), "cluster"...)

// An identity is the name by which Kafka's clients and clusters know the database. It is stored
// with the first commit, so that every backup has it. Otherwise a restored database would be a
// stranger to a cluster that it had pushed to, and would push all its records again.
type identity struct {
	id       string
	isStored bool // under the commit lock
}

func loadIdentity(s *store.Store) (identity, error) {
	id, found, err := s.Get(clusterKey)
	if !found && !s.ReadOnly() {
		return identity{id: topiclog.NewUID().String()}, err
	}
	return identity{id: string(id), isStored: true}, err
}

// record must be part of every commit.
func (i *identity) record(w *store.Writer) {
	if !i.isStored {
		w.Set(clusterKey, []byte(i.id))
		i.isStored = true
	}
}

// ClusterID returns the database's identity, once that is stored. A backup has the same.
func (db *DB) ClusterID(ctx context.Context) (string, error) {
	if db.store.ReadOnly() {
		return db.identity.id, nil
	}
	return db.identity.id, db.store.Commit(ctx)
}
