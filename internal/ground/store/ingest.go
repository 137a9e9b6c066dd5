package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// What goes through the WAL is written twice, and every later commit waits for it. So a large
// commit writes most of its bytes ahead, as bodies, and is then a small one:
//
//  1. Outside every lock, Ingest writes the bodies to a table, syncs it, and has Pebble add it
//     to the manifest. Their keys are new, so they overlap nothing and no reader comes to them.
//  2. The commit takes the ingest, and stores pointers to the bodies. This alone decides
//     whether the data exists, as with any other commit.
//
// An ingest is open until a commit takes it or deletes it. See orphans.go for those that none takes.

const (
	// maxIngests is how many tables are written at once.
	maxIngests = 4
	// An ingest costs three syncs and a file, so it must have this share of a memtable: 1 MiB.
	ingestsPerMemtable = 32
	// A pointer costs about a hundred bytes, so a body must have this share of that: 1 KiB.
	bodiesPerIngest = 1024
)

func minIngestBytesFor(opts Options) int {
	size := cmp.Or(opts.MemtableBytes, memtableBytes) / ingestsPerMemtable
	if opts.SyncEvery > 0 {
		size *= 4 // other commits of such a store wait for no sync at all
	}
	return cmp.Or(opts.IngestBytes, size)
}

// A BulkOp is an Op that can write its data ahead. Commit calls these methods, and Submit does not.
type BulkOp interface {
	Op
	// Ingest comes before Check, outside every lock. It may call Store.Ingest.
	Ingest(ctx context.Context)
	// Discard comes last, whatever the outcome. It calls Ingest.Discard.
	Discard()
}

// An Ingest is bodies that are on the disk, and wait for their commit.
type Ingest struct {
	store *Store
	last  Body
	bytes int
	// abandoned says that no commit will take it. It is under the lock of the store's ingests.
	abandoned bool
}

// IngestLimits returns the least size that is worth an ingest, and the least that is worth a body.
func (s *Store) IngestLimits() (ingestBytes, bodyBytes int) {
	return s.minIngestBytes, s.minIngestBytes / bodiesPerIngest
}

// Ingest writes bodies for a commit to come, and keeps none of their memory. Bodies that will
// be deleted together should have one group, and be neighbours.
//
// It returns nil if they are too small for that to pay, or if anything is in the way. The
// commit then stores them itself, or meets the same obstacle and reports it.
func (s *Store) Ingest(ctx context.Context, group uint64, bodies [][]byte) *Ingest {
	size := 0
	for _, body := range bodies {
		size += len(body)
	}
	if size < s.minIngestBytes || size > MaxCommitBytes || !s.hasWAL() || s.isBackup.Load() || s.calls.enter() != nil {
		return nil
	}
	defer s.calls.leave()
	var path string
	select {
	case path = <-s.ingests.stagingPaths:
		defer func() { s.ingests.stagingPaths <- path }()
	case <-ctx.Done():
		return nil
	}
	if s.checkWritable() != nil || !s.hasRoomToIngest(size) {
		return nil
	}
	in := &Ingest{store: s, last: Body{Group: group, Index: uint32(len(bodies) - 1)}, bytes: size}
	if !s.ingests.begin(in) {
		return nil
	}
	if err := in.write(ctx, path, bodies); err != nil {
		_ = s.fs.Remove(path) // if this fails, Scrub and Open try again
		in.Discard()
		return nil
	}
	s.fitSpareSpaceSoon()
	return in
}

// hasRoomToIngest leaves the last of a disk to the WAL, whose commits are measured one by one.
func (s *Store) hasRoomToIngest(size int) bool {
	needed := maxIngests*int64(size) + 2*(maxMemtables*int64(s.opts.MemtableBytes)+minFreeBytes)
	return !s.fs.space.watched || !s.fs.isFull() && needed <= s.fs.freeBytes()
}

