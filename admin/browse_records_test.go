package admin_test

import (
	"iter"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

func TestBrowsingGivesTheSameOverTheSocket(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	_, err = admin.Listen(db)
	expect.OK(t, err)
	dialled, err := admin.Dial(t.Context(), dir)
	expect.OK(t, err)
	sendAmounts(t, db, "in", amountAt("", 1, 1), amountAt("\xff", 2, 2), amount{Key: "a", Tombstone: true}, amountAt("a", 3, 4))
	expect.OK(t, startApp(t, db, counting()).Close())

	type results struct {
		Apps       []admin.Application
		Rows       admin.RowPage
		Page, Tail admin.RecordPage
		Record     admin.RecordDetail
	}
	browse := func(s *admin.Service) (r results) {
		ctx := t.Context()
		in := admin.Selection{Topic: "in"}
		r.Apps, err = s.Applications(ctx)
		expect.OK(t, err)
		r.Rows, err = s.Rows(ctx, admin.RowQuery{App: "app", Table: "counts", From: new(""), Limit: 2})
		expect.OK(t, err)
		r.Page, err = s.Records(ctx, admin.RecordQuery{Selection: in, After: &streambed.Seq{}, Limit: 3})
		expect.OK(t, err)
		r.Record, err = s.Record(ctx, "in", streambed.Position{Offset: 1}, 0)
		expect.OK(t, err)
		for r.Tail, err = range s.Tail(ctx, admin.TailQuery{Selection: in, After: &r.Record.Seq, Limit: 1}) {
			expect.OK(t, err)
			break
		}
		return r
	}
	local := browse(admin.New(db))
	expect.Equal(t, browse(dialled), local)
	expect.Equal(t, []int{len(local.Apps), len(local.Rows.Rows), len(local.Page.Records), len(local.Tail.Records)}, []int{1, 2, 3, 1})
	expect.Equal(t, *local.Record.OlderOffset, 0)
}

func TestATailOfAKeyYieldsOnlyItsNewRecords(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		db := streambedtest.Open(t)
		expect.OK(t, db.CreateTopic(t.Context(), "in", streambed.TopicConfig{IndexKeys: indexed}))
		sendAmounts(t, db, "in", amountAt("a", 1, 1))
		next, stop := iter.Pull2(admin.New(db).Tail(t.Context(), admin.TailQuery{Selection: admin.Selection{Topic: "in", Key: new("a")}}))
		defer stop()
		nextOffsets := func() (offsets []int64) {
			page, err, _ := next()
			expect.OK(t, err)
			for _, r := range page.Records {
				offsets = append(offsets, r.Offset)
			}
			return offsets
		}
		expect.Equal(t, nextOffsets(), nil)
		sendAmounts(t, db, "in", amountAt("a", 2, 2), amountAt("b", 3, 3), amountAt("a", 4, 4))
		expect.Equal(t, nextOffsets(), []int64{1, 3})
		sendAmounts(t, db, "in", amountAt("b", 5, 5), amountAt("a", 6, 6))
		expect.Equal(t, nextOffsets(), []int64{5})
	}
}

func TestAKeyIsCombinedWithTheOtherFiltersWithOrWithoutAnIndex(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		db := streambedtest.Open(t)
		topic := streambed.Topic[string, string]{Name: "t", Config: streambed.TopicConfig{Partitions: 2, IndexKeys: indexed}}
		for _, r := range []struct {
			key    string
			millis int64
		}{{"a", 1}, {"d", 50}, {"b", 50}, {"a", 2}, {"d", 3}, {"a", 60}, {"a", 4}} { // a and b share a partition
			testdb.Write(t, db, topic, streambed.Message[string, string]{Key: r.key, Time: time.UnixMilli(r.millis)})
		}
		times := func(q admin.RecordQuery) (millis []int64) {
			q.Topic = "t"
			q.Key = new("a")
			page, err := admin.New(db).Records(t.Context(), q)
			expect.OK(t, err)
			for _, r := range page.Records {
				millis = append(millis, r.TimeMillis)
			}
			return millis
		}
		home := partition.Hash([]byte("a"), 2)
		expect.Equal(t, times(admin.RecordQuery{TimeMillis: new(int64(10))}), []int64{60, 4})
		expect.Equal(t, times(admin.RecordQuery{TimeMillis: new(int64(61))}), nil)
		expect.Equal(t, times(admin.RecordQuery{Offset: new(int64(3))}), []int64{60, 4})
		expect.Equal(t, times(admin.RecordQuery{Selection: admin.Selection{Partitions: []int{home}}}), []int64{1, 2, 60, 4})
		expect.Equal(t, times(admin.RecordQuery{Selection: admin.Selection{Partitions: []int{1 - home}}}), nil)
	}
}

func TestATailDoesNotGoOnInATopicThatWasMadeAgain(t *testing.T) {
	db := streambedtest.Open(t)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("old")))
	selection := admin.Selection{Topic: "t"}
	page, err := admin.New(db).Records(t.Context(), admin.RecordQuery{Selection: selection})
	expect.OK(t, err)
	expect.OK(t, db.DeleteTopic(t.Context(), "t"))
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("new")))
	for _, err = range admin.New(db).Tail(t.Context(), admin.TailQuery{Selection: selection, After: &page.Last}) {
		break
	}
	expect.Error(t, err, streambed.ErrNotFound, "made again")
}
