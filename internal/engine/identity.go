package engine

import (
	"context"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
)

var clusterKey = append(keyspace.Meta.Key(), "cluster"...)

// ClusterID returns the name by which Kafka's clients and clusters know the database.
// It is made up and stored when it is first asked for. A backup has the same.
func (db *DB) ClusterID(ctx context.Context) (string, error) {
	var id []byte
	load := func(*store.Writer) (err error) {
		var ok bool
		id, ok, err = db.store.Get(clusterKey)
		if !ok {
			id = []byte(topiclog.NewUID().String())
		}
		return err
	}
	if db.store.ReadOnly() {
		err := load(nil)
		return string(id), err
	}
	err := db.store.Commit(ctx, store.Funcs{OnCheck: load, OnApply: func(w *store.Writer) { w.Set(clusterKey, id) }})
	return string(id), err
}
