package run

import (
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// waitingSpec describes a store of waiting records, with string keys and values of type V.
func waitingSpec[V any](t *testing.T, graceMillis int64) *StoreSpec {
	values, err := codec.ForValue[V](nil)
	expect.OK(t, err)
	return &StoreSpec{
		Name: "waiting",
		Schema: layout.Schema{
			Settings: layout.Settings{Kind: layout.KindWaiting, GraceMillis: graceMillis},
			Codecs:   map[layout.Role]string{layout.Keys: "string", layout.Values: values.Name()},
		},
		Types: []StoredType{{Role: layout.Keys, Shape: shape.Of(codec.String())}, {Role: layout.Values, Shape: shape.Of(values)}},
	}
}

// prepared checks an application whose store, if it has one, is fed by the topics.
func prepared(t *testing.T, db *engine.DB, spec *StoreSpec, topics ...string) (*App, error) {
	a := &App{db: db, name: "app"}
	for id, topic := range topics {
		a.nodes = append(a.nodes, &Node{ID: id, Source: &SourceSpec{Topic: topic, Spec: &typed.Spec{}, Keys: untyped.CodecOf(untyped.TypeOf[string](), codec.String())}})
	}
	a.nodes = append(a.nodes, &Node{ID: len(topics), Inputs: a.nodes, Store: spec})
	return a, a.prepare(t.Context())
}

// commitRound commits what a round would that has read topic "a" and left a key in one part of the store.
func commitRound(t *testing.T, a *App, part byte) {
	topic, err := a.db.Log().Topic("a")
	expect.OK(t, err)
	offsets := []group.Offset{{Topic: topic, Next: 1}}
	_, err = a.noteInputs(offsets)
	expect.OK(t, err)
	a.noteShapes()
	key := append(layout.StorePrefix(a.catalog.ID, a.catalog.Stores["waiting"].ID), part, 'k')
	write := store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, []byte("v")) }}
	expect.OK(t, a.db.Store().Commit(t.Context(), write, a.db.Groups().Commit(a.name, offsets), a.catalog.Save(a.name)))
}

// ranWith returns a database whose application has a store of waiting strings, with a key in one part.
func ranWith(t *testing.T, part byte) *engine.DB {
	db := testdb.On(t, disktest.New())
	expect.OK(t, testdb.WriteRaw(db, "a", testdb.Value("v")))
	a, err := prepared(t, access.Engine(db), waitingSpec[string](t, 5), "a")
	expect.OK(t, err)
	commitRound(t, a, part)
	return a.db
}

func expectKeys(t *testing.T, a *App, s layout.Store, part byte, want bool) {
	t.Helper()
	found, err := a.holdsKeys(s, part)
	expect.OK(t, err)
	expect.Equal(t, found, want, "the part has keys")
}

func TestWaitingRecordsBindTypesAndTopicsButNotTheGrace(t *testing.T) {
	db := ranWith(t, layout.PartLeft)
	_, err := prepared(t, db, waitingSpec[int64](t, 5), "a")
	expect.Error(t, err, ErrChanged, "store waiting", "int64")
	_, err = prepared(t, db, waitingSpec[string](t, 5), "b")
	expect.Error(t, err, ErrChanged, "store waiting", "topic a")

	a, err := prepared(t, db, waitingSpec[string](t, layout.Forever), "a", "b")
	expect.OK(t, err)
	expect.Equal(t, a.catalog.Stores["waiting"].GraceMillis, layout.Forever)
	expectKeys(t, a, a.catalog.Stores["waiting"], layout.PartLeft, true)
}

func TestAStoreInWhichNoRecordWaitsTakesAnySchema(t *testing.T) {
	db := ranWith(t, layout.PartClock)
	_, err := prepared(t, db, waitingSpec[string](t, 5), "b")
	expect.OK(t, err)
	a, err := prepared(t, db, waitingSpec[int64](t, 5), "a") // though it has now missed input
	expect.OK(t, err)
	expectKeys(t, a, a.catalog.Stores["waiting"], layout.PartClock, true)

	commitRound(t, a, layout.PartLeft)
	_, err = prepared(t, db, waitingSpec[string](t, 5), "a")
	expect.Error(t, err, ErrChanged, "store waiting", "int64")
	_, err = prepared(t, db, waitingSpec[int64](t, 5), "a")
	expect.OK(t, err)
}

func TestAStoreThatOnlyDelaysRecordsIsNotBackfilled(t *testing.T) {
	db := ranWith(t, layout.PartClock)
	added := waitingSpec[string](t, 5)
	added.Name = "added"
	_, err := prepared(t, db, added, "a")
	expect.OK(t, err)

	added.Name = "sorted"
	added.Kind = layout.KindSort
	a, err := prepared(t, db, added, "a")
	expect.OK(t, err)
	expect.Equal(t, a.catalog.Stores["sorted"].Backfilling, false)

	added.Name = "counts"
	added.Kind = layout.KindCount
	a, err = prepared(t, db, added, "a")
	expect.OK(t, err)
	expect.Equal(t, a.catalog.Stores["counts"].Backfilling, true)
}

func TestADetachedStoreOfWaitingRecordsIsEmptied(t *testing.T) {
	db := ranWith(t, layout.PartLeft)
	without, err := prepared(t, db, nil, "a")
	expect.Error(t, err, ErrChanged, "would be lost")
	without.opts.OnChange = KeepRows
	expect.OK(t, without.prepare(t.Context()))
	a, err := prepared(t, db, waitingSpec[int64](t, 5), "a")
	expect.OK(t, err)
	expectKeys(t, a, without.catalog.Stores["waiting"], layout.PartLeft, false)
	expectKeys(t, a, a.catalog.Stores["waiting"], layout.PartLeft, false)
	expect.Equal(t, a.catalog.Stores["waiting"].Codecs[layout.Values], "int64")
}
