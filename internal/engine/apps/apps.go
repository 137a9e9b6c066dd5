// Package apps answers what other packages ask about a streams application, whether or not
// it is running. Its folder layout has the format in which applications are stored.
package apps

import (
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
)

// Owns reports whether a group holds the offsets of an application. That application has
// the group's name.
func Owns(db *engine.DB, group string) (bool, error) {
	_, found, err := store.Get(db.Store(), layout.CatalogKey(group))
	return found, err
}

// Lag returns how many offsets of a topic an application has not yet processed.
func Lag(db *engine.DB, app, topic string) (lag int64) {
	t, err := db.Log().Topic(topic)
	if err != nil {
		return 0 // the topic does not exist yet
	}
	for p, bounds := range db.Log().AllBounds(t)[0] {
		next, _ := db.Groups().Committed(app, t, p)
		lag += max(bounds.End-max(next, bounds.Start), 0)
	}
	return lag
}
