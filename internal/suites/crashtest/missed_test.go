package crashtest

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/streambedtest"
)

// TestNoPowerCutHidesARemoval cuts the power before each operation of a trim and a
// compaction. A reader must then get the records that it needs, or be told that they went.
func TestNoPowerCutHidesARemoval(t *testing.T) {
	ctx := t.Context()
	disk := disktest.New()
	clock := streambedtest.NewClock(epoch)
	open := func(disk *disktest.Disk) *streambed.DB {
		db, err := site{disk: disk}.open("/db", store.Options{Clock: clock, NoCleaning: true, MemtableBytes: 256 << 10})
		expect.OK(t, err)
		return db
	}
	db := open(disk)
	err := db.Update(ctx, func(tx *streambed.Tx) error {
		err := errors.Join(trimmed.Append(tx, "ada", "opened"), trimmed.Append(tx, "ada", "paid"), profiles.Append(tx, "ada", "admin"))
		_, deleting := profiles.Write(tx, message{Key: "ada", Tombstone: true})
		return errors.Join(err, deleting)
	})
	clock.Advance(time.Hour)

	var mu sync.Mutex
	var cuts []*disktest.Disk
	stop := disk.Before(func(disktest.Op, string) error {
		mu.Lock()
		defer mu.Unlock()
		cuts = append(cuts, disk.Crash(uint64(len(cuts)), 50))
		return nil
	})
	err = errors.Join(err, db.Trim(ctx, trimmed.Name, streambed.Position{Offset: 2}), db.Compact(ctx, profiles.Name))
	stop()
	expect.OK(t, errors.Join(err, db.Close()))

	got, told := 0, 0
	for i, cut := range cuts {
		db := open(cut)
		for _, from := range []topic{trimmed, profiles} {
			before := got + told
			for _, err := range from.HistoryAfter(ctx, db, "ada", 1) {
				switch {
				case err == nil:
					got++
				case errors.Is(err, streambed.ErrTrimmed):
					told++
				default:
					t.Fatal(err)
				}
			}
			if got+told == before {
				t.Errorf("cut %d: the second record of %s went in silence", i, from.Name)
			}
		}
		expect.OK(t, errors.Join(db.Verify(ctx), db.Close()))
	}
	if got == 0 || told == 0 {
		t.Errorf("%d cuts left %d records and %d errors; want some of each", len(cuts), got, told)
	}
}
