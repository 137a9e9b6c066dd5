package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
)

var secret = []byte("a value that must leave the disk")

func filesWithSecret(t *testing.T, s *Store, disk *disktest.Disk) (names []string) {
	t.Helper()
	files, err := disk.Files(s.dir.Path)
	expect.OK(t, err)
	for name, data := range files {
		if bytes.Contains(data, secret) {
			names = append(names, name)
		}
	}
	return names
}

func put(key, value []byte) Op { return Funcs{OnApply: func(w *Writer) { w.Set(key, value) }} }
func remove(key []byte) Op     { return Funcs{OnApply: func(w *Writer) { w.Delete(key) }} }

var allState = [2][]byte{rowPrefix, After(rowPrefix)}

func TestScrub(t *testing.T) {
	key := append(rowKey(3), '!')
	for name, settle := range map[string]func(*testing.T, *Store){
		"in the WAL": func(*testing.T, *Store) {},
		"in tables and recycled WALs": func(t *testing.T, s *Store) {
			for range 4 {
				expect.OK(t, s.Commit(t.Context(), put(rowKey(9), make([]byte, 4000)), put(key, secret)))
				expect.OK(t, s.flush(t.Context()))
			}
		},
		"in the last level, beside its own deletion": func(t *testing.T, s *Store) {
			snapshot, err := s.Snapshot()
			expect.OK(t, err)
			defer snapshot.Close()
			expect.OK(t, s.Commit(t.Context(), remove(key), put(rowKey(1), bytes.Repeat([]byte("other "), 1000))))
			expect.OK(t, s.Reclaim(t.Context(), allState[0], allState[1]))
			s.compactions.pause() // or Pebble may drop the value as soon as the snapshot closes
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := disktest.New()
			s := mustOpen(t, testOptions(disk))
			defer s.Close()
			expect.OK(t, s.Commit(t.Context(), put(key, secret), put(rowKey(5), []byte("kept"))))
			settle(t, s)
			if _, ok, _ := s.Get(key); ok {
				expect.OK(t, s.Commit(t.Context(), remove(key)))
			}
			if len(filesWithSecret(t, s, disk)) == 0 {
				t.Fatal("the value is gone before the scrub")
			}
			expect.OK(t, s.Scrub(t.Context(), allState))
			if names := filesWithSecret(t, s, disk.Crash(1, 0)); len(names) > 0 {
				t.Errorf("the value is still in %v", names)
			}
			// The emptied WALs must be fit to be written over.
			for i := range 4 {
				expect.OK(t, s.Commit(t.Context(), put(rowKey(20+i), []byte("later"))))
				expect.OK(t, s.flush(t.Context()))
			}
			expect.OK(t, s.Commit(t.Context(), put(rowKey(30), []byte("last"))))
			reopened := mustOpen(t, testOptions(disk.Crash(1, 0)))
			defer reopened.Close()
			for _, kept := range []int{5, 20, 30} {
				if _, ok, err := reopened.Get(rowKey(kept)); !ok {
					t.Errorf("row %d is lost: %v", kept, err)
				}
			}
		})
	}
}

