package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// TestNoOrphanOutlivesAPowerCut cuts the power before each change of two large commits. The first
// is overtaken by the second while its table is written, so their ingests are taken out of order.
func TestNoOrphanOutlivesAPowerCut(t *testing.T) {
	opts := store.Options{FS: disktest.New(), MemtableBytes: 256 << 10, NoCleaning: true}
	disk := opts.FS.(*disktest.Disk)
	db := testdb.Open(t, opts)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("small")))
	value := testdb.Noise(1, 16<<10)

	var mu sync.Mutex
	var cuts []*disktest.Disk
	stop := disk.Before(func(op disktest.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op&disktest.Changes != 0 {
			cuts = append(cuts, disk.Crash(uint64(len(cuts)), 100*(len(cuts)%2)))
		}
		return nil
	})
	hold := disk.Hold(disktest.Sync, "000001"+disktest.Staged)
	defer hold.Release()
	overtaken := make(chan error)
	go func() { overtaken <- testdb.WriteRaw(db, "t", log.Entry{Value: value}) }()
	<-hold.Waiting()
	expect.OK(t, testdb.WriteRaw(db, "t", log.Entry{Value: value}))
	hold.Release()
	expect.OK(t, <-overtaken)
	stop()
	cuts = append(cuts, disk.Crash(0, 0))

	var outcomes []string
	for _, cut := range cuts {
		opts.FS, opts.ReadOnly = cut, true
		db := testdb.Open(t, opts)
		found := countBodies(t, db)
		expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))

		opts.ReadOnly = false
		db = testdb.Open(t, opts)
		records, err := testdb.ScanRaw(db, "t", 1)
		expect.OK(t, err)
		for _, r := range records {
			expect.Equal(t, bytes.Equal(r.Value, value), true, "the record is whole")
		}
		expect.Equal(t, countBodies(t, db), len(records), "the bodies after a restart")
		expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", log.Entry{Value: value}), db.Verify(t.Context()), db.Close()))
		outcomes = append(outcomes, fmt.Sprint(len(records), " of ", found))
	}
	slices.Sort(outcomes)
	expect.Equal(t, slices.Compact(outcomes), []string{"0 of 0", "0 of 1", "1 of 1", "1 of 2", "2 of 2"}, "committed bodies")
}

func countBodies(t *testing.T, db *streambed.DB) (n int) {
	expect.OK(t, store.ScanPrefix(access.Engine(db).Store(), keyspace.Bodies.Key(), func(_, _ []byte) error {
		n++
		return nil
	}))
	return n
}
