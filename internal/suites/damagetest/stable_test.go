package damagetest

import (
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
)

const openTransaction testdb.Transaction = 7

// withOpenTransaction returns a database whose topic t has a, b and c, with an open record after each.
func withOpenTransaction(t *testing.T) (*disktest.Disk, *streambed.DB) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	for _, v := range []string{"a", "b", "c"} {
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value(v)))
		_, err := openTransaction.Write(db, "t", 0, testdb.Value("open"))
		expect.OK(t, err)
	}
	return disk, db
}

func salvageAndOpen(t *testing.T, disk *disktest.Disk) (*streambed.DB, streambed.SalvageReport) {
	report, err := engine.Salvage(t.Context(), testdb.Dir, "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	saved, err := testdb.Try(t, "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	expect.OK(t, saved.Verify(t.Context()))
	return saved, report
}

func TestSalvageAbortsOpenTransactions(t *testing.T) {
	disk, db := withOpenTransaction(t)
	expect.OK(t, db.Close())
	saved, report := salvageAndOpen(t, disk)
	testdb.ExpectValues(t, saved, "t", "a b c")
	expect.Equal(t, report.Gaps, nil)
}

func TestLosingAnOpenTransactionsOffsetsCommitsNothing(t *testing.T) {
	disk, db := withOpenTransaction(t)
	commitRaw(t, db, func(w *store.Writer) { w.DeletePrefix(keyspace.Shares.Key()) })
	expect.Error(t, db.Verify(t.Context()), streambed.ErrCorrupt, "open transactions")
	expect.OK(t, db.Close())
	_, err := testdb.Try(t, testdb.Dir, store.Options{FS: disk})
	expect.Error(t, err, streambed.ErrCorrupt, "open transactions")

	saved, report := salvageAndOpen(t, disk)
	testdb.ExpectValues(t, saved, "t", "a")
	expect.Equal(t, report.Gaps, []log.Gap{{Topic: "t", From: 1, To: 6}})
}

func TestABackupKeepsATransactionOpen(t *testing.T) {
	disk, db := withOpenTransaction(t)
	expect.OK(t, db.Backup(t.Context(), "/backup"))
	restored, err := testdb.Try(t, "/backup", store.Options{FS: disk})
	expect.OK(t, err)
	testdb.ExpectValues(t, restored, "t", "a")
	expect.OK(t, openTransaction.Commit(restored))
	testdb.ExpectValues(t, restored, "t", "a open b open c open")
}

func TestAnAbortFreesAFullDisk(t *testing.T) {
	d := newSmallDisk(t, 1, smallDiskBytes, store.Options{})
	var err error
	for seed := uint64(0); err == nil; seed++ {
		_, err = openTransaction.Write(d.db, "precious", 0, log.Entry{Value: testdb.Noise(seed, 32<<10)})
	}
	expect.Error(t, err, syscall.ENOSPC)
	expect.OK(t, openTransaction.Abort(d.db))
	expect.OK(t, d.db.Compact(t.Context(), "precious"))
	expect.OK(t, d.fill(smallDiskBytes/4))
	testdb.ExpectValues(t, d.db, "precious", "a b")
}
