package erasure

import (
	"slices"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/apps/layout"
)

const lostOtherSide = "it has lost all of the key, also what a join before it makes of its other side alone"

// reportLostSides follows the sweeps. A left or outer join of tables has a row for a key that only its other
// side still has. The places after it cannot tell that row from the erased ones, and have lost it.
func (j *job) reportLostSides(p *plan) {
	var lacking []compact.Place
	for _, app := range p.apps {
		for _, target := range app.targets {
			if j.hasRowOfOtherSide(app, target.store) {
				lacking = append(lacking, app.placesAfter(target.store)...)
				if t := app.changelog(j.log, target.store); t != nil {
					lacking = append(lacking, p.placesFedBy(t.Name())...)
				}
			}
		}
	}
	for i := 0; i < len(lacking); i++ {
		place := lacking[i]
		if slices.Contains(lacking[:i], place) || !j.report.hasErased(place) {
			continue
		}
		j.report.leftStale(place, lostOtherSide)
		lacking = append(lacking, p.placesFedBy(place.Topic)...)
	}
}

// hasRowOfOtherSide is also true of a join that has lost such a row, or may have.
func (j *job) hasRowOfOtherSide(app *application, store string) bool {
	isStale := slices.ContainsFunc(j.report.stale, func(p compact.Place) bool { return comparePlaces(p, app.place(store)) == 0 })
	return app.catalog.Stores[store].Kind == layout.KindTableJoin && (j.held[app.name].Spared[store] || isStale)
}

// placesAfter returns the topics and stores that a store's step feeds, but for those that keep what a retraction leaves.
func (a *application) placesAfter(store string) (places []compact.Place) {
	isAfter := map[int]bool{}
	for id, step := range a.catalog.Steps {
		isAfter[id] = step.Store == store || slices.ContainsFunc(step.Inputs, func(input int) bool { return isAfter[input] })
		kind := a.catalog.Stores[step.Store].Kind
		switch {
		case !isAfter[id] || kind == layout.KindTableJoin || kind == layout.KindForeignKeyJoin || kind == layout.KindIndex:
		case step.Sink != "":
			places = append(places, compact.Place{Topic: step.Sink})
		case step.Store != "":
			places = append(places, a.place(step.Store))
		}
	}
	return places
}

// placesFedBy returns where the keys go to from a topic.
func (p *plan) placesFedBy(topic string) (places []compact.Place) {
	for _, e := range p.entries {
		if to := e.destination(); e.from.topic.Name() == topic {
			places = append(places, compact.Place{Application: to.app, Store: to.store, Topic: to.topic})
		}
	}
	return places
}
