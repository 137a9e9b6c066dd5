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
	stored, recorded, err := layout.LoadTrails(a.db.Store(), a.name, before)
	isAnew := a.catalog.ID == 0
	if err != nil && !isAnew {
		return nil, err
	}
	trails := stored.Clone()
	trails.Forget(func(name string) bool { return isAnew || a.catalog.Stores[name].ID != before.Stores[name].ID })
	for name, have := range a.catalog.Stores {
		if have.Rebuilding && have.Kind.IsOfProcessor() { // a changelog does not tell whose the keys are
			trails.AddOtherKeys(name)
		}
	}
	isChosen := func(t layout.Trail) bool { return t.Store == "" && t.Output == "" }
	present := slices.DeleteFunc(a.trace(a.catalog.Stores, nil, ""), isChosen)
	if !recorded { // the topology tells more than what was inferred from its steps
		trails.All = slices.DeleteFunc(trails.All, func(inferred layout.Trail) bool { return slices.ContainsFunc(present, inferred.SameEnds) })
	}
	trails.Add(present...)
	trails.AddTopics(storedSteps(a.nodes), a.opts.DeadLetters)
	if recorded && !isAnew && reflect.DeepEqual(trails, stored) {
		return nil, nil
	}
	return []store.Op{trails.Save(a.name, &a.catalog)}, nil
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
	_, err := a.editTrails(func(t *layout.Trails) { t.Add(trails...) })
	return err
}

// NoteOtherKeys is op.KeyWatch.OnOtherKey.
func (g *Graph) NoteOtherKeys(stores ...string) (all []string, _ error) {
	trails, err := g.app.editTrails(func(t *layout.Trails) { t.AddOtherKeys(stores...) })
	return trails.OtherKeys, err
}

// editTrails commits an addition to the trails, unless they have it, and returns them. Any executor may call it.
func (a *App) editTrails(add func(*layout.Trails)) (trails layout.Trails, _ error) {
	c := layout.Catalog{ID: a.catalog.ID}
	edit := func() (changed bool, _ error) {
		before, _, err := layout.LoadTrails(a.db.Store(), a.name, c)
		trails = before.Clone()
		add(&trails)
		return !reflect.DeepEqual(trails, before), err
	}
	if changed, err := edit(); !changed || err != nil {
		return trails, err
	}
	again := store.Funcs{OnCheck: func(*store.Writer) error { // under the commit lock, so that no other edit is lost
		_, err := edit()
		return err
	}}
	err := a.db.Store().Commit(context.Background(), again, trails.Save(a.name, &c))
	return trails, err
}
