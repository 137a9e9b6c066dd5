package datadir

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"

	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// DurableFile holds the number of a commit that is known to be on disk. A WAL that has lost
// its end looks just like one that a crash interrupted, so only a number that is kept outside
// it can tell them apart. The file holds no data, and a database opens without it.
const DurableFile = "DURABLE"

// A DurableRecord is the contents of DurableFile: a commit number and its CRC-32C.
type DurableRecord [8 + 4]byte

// Set makes the record say commit.
func (r *DurableRecord) Set(commit uint64) {
	binary.BigEndian.PutUint64(r[:], commit)
	binary.BigEndian.PutUint32(r[8:], crc32.Checksum(r[:8], rawfile.Castagnoli))
}

// ReadDurable returns the commit in DurableFile, or zero if that is missing or damaged.
func (d *Dir) ReadDurable() (uint64, error) {
	var want DurableRecord
	stored, err := d.ReadFile(DurableFile, int64(len(want)))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil || len(stored) < len(want) {
		return 0, err
	}
	commit := binary.BigEndian.Uint64(stored)
	want.Set(commit)
	if DurableRecord(stored) != want {
		return 0, nil
	}
	return commit, nil
}
