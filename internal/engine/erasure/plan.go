package erasure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// Why a place is not reached.
const (
	underOtherKeys      = "it has what was made of the records under other keys"
	maybeUnderOtherKeys = "it may have what was made of the records under other keys"
	inOtherCodec        = "its keys are in a codec that only the program can read"
	sharedKey           = "it may have other data under the same key, from records that were not erased"
	unwatchedKeys       = "a processor has used other keys than those of its records, or an earlier version of Streambed did not record which"
	notRecorded         = "an earlier version of Streambed did not record the topics that it chose to write"
)

// A plan is all the places that a key has gone to from a topic.
type plan struct {
	job *job
	log *topiclog.Log
	// known has every application, and apps those to halt, upstream first.
	known, apps []*application
	// topics leaves out the erased topic itself, and changelogs.
	topics    []topicTarget
	unreached []compact.Place

	queue []arrival
	seen  map[string]bool
	// entries are the ways by which the keys get into stores and topics.
	entries []entry
}

// An arrival says that a topic has something of the erased records: under some of their keys or, if that is nil, under others.
type arrival struct {
	topic *topiclog.Topic
	keys  *keySet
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
	keys  keySet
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

// plan follows the trails again each time that it finds keys to be shared, since that ends their way.
func (j *job) plan(ctx context.Context) (*plan, error) {
	for {
		p, err := j.follow()
		if err != nil || j.EvenIfShared {
			return p, err
		}
		if found, err := j.findShared(ctx, p); err != nil || !found {
			return p, err
		}
	}
}

func (j *job) follow() (*plan, error) {
	p := &plan{job: j, log: j.log, seen: map[string]bool{}}
	if err := p.loadApplications(j.store); err != nil {
		return nil, err
	}
	codec, _ := j.topic.Codecs()
	keys := newKeySet(codec, j.Keys)
	p.reach(j.topic, &keys)
	for i := 0; i < len(p.queue); i++ {
		for _, app := range p.known {
			p.enter(app, p.queue[i])
		}
		if err := p.enterWork(p.queue[i]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// loadApplications includes those that have been reset, which have trails and no catalog.
func (p *plan) loadApplications(src store.Source) error {
	names := map[string]bool{}
	for _, prefix := range [][]byte{layout.CatalogKey(""), layout.TrailsKey("")} {
		err := store.ScanPrefix(src, prefix, func(key, _ []byte) error {
			names[string(key[len(prefix):])] = true
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		catalog, err := layout.LoadCatalog(src, name)
		app := &application{name: name, catalog: catalog}
		if err == nil {
			app.trails, _, err = layout.LoadTrails(src, name, catalog)
		}
		switch {
		case errors.Is(err, errs.Corrupt):
			p.miss(app.place(""), "its description is damaged")
		case err != nil:
			return err
		default:
			p.known = append(p.known, app)
		}
	}
	return nil
}

// reach has the plan go on to the applications that read a topic. It reports whether that is new.
func (p *plan) reach(t *topiclog.Topic, k *keySet) (id string, isNew bool) {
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
