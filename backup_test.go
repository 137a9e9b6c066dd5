package streambed_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streambedtest"
)

var (
	debits  = streambed.Topic[string, int]{Name: "debits", Config: streambed.TopicConfig{Partitions: 3, IndexKeys: true}}
	credits = streambed.Topic[string, int]{Name: "credits", Config: streambed.TopicConfig{Partitions: 2}}
)

func bookEntry(ctx context.Context, db *streambed.DB, i int) error {
	return db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(debits.Append(tx, fmt.Sprint("key", i%7), i), credits.Append(tx, fmt.Sprint("key", i%5), i))
	})
}

func TestBackupIsOneInstant(t *testing.T) {
	db := streambedtest.Open(t)
	dir := t.TempDir()
	expect.OK(t, bookEntry(t.Context(), db, 0))
	ctx, stop := context.WithCancel(t.Context())
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for i := 1; err == nil; i++ {
			err = bookEntry(ctx, db, i)
		}
		return err
	})
	for i := range 3 {
		before := testdb.Count(t, db, "debits")
		copyDir := filepath.Join(dir, fmt.Sprint(i))
		expect.OK(t, db.Backup(t.Context(), copyDir))
		expect.OK(t, db.Verify(t.Context()))
		restored, err := streambed.Open(copyDir, nil)
		expect.OK(t, err)
		d := testdb.Count(t, restored, "debits")
		c := testdb.Count(t, restored, "credits")
		if d != c || d < before {
			t.Errorf("the backup has %d debits and %d credits, of at least %d", d, c, before)
		}
		expect.OK(t, errors.Join(restored.Verify(t.Context()), bookEntry(t.Context(), restored, 0), restored.Close()))
	}
	stop()
	expect.Error(t, writer.Wait(), context.Canceled)
}

func TestBackupKeepsNilAndEmptyApart(t *testing.T) {
	db := streambedtest.Open(t)
	dir := t.TempDir()
	headers := []streambed.Header{{Key: "nil"}, {Key: "empty", Value: []byte{}}}
	expect.OK(t, testdb.WriteRaw(db, "t", log.Entry{Headers: headers}, log.Entry{Key: []byte{}, Value: []byte{}}))
	expect.OK(t, db.Backup(t.Context(), dir))
	restored, err := streambed.Open(dir, &streambed.Options{ReadOnly: true})
	expect.OK(t, err)
	defer restored.Close()
	r, err := testdb.ScanRaw(restored, "t", 0)
	expect.OK(t, err)
	if len(r) != 2 || !r[0].NoKey || !r[0].Tombstone || r[1].NoKey || r[1].Tombstone ||
		r[0].Headers[0].Value != nil || r[0].Headers[1].Value == nil {
		t.Errorf("the backup holds %+v", r)
	}
}

func TestBackupRefusesADirectoryInUse(t *testing.T) {
	dir := t.TempDir()
	foreign := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	expect.OK(t, os.WriteFile(filepath.Join(foreign, "notes.txt"), nil, 0o600))
	expect.Error(t, db.Backup(t.Context(), dir), streambed.ErrInvalid, "already holds a database")
	expect.Error(t, db.Backup(t.Context(), foreign), streambed.ErrFormat, "notes.txt")
	expect.Error(t, db.Backup(t.Context(), ""), streambed.ErrInvalid, "empty")
	expect.OK(t, db.Close())
	expect.Error(t, db.Backup(t.Context(), t.TempDir()), streambed.ErrClosed)
	expect.Error(t, db.Verify(t.Context()), streambed.ErrClosed)
}

func TestReadOnlyChangesNothing(t *testing.T) {
	disk := disktest.New()
	expect.OK(t, testdb.WriteRaw(testdb.On(t, disk), "t", testdb.Value("a")))
	crashed := disk.Crash(1, 0) // so the record is in the WAL
	before, err := crashed.Files("/db")
	expect.OK(t, err)

	db := testdb.Open(t, store.Options{FS: crashed, ReadOnly: true})
	testdb.ExpectValues(t, db, "t", "a")
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.Backup(t.Context(), "/copy"), db.Sync()))
	expect.Error(t, testdb.WriteRaw(db, "t", testdb.Value("b")), streambed.ErrReadOnly)
	expect.Error(t, db.CreateTopic(t.Context(), "new", streambed.TopicConfig{}), streambed.ErrReadOnly)
	expect.Error(t, db.DeleteTopic(t.Context(), "t"), streambed.ErrReadOnly)
	expect.Error(t, bookEntry(t.Context(), db, 0), streambed.ErrReadOnly)
	expect.OK(t, db.Close())

	after, err := crashed.Files("/db")
	expect.OK(t, err)
	delete(before, "LOCK")
	delete(after, "LOCK")
	if !maps.EqualFunc(before, after, bytes.Equal) {
		t.Error("the files changed")
	}
}

func TestReadOnlyCreatesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	_, err := streambed.Open(dir, &streambed.Options{ReadOnly: true})
	expect.Error(t, err, streambed.ErrNotFound, dir)
	_, err = os.Stat(dir)
	expect.Error(t, err, os.ErrNotExist)
	_, err = streambed.OpenMemory(&streambed.Options{ReadOnly: true})
	expect.Error(t, err, streambed.ErrInvalid, "ReadOnly")
}
