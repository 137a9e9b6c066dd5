package run

import (
	"context"
	"reflect"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
)

// An application records where it puts what it reads, so that a key can be erased
// while it is stopped. Each fact is committed before the data that it is about.

// retrace returns the ops that add the topology's trails to those that are stored. They belong at the
// end of the commit that saves a.catalog, which is still to come.
func (a *App) retrace() ([]store.Op, error) {
	before, err := layout.LoadCatalog(a.db.Store(), a.name)
	if err != nil {
		return nil, err
	}
	stored, recorded, err := layout.LoadTrails(a.db.Store(), before)
	isAnew := before.ID != a.catalog.ID
	if err != nil && !isAnew {
		return nil, err
	}
	trails := layout.Trails{All: slices.Clone(stored.All), OtherKeys: slices.Clone(stored.OtherKeys), DeadLetters: slices.Clone(stored.DeadLetters)}
	for name, was := range before.Stores {
		if isAnew || a.catalog.Stores[name].ID != was.ID {
			trails.Forget(name)
		}
	}
	isChosen := func(t layout.Trail) bool { return t.Store == "" && t.Output == "" }
	present := slices.DeleteFunc(a.trace(a.catalog.Stores, nil, ""), isChosen)
	if !recorded { // the topology tells more than what was inferred from its steps
		trails.All = slices.DeleteFunc(trails.All, func(inferred layout.Trail) bool { return slices.ContainsFunc(present, inferred.SameEnds) })
	}
	trails.Add(present...)
	if name := a.opts.DeadLetters; name != "" && !slices.Contains(trails.DeadLetters, name) {
		trails.DeadLetters = append(trails.DeadLetters, name)
	}
	if recorded && !isAnew && reflect.DeepEqual(trails, stored) {
		return nil, nil
	}
	return []store.Op{trails.Save(&a.catalog)}, nil
}

// trace returns the topology's trails, as if the sink chooser, unless that is nil, wrote the given topic.
func (a *App) trace(stores map[string]layout.Store, chooser *Node, topic string) []layout.Trail {
	steps := storedSteps(a.nodes)
	if chooser != nil {
		steps[chooser.ID].Sink = topic
	}
	return layout.Trace(steps, stores, func(step int) string { return a.nodes[step].Source.Keys.Name })
}

// noteChosen records that a step which chooses its topics is about to write one.
func (g *Graph) noteChosen(step int, topic string) error {
	a := g.app
	stores := map[string]layout.Store{} // the catalog may be another executor's
	for _, n := range a.nodes {
		if n.Store != nil {
			stores[n.Store.Name] = layout.Store{Schema: n.Store.Schema}
		}
	}
	trails := slices.DeleteFunc(a.trace(stores, a.nodes[step], topic), func(t layout.Trail) bool { return t.Output != topic })
	return a.editTrails(func(t *layout.Trails) { t.Add(trails...) })
}

// NoteOtherKeys is op.KeyWatch.OnOtherKey.
func (g *Graph) NoteOtherKeys(store string) error {
	return g.app.editTrails(func(t *layout.Trails) {
		if !slices.Contains(t.OtherKeys, store) {
			t.OtherKeys = append(t.OtherKeys, store)
		}
	})
}

// editTrails commits an addition to the trails, unless they have it. Any executor may call it.
func (a *App) editTrails(add func(*layout.Trails)) error {
	c := layout.Catalog{ID: a.catalog.ID}
	var trails layout.Trails
	edit := func() (changed bool, err error) {
		trails, _, err = layout.LoadTrails(a.db.Store(), c)
		before := len(trails.All) + len(trails.OtherKeys)
		add(&trails)
		return len(trails.All)+len(trails.OtherKeys) > before, err
	}
	if changed, err := edit(); !changed || err != nil {
		return err
	}
	again := store.Funcs{OnCheck: func(*store.Writer) error { // under the commit lock, so that no other edit is lost
		_, err := edit()
		return err
	}}
	return a.db.Store().Commit(context.Background(), again, trails.Save(&c))
}
