package erasure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// After a merge, or in a topic that several steps write, customer 42 and product 42 have one key, and nothing tells
// their data apart. So a key is erased there only if no other trail can have brought it: if each of the others comes
// from a topic that loses the key too, or has been joined with such a topic, or comes from one that never had the key.

// sharing is what a job has found out about that. Its sets have the numbers of keys.
type sharing struct {
	shared map[destination]map[int]bool
	// searched keeps the results of search, so that no topic is read again while applications are paused.
	searched map[string]map[int]bool
}

// A destination is a topic, or one side of a store.
type destination struct {
	topic, app, store string
	side              layout.Side
}

// An entry is a way by which keys get to a destination: a trail or, if letters is set, as dead letters.
type entry struct {
	app     *application
	from    arrival
	trail   layout.Trail
	letters *topiclog.Topic
}

func (e entry) destination() destination {
	switch {
	case e.letters != nil:
		return destination{topic: e.letters.Name()}
	case e.trail.Store != "":
		return destination{app: e.app.name, store: e.trail.Store, side: e.trail.Side}
	}
	return destination{topic: e.trail.Output}
}

// unshared returns those of some keys that can be erased from a destination, or nil, and whether that is all of them.
func (s *sharing) unshared(to destination, keys keySet) (_ *keySet, isWhole bool) {
	left := keys.without(s.shared[to])
	if len(left.members) == 0 {
		return nil, false
	}
	return &left, len(left.members) == len(keys.members)
}

// findShared adds to j.shared, and reports whether it has.
func (j *job) findShared(ctx context.Context, p *plan) (found bool, _ error) {
	losing := map[string]map[int]bool{} // by topic, the keys that the plan erases from it
	for _, a := range p.queue {
		if a.keys != nil {
			losing[a.topic.Name()] = addNumbers(losing[a.topic.Name()], *a.keys)
		}
	}
	for _, e := range p.entries {
		to := e.destination()
		if to == (destination{}) || to.topic == j.topic.Name() {
			continue
		}
		before := len(j.shared[to])
		var err error
		if e.letters != nil {
			err = j.findSharedLetters(ctx, p, e)
		} else {
			err = j.findRivals(ctx, p, e, losing)
		}
		if err != nil {
			return false, err
		}
		found = found || len(j.shared[to]) > before
	}
	return found, nil
}

func addNumbers(set map[int]bool, keys keySet) map[int]bool {
	if set == nil {
		set = map[int]bool{}
	}
	for _, number := range keys.members {
		set[number] = true
	}
	return set
}

// findRivals looks at the other trails that end where an entry does.
func (j *job) findRivals(ctx context.Context, p *plan, e entry, losing map[string]map[int]bool) error {
	to := e.destination()
	for _, app := range p.known {
		for _, trail := range app.trails.All {
			rival := entry{app: app, trail: trail}
			if rival.destination() != to {
				continue
			}
			keys := *e.from.keys
			for _, topic := range trail.With {
				keys = keys.without(losing[topic])
			}
			hasOwnKeys := trail.Reach == layout.OwnKey && !app.trails.MeetsOtherKeys(trail)
			if hasOwnKeys {
				keys = keys.without(losing[trail.Topic])
			}
			if hasOwnKeys && len(keys.members) > 0 {
				absent, err := j.neverIn(ctx, rival, e.trail, keys)
				if err != nil {
					return err
				}
				keys = keys.without(absent)
			}
			j.shared[to] = addNumbers(j.shared[to], keys)
		}
	}
	return nil
}

// neverIn returns those of the keys on a trail that a rival's topic is known not to have had.
func (j *job) neverIn(ctx context.Context, rival entry, trail layout.Trail, keys keySet) (map[int]bool, error) {
	t, missing := j.log.Topic(rival.trail.Topic)
	if missing != nil {
		isAwaited := func(s layout.Step) bool { return s.Source == rival.trail.Topic }
		if slices.ContainsFunc(rival.app.catalog.Steps, isAwaited) && !rival.app.hasRead(rival.trail.Topic) {
			return addNumbers(nil, keys), nil
		}
		return nil, nil //nolint:nilnil // it has been deleted, so nothing is known
	}
	codec, _ := t.Codecs()
	codec = readWith(rival.trail, &keySet{codec: codec}, keys.codec)
	sought, ok := keys.as(readWith(trail, &keys, codec), codec, trail.Windows-rival.trail.Windows)
	if !ok {
		return nil, nil //nolint:nilnil // nothing is known
	}
	return j.search(ctx, t, sought, func(*log.Record) bool { return true })
}

// hasRead reports whether any store has had a record of a topic.
func (a *application) hasRead(topic string) bool {
	for _, s := range a.catalog.Stores {
		if s.Inputs[topic] != 0 {
			return true
		}
	}
	return false
}

// findSharedLetters looks for letters that have one of the keys, and are to stay.
func (j *job) findSharedLetters(ctx context.Context, p *plan, e entry) error {
	stays := func(r *log.Record) bool {
		return !slices.ContainsFunc(p.topics, func(t topicTarget) bool { return t.topic == e.letters && t.erasure.Matches(r) })
	}
	absent, err := j.search(ctx, e.letters, *e.from.keys, stays)
	to := e.destination()
	j.shared[to] = addNumbers(j.shared[to], e.from.keys.without(absent))
	return err
}

// search returns the keys of which a topic has no record that counts. That is none if the topic has been trimmed.
func (j *job) search(ctx context.Context, t *topiclog.Topic, keys keySet, counts func(*log.Record) bool) (absent map[int]bool, _ error) {
	id := fmt.Sprint(t.ID(), " ", keys)
	if absent, ok := j.searched[id]; ok {
		return absent, nil
	}
	absent = addNumbers(nil, keys)
	err := j.visitRecords(ctx, t, keys, func(r *log.Record) bool {
		if number, ok := keys.find(r.Key); ok && r.Key != nil && counts(r) {
			delete(absent, number)
		}
		return len(absent) > 0
	})
	if errors.Is(err, errs.Trimmed) || t.Err() != nil {
		absent, err = nil, nil
	}
	if err == nil {
		j.searched[id] = absent
	}
	return absent, err
}

// visitRecords visits at least those of some keys, until visit returns false. It returns errs.Trimmed if a partition has lost its first records.
func (j *job) visitRecords(ctx context.Context, t *topiclog.Topic, keys keySet, visit func(*log.Record) bool) error {
	cut, err := t.Cut() // nothing has been made of what lies beyond
	if err != nil {
		return err
	}
	var ranges []topiclog.Range
	for partition, bounds := range cut {
		if bounds.Start > 0 {
			return errs.Trimmed
		}
		ranges = append(ranges, topiclog.Range{Topic: t, Partition: partition, To: bounds.End})
	}
	if keys.exact && t.Config().IndexKeys {
		for _, key := range keys.encodings() {
			if err := t.History(ctx, key, 0, visit); err != nil {
				return err
			}
		}
		return nil
	}
	for r, err := range topiclog.Read(ctx, ranges) {
		if err != nil || !visit(r) {
			return err
		}
	}
	return nil
}
