package run

import (
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// inputProblem says why a store does not hold just what the application has read of
// the topics that now feed it, or returns "".
func (a *App) inputProblem(n *Node) (string, error) {
	have, exists := a.catalog.Stores[n.Store.Name]
	sources := sourceTopics(n)
	rebuilds := !exists && a.canRebuild(n.Store)
	for _, topic := range sources {
		read, unplaced := a.placeIn(topic)
		fed := exists && !have.Detached && slices.Contains(strings.Fields(have.Topics), topic)
		switch {
		case rebuilds && unplaced:
			return "has a changelog to be rebuilt from, but no offsets in " + topic +
				" to say which records that covers (DB.ResetGroup sets them)", nil
		case read && !fed && !rebuilds:
			return "has missed input, which the application has already read from " + topic, nil
		}
	}
	if !exists {
		return "", nil
	}
	inputs, err := a.inputsOf(have)
	for _, topic := range slices.Sorted(maps.Keys(inputs)) {
		t, _ := a.db.Log().Topic(topic)
		switch {
		case !slices.Contains(sources, topic):
			return "was built from topic " + topic + ", which does not feed it any more", nil
		case t == nil || t.ID() != inputs[topic]:
			return "was built from a topic " + topic + " that has since been deleted", nil
		}
	}
	return "", err
}

// inputsOf returns the ids of the topics that a store has had records from. Format 1 has
// only their names, so there the application's offsets tell, which go with their topic.
func (a *App) inputsOf(s layout.Store) (map[string]uint64, error) {
	if s.Inputs != nil {
		return s.Inputs, nil
	}
	names := strings.Fields(s.Topics)
	inputs := a.readSoFar(names)
	if len(inputs) > 0 || len(names) == 0 || !s.HasRows() {
		return inputs, nil
	}
	// Rows that came from none of the present topics came from deleted ones.
	rows := append(layout.StorePrefix(a.catalog.ID, s.ID), layout.PartRows)
	err := store.ScanPrefix(a.db.Store(), rows, func(_, _ []byte) error {
		inputs[names[0]] = 0
		return store.Stop
	})
	return inputs, err
}

// readSoFar returns the ids of those of the topics that the application has read from.
func (a *App) readSoFar(topics []string) map[string]uint64 {
	ids := map[string]uint64{}
	for _, name := range topics {
		t, err := a.db.Log().Topic(name)
		if read, _ := a.placeIn(name); read && err == nil {
			ids[name] = t.ID()
		}
	}
	return ids
}

// placeIn reports whether the application has read from a topic, and whether the
// topic has records while the application has no offset in it at all.
func (a *App) placeIn(topic string) (read, unplaced bool) {
	t, err := a.db.Log().Topic(topic)
	if err != nil {
		return false, false
	}
	offsets := a.db.Groups().Offsets(a.name, t)
	read = slices.ContainsFunc(offsets, func(o group.Offset) bool { return o.Next > 0 })
	return read, len(offsets) == 0 && t.WasWritten()
}

// noteInputs adds to the catalog the topics that a round is the first to read from, and
// reports whether there were any.
func (a *App) noteInputs(offsets []group.Offset) (noted bool, _ error) {
	for _, o := range offsets {
		if o.Next == 0 || a.notes.inputs[o.Topic] {
			continue
		}
		a.notes.inputs[o.Topic] = true
		name := o.Topic.Name()
		for _, n := range a.nodes {
			if n.Store == nil || !slices.Contains(sourceTopics(n), name) {
				continue
			}
			inputs := a.catalog.Stores[n.Store.Name].Inputs
			id, known := inputs[name]
			if known && id != o.Topic.ID() { // it was replaced after Start had looked
				return false, errs.New(ErrChanged, "application %s: store %s was built from a topic %s that has since been deleted; %s",
					a.name, n.Store.Name, name, waysPastInputs)
			}
			inputs[name], noted = o.Topic.ID(), noted || !known
		}
	}
	return noted, nil
}
