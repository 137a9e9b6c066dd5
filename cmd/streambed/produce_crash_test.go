package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
)

// The load of a moved file makes every kind of write: it takes over the earlier load,
// sends records, and notes that the last has no line ending.
func TestALoadThatIsRepeatedAfterAnyPowerCutIsWrittenOnce(t *testing.T) {
	produce := func(db *streambed.DB, path string, resumeAfter *int64) (err error) {
		l := &loader{cli: &cli{stderr: io.Discard}, topic: "t", settings: &topicSettings{}, resumeAfter: resumeAfter}
		l.in, err = l.openInput(path, l.opts)
		expect.OK(t, err)
		defer l.in.close()
		expect.OK(t, l.in.start(t.Context()))
		return l.load(t.Context(), admin.New(db))
	}
	old := filepath.Join(t.TempDir(), "old.log")
	moved := filepath.Join(t.TempDir(), "new.log")
	expect.OK(t, os.WriteFile(old, []byte("a\nb\n"), 0o600))
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, produce(db, old, nil))
	expect.OK(t, os.Remove(old))
	expect.OK(t, os.WriteFile(moved, []byte("a\nb\nc\nd"), 0o600))

	var (
		mu   sync.Mutex
		cuts []*disktest.Disk
	)
	stop := disk.Before(func(disktest.Op, string) error {
		mu.Lock()
		defer mu.Unlock()
		cuts = append(cuts, disk.Crash(1, 0), disk.Crash(uint64(len(cuts)), 50))
		return nil
	})
	expect.OK(t, produce(db, moved, new(int64(2))))
	stop()
	expect.OK(t, db.Close())

	mu.Lock()
	defer mu.Unlock()
	asked := 0
	for i, cut := range cuts {
		db := testdb.On(t, cut)
		// Without the flag, a load either asks for it again, or has taken the old one over.
		if err := produce(db, moved, nil); err != nil {
			if !strings.Contains(err.Error(), "--resume-after 2") {
				t.Fatalf("cut %d: %v", i, err)
			}
			asked++
		}
		expect.OK(t, produce(db, moved, new(int64(2))))
		var got []string
		for r, err := range (streambed.Topic[string, string]{Name: "t"}).Scan(t.Context(), db, streambed.Position{}) {
			expect.OK(t, err)
			got = append(got, r.Value)
		}
		if want := []string{"a", "b", "c", "d"}; !slices.Equal(got, want) {
			t.Errorf("cut %d left %q, want %q", i, got, want)
		}
		expect.OK(t, db.Close())
	}
	if asked == 0 || asked == len(cuts) {
		t.Errorf("%d of %d cuts came before the first commit; want some on each side", asked, len(cuts))
	}
}
