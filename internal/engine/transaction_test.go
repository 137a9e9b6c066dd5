package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
)

func openWithTopic(t *testing.T, opts store.Options) (*streambed.DB, *transaction.Coordinator) {
	db := testdb.Healthy(t, opts)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{}))
	return db, access.Engine(db).Transactions()
}

func newTransactor(t *testing.T, db *streambed.DB, id string) *testdb.Transactor {
	t.Helper()
	p, err := testdb.NewTransactor(t.Context(), db, id)
	expect.OK(t, err)
	return p
}

func TestAProducerOutlastsItsEpochs(t *testing.T) {
	db, _ := openWithTopic(t, store.Options{Memory: true})
	ctx := t.Context()
	p := newTransactor(t, db, "x")
	for p.Producer.Epoch < math.MaxInt16-1 {
		expect.OK(t, p.End(ctx, false))
	}
	last := *p
	expect.OK(t, errors.Join(p.Write(ctx, "t", "last"), p.End(ctx, true)))
	if p.Producer.ID == last.Producer.ID || p.Producer.Epoch != 0 {
		t.Errorf("%v follows %v", p.Producer, last.Producer)
	}
	expect.Error(t, last.Write(ctx, "t", "late"), transaction.ErrFenced)
	expect.OK(t, last.End(ctx, true))
	expect.Equal(t, last.Producer, p.Producer)
	expect.OK(t, errors.Join(p.Write(ctx, "t", "next"), p.End(ctx, true)))
	testdb.ExpectValues(t, db, "t", "last next")
}

func TestIdleTransactionalIDsExpire(t *testing.T) {
	clock := streambedtest.NewClock(time.Unix(1e9, 0))
	db, transactions := openWithTopic(t, store.Options{Memory: true, Clock: clock})
	for i := range 100 {
		newTransactor(t, db, fmt.Sprint("old-", i))
	}
	clock.Advance(24 * time.Hour)
	newTransactor(t, db, "recent")
	clock.Advance(6*24*time.Hour + time.Second)
	for range 8 {
		newTransactor(t, db, "new")
	}
	var ids []string
	expect.OK(t, transactions.List(t.Context(), func(d transaction.Description) error {
		ids = append(ids, d.ID)
		return nil
	}))
	expect.Equal(t, strings.Join(ids, " "), "new recent")
}

func TestOpenTransactionsTakeBoundedMemory(t *testing.T) {
	db, transactions := openWithTopic(t, store.Options{Memory: true})
	topic, err := access.Engine(db).Log().Topic("t")
	expect.OK(t, err)
	metadata := string(make([]byte, 60<<20))
	take := func(p *testdb.Transactor, mebibytes int, also ...store.Op) error {
		op, done := transactions.AddOffsets(p.Request, "g", []group.Offset{{Topic: topic, Metadata: metadata[:mebibytes<<20]}})
		defer done()
		return access.Engine(db).Store().Commit(t.Context(), append([]store.Op{op}, also...)...)
	}
	first := newTransactor(t, db, "first")
	second := newTransactor(t, db, "second")
	expect.OK(t, take(first, 5))
	expect.Error(t, take(second, 60), transaction.ErrFull)
	expect.OK(t, first.End(t.Context(), false))
	expect.Equal(t, transactions.Unstable("g")(topic, 0), false)
	errAdmitted := errors.New("the offset was admitted, and need not be written")
	expect.Error(t, take(second, 60, store.Funcs{OnCheck: func(*store.Writer) error { return errAdmitted }}), errAdmitted)
}

func TestTransactionsShareSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const producers = 20
		disk := disktest.New()
		db, _ := openWithTopic(t, store.Options{FS: disk, MemtableBytes: 1 << 20})
		var all []*testdb.Transactor
		for i := range producers {
			all = append(all, newTransactor(t, db, fmt.Sprint(i)))
			expect.OK(t, all[i].Write(t.Context(), "t", "v"))
		}
		before := disk.Count(disktest.Sync, disktest.WAL)
		hold := disk.HoldSyncs()
		var ends errgroup.Group
		for _, p := range all {
			ends.Go(func() error { return p.End(t.Context(), true) })
		}
		synctest.Wait()
		testdb.ExpectValues(t, db, "t", "")
		hold.Release()
		expect.OK(t, ends.Wait())
		if syncs := disk.Count(disktest.Sync, disktest.WAL) - before; syncs > 2 {
			t.Errorf("%d commits took %d syncs", producers, syncs)
		}
	})
}

func TestAnAbortGoesOnByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db, transactions := openWithTopic(t, store.Options{FS: disk, MemtableBytes: 1 << 20})
		p := newTransactor(t, db, "x")
		expect.OK(t, errors.Join(p.Write(t.Context(), "t", "aborted"), testdb.WriteRaw(db, "t", testdb.Value("plain"))))

		// The client goes away while the outcome is synced.
		ctx, leave := context.WithCancel(t.Context())
		stop := disk.Before(func(disktest.Op, string) error {
			leave()
			return nil
		})
		expect.OK(t, p.End(ctx, false))
		stop()
		expect.Equal(t, transactions.Stats()[0].Aborting, true)
		expect.OK(t, errors.Join(p.Write(t.Context(), "t", "next"), p.End(t.Context(), true)))
		restarted := testdb.Healthy(t, store.Options{FS: disk.Crash(0, 0), MemtableBytes: 1 << 20})
		time.Sleep(time.Second)
		synctest.Wait()
		testdb.ExpectValues(t, db, "t", "plain next")
		testdb.ExpectValues(t, restarted, "t", "plain next")
	})
}

func TestATransactionTimesOutOnAManualClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := streambedtest.NewClock(time.Unix(1e9, 0))
		db, transactions := openWithTopic(t, store.Options{Memory: true, Clock: clock})
		expect.OK(t, newTransactor(t, db, "first").Write(t.Context(), "t", "1"))
		clock.Advance(time.Minute)
		expect.OK(t, newTransactor(t, db, "second").Write(t.Context(), "t", "2"))
		clock.Advance(59 * time.Minute)
		synctest.Wait()
		open := transactions.Stats()
		expect.Equal(t, fmt.Sprintln(len(open), open[0].ID, open[0].Age), "1 second 59m0s\n")
	})
}
