package store

import (
	"errors"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
)

// durableSyncEvery is how far behind a power cut can leave the durableFile.
const durableSyncEvery = time.Second

// A durableFile keeps datadir.DurableFile up to date, by which Open notices lost commits.
//
// The number is written after the WAL's sync and before the acknowledgement. So it never runs
// ahead, and it is exact when only the process dies. The file's own sync is left to a timer,
// since a second sync would double the cost of a commit.
type durableFile struct {
	sync.Mutex
	file     vfs.File // from pebbleFS, so its methods never fail; nil if the store writes nothing
	commit   uint64
	unsynced bool
	stopSync func() // set while a sync is due
	record   datadir.DurableRecord
}

func (d *durableFile) write(commit uint64) {
	d.commit = commit
	d.record.Set(commit)
	_, _ = d.file.WriteAt(d.record[:], 0)
}

// openDurableFile brings the file from the commit that it has stored to the one that was recovered.
func (s *Store) openDurableFile(stored uint64) (err error) {
	d := &s.durable
	d.commit = stored
	if d.file, err = s.fs.OpenReadWrite(s.dir.Join(datadir.DurableFile), vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	if stored == 0 || stored < s.accepted {
		d.write(s.accepted)
		err = errors.Join(d.file.Sync(), datadir.SyncDir(s.fs, s.dir.Path))
	}
	return errors.Join(err, s.Err())
}

// recordDurable is told of a commit whose sync has returned. If that sync failed,
// pebbleFS drops the write.
func (s *Store) recordDurable(commit uint64) {
	d := &s.durable
	d.Lock()
	defer d.Unlock()
	if d.file == nil || commit <= d.commit {
		return
	}
	d.write(commit)
	d.unsynced = true
}

// syncDurableFileSoon calls the user's clock, which may panic. So call it after all that must not be skipped.
func (s *Store) syncDurableFileSoon() {
	d := &s.durable
	d.Lock()
	defer d.Unlock()
	if d.unsynced && d.stopSync == nil {
		d.stopSync = s.opts.Clock.AfterFunc(durableSyncEvery, s.syncDurableFile)
	}
}

func (s *Store) syncDurableFile() {
	if s.calls.enter() != nil {
		return // Close syncs it
	}
	defer s.calls.leave()
	d := &s.durable
	d.Lock()
	d.stopSync = nil
	d.unsynced = false
	d.Unlock()
	_ = d.file.SyncData()
}

// close must come after every other use.
func (d *durableFile) close() {
	if d.file == nil {
		return
	}
	if d.unsynced {
		_ = d.file.SyncData()
	}
	_ = d.file.Close()
}
