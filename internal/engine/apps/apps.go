// Package apps reads a database's streams applications without their Go types, whether
// or not they are running: their steps, their stores and the rows in them.
//
// It sees only what is durable, and writes nothing.
package apps

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// An App is an application that has been started, and not reset since.
type App struct {
	Name string `json:"name"`
	// Running says that it runs on this DB now.
	Running bool `json:"running"`
	// Lag is how many offsets of all its topics are not yet processed and committed.
	Lag int64 `json:"lag"`
	// Stores is sorted by name.
	Stores []Store `json:"stores"`
	// Steps is indexed by id. It is empty if a version of Streambed that did not
	// record them was the last to start the application.
	Steps []Step `json:"steps"`
}

// A Store is what one step remembers.
type Store struct {
	Name string `json:"name"`
	// Kind is in words, such as "table" or "left join of streams".
	Kind string `json:"kind"`
	// KeyCodec and ValueCodec are names. That of a windowed key leaves out the window.
	KeyCodec   string `json:"keyCodec"`
	ValueCodec string `json:"valueCodec"`
	// Windows is the windows, grace and retention, in words.
	Windows string `json:"windows,omitempty"`
	// Windowed says that each row has a Window.
	Windowed bool `json:"windowed"`
	// Versioned says that Get gives a key's history.
	Versioned bool `json:"versioned"`
	// Detached says that the application has run without it, so its rows are out of date.
	Detached bool `json:"detached"`
	// Readable says that it is a table, which Get and Scan read, rather than a join's
	// buffer or a processor's timers.
	Readable bool `json:"readable"`

	windows int // how many follow each key
}

// Twelve digits always fit a time.Duration.
var inMillis = regexp.MustCompile(`\b\d{1,12} ms\b`)

// Respell rewrites the durations in a store's Windows, which has them in milliseconds.
func Respell(windows string, spell func(time.Duration) string) string {
	return inMillis.ReplaceAllStringFunc(windows, func(match string) string {
		millis, _ := strconv.ParseInt(strings.TrimSuffix(match, " ms"), 10, 64)
		return spell(time.Duration(millis) * time.Millisecond)
	})
}

// A Step is a step of the topology that the application was last started with.
type Step struct {
	ID int `json:"id"`
	// Step has its Name, Inputs, Uses, Source, Sink and Store. Inputs and Uses are smaller ids.
	layout.Step
	// Lag is that of Source.
	Lag int64 `json:"lag"`
	// Counters is nil unless the application is running.
	Counters *engine.Counters `json:"counters,omitempty"`
}

// List describes every application, by name.
func List(ctx context.Context, db *engine.DB) ([]App, error) {
	if err := db.Err(); err != nil {
		return nil, err
	}
	var names []string
	if err := store.ScanPrefix(db.Store(), layout.CatalogKey(""), func(key, _ []byte) error {
		names = append(names, string(key[len(layout.CatalogKey("")):]))
		return nil
	}); err != nil {
		return nil, err
	}
	all := []App{}
	for _, name := range names {
		app, err := Describe(ctx, db, name)
		if err == nil {
			all = append(all, app)
		} else if !errors.Is(err, errs.NotFound) { // it was reset meanwhile, or is not yet durable
			return nil, err
		}
	}
	return all, nil
}

// Owns reports whether a group holds the offsets of an application, running or not. That
// application has the group's name.
func Owns(db *engine.DB, group string) (bool, error) {
	_, found, err := store.Get(db.Store(), layout.CatalogKey(group))
	return found, err
}

// Describe describes one application.
func Describe(ctx context.Context, db *engine.DB, name string) (App, error) {
	v, err := open(ctx, db, name)
	if err != nil {
		return App{}, err
	}
	defer v.close()
	app := App{Name: name, Running: v.running != nil, Stores: []Store{}, Steps: v.steps()}
	for _, name := range slices.Sorted(maps.Keys(v.catalog.Stores)) {
		app.Stores = append(app.Stores, describeStore(name, v.catalog.Stores[name]))
	}
	lags := map[string]int64{}
	for _, topic := range v.sources(db) {
		lags[topic] = Lag(db, name, topic)
		app.Lag += lags[topic]
	}
	for i := range app.Steps {
		app.Steps[i].Lag = lags[app.Steps[i].Source]
	}
	return app, nil
}

func describeStore(name string, s layout.Store) Store {
	keyCodec, windows := layout.Unwindow(s.Key)
	return Store{
		Name: name, Kind: s.Kind, KeyCodec: keyCodec, ValueCodec: s.Value, Windows: s.Windows,
		Windowed: windows > 0, Versioned: s.Kind == layout.KindVersioned, Detached: s.Detached, Readable: s.HasRows(),
		windows: windows,
	}
}

// Lag returns how many offsets of a topic an application has not yet processed.
func Lag(db *engine.DB, app, topic string) (lag int64) {
	t, err := db.Log().Topic(topic)
	if err != nil {
		return 0 // it does not exist yet
	}
	for p, bounds := range db.Log().Cut(t)[0] {
		next, _ := db.Groups().Committed(app, t, p)
		lag += max(bounds.End-max(next, bounds.Start), 0)
	}
	return lag
}

// A view is one application's catalog and state, as of one durable commit.
type view struct {
	name    string
	src     store.Source
	catalog layout.Catalog
	running engine.Application // nil if it is stopped
	close   func()
}

func open(ctx context.Context, db *engine.DB, name string) (_ *view, err error) {
	if err := cmp.Or(db.Err(), ctx.Err()); err != nil {
		return nil, err
	}
	v := &view{name: name}
	// A running application has a view that waits for no sync. It fails once that stops.
	if app, ok := db.Running(name); ok {
		if src, done, err := app.View(); err == nil {
			v.running = app
			v.src = src
			v.close = done
		}
	}
	if v.running == nil {
		snapshot, err := db.Store().DurableSnapshot(ctx)
		if err != nil {
			return nil, err
		}
		v.src = snapshot
		v.close = snapshot.Close
	}
	v.catalog, err = layout.LoadCatalog(v.src, name)
	if err == nil && v.catalog.ID == 0 {
		err = errs.New(errs.NotFound, "there is no application %.300q; one exists once streams.Start has run it", name)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// steps returns none unless they make a graph without cycles, which callers rely on.
func (v *view) steps() []Step {
	var counters []engine.Counters
	if v.running != nil {
		counters = v.running.Counters()
	}
	steps := []Step{}
	for id, stored := range v.catalog.Steps {
		if slices.ContainsFunc(slices.Concat(stored.Inputs, stored.Uses), func(other int) bool { return other < 0 || other >= id }) {
			return []Step{}
		}
		steps = append(steps, Step{ID: id, Step: stored})
		if len(counters) == len(v.catalog.Steps) {
			steps[id].Counters = &counters[id]
		}
	}
	return steps
}

// sources returns the topics that the application reads, each once.
func (v *view) sources(db *engine.DB) (topics []string) {
	for _, s := range v.catalog.Steps {
		if s.Source != "" {
			topics = append(topics, s.Source)
		}
	}
	if len(v.catalog.Steps) == 0 {
		// Without steps, its offsets tell. It may have none.
		info, _ := db.Groups().Describe(db.Log(), v.name)
		for _, p := range info.Partitions {
			topics = append(topics, p.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
