package group_test

import (
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

func open(t *testing.T, disk *disktest.Disk) (*engine.DB, *topiclog.Topic) {
	t.Helper()
	db := access.Engine(testdb.On(t, disk))
	topic, err := db.Log().Declare(t.Context(), topiclog.Declaration{Name: "t"})
	expect.OK(t, err)
	return db, topic
}

type noApplications struct{}

func (noApplications) Exists(string) (bool, error)          { return false, nil }
func (noApplications) Inputs() (map[string][]string, error) { return nil, nil }

func TestOffsetsShowOnceDurableAndGoWithTheirTopic(t *testing.T) {
	disk := disktest.New()
	db, topic := open(t, disk)
	want := func(db *engine.DB, topic *topiclog.Topic, want int64) {
		t.Helper()
		if next, ok := db.Groups().Committed("g", topic, 0); next != want || ok != (want > 0) {
			t.Errorf("the committed offset is %d (%t), want %d", next, ok, want)
		}
	}
	op := db.Groups().Commit("g", []group.Offset{{Topic: topic, Next: 5}})
	hold := disk.HoldSyncs()
	commit, err := db.Store().Submit(t.Context(), op)
	expect.OK(t, err)
	done := make(chan error)
	go func() { done <- commit.Wait() }()
	<-hold.Waiting()
	want(db, topic, 0)
	hold.Release()
	expect.OK(t, <-done)
	want(db, topic, 5)
	reopened, same := open(t, disk.Crash(0, 0))
	want(reopened, same, 5)

	expect.OK(t, db.DeleteTopic(t.Context(), "t"))
	expect.Error(t, db.Store().Commit(t.Context(), op), errs.NotFound)
	want(db, topic, 0)
	reopened, successor := open(t, disk.Crash(0, 0))
	want(reopened, successor, 0)
	want(reopened, topic, 0)
}

func TestBadOffsetsAreRefused(t *testing.T) {
	db, topic := open(t, disktest.New())
	for _, o := range []group.Offset{{Partition: -1}, {Partition: 1}, {Next: -1}} {
		o.Topic = topic
		expect.Error(t, db.Store().Commit(t.Context(), db.Groups().Commit("g", []group.Offset{o})), errs.Invalid)
	}
}

func TestAGroupHasOneReservation(t *testing.T) {
	db, _ := open(t, disktest.New())
	for _, name := range []string{"", "\xff", strings.Repeat("x", 250)} {
		_, err := db.Groups().Reserve(name)
		expect.Error(t, err, errs.Invalid)
	}
	release, err := db.Groups().Reserve("g")
	expect.OK(t, err)
	release()
	_, err = db.Groups().Reserve("g")
	expect.OK(t, err)
	release() // must not free the second reservation
	_, err = db.Groups().Reserve("g")
	expect.Error(t, err, errs.InUse)
}

func TestDeleteCoversCommitsThatAreNotYetVisible(t *testing.T) {
	disk := disktest.New()
	db, topic := open(t, disk)
	groups := db.Groups()
	offsets := []group.Offset{{Topic: topic, Next: 5}}
	release, err := groups.Reserve("g")
	expect.OK(t, err)
	defer release()
	pending, err := db.Store().Submit(t.Context(), groups.Commit("g", offsets), groups.Commit("gg", offsets))
	expect.OK(t, err)
	expect.OK(t, db.Store().Commit(t.Context(), groups.Delete("g")))
	expect.OK(t, pending.Wait())
	reopened, _ := open(t, disk.Crash(0, 0))
	for _, db := range []*engine.DB{db, reopened} {
		for name, want := range map[string]bool{"g": false, "gg": true} {
			if _, ok := db.Groups().Committed(name, topic, 0); ok != want {
				t.Errorf("group %s has an offset: %t, want %t", name, ok, want)
			}
		}
	}
}
