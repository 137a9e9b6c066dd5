package group_test

import (
	"encoding/binary"
	"testing"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/log"
)

// FuzzOffset checks that an offset that loads is one that a commit could have stored.
func FuzzOffset(f *testing.F) {
	const seven = "\x00\x00\x00\x00\x00\x00\x00\x07\x01"
	f.Add("g", []byte(seven))
	f.Add("", []byte(seven))
	f.Add("g", []byte(seven[1:]))
	f.Add("g", []byte("\x80"+seven[1:]))
	f.Fuzz(func(t *testing.T, name string, value []byte) {
		db, topic := open(t, disktest.New())
		expect.OK(t, db.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
			w.Set(append(keyspace.Offsets.Partition(topic.ID(), 0), name...), value)
		}}))
		groups, err := group.Open(db.Store(), noApplications{})
		if err != nil {
			expect.Error(t, err, errs.Corrupt)
			return
		}
		infos, err := groups.DescribeAll(db.Log())
		expect.OK(t, err)
		next := infos[0].Partitions[0].Committed
		if infos[0].Name != name || uint64(next) != binary.BigEndian.Uint64(value) {
			t.Errorf("loaded %+v", infos)
		}
		expect.OK(t, db.Store().Commit(t.Context(), groups.Commit(name, []group.Offset{{Topic: topic, Next: next}})))
	})
}

// FuzzDelivery checks that a delivery is either refused as damaged, or can be used and removed.
func FuzzDelivery(f *testing.F) {
	f.Add("g", make([]byte, 24))
	f.Add("", make([]byte, 24))
	f.Add("g", make([]byte, 23))
	f.Fuzz(func(t *testing.T, name string, value []byte) {
		db, topic := open(t, disktest.New())
		expect.OK(t, db.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
			w.Set(append(keyspace.Deliveries.Partition(topic.ID(), 0), name...), value)
		}}))
		groups, err := group.Open(db.Store(), noApplications{})
		if err != nil {
			expect.Error(t, err, errs.Corrupt)
			return
		}
		if baseline := groups.Baseline(name, topic, 0, log.Earliest()); baseline.Unread {
			t.Errorf("the group begins with %+v, as if it had been given nothing", baseline)
		}
		expect.OK(t, groups.Remove(t.Context(), name))
		expect.Error(t, groups.Remove(t.Context(), name), errs.NotFound)
	})
}
