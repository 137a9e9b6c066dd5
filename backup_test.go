package streambed_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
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

func recordCount(t *testing.T, db *streambed.DB, topic string) (n int64) {
	t.Helper()
	info, err := db.DescribeTopic(topic)
	expect.OK(t, err)
	for _, p := range info.Partitions {
		n += p.End - p.Start
	}
	return n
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
		before := recordCount(t, db, "debits")
		copyDir := filepath.Join(dir, fmt.Sprint(i))
		expect.OK(t, db.Backup(t.Context(), copyDir))
		expect.OK(t, db.Verify(t.Context()))
		restored, err := streambed.Open(copyDir, nil)
		expect.OK(t, err)
		if d, c := recordCount(t, restored, "debits"), recordCount(t, restored, "credits"); d != c || d < before {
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
	expect.OK(t, write(db, "t", log.Entry{Headers: headers}, log.Entry{Key: []byte{}, Value: []byte{}}))
	expect.OK(t, db.Backup(t.Context(), dir))
	restored, err := streambed.Open(dir, &streambed.Options{ReadOnly: true})
	expect.OK(t, err)
	defer restored.Close()
	r, err := scan(restored, "t", 0)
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

func TestBackupOnAFullDisk(t *testing.T) {
	for after := 0; ; after++ {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, write(db, "t", value("a"), value("b")))
		var seen atomic.Int64
		disk.Before(func(op disktest.Op, name string) error {
			if op&disktest.Changes != 0 && strings.HasPrefix(name, "/copy") {
				if seen.Add(1) > int64(after) {
					return syscall.ENOSPC
				}
			}
			return nil
		})
		err := db.Backup(t.Context(), "/copy")
		expect.OK(t, write(db, "t", value("c")))
		expect.OK(t, db.Close())

		e, openErr := engine.Open("/copy", store.Options{FS: disk.Crash(1, 0), ReadOnly: true})
		if openErr == nil {
			wantValues(t, (*streambed.DB)(e), "t", "a b")
			expect.OK(t, e.Close())
		}
		if err == nil {
			expect.OK(t, openErr)
			if after < 10 {
				t.Fatalf("the backup made only %d changes", after)
			}
			return
		}
		expect.Error(t, err, syscall.ENOSPC)
	}
}

func TestVerifyReadsPastTheCache(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	expect.OK(t, write(db, "t", value("the only copy")))
	// Settle the tables, or a compaction could replace the damaged one from the cache.
	expect.OK(t, access.Engine(db).Store().Scrub(t.Context(), [2][]byte{{0}, {0xff}}))
	expect.OK(t, db.Verify(t.Context()))
	wantValues(t, db, "t", "the only copy")

	tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
	expect.OK(t, err)
	for _, path := range tables {
		data, err := os.ReadFile(path)
		expect.OK(t, err)
		if bytes.Contains(data, []byte("only")) {
			expect.OK(t, os.WriteFile(path, bytes.Replace(data, []byte("only"), []byte("ugly"), 1), 0o600))
			expect.Error(t, db.Verify(t.Context()), streambed.ErrCorrupt, filepath.Base(path))
			return
		}
	}
	t.Fatal("no table holds the record")
}

func TestVerifyFindsWhatChecksumsOfFilesCannot(t *testing.T) {
	for name, c := range map[string]struct {
		space  keyspace.Space
		damage func(w *store.Writer, key, value []byte)
		want   string
	}{
		"a lost batch":        {keyspace.Batches, func(w *store.Writer, k, _ []byte) { w.Delete(k) }, "bytes of batches"},
		"a changed batch":     {keyspace.Batches, func(w *store.Writer, k, v []byte) { w.Set(k, v[:len(v)-1], []byte{1}) }, "debits/"},
		"a lost index entry":  {keyspace.KeyIndex, func(w *store.Writer, k, _ []byte) { w.Delete(k) }, "index"},
		"a stray index entry": {keyspace.KeyIndex, func(w *store.Writer, k, _ []byte) { w.Set(append(k[:len(k)-1], 99)) }, "index"},
		"lost bounds":         {keyspace.Partitions, func(w *store.Writer, k, _ []byte) { w.Delete(k) }, "runs from 0 to 0"},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			expect.OK(t, bookEntry(t.Context(), db, 1))
			expect.OK(t, db.Verify(t.Context()))
			s := access.Engine(db).Store()
			var key, value []byte
			expect.OK(t, store.ScanPrefix(s, c.space.Key(), func(k, v []byte) error {
				key = bytes.Clone(k)
				value = bytes.Clone(v)
				return store.Stop
			}))
			expect.OK(t, s.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { c.damage(w, key, value) }}))
			expect.Error(t, db.Verify(t.Context()), streambed.ErrCorrupt, c.want)
		})
	}
}

func TestReadOnlyChangesNothing(t *testing.T) {
	disk := disktest.New()
	expect.OK(t, write(testdb.On(t, disk), "t", value("a")))
	crashed := disk.Crash(1, 0) // so the record is in the WAL
	before, err := crashed.Files("/db")
	expect.OK(t, err)

	e, err := engine.Open("/db", store.Options{FS: crashed, ReadOnly: true})
	expect.OK(t, err)
	db := (*streambed.DB)(e)
	wantValues(t, db, "t", "a")
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.Backup(t.Context(), "/copy"), db.Sync()))
	expect.Error(t, write(db, "t", value("b")), streambed.ErrReadOnly)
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
