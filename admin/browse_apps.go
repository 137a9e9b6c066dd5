package admin

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

// An Application is a streams application that has been started, and not reset since.
type Application struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	// Lag is how many offsets of all its topics are not yet processed and committed.
	Lag int64 `json:"lag"`
	// Stores is sorted by name.
	Stores []Store `json:"stores"`
	// Steps is indexed by id. It is empty if a version of Streambed that did not
	// record them was the last to start the application.
	Steps []Step `json:"steps"`
}

// A Store holds the state of one step.
type Store struct {
	Name string `json:"name"`
	// Kind is in words, such as "table" or "left join of streams".
	Kind string `json:"kind"`
	// KeyCodec and ValueCodec name the codecs. KeyCodec leaves out a key's window. That of an
	// index is for its index keys.
	KeyCodec   string `json:"keyCodec"`
	ValueCodec string `json:"valueCodec"`
	// Windows describes the windows, grace and retention in words.
	Windows string `json:"windows,omitempty"`
	// Settings has the same for programs: the fields Kind, Join, Window, Unit and Zone, and SizeMillis,
	// AdvanceMillis, GapMillis, BeforeMillis, AfterMillis, GraceMillis, HistoryMillis, LimitMillis
	// and RetentionMillis. Those that do not apply are zero, and -1 means forever.
	Settings layout.Settings `json:"settings"`
	// Windowed says that each row has a window.
	Windowed bool `json:"windowed"`
	// Versioned says that a key has a row for each of its versions.
	Versioned bool `json:"versioned"`
	// Detached says that the application has run without the store, so its rows are out of date.
	Detached bool `json:"detached"`
	// Backfill is nil unless the store is still being built from history, and cannot be read until then.
	// Its figures are zero while the application is stopped.
	Backfill *streams.BackfillStats `json:"backfill,omitempty"`
	// Indexes is set for an index, and names the store whose rows it finds.
	Indexes string `json:"indexes,omitempty"`
	// Readable says that it is a table or an index, which [Service.Rows] reads. The buffer of a join
	// or of streams.SortByTime is not, nor are a processor's timers.
	Readable bool `json:"readable"`
}

// Applications describes every application, in the order of their names.
func (s *Service) Applications(ctx context.Context) ([]Application, error) {
	all, err := applicationsCall.Call(ctx, s.conn(), remote.None{})
	for _, app := range all {
		watermarksToUTC(app.Steps)
	}
	return all, err
}

var applicationsCall = remote.Define("Applications", listApplications)

func listApplications(ctx context.Context, db *streambed.DB, _ remote.None) ([]Application, error) {
	var names []string
	prefix := layout.CatalogKey("")
	err := store.ScanPrefix(access.Engine(db).Store(), prefix, func(key, _ []byte) error {
		names = append(names, string(key[len(prefix):]))
		return nil
	})
	if err != nil {
		return nil, err
	}
	all := []Application{}
	for _, name := range names {
		app, err := describeApplication(ctx, db, name)
		if errors.Is(err, errs.NotFound) {
			continue // it was reset meanwhile, or is not yet durable
		}
		if err != nil {
			return nil, err
		}
		all = append(all, app)
	}
	return all, nil
}

// Application describes one application, or returns [streambed.ErrNotFound].
func (s *Service) Application(ctx context.Context, name string) (Application, error) {
	app, err := applicationCall.Call(ctx, s.conn(), name)
	watermarksToUTC(app.Steps)
	return app, err
}

var applicationCall = remote.Define("Application", describeApplication)

func describeApplication(ctx context.Context, db *streambed.DB, name string) (Application, error) {
	e := access.Engine(db)
	snapshot, err := snapshotApp(ctx, e, name)
	if err != nil {
		return Application{}, err
	}
	defer snapshot.close()
	app := Application{Name: name, Running: snapshot.running != nil, Stores: []Store{}, Steps: snapshot.steps()}
	backfills := snapshot.backfills()
	for _, name := range slices.Sorted(maps.Keys(snapshot.catalog.Stores)) {
		described := describeStore(name, snapshot.catalog.Stores[name])
		described.Backfill = backfills[name]
		app.Stores = append(app.Stores, described)
	}
	lags := map[string]int64{}
	for _, topic := range snapshot.inputTopics(db) {
		lags[topic] = apps.Lag(e, name, topic)
		app.Lag += lags[topic]
	}
	for i := range app.Steps {
		step := &app.Steps[i]
		step.Lag = lags[step.Source]
		if step.Counters != nil {
			step.Counters.Lag = step.Lag
		}
	}
	return app, nil
}

func describeStore(name string, s layout.Store) Store {
	return Store{
		Name:       name,
		Kind:       s.DescribeKind(),
		KeyCodec:   s.Codecs[searchedRole(s)],
		ValueCodec: s.DescribeValues(),
		Windows:    s.DescribeTimes(layout.InMillis),
		Settings:   s.Settings,
		Windowed:   s.KeyWindows > 0,
		Versioned:  s.Kind == layout.KindVersioned,
		Detached:   s.Detached,
		Indexes:    s.Indexes,
		Readable:   isReadable(s),
	}
}

func isReadable(s layout.Store) bool { return s.HasRows() || s.Kind == layout.KindIndex }

// searchedRole returns that of the keys by which a store's rows are found.
func searchedRole(s layout.Store) layout.Role {
	if s.Kind == layout.KindIndex {
		return layout.IndexKeys
	}
	return layout.Keys
}

// An appSnapshot is one application's catalog and state, as of one durable commit.
type appSnapshot struct {
	name    string
	source  store.Source
	catalog layout.Catalog
	running engine.Application // nil if it is stopped
	close   func()
}

func snapshotApp(ctx context.Context, db *engine.DB, name string) (*appSnapshot, error) {
	s := &appSnapshot{name: name}
	err := s.open(ctx, db)
	if err != nil {
		return nil, err
	}
	s.catalog, err = layout.LoadCatalog(s.source, name)
	if err == nil && s.catalog.ID == 0 {
		err = errs.New(errs.NotFound, "there is no application %.300q; one exists once streams.Start has run it", name)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// open prefers the snapshot that a running application keeps, since that waits for no sync.
func (s *appSnapshot) open(ctx context.Context, db *engine.DB) error {
	if app, ok := db.Running(s.name); ok {
		source, done, err := app.View()
		if err == nil { // or the application has just stopped
			s.running = app
			s.source = source
			s.close = done
			return nil
		}
	}
	snapshot, err := db.Store().DurableSnapshot(ctx)
	if err != nil {
		return err
	}
	s.source = snapshot
	s.close = snapshot.Close
	return nil
}

// inputTopics returns the topics that the application reads, each once.
func (s *appSnapshot) inputTopics(db *streambed.DB) (topics []string) {
	for _, step := range s.catalog.Steps {
		if step.Source != "" {
			topics = append(topics, step.Source)
		}
	}
	if len(s.catalog.Steps) == 0 {
		// Where no steps are recorded, its offsets name the topics. It may have none.
		group, _ := db.DescribeGroup(s.name)
		for _, p := range group.Partitions {
			topics = append(topics, p.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
