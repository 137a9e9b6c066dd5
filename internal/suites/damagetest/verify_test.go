package damagetest

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
)

func TestVerifyReadsPastTheCache(t *testing.T) {
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("the only copy")))
	// Settle the tables, or a compaction could replace the damaged one from the cache.
	expect.OK(t, access.Engine(db).Store().Scrub(t.Context(), [2][]byte{{0}, {0xff}}))
	expect.OK(t, db.Verify(t.Context()))
	testdb.ExpectValues(t, db, "t", "the only copy")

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
			debits := streambed.Topic[string, int]{Name: "debits", Config: streambed.TopicConfig{Partitions: 3, IndexKeys: true}}
			credits := streambed.Topic[string, int]{Name: "credits", Config: streambed.TopicConfig{Partitions: 2}}
			expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
				return errors.Join(debits.Append(tx, "key1", 1), credits.Append(tx, "key1", 1))
			}))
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

func TestAFaultIsLoggedAndShownInStats(t *testing.T) {
	var logged bytes.Buffer
	disk := disktest.New()
	db := testdb.Open(t, store.Options{FS: disk, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	disk.Inject(disktest.Fault{Ops: disktest.Changes, Err: syscall.ENOSPC})
	expect.Error(t, testdb.WriteRaw(db, "t", testdb.Value("a")), syscall.ENOSPC)

	stats, err := db.Stats()
	expect.OK(t, err)
	expect.Error(t, stats.Err, syscall.ENOSPC)
	expect.Error(t, db.Close(), syscall.ENOSPC)
	if !strings.Contains(logged.String(), `level=ERROR msg="storage failed"`) {
		t.Errorf("the log has: %s", &logged)
	}
}

func TestStatsSurviveADamagedBatch(t *testing.T) {
	db := testdb.On(t, disktest.New())
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a"), testdb.Value("b")))
	expect.OK(t, db.ResetGroup(t.Context(), "readers", "t", streambed.Earliest()))
	s := access.Engine(db).Store()
	expect.OK(t, store.ScanPrefix(s, keyspace.Batches.Key(), func(key, _ []byte) error {
		return s.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, []byte("damaged")) }})
	}))
	stats, err := db.Stats()
	expect.OK(t, err)
	if lag := stats.Groups[0].Lag(); lag != 2 {
		t.Errorf("the lag is %d, want 2", lag)
	}
}
