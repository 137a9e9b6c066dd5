package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

const testDir = "/db"

func testOptions(disk *disktest.Disk) Options {
	return Options{
		FS: disk, Clock: &clock.System{}, Logger: slog.New(slog.DiscardHandler),
		CacheBytes: 1 << 20, MemtableBytes: 32 << 10, Bulk: testBulk,
	}
}

func mustOpen(t *testing.T, opts Options) *Store {
	t.Helper()
	s, err := Open(testDir, opts)
	expect.OK(t, err)
	return s
}

var (
	counterKey = []byte("ucounter")
	rowPrefix  = []byte("v")
	testBulk   = BulkKeys{Prefix: []byte("b"), SeriesLen: 3}
)

// seriesPrefix returns the prefix of one series of bulk keys.
func seriesPrefix(major, minor int) []byte { return []byte{'b', byte(major), byte(minor)} }

func rowKey(i int) []byte { return fmt.Appendf(nil, "%s%06d", rowPrefix, i) }

func rowValue(i int) []byte {
	value := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(value)
	return value
}

// step is the ith commit of a history. It writes a row and a counter, so that a
// commit that survives in part shows, and so that tables overlap and compact.
func step(i int) Funcs {
	return Funcs{OnApply: func(w *Writer) {
		w.Set(rowKey(i), rowValue(i))
		w.Set(counterKey, rowKey(i))
	}}
}

// steps returns how many steps src holds, which must be whole and in order.
func steps(src Source) (n int, err error) {
	err = ScanPrefix(src, rowPrefix, func(key, value []byte) error {
		if !bytes.Equal(key, rowKey(n)) || !bytes.Equal(value, rowValue(n)) {
			return fmt.Errorf("row %d is wrong; its key is %q", n, key)
		}
		n++
		return nil
	})
	if err != nil {
		return n, err
	}
	counter, ok, err := Get(src, counterKey)
	if err == nil && (ok != (n > 0) || ok && !bytes.Equal(counter, rowKey(n-1))) {
		err = fmt.Errorf("%d rows, but the counter is %q", n, counter)
	}
	return n, err
}

// recovered opens disk, checks that it works, and returns how many steps it held.
func recovered(t *testing.T, disk *disktest.Disk) int {
	t.Helper()
	s := mustOpen(t, testOptions(disk))
	n, err := steps(s)
	expect.OK(t, errors.Join(err, s.Commit(context.Background(), step(n)), s.Close()))
	return n
}

func TestSnapshotsStayStillAndDoNotHoldUpClose(t *testing.T) {
	s := mustOpen(t, testOptions(disktest.New()))
	var old, kept *Snapshot
	expect.OK(t, s.Commit(t.Context(), step(0), Funcs{OnPublish: func() { old, _ = s.Snapshot() }}))
	expect.OK(t, s.Commit(t.Context(), step(1), Funcs{OnPublish: func() {
		old.Close()
		kept, _ = s.Snapshot()
	}}))
	old.Close()
	expect.OK(t, s.Commit(t.Context(), step(2)))
	expect.OK(t, s.flush(t.Context()))
	if n, err := steps(kept); n != 2 || err != nil {
		t.Errorf("the snapshot holds %d steps (%v), want 2", n, err)
	}
	expect.OK(t, s.Close())
	_, err := steps(kept)
	expect.Error(t, err, errs.Closed)
	kept.Close()
}

func TestBusySeriesGetTablesOfTheirOwn(t *testing.T) {
	series := newBusySeries(testBulk)
	busy := seriesPrefix(7, 1)
	series.wrote(busy, busyBytes)
	for _, c := range []struct{ start, end []byte }{
		{[]byte{'b', 3}, busy},
		{seriesPrefix(7, 0), busy},
		{append(seriesPrefix(7, 1), 9), After(busy)},
		{seriesPrefix(7, 2), After(testBulk.Prefix)},
		{rowPrefix, nil},
	} {
		if _, end, _ := series.policy(c.start); !bytes.Equal(end, c.end) {
			t.Errorf("a table from %x ends at %x, want %x", c.start, end, c.end)
		}
	}
}
