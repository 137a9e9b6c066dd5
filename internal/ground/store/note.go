package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	noteFile = "DURABLE"
	noteLen  = 8 + 4 // a commit number and its CRC-32C
	// noteSyncEvery is how far behind a power cut can leave the note.
	noteSyncEvery = time.Second
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A note is a file with the number of a commit that is known to be on disk. A WAL
// that has lost its end looks just like one that a crash interrupted, and only a
// witness outside it can tell them apart.
//
// The note is written after the WAL's sync and before the acknowledgement, so it
// never runs ahead, and is exact when only the process dies. Its own sync is left
// to a timer, since a second one would double the cost of a commit. It holds no
// data, so a database opens without it.
type note struct {
	sync.Mutex
	file     vfs.File // of the guard, so it never fails; nil if nothing is noted
	number   uint64
	unsynced bool
	stopSync func() // set while a sync is due
	buffer   [noteLen]byte
}

// readNote returns the noted commit, or zero if there is no note or it is damaged.
func readNote(disk vfs.FS, dir string) (uint64, error) {
	stored, err := readFile(disk, disk.PathJoin(dir, noteFile), noteLen)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if len(stored) < noteLen || crc32.Checksum(stored[:8], castagnoli) != binary.BigEndian.Uint32(stored[8:]) {
		return 0, nil
	}
	return binary.BigEndian.Uint64(stored), nil
}

func (n *note) write(number uint64) {
	n.number = number
	binary.BigEndian.PutUint64(n.buffer[:], number)
	binary.BigEndian.PutUint32(n.buffer[8:], crc32.Checksum(n.buffer[:8], castagnoli))
	_, _ = n.file.WriteAt(n.buffer[:], 0)
}

// openNote starts noting, at the commit that the store was opened with.
func (s *Store) openNote() (err error) {
	n := &s.note
	if n.file, err = s.guard.OpenReadWrite(s.guard.PathJoin(s.dir, noteFile), vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	if n.number == 0 || n.number < s.accepted {
		n.write(s.accepted)
		err = errors.Join(n.file.Sync(), syncDir(s.guard, s.dir))
	}
	return errors.Join(err, s.Err())
}

// noteDurable is told of a commit whose sync has returned. If that sync failed,
// the guard drops the write.
func (s *Store) noteDurable(number uint64) {
	n := &s.note
	n.Lock()
	defer n.Unlock()
	if n.file == nil || number <= n.number {
		return
	}
	n.write(number)
	n.unsynced = true
}

// syncNoteSoon calls the user's clock, so it comes after all that a panic must not skip.
func (s *Store) syncNoteSoon() {
	n := &s.note
	n.Lock()
	defer n.Unlock()
	if n.unsynced && n.stopSync == nil {
		n.stopSync = s.opts.Clock.AfterFunc(noteSyncEvery, s.syncNote)
	}
}

func (s *Store) syncNote() {
	if s.users.enter() != nil {
		return // Close syncs it
	}
	defer s.users.leave()
	s.note.Lock()
	s.note.stopSync = nil
	s.note.unsynced = false
	s.note.Unlock()
	_ = s.note.file.SyncData()
}

// close comes after every other use.
func (n *note) close() {
	if n.file == nil {
		return
	}
	if n.unsynced {
		_ = n.file.SyncData()
	}
	_ = n.file.Close()
}
