package streambed_test

import (
	"reflect"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

func wantGroups(t *testing.T, db *streambed.DB, want ...streambed.GroupInfo) {
	t.Helper()
	got, err := db.Groups()
	expect.OK(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got groups %+v, want %+v", got, want)
	}
}

func TestGroupIsDescribedResetAndDeleted(t *testing.T) {
	disk := disktest.New()
	ctx := t.Context()
	db := testdb.On(t, disk)
	expect.OK(t, db.CreateTopic(ctx, "t", streambed.TopicConfig{Partitions: 2}))
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a"), testdb.Value("b"), testdb.Value("c")))
	c, err := consumer.New(db, testdb.RawTopic{Name: "t"}, &consumer.Options{Group: "g", Name: "ada"})
	expect.OK(t, err)
	wantGroups(t, db, streambed.GroupInfo{Name: "g", Members: []string{"ada"}, Partitions: []streambed.GroupPartition{
		{Topic: "t", Member: "ada", Committed: -1, End: 3, Lag: 3},
		{Topic: "t", Partition: 1, Member: "ada", Committed: -1},
	}})
	expect.Error(t, db.ResetGroup(ctx, "g", "t", streambed.Latest()), streambed.ErrInUse, "close them")
	expect.Error(t, db.DeleteGroup(ctx, "g"), streambed.ErrInUse)
	expect.OK(t, c.Close())
	wantGroups(t, db)

	expect.Error(t, db.ResetGroup(ctx, "g", "t", streambed.AtOffset(1)), streambed.ErrInvalid, "t/1", "past the end")
	expect.Error(t, db.ResetGroup(ctx, "g", "t", streambed.Latest(), 2), streambed.ErrInvalid)
	expect.Error(t, db.ResetGroup(ctx, "g", "t", streambed.Start{}), streambed.ErrInvalid)
	expect.Error(t, db.ResetGroup(ctx, "g", "missing", streambed.Latest()), streambed.ErrNotFound)
	wantGroups(t, db)
	expect.OK(t, db.ResetGroup(ctx, "g", "t", streambed.Latest()))
	expect.OK(t, db.ResetGroup(ctx, "g", "t", streambed.AtOffset(1), 0))
	wantGroups(t, testdb.On(t, disk.Crash(0, 0)), streambed.GroupInfo{Name: "g", Partitions: []streambed.GroupPartition{
		{Topic: "t", Committed: 1, End: 3, Lag: 2}, {Topic: "t", Partition: 1},
	}})

	expect.OK(t, db.DeleteGroup(ctx, "g"))
	expect.Error(t, db.DeleteGroup(ctx, "g"), streambed.ErrNotFound, "no group g")
	wantGroups(t, testdb.On(t, disk.Crash(0, 0)))
	expect.OK(t, db.Close())
	_, err = db.DescribeGroup("g")
	expect.Error(t, err, streambed.ErrClosed)
}

func TestAHeldGroupHasNoMembers(t *testing.T) {
	db := testdb.On(t, disktest.New())
	groups := access.Engine(db).Groups()
	opts := &consumer.Options{Group: "g"}
	release, err := groups.Reserve("g")
	expect.OK(t, err)
	wantGroups(t, db, streambed.GroupInfo{Name: "g", Held: true})
	_, err = consumer.New(db, testdb.RawTopic{Name: "t"}, opts)
	expect.Error(t, err, streambed.ErrInUse, "application")
	expect.Error(t, db.DeleteGroup(t.Context(), "g"), streambed.ErrInUse)

	release()
	_, err = consumer.New(db, testdb.RawTopic{Name: "t"}, opts)
	expect.OK(t, err)
	_, err = groups.Reserve("g")
	expect.Error(t, err, streambed.ErrInUse, "consumers")
}
