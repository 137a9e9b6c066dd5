package datadir

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// FuzzSmallFiles checks that only what was written passes for a durable commit or a format.
func FuzzSmallFiles(f *testing.F) {
	f.Add([]byte("streambed format 1\n"))
	f.Add([]byte(formatText(1)))
	f.Add([]byte(formatText(12)))
	f.Add([]byte("streambed format 3\nstreambed format 1\n"))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		disk := disktest.New()
		dir := &Dir{FS: disk, Path: "/"}
		expect.OK(t, errors.Join(disk.WriteFile("/"+DurableFile, data), disk.WriteFile("/"+formatFile, data)))
		if _, err := dir.readFormat(); !errors.Is(err, errs.Corrupt) {
			if first, rest, _ := strings.Cut(string(data), "\n"); rest != first+"\n" && (rest != "" || err != nil) {
				t.Errorf("%q is taken for a format: %v", data, err)
			}
		}
		number, err := dir.ReadDurable()
		expect.OK(t, err)
		if number != 0 && crc32.Checksum(data[:8], rawfile.Castagnoli) != binary.BigEndian.Uint32(data[8:]) {
			t.Errorf("%x is taken for a durable commit", data)
		}
	})
}
