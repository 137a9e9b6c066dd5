package erasure

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Why a place is not reached.
const (
	underOtherKeys      = "it has what was made of the records under other keys"
	maybeUnderOtherKeys = "it may have what was made of the records under other keys"
	inOtherCodec        = "its keys are in a codec that only the program can read"
	notRecorded         = "an earlier version of Streambed did not record the topics that it chose to write"
)

// A plan is all the places that a key has gone to from a topic.
type plan struct {
	log *topiclog.Log
	// known has every application, and apps those to halt, upstream first.
	known, apps []*application
	// topics leaves out the erased topic itself, and changelogs.
	topics    []topicTarget
	unreached []compact.Place

	queue []arrival
	seen  map[string]bool
}

// An arrival says that a topic has something of the erased records: under the key or, if that is nil, under others.
type arrival struct {
	topic *topiclog.Topic
	key   *key
}

type topicTarget struct {
	// id is the same in each plan of a job.
	id      string
	topic   *topiclog.Topic
	erasure topiclog.Erasure
}

type storeTarget struct {
	store string
	side  layout.Side
	key   key
}

// An application is what is stored of one, and what there is to do in it.
type application struct {
	name    string
	catalog layout.Catalog
	trails  layout.Trails

	targets []storeTarget
	// fed names all the stores that have had something of the records, and retractable those that a retraction mends.
	fed, retractable []string
}

// prefixes returns that of a store, and that of a backfill's copy of it.
func (a *application) prefixes(name string) [][]byte {
	s := a.catalog.Stores[name]
	prefixes := [][]byte{layout.StorePrefix(a.catalog.ID, s.ID)}
	if s.Copy != 0 {
		prefixes = append(prefixes, layout.StorePrefix(a.catalog.ID, s.Copy))
	}
	return prefixes
}

func (a *application) place(store string) compact.Place {
	return compact.Place{Application: a.name, Store: store}
}

func (j *job) plan() (*plan, error) {
	p := &plan{log: j.log, seen: map[string]bool{}}
	if err := p.loadApplications(j.store); err != nil {
		return nil, err
	}
	codec, _ := j.topic.Codecs()
	p.reach(j.topic, &key{codec: codec, encoded: j.key})
	for i := 0; i < len(p.queue); i++ {
		for _, app := range p.known {
			p.enter(app, p.queue[i])
		}
	}
	return p, nil
}

func (p *plan) loadApplications(src store.Source) error {
	prefix := layout.CatalogKey("")
	return store.ScanPrefix(src, prefix, func(key, _ []byte) (err error) {
		app := &application{name: string(key[len(prefix):])}
		app.catalog, err = layout.LoadCatalog(src, app.name)
		if err == nil {
			app.trails, _, err = layout.LoadTrails(src, app.catalog)
		}
		if errors.Is(err, errs.Corrupt) {
			p.miss(app.place(""), "its description is damaged")
			return nil
		}
		p.known = append(p.known, app)
		return err
	})
}

// reach has the plan go on to the applications that read a topic. It reports whether that is new.
func (p *plan) reach(t *topiclog.Topic, k *key) (id string, isNew bool) {
	id = fmt.Sprint(t.ID(), " ", k)
	if p.seen[id] {
		return id, false
	}
	p.seen[id] = true
	p.queue = append(p.queue, arrival{t, k})
	return id, true
}

func (p *plan) miss(place compact.Place, reason string) {
	place.Reason = reason
	p.unreached = append(p.unreached, place)
}

func (p *plan) missTopic(t *topiclog.Topic, reason string) {
	p.miss(compact.Place{Topic: t.Name()}, reason)
	p.reach(t, nil)
}

// enter follows the trails that an application has from a topic.
func (p *plan) enter(app *application, from arrival) {
	reads := slices.ContainsFunc(app.catalog.Steps, func(s layout.Step) bool { return s.Source == from.topic.Name() })
	changesKeys := false
	firstTarget := len(app.targets)
	for _, trail := range app.trails.All {
		if trail.Topic != from.topic.Name() {
			continue
		}
		reads = true
		if from.key == nil || slices.Contains(app.trails.OtherKeys, trail.Store) {
			trail.Reach = layout.OtherKey
		}
		changesKeys = changesKeys || trail.Reach != layout.OwnKey
		if trail.Store != "" {
			p.enterStore(app, trail, from.key)
		} else {
			p.enterOutput(app, trail, from.key)
		}
	}
	if !reads {
		return
	}
	if from.key != nil && !slices.Contains(p.apps, app) {
		p.apps = append(p.apps, app)
	}
	for _, letters := range app.deadLetters(p.log) {
		if from.key != nil {
			id := fmt.Sprint(letters.ID(), " of ", app.name, " from ", from.topic.ID(), " ", from.key)
			p.topics = append(p.topics, topicTarget{id, letters, app.letterErasure(from, app.targets[firstTarget:])})
			p.reach(letters, from.key)
		}
		if changesKeys && letters.WasWritten() {
			p.missTopic(letters, maybeUnderOtherKeys)
		}
	}
}

func (p *plan) enterStore(app *application, trail layout.Trail, from *key) {
	s, exists := app.catalog.Stores[trail.Store]
	if !exists {
		return
	}
	app.fed = append(app.fed, trail.Store)
	changelog := app.changelog(p.log, trail.Store)
	reason := underOtherKeys
	switch trail.Reach {
	case layout.Retractable:
		app.retractable = append(app.retractable, trail.Store)
	case layout.OwnKey:
		codec, windows := s.Codecs[layout.Keys], s.KeyWindows
		if trail.Side == layout.ForeignSide {
			codec, windows = s.Codecs[layout.ForeignKeys], s.ForeignKeyWindows
		}
		k, ok := from.as(readWith(trail, from, codec), codec, trail.Windows-windows)
		if ok {
			app.targets = append(app.targets, storeTarget{trail.Store, trail.Side, k})
			p.enterChangelog(changelog, s, trail.Side, k)
			return
		}
		reason = inOtherCodec
		fallthrough
	default:
		p.miss(app.place(trail.Store), reason)
	}
	if changelog != nil {
		p.missTopic(changelog, reason)
	}
}

// readWith returns the codec that a trail's source has read a key with. Where that was not
// recorded, it is the topic's, unless the topic has none or the key has been kept as raw bytes.
func readWith(trail layout.Trail, from *key, writtenWith string) string {
	if trail.Codec == "" && (from.codec == "" || isRaw(from.codec) || isRaw(writtenWith)) && trail.Windows == 0 {
		return writtenWith
	}
	return cmp.Or(trail.Codec, from.codec, "string")
}

// enterChangelog goes on to the readers of a changelog whose store is swept.
func (p *plan) enterChangelog(t *topiclog.Topic, s layout.Store, side layout.Side, k key) {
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

func (p *plan) enterOutput(app *application, trail layout.Trail, from *key) {
	if trail.Output == "" {
		p.miss(app.place(""), notRecorded)
		return
	}
	t, err := p.log.Topic(trail.Output)
	if err != nil {
		return // it has been deleted
	}
	if trail.Reach != layout.OwnKey {
		p.missTopic(t, underOtherKeys)
		return
	}
	codec, _ := t.Codecs()
	k, ok := from.as(readWith(trail, from, codec), codec, trail.Windows)
	if !ok {
		p.missTopic(t, inOtherCodec)
		return
	}
	if id, isNew := p.reach(t, &k); isNew {
		matches := func(r *log.Record) bool { return k.matches(r.Key) }
		p.topics = append(p.topics, topicTarget{id, t, topiclog.Erasure{Key: k.encoded, Matches: matches}})
	}
}
