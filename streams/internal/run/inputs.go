package run

import (
	"maps"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
)

// lostInput says why a store holds what the topics that now feed it could not have given it, or returns "".
func (a *App) lostInput(n *Node) (string, error) {
	have, sources := a.catalog.Stores[n.Store.Name], sourceTopics(n)
	if idle, err := a.isIdle(n.Store, have); idle || err != nil {
		return "", err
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

// missedInput says which of its topics a store lacks records of, or returns "".
func (a *App) missedInput(n *Node) string {
	s := n.Store
	if s.waits() {
		return ""
	}
	have, exists := a.catalog.Stores[s.Name]
	rebuilds := !exists && a.canRebuild(s)
	for _, topic := range sourceTopics(n) {
		read, unplaced := a.placeIn(topic)
		// What is handed on has been read before the offsets pass its copies.
		read = read || a.hasHandedOn(topic, !exists && !rebuilds && a.backfillsStores())
		fed := exists && !have.Detached && slices.Contains(have.Topics, topic)
		switch {
		case rebuilds && unplaced:
			return "has a changelog to be rebuilt from, but no offsets in " + topic +
				" to say which records that covers (DB.ResetGroup sets them)"
		case read && !fed && !rebuilds:
			return "has missed input, which the application has already read from " + topic
		}
	}
	return ""
}

// inputsOf returns the ids of the topics that a store has had records from. Format 1 has
// only their names, so there the application's offsets tell, which go with their topic.
func (a *App) inputsOf(s layout.Store) (map[string]uint64, error) {
	if s.Inputs != nil {
		return s.Inputs, nil
	}
	inputs := a.readSoFar(s.Topics)
	if len(inputs) > 0 || len(s.Topics) == 0 || !s.HasRows() {
		return inputs, nil
	}
	// Rows that came from none of the present topics came from deleted ones.
	found, err := a.holdsKeys(s, layout.PartRows)
	if found {
		inputs[s.Topics[0]] = 0
	}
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
			have := a.catalog.Stores[n.Store.Name]
			id, known := have.Inputs[name]
			if id == o.Topic.ID() && known {
				continue
			}
			if known { // it was replaced after Start had looked
				if err := a.checkReplaced(n.Store, have, name); err != nil {
					return false, err
				}
			}
			have.Inputs[name] = o.Topic.ID()
			noted = true
		}
	}
	return noted, nil
}

// checkReplaced reports why a store cannot go on with a new topic of an old name.
func (a *App) checkReplaced(s *StoreSpec, have layout.Store, topic string) error {
	if idle, err := a.isIdle(s, have); idle || err != nil {
		return err
	}
	return errs.New(ErrChanged, "application %s: store %s was built from a topic %s that has since been deleted; %s",
		a.name, s.Name, topic, waysPastInputs)
}