// write makes one table of the bodies, or several if they are too large for that.
func (in *Ingest) write(ctx context.Context, path string, bodies [][]byte) error {
	s := in.store
	for done := 0; done < len(bodies); {
		n := countForTable(bodies[done:], s.maxTableBytes)
		if err := stageTable(ctx, s, path, in.Body(done), bodies[done:done+n]); err != nil {
			return err
		}
		if err := s.addTable(ctx, path); err != nil {
			return err
		}
		done += n
	}
	return nil
}

// countForTable returns how many of the bodies go into the next table. It leaves no small rest.
func countForTable(bodies [][]byte, tableBytes int64) (n int) {
	var size int64
	for i, body := range bodies {
		if size < tableBytes {
			n = i + 1
		}
		size += int64(len(body))
		if size > tableBytes+tableBytes/2 {
			return n
		}
	}
	return len(bodies)
}

// stageTable writes a table to path, and syncs it.
func stageTable(ctx context.Context, s *Store, path string, name Body, bodies [][]byte) error {
	// The disk starts early, and a sync of the WAL never finds much of the table queued ahead of it.
	const writeBackBytes = 512 << 10
	s.fs.beforeNameChange(path)
	f, err := s.fs.createTable(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	f = vfs.NewSyncingFile(f, vfs.SyncingFileOptions{BytesPerSync: writeBackBytes})
	options := pebbleOptions(s)
	options.EnsureDefaults()
	format := options.MakeWriterOptions(0, dbOf(s).TableFormat())
	format.FilterPolicy = nil // nobody looks for a body that is not there
	writer := sstable.NewWriter(objstorageprovider.NewFileWritable(f), format)
	for _, body := range bodies {
		if err = cmp.Or(ctx.Err(), writer.Set(name.Key(), body)); err != nil {
			break
		}
		name = name.Next()
	}
	return cmp.Or(err, writer.Close(), s.Err())
}

// addTable hands a staged table to Pebble, and returns once the manifest on the disk has it.
func (s *Store) addTable(ctx context.Context, path string) error {
	// Commits wait while Pebble syncs the manifest, so they get a turn between two ingests.
	s.ingests.adding.Lock()
	defer s.ingests.adding.Unlock()
	err := dbOf(s).Ingest(ctx, []string{path})
	return cmp.Or(err, s.Err(), s.checkNotFull()) // in these cases the write was only pretended
}

// Body returns the name of the body that had this index.
func (in *Ingest) Body(index int) Body {
	return Body{Group: in.last.Group, Ingest: in.last.Ingest, Index: uint32(index)}
}

// Check is for the Check of the op that has the ingest, which reserves the bodies' bytes like any others.
func (in *Ingest) Check(w *Writer) { w.ingested += in.bytes }

// Apply makes the ingest part of a commit, which must call SetWithBody for each of its bodies.
func (in *Ingest) Apply(w *Writer) {
	w.Set(rawfile.IngestedKey, in.last.Key())
	in.store.ingests.take(w, in)
}

// SetWithBody stores under a bulk key the concatenation of head and an ingested body.
func (w *Writer) SetWithBody(key []byte, body Body, head ...[]byte) {
	w.Set(key, append([][]byte{body.Pointer()}, head...)...)
}

// Tables are staged under names that Pebble removes when it opens. The number 0 is shrinkingFile's.
const stagedSuffix = ".dbtmp"

func stagingName(number int) string { return fmt.Sprintf("temporary.%06d%s", number, stagedSuffix) }

// isStaged reports whether path is that of a staged table. Pebble uses such names only while it opens.
func (p *pebbleFS) isStaged(path string) bool {
	return p.running.Load() && strings.HasSuffix(path, stagedSuffix)
}

// adoptTable stands in for the link by which Pebble ingests a staged table. It renames the file,
// since not every file system has links. Unlike other changes to tables, it may fail and never blocks.
func (p *pebbleFS) adoptTable(staged, path string) error {
	p.beforeNameChange(path)
	if p.err() == nil {
		err := p.unlessFull(func() error { return p.FS.Rename(staged, path) })
		if err == nil {
			return nil
		}
		if !errors.Is(err, errNoSpace) {
			p.fail(err)
		}
	}
	return fs.ErrPermission // after any other error, Pebble would try to copy the file
}
