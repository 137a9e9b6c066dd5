package group_test

import (
	"math"
	"testing"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

func TestAPushOfAllTopicsHoldsLaterOnesUntilItIsDeleted(t *testing.T) {
	disk := disktest.New()
	db, _ := open(t, disk)
	expect.OK(t, db.Groups().SetHolding(t.Context(), "push-c", group.Holding{Kind: group.Push, Read: true, All: true}))
	wantHeldFrom := func(name string, want int64) {
		t.Helper()
		topic, err := db.Log().Declare(t.Context(), topiclog.Declaration{Name: name})
		expect.OK(t, err)
		if got := db.Groups().HeldFrom(topic, 0); got != want {
			t.Errorf("topic %s is held from %d, want %d", name, got, want)
		}
	}
	db, _ = open(t, disk.Crash(0, 0))
	wantHeldFrom("later", 0)
	wantHeldFrom("__internal", math.MaxInt64)
	expect.OK(t, db.Groups().Remove(t.Context(), "push-c"))
	wantHeldFrom("later", math.MaxInt64)
}

func TestAnApplicationOfFormat1WithoutStepsHoldsWhatItHasRead(t *testing.T) {
	disk := disktest.New()
	db, topic := open(t, disk)
	catalog := store.Funcs{OnApply: func(w *store.Writer) { w.Set(append(keyspace.Apps.Key(), "app"...), []byte(`{"id":1}`)) }}
	expect.OK(t, db.Store().Commit(t.Context(), catalog, db.Groups().Commit("app", []group.Offset{{Topic: topic, Next: 5}})))
	db, topic = open(t, disk.Crash(0, 0))
	if from := db.Groups().HeldFrom(topic, 0); from != 5 {
		t.Errorf("the topic is held from %d, want 5", from)
	}
}

func TestAnApplicationOfFormat1HoldsItsSources(t *testing.T) {
	for catalog, want := range map[string]int64{
		`{"id":1,"steps":[{"source":"t"}]}`:     0,
		`{"id":1,"steps":[{"source":"other"}]}`: math.MaxInt64,
		`damaged`:                               math.MaxInt64,
	} {
		disk := disktest.New()
		db, _ := open(t, disk)
		expect.OK(t, db.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
			w.Set(append(keyspace.Apps.Key(), "app"...), []byte(catalog))
		}}))
		db, topic := open(t, disk.Crash(0, 0))
		expect.Equal(t, db.Groups().HeldFrom(topic, 0), want)
		expect.Error(t, db.Groups().Remove(t.Context(), "app"), errs.Invalid, "application")
	}
}

// FuzzHolding checks that a stored holding either loads or is reported as damage.
func FuzzHolding(f *testing.F) {
	f.Add([]byte(`{"kind":"push","topics":["t","t"],"read":true,"all":true}`))
	f.Add([]byte(`{"topics":1}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		db, topic := open(t, disktest.New())
		expect.OK(t, db.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
			w.Set(append(keyspace.Meta.Key(), "holds g"...), value)
		}}))
		groups, err := group.Open(db.Store(), noApplications{})
		if err != nil {
			expect.Error(t, err, errs.Corrupt)
		} else if holders := groups.Holders(topic); len(holders) > 1 {
			t.Errorf("one group is %d holders", len(holders))
		}
	})
}
