package layout

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/internal/ground/store"
)

// A Catalog is the stored description of an application.
type Catalog struct {
	// ID prefixes the application's state.
	ID uint64 `json:"id"`
	// LastStore is the largest store id given out. Ids begin at 1.
	LastStore uint64           `json:"lastStore"`
	Stores    map[string]Store `json:"stores"`
	// Steps are those of its latest start, by id. They may be absent.
	Steps  []Step `json:"steps,omitempty"`
	Replay Replay `json:"replay,omitzero"`
}

// A Replay is a backfill that builds stores from the history of their topics. Its other lists are sorted.
type Replay struct {
	// ID is the store id under which it keeps its offsets and times, as store 0 has the application's. It is zero if there is no replay.
	ID uint64 `json:"id"`
	// Stores are those that it builds, and Copies those that it has a Copy of.
	Stores []string `json:"stores"`
	Copies []string `json:"copies,omitempty"`
	// Steps names those that affect the Stores, in their order.
	Steps []string `json:"steps"`
	// Streams and Tables are the topics that it reads as such. The application had not read the Unread ones when it began.
	Streams []string `json:"streams,omitempty"`
	Tables  []string `json:"tables,omitempty"`
	Unread  []string `json:"unread,omitempty"`
	// Outputs are the names of the steps that it writes for, until it ends.
	Outputs []string `json:"outputs,omitempty"`
	// Alone says that the application takes no new input meanwhile.
	Alone bool `json:"alone,omitempty"`
}

// NewStoreID gives one out.
func (c *Catalog) NewStoreID() uint64 {
	c.LastStore++
	return c.LastStore
}

// A Step is a step of a topology. It does not say where it was declared, so moving a
// line of code changes nothing.
type Step struct {
	Name string `json:"name"`
	// Inputs are the ids of the steps that feed it, and Uses those of a processor's stores.
	Inputs []int `json:"inputs,omitempty"`
	Uses   []int `json:"uses,omitempty"`
	// Source and Sink are the topics that it reads and writes.
	Source string `json:"source,omitempty"`
	Sink   string `json:"sink,omitempty"`
	// Store is the one that it keeps.
	Store string `json:"store,omitempty"`
}

// Equal reports whether two steps are stored alike.
func (s Step) Equal(t Step) bool {
	return s.Name == t.Name && s.Source == t.Source && s.Sink == t.Sink && s.Store == t.Store &&
		slices.Equal(s.Inputs, t.Inputs) && slices.Equal(s.Uses, t.Uses)
}

// A Store is a catalog's entry.
type Store struct {
	ID     uint64 `json:"id"`
	Schema `json:"schema"`
	// Shapes are those of the types that it has held. A store of format 1 has none until
	// it is next written.
	Shapes map[Role]*shape.Shape `json:"shapes,omitempty"`
	// Topics are those that fed it when it last ran, sorted.
	Topics []string `json:"topics,omitempty"`
	// Inputs has, by name, the id of each of those that the application has read from.
	// It is nil in format 1.
	Inputs map[string]uint64 `json:"inputs"`
	// Detached marks a store that the application has run without. Its rows are
	// kept, but are out of date.
	Detached bool `json:"detached,omitempty"`
	// Changelog is the id of the topic that has all that the store does, or zero.
	Changelog uint64 `json:"changelog,omitempty"`
	// Rebuilding marks a store that is yet to be filled from its changelog.
	Rebuilding bool `json:"rebuilding,omitempty"`
	// Format1Keys marks a store whose keys are still in the form of format 1.
	Format1Keys bool      `json:"format1Keys,omitempty"`
	Migration   Migration `json:"migration,omitzero"`
	// Backfilling marks a store that is yet to catch up with the rest. It cannot be queried.
	Backfilling bool `json:"backfilling,omitempty"`
	// Copy is the store id of the version that a backfill keeps for itself, or zero.
	Copy uint64 `json:"copy,omitempty"`
	// Indexes is the name of the store whose rows an index finds.
	Indexes string `json:"indexes,omitempty"`
}

// A Migration is an unfinished copy of a store with Format1Keys, in which the keys sort by
// value. Whoever changes the store must delete the copy.
type Migration struct {
	// ID is the store id of the copy, or zero if there is none.
	ID uint64 `json:"id"`
	// Next is the first key that is yet to be copied, without the store's prefix.
	Next []byte `json:"next"`
}

// CatalogKey is where an application's catalog is stored.
func CatalogKey(app string) []byte { return append(keyspace.Apps.Key(), app...) }

// LoadCatalog returns an application's catalog. Its ID is zero if src has none.
func LoadCatalog(src store.Source, app string) (c Catalog, err error) {
	stored, ok, err := store.Get(src, CatalogKey(app))
	if ok && (json.Unmarshal(stored, &c) != nil || !c.sound()) {
		return c, errs.New(errs.Corrupt, "the description of application %s is damaged", app)
	}
	if c.Stores == nil {
		c.Stores = map[string]Store{}
	}
	return c, err
}

// sound reports whether each store has keys of its own, which no new one will share,
// and a schema that is safe to use.
func (c *Catalog) sound() bool {
	taken := map[uint64]bool{}
	take := func(id uint64) (ok bool) {
		ok = id == 0 || !taken[id] && id <= c.LastStore
		taken[id] = true
		return ok
	}
	for name, s := range c.Stores {
		isCopied := slices.Contains(c.Replay.Copies, name)
		if s.ID == 0 || !take(s.ID) || !take(s.Migration.ID) || !take(s.Copy) || !s.sound() || isCopied != (s.Copy != 0) {
			return false
		}
	}
	return take(c.Replay.ID) && c.ID != 0 && c.LastStore <= math.MaxInt64
}

// Save returns the op that stores c as it is by then, and gives it an ID if it has none.
func (c *Catalog) Save(app string) store.Op {
	var encoded []byte
	isNew := c.ID == 0 // asked once, as Check may run again with another number
	return store.Funcs{
		OnCheck: func(w *store.Writer) (err error) {
			if isNew {
				c.ID = w.Number
			}
			encoded, err = json.Marshal(c)
			return err
		},
		OnApply: func(w *store.Writer) { w.Set(CatalogKey(app), encoded) },
	}
}
