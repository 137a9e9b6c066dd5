package erasure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
)

// enter follows the trails that an application has from a topic.
func (p *plan) enter(app *application, from arrival) {
	reads := slices.Contains(app.trails.Inputs, from.topic.Name())
	isReset := app.catalog.ID == 0
	changesKeys := isReset // for all that is known
	firstTarget, firstRetractable := len(app.targets), len(app.retractable)
	leavesRows := false
	for _, trail := range app.trails.All {
		if trail.Topic != from.topic.Name() {
			continue
		}
		reads = true
		e := entry{app: app, trail: trail, from: from}
		keys, reason := p.keysOn(e)
		changesKeys = changesKeys || trail.Reach != layout.OwnKey || reason != ""
		if trail.Store != "" {
			reason = p.enterStore(e, keys, reason)
			leavesRows = leavesRows || reason != "" && trail.Reach == layout.OwnKey && app.catalog.Stores[trail.Store].HasRows()
		} else {
			p.enterOutput(e, keys, reason)
		}
	}
	if leavesRows { // which are not retracted
		for _, name := range app.retractable[firstRetractable:] {
			p.miss(app.place(name), maybeUnderOtherKeys)
		}
	}
	if !reads {
		return
	}
	if from.keys != nil && !isReset && !slices.Contains(p.apps, app) {
		p.apps = append(p.apps, app)
	}
	for _, letters := range app.deadLetters(p.log) {
		if from.keys != nil {
			p.enterLetters(app, letters, from, app.targets[firstTarget:])
		}
		if (changesKeys || from.keys == nil) && letters.WasWritten() {
			p.missTopic(letters, maybeUnderOtherKeys)
		}
	}
}

// keysOn returns the keys to erase at the end of a trail, or nil, and why something else may be left there.
func (p *plan) keysOn(e entry) (_ *keySet, reason string) {
	switch {
	case e.from.keys == nil || e.trail.Reach == layout.OtherKey:
		return nil, underOtherKeys
	case e.app.trails.MeetsOtherKeys(e.trail):
		if !p.job.EvenIfShared {
			return nil, unwatchedKeys
		}
		reason = unwatchedKeys
	case e.app.passesOtherKeys(e.trail):
		reason = maybeUnderOtherKeys
	}
	if e.trail.Reach != layout.OwnKey {
		return e.from.keys, reason
	}
	p.entries = append(p.entries, e)
	keys, isWhole := p.job.unshared(e.destination(), *e.from.keys)
	if !isWhole {
		reason = sharedKey
	}
	return keys, reason
}

// passesOtherKeys reports whether a processor on a trail has a store that goes by other keys, from which
// it may have forwarded something of the records under any key.
func (a *application) passesOtherKeys(trail layout.Trail) bool {
	steps := a.catalog.Steps
	hasOtherKeys := func(id int) bool {
		return id >= 0 && id < len(steps) && slices.Contains(a.trails.OtherKeys, steps[id].Store)
	}
	return slices.ContainsFunc(steps, func(s layout.Step) bool {
		return slices.Contains(trail.Through, s.Store) && slices.ContainsFunc(s.Uses, hasOtherKeys)
	})
}

// joinsOthersIn reports whether a store is a cogroup of several topics.
func (a *application) joinsOthersIn(store string) bool {
	s := a.catalog.Stores[store]
	isCogroup := func(step layout.Step) bool { return step.Store == store && len(step.Inputs) > 1 }
	return s.Kind == layout.KindAggregate && len(s.Topics) > 1 && slices.ContainsFunc(a.catalog.Steps, isCogroup)
}

// enterStore is given the results of keysOn. It returns why something is left in the store, if it is.
func (p *plan) enterStore(e entry, keys *keySet, reason string) string {
	app, trail := e.app, e.trail
	s, exists := app.catalog.Stores[trail.Store]
	if !exists {
		return ""
	}
	app.fed = append(app.fed, trail.Store)
	changelog := app.changelog(p.log, trail.Store)
	changelogReason := ""
	switch {
	case keys == nil:
	case trail.Reach == layout.Retractable:
		app.retractable = append(app.retractable, trail.Store)
		changelogReason = underOtherKeys
	default:
		codec, windows := s.Codecs[layout.Keys], s.KeyWindows
		if trail.Side == layout.ForeignSide {
			codec, windows = s.Codecs[layout.ForeignKeys], s.ForeignKeyWindows
		}
		if k, ok := keys.as(readWith(trail, keys, codec), codec, trail.Windows-windows); ok {
			app.targets = append(app.targets, storeTarget{trail.Store, trail.Side, k})
			p.enterChangelog(changelog, s, trail.Side, k)
		} else {
			reason = inOtherCodec
		}
	}
	if reason != "" {
		p.miss(app.place(trail.Store), reason)
	}
	changelogReason = cmp.Or(reason, changelogReason)
	if changelog != nil && changelogReason != "" {
		p.missTopic(changelog, changelogReason)
	}
	return reason
}

// readWith returns the codec that a trail's source has read a key with. Where that was not
// recorded, it is the topic's, unless the topic has none or the key has been kept as raw bytes.
func readWith(trail layout.Trail, from *keySet, writtenWith string) string {
	if trail.Codec == "" && (from.codec == "" || isRaw(from.codec) || isRaw(writtenWith)) && trail.Windows == 0 {
		return writtenWith
	}
	return cmp.Or(trail.Codec, from.codec, "string")
}

// enterChangelog goes on to the readers of a changelog whose store is swept.
func (p *plan) enterChangelog(t *topiclog.Topic, s layout.Store, side layout.Side, k keySet) {
	switch {
	case t == nil:
	case side == layout.ForeignSide: // of rows that referred to the key once
		p.missTopic(t, maybeUnderOtherKeys)
	case isPlain(t, s) && s.KeyWindows == 0:
		p.reach(t, &k)
	default:
		p.reach(t, nil)
	}
}

// enterOutput is given the results of keysOn.
func (p *plan) enterOutput(e entry, keys *keySet, reason string) {
	if e.trail.Output == "" {
		p.miss(e.app.place(""), notRecorded)
		return
	}
	t, err := p.log.Topic(e.trail.Output)
	if err != nil {
		return // it has been deleted
	}
	if keys != nil {
		codec, _ := t.Codecs()
		if k, ok := keys.as(readWith(e.trail, keys, codec), codec, e.trail.Windows); !ok {
			reason = inOtherCodec
		} else if id, isNew := p.reach(t, &k); isNew {
			p.topics = append(p.topics, topicTarget{id, t, k.erasure()})
		}
	}
	if reason != "" {
		p.missTopic(t, reason)
	}
}

// enterLetters goes on to the readers of dead letters, which cannot tell those of one key apart by their topics.
func (p *plan) enterLetters(app *application, letters *topiclog.Topic, from arrival, stores []storeTarget) {
	id := fmt.Sprint(letters.ID(), " of ", app.name, " from ", from.topic.ID(), " ", from.keys)
	p.topics = append(p.topics, topicTarget{id, letters, app.letterErasure(from, stores)})
	if !slices.ContainsFunc(p.known, func(a *application) bool { return slices.Contains(a.trails.Inputs, letters.Name()) }) {
		return
	}
	e := entry{app: app, from: from, letters: letters}
	p.entries = append(p.entries, e)
	keys, isWhole := p.job.unshared(e.destination(), *from.keys)
	if keys != nil {
		p.reach(letters, keys)
	}
	if !isWhole {
		p.reach(letters, nil)
	}
}
