package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// openWithoutWALs reports what Open says once every WAL is gone.
func openWithoutWALs(t *testing.T, disk *disktest.Disk) error {
	t.Helper()
	names, err := disk.List(testDir)
	expect.OK(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, walSuffix) {
			expect.OK(t, disk.Remove(disk.PathJoin(testDir, name)))
		}
	}
	s, err := Open(testDir, testOptions(disk))
	if err == nil {
		expect.OK(t, s.Close())
	}
	return err
}

func TestALostWALIsNoticed(t *testing.T) {
	const kill, powerCut = 100, 0
	for _, syncEvery := range []time.Duration{0, time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			disk := disktest.New()
			opts := testOptions(disk)
			opts.SyncEvery = syncEvery
			s := mustOpen(t, opts)
			defer s.Close()
			expect.OK(t, s.Commit(t.Context(), step(0)))
			expect.OK(t, s.Sync())
			expect.Error(t, openWithoutWALs(t, disk.Crash(1, kill)), errs.Corrupt)

			<-time.After(noteSyncEvery) // of the bubble's clock
			synctest.Wait()
			expect.Error(t, openWithoutWALs(t, disk.Crash(1, powerCut)), errs.Corrupt)
		})
	}
}

// FuzzSmallFiles checks that only what was written passes for a note or a format.
func FuzzSmallFiles(f *testing.F) {
	f.Add([]byte(formatText(1)))
	f.Add([]byte(formatText(12)))
	f.Add([]byte("streambed format 3\nstreambed format 1\n"))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		disk := disktest.New()
		expect.OK(t, errors.Join(disk.WriteFile("/"+noteFile, data), disk.WriteFile("/"+formatFile, data)))
		if _, err := readFormat(disk, "/"); !errors.Is(err, errs.Corrupt) {
			if first, rest, _ := strings.Cut(string(data), "\n"); rest != first+"\n" && (rest != "" || err != nil) {
				t.Errorf("%q is taken for a format: %v", data, err)
			}
		}
		number, err := readNote(disk, "/")
		expect.OK(t, err)
		if number != 0 && crc32.Checksum(data[:8], castagnoli) != binary.BigEndian.Uint32(data[8:]) {
			t.Errorf("%x is taken for a note", data)
		}
	})
}