// A table's first and last keys are in the manifest, and a deletion has its key.
func TestScrubRemovesDeletedKeys(t *testing.T) {
	key := append(rowKey(3), secret...)
	for name, deletion := range map[string]func(*testing.T, *Store){
		"by itself": func(t *testing.T, s *Store) { expect.OK(t, s.Commit(t.Context(), remove(key))) },
		"under a snapshot": func(t *testing.T, s *Store) {
			snapshot, err := s.Snapshot()
			expect.OK(t, err)
			defer snapshot.Close()
			expect.OK(t, s.Commit(t.Context(), remove(key)))
			expect.OK(t, s.Reclaim(t.Context(), allState[0], allState[1]))
			s.compactions.pause()
		},
		"among many tables": func(t *testing.T, s *Store) {
			for i := range 3 * maxFillers {
				expect.OK(t, s.Commit(t.Context(), put(fmt.Appendf(nil, "a%03d", i), make([]byte, 2*s.maxTableBytes))))
			}
			expect.OK(t, s.Scrub(t.Context(), [2][]byte{{0}, {0xff}}))
			tables, err := s.liveTables()
			if err != nil || len(tables) < 2*maxFillers {
				t.Fatalf("the test has only %d tables: %v", len(tables), err)
			}
			expect.OK(t, s.Commit(t.Context(), remove(key)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := disktest.New()
			s := openWithTinyTables(t, disk)
			defer s.Close()
			expect.OK(t, s.Commit(t.Context(), put(key, nil), put(rowKey(1), []byte("kept"))))
			expect.OK(t, s.flush(t.Context()))
			if names := filesWithSecret(t, s, disk); !strings.Contains(fmt.Sprint(names), "MANIFEST") {
				t.Fatalf("the key is only in %v", names)
			}
			deletion(t, s)
			expect.OK(t, s.Scrub(t.Context(), allState))
			if names := slices.Concat(filesWithSecret(t, s, disk), filesWithSecret(t, s, disk.Crash(1, 0))); len(names) > 0 {
				t.Errorf("the key is still in %v", names)
			}
			damage, err := s.VerifyFiles(t.Context())
			expect.OK(t, errors.Join(append(damage, err)...))
			reopened := mustOpen(t, testOptions(disk.Crash(1, 0)))
			defer reopened.Close()
			kept, _, err := reopened.Get(rowKey(1))
			expect.OK(t, err)
			expect.Equal(t, string(kept), "kept")
		})
	}
}

// Keys below the bulk ones are flushed apart from the commit's number, so their table overlaps no other and is only moved.
func TestScrubRemovesADeletionThatWasMovedToTheLastLevel(t *testing.T) {
	disk := disktest.New()
	s := mustOpen(t, testOptions(disk))
	defer s.Close()
	expect.OK(t, s.Commit(t.Context(), put(rowKey(1), nil)))
	expect.OK(t, s.Reclaim(t.Context(), allState[0], allState[1]))
	ops := []Op{remove(append([]byte("a5"), secret...))}
	for i := range 100 {
		ops = append(ops, put(fmt.Appendf(nil, "a%d", i), nil))
	}
	expect.OK(t, s.Commit(t.Context(), ops...))
	expect.OK(t, s.Scrub(t.Context(), [2][]byte{[]byte("a"), []byte("b")}))
	if names := filesWithSecret(t, s, disk); len(names) > 0 {
		t.Errorf("the key is still in %v", names)
	}
}

func openWithTinyTables(t *testing.T, disk *disktest.Disk) *Store {
	t.Helper()
	opts := testOptions(disk)
	dir, err := datadir.Open(disk, "/db", false, opts.Logger)
	expect.OK(t, err)
	s := newStore(dir, opts)
	s.maxTableBytes = 4 << 10
	expect.OK(t, s.open())
	return s
}

func TestScrubRemovesEveryDeletedRange(t *testing.T) {
	disk := disktest.New()
	s := mustOpen(t, testOptions(disk))
	defer s.Close()
	expect.OK(t, s.Commit(t.Context(), put(append(rowKey(3), secret...), secret)))
	expect.OK(t, s.Reclaim(t.Context(), allState[0], allState[1]))
	expect.OK(t, s.Commit(t.Context(), Funcs{OnApply: func(w *Writer) { w.DeletePrefix(rowPrefix) }}))
	expect.OK(t, s.Scrub(t.Context()))
	if names := filesWithSecret(t, s, disk); len(names) > 0 {
		t.Errorf("the key or its value is still in %v", names)
	}
}

func TestScrubWaitsForSnapshots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		s := mustOpen(t, testOptions(disk))
		defer s.Close()
		expect.OK(t, s.Commit(t.Context(), put(rowKey(1), secret)))
		snapshot, err := s.Snapshot()
		expect.OK(t, err)
		expect.OK(t, s.Commit(t.Context(), remove(rowKey(1))))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		scrubbed := make(chan error)
		go func() { scrubbed <- s.Scrub(ctx, allState) }()
		synctest.Wait()
		expect.Equal(t, s.Scrubbing(), true)
		expect.Error(t, <-scrubbed, context.DeadlineExceeded)
		expect.Equal(t, s.Scrubbing(), false)
		snapshot.Close()
		expect.OK(t, s.Scrub(t.Context(), allState))
		if names := filesWithSecret(t, s, disk); len(names) > 0 {
			t.Errorf("the value is still in %v", names)
		}
	})
}

func TestScrubReportsAFileThatStays(t *testing.T) {
	disk := disktest.New()
	s := mustOpen(t, testOptions(disk))
	defer s.Close()
	expect.OK(t, s.Commit(t.Context(), put(rowKey(1), secret)))
	expect.OK(t, s.flush(t.Context()))
	expect.OK(t, s.Commit(t.Context(), remove(rowKey(1))))
	fault := disk.Inject(disktest.Fault{Ops: disktest.Remove, Suffix: disktest.Table, Err: syscall.EIO})
	expect.Error(t, s.Scrub(t.Context(), allState), syscall.EIO)
	fault.Stop()
	expect.OK(t, s.Scrub(t.Context(), allState))
	if names := filesWithSecret(t, s, disk); len(names) > 0 {
		t.Errorf("the value is still in %v", names)
	}
}

func TestHistogram(t *testing.T) {
	var h histogram
	for i := range 1000 {
		h.add(time.Duration(i+1) * time.Microsecond)
	}
	for p, want := range map[int64]time.Duration{1: 10 * time.Microsecond, 50: 500 * time.Microsecond, 99: 990 * time.Microsecond} {
		if got := h.percentile(p); got < want || got > want+want/8 {
			t.Errorf("percentile %d is %v, want %v or up to an eighth more", p, got, want)
		}
	}
	h.add(1<<63 - 1)
	if h.percentile(100) != 1<<63-1 {
		t.Errorf("the longest duration reads as %v", h.percentile(100))
	}
}
