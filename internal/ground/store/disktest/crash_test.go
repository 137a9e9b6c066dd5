package disktest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/expect"
)

func afterCrash(t *testing.T, d *Disk, seed uint64, keepPercent int) map[string][]byte {
	t.Helper()
	files, err := d.Crash(seed, keepPercent).Files("/")
	expect.OK(t, err)
	return files
}

func TestACrashRepeatsFromItsSeed(t *testing.T) {
	d := New()
	for i := range 20 {
		f, err := d.Create(fmt.Sprint("/", i), vfs.WriteCategoryUnspecified)
		expect.OK(t, err)
		_, err = f.Write(bytes.Repeat([]byte{1}, 10*blockBytes))
		expect.OK(t, errors.Join(err, f.Close()))
	}
	first := afterCrash(t, d, 1, 50)
	if !maps.EqualFunc(first, afterCrash(t, d, 1, 50), bytes.Equal) {
		t.Error("one seed gave two disks")
	}
	if maps.EqualFunc(first, afterCrash(t, d, 2, 50), bytes.Equal) {
		t.Error("two seeds gave one disk")
	}
}

func TestWhatACrashCanLeave(t *testing.T) {
	overwrite := func(d *Disk, finish func(vfs.File) error) error {
		f, err := d.OpenReadWrite("/a", vfs.WriteCategoryUnspecified)
		expect.OK(t, err)
		_, err = f.WriteAt([]byte("x"), 1)
		return errors.Join(err, finish(f))
	}
	for name, c := range map[string]struct {
		change func(d *Disk) error
		want   []string
	}{
		"a write":        {func(d *Disk) error { return overwrite(d, vfs.File.Close) }, []string{"map[a:old]", "map[a:oxd]"}},
		"a synced write": {func(d *Disk) error { return overwrite(d, vfs.File.Sync) }, []string{"map[a:oxd]"}},
		"a rename":       {func(d *Disk) error { return d.Rename("/a", "/b") }, []string{"map[a:old]", "map[b:old]"}},
		"a removal":      {func(d *Disk) error { return d.Remove("/a") }, []string{"map[]", "map[a:old]"}},
	} {
		d := New()
		left := map[string]bool{}
		expect.OK(t, d.WriteFile("/a", []byte("old")))
		expect.OK(t, c.change(d))
		for seed := range uint64(20) {
			left[fmt.Sprintf("%s", afterCrash(t, d, seed, 50))] = true
		}
		if got := slices.Sorted(maps.Keys(left)); !slices.Equal(got, c.want) {
			t.Errorf("after %s, crashes left %v, want %v", name, got, c.want)
		}
	}
}
