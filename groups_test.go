package streambed_test

import (
	"reflect"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/typed/access"
)

func wantGroups(t *testing.T, db *streambed.DB, want ...streambed.GroupInfo) {
	t.Helper()
	got, err := db.Groups()
	must(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got groups %+v, want %+v", got, want)
	}
}

func TestGroupIsDescribedResetAndDeleted(t *testing.T) {
	disk := disktest.New()
	ctx := t.Context()
	db := openOn(t, disk)
	must(t, db.CreateTopic(ctx, "t", streambed.TopicConfig{Partitions: 2}))
	must(t, write(db, "t", value("a"), value("b"), value("c")))
	c, err := consumer.New(db, rawTopic{Name: "t"}, &consumer.Options{Group: "g", Name: "ada"})
	must(t, err)
	wantGroups(t, db, streambed.GroupInfo{Name: "g", Members: []string{"ada"}, Partitions: []streambed.GroupPartition{
		{Topic: "t", Member: "ada", Committed: -1, End: 3, Lag: 3},
		{Topic: "t", Partition: 1, Member: "ada", Committed: -1},
	}})
	wantErr(t, db.ResetGroup(ctx, "g", "t", streambed.Latest()), streambed.ErrInUse, "close them")
	wantErr(t, db.DeleteGroup(ctx, "g"), streambed.ErrInUse)
	must(t, c.Close())
	wantGroups(t, db)

	wantErr(t, db.ResetGroup(ctx, "g", "t", streambed.AtOffset(1)), streambed.ErrInvalid, "t/1", "past the end")
	wantErr(t, db.ResetGroup(ctx, "g", "t", streambed.Latest(), 2), streambed.ErrInvalid)
	wantErr(t, db.ResetGroup(ctx, "g", "t", streambed.Start{}), streambed.ErrInvalid)
	wantErr(t, db.ResetGroup(ctx, "g", "missing", streambed.Latest()), streambed.ErrNotFound)
	wantGroups(t, db)
	must(t, db.ResetGroup(ctx, "g", "t", streambed.Latest()))
	must(t, db.ResetGroup(ctx, "g", "t", streambed.AtOffset(1), 0))
	wantGroups(t, openOn(t, disk.Crash(0, 0)), streambed.GroupInfo{Name: "g", Partitions: []streambed.GroupPartition{
		{Topic: "t", Committed: 1, End: 3, Lag: 2}, {Topic: "t", Partition: 1},
	}})

	must(t, db.DeleteGroup(ctx, "g"))
	wantErr(t, db.DeleteGroup(ctx, "g"), streambed.ErrNotFound, "no group g")
	wantGroups(t, openOn(t, disk.Crash(0, 0)))
	must(t, db.Close())
	_, err = db.DescribeGroup("g")
	wantErr(t, err, streambed.ErrClosed)
}

func TestAHeldGroupHasNoMembers(t *testing.T) {
	db := openOn(t, disktest.New())
	groups := access.Engine(db).Groups()
	opts := &consumer.Options{Group: "g"}
	release, err := groups.Hold("g")
	must(t, err)
	wantGroups(t, db, streambed.GroupInfo{Name: "g", Held: true})
	_, err = consumer.New(db, rawTopic{Name: "t"}, opts)
	wantErr(t, err, streambed.ErrInUse, "application")
	wantErr(t, db.DeleteGroup(t.Context(), "g"), streambed.ErrInUse)

	release()
	_, err = consumer.New(db, rawTopic{Name: "t"}, opts)
	must(t, err)
	_, err = groups.Hold("g")
	wantErr(t, err, streambed.ErrInUse, "consumers")
}
