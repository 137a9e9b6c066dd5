package damagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

func largest(files map[string][]byte, suffix string) (name string) {
	for other, data := range files {
		if strings.HasSuffix(other, suffix) && len(data) > len(files[name]) {
			name = other
		}
	}
	return name
}

func TestSalvageLosesOnlyTheDamagedPart(t *testing.T) {
	files, want := crashedFiles(t)
	for _, suffix := range []string{disktest.Table, disktest.WAL} {
		spoiled := maps.Clone(files)
		name := largest(files, suffix)
		if suffix == disktest.WAL { // the older of the two that matter
			wals := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(s string) bool { return filepath.Ext(s) != suffix })
			name = wals[len(wals)-2]
		}
		spoiled[name] = bytes.Clone(files[name])
		spoiled[name][len(files[name])/4] ^= 1

		got, report := salvaged(t, name, spoiled)
		if lost := len(want) - len(got); lost < 1 || lost > 30 || len(report.Damage) != 1 || len(report.Gaps) == 0 {
			t.Errorf("one bit of %s cost %d of %d records; the report is %+v", name, lost, len(want), report)
		}
	}
}

func TestASavedSeqDoesNotPassOverWhatSalvageLost(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	for _, v := range []string{"first", "second", "third", "fourth"} {
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value(v)))
	}
	written, err := testdb.Collect(db.ReadAll(t.Context(), streambed.Seq{}))
	expect.OK(t, err)
	files, err := disk.Files("/db")
	expect.OK(t, err)
	wal := largest(files, disktest.WAL)
	files[wal] = bytes.Replace(files[wal], []byte("second"), []byte("SECOND"), 1)

	disk = diskWith(t, files)
	_, err = engine.Salvage(t.Context(), "/db", "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	saved, err := testdb.Try(t, "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	_, err = testdb.Collect(saved.ReadAll(t.Context(), written[0].Seq))
	expect.Error(t, err, streambed.ErrTrimmed)
	rest, err := testdb.Collect(saved.ReadAll(t.Context(), written[2].Seq))
	expect.OK(t, err)
	expect.Equal(t, rest, written[3:])
}

// commitRaw writes below the log, as no user can.
func commitRaw(t *testing.T, db *streambed.DB, apply func(w *store.Writer)) {
	t.Helper()
	expect.OK(t, access.Engine(db).Store().Commit(t.Context(), store.Funcs{OnApply: apply}))
}

func TestSalvageMendsWhatIsOutOfStep(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	for _, v := range []string{"a", "b", "c"} {
		expect.OK(t, errors.Join(testdb.WriteRaw(db, "merged", testdb.Value(v)), testdb.WriteRaw(db, "nameless", testdb.Value(v))))
	}
	e := access.Engine(db)
	merged, err := e.Log().Topic("merged")
	expect.OK(t, err)
	nameless, err := e.Log().Topic("nameless")
	expect.OK(t, err)
	small := map[string][]byte{}
	expect.OK(t, store.ScanPrefix(e.Store(), keyspace.Batches.Topic(merged.ID()), func(key, value []byte) error {
		if len(small) < 2 {
			small[string(key)] = bytes.Clone(value)
		}
		return nil
	}))
	_, err = merged.Rewrite(t.Context(), topiclog.Rewrite{To: 3})
	expect.OK(t, err)
	commitRaw(t, db, func(w *store.Writer) {
		for key, value := range small {
			w.Set([]byte(key), value)
		}
		w.Delete(keyspace.Topics.Topic(nameless.ID()))
		w.Delete(keyspace.Partitions.Partition(nameless.ID(), 0))
	})
	expect.OK(t, db.Close())

	_, err = engine.Salvage(t.Context(), "/db", "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	db, err = testdb.Try(t, "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	name := fmt.Sprint("salvaged-", nameless.ID())
	expect.OK(t, errors.Join(testdb.WriteRaw(db, "merged", testdb.Value("d")), testdb.WriteRaw(db, name, testdb.Value("d")), db.Verify(t.Context())))
	testdb.ExpectValues(t, db, "merged", "a b c d")
	testdb.ExpectValues(t, db, name, "a b c d")
}

func TestASeqMeansTheSameAfterASalvage(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, testdb.WriteRaw(db, "kept", testdb.Value("a")))
	expect.OK(t, testdb.WriteRaw(db, "deleted", testdb.Value("b")))
	expect.OK(t, testdb.WriteRaw(db, "kept", testdb.Value("c")))
	var seqs []streambed.Seq
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		seqs = append(seqs, r.Seq)
	}
	expect.OK(t, errors.Join(db.DeleteTopic(t.Context(), "deleted"), db.Close()))

	_, err := engine.Salvage(t.Context(), "/db", "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	db, err = testdb.Try(t, "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	readAfter := func(after streambed.Seq) (values string, _ error) {
		for r, err := range db.ReadAll(t.Context(), after) {
			if err != nil {
				return values, err
			}
			values += string(r.Value)
		}
		return values, nil
	}
	_, err = readAfter(seqs[0])
	expect.Error(t, err, streambed.ErrTrimmed, "topic deleted was deleted")
	values, err := readAfter(seqs[1])
	expect.OK(t, err)
	expect.Equal(t, values, "c")
}

func TestSalvageKeepsStateOnlyIfItIsWhole(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	row := append(keyspace.State.Key(), "row"...)
	for _, v := range []string{"first", "second", "third"} {
		commitRaw(t, db, func(w *store.Writer) { w.Set(row, []byte(v)) })
	}
	files, err := disk.Files("/db")
	expect.OK(t, err)
	for lost, want := range map[string]string{"third": "second", "second": ""} {
		spoiled := maps.Clone(files)
		wal := largest(files, disktest.WAL)
		spoiled[wal] = bytes.Replace(files[wal], []byte(lost), bytes.ToUpper([]byte(lost)), 1)
		disk := diskWith(t, spoiled)
		report, err := engine.Salvage(t.Context(), "/db", "/saved", store.Options{FS: disk})
		expect.OK(t, err)
		opened, err := testdb.Try(t, "/saved", store.Options{FS: disk})
		expect.OK(t, err)
		got, _, err := access.Engine(opened).Store().Get(row)
		expect.OK(t, errors.Join(err, opened.Close()))
		if string(got) != want || report.StateDropped != (want == "") || len(report.Damage) != 1 {
			t.Errorf("without the %s commit the row is %q, want %q; the report is %+v", lost, got, want, report)
		}
	}
}

func TestACutManifestIsNoticedWithoutTheDurableFile(t *testing.T) {
	crashed, want := crashedFiles(t)
	disk := diskWith(t, crashed)
	db := testdb.On(t, disk)
	expect.OK(t, errors.Join(db.Backup(t.Context(), "/backup"), db.Close()))
	files, err := disk.Files("/backup")
	expect.OK(t, err)
	files["DURABLE"] = nil
	for name, data := range files {
		if strings.HasPrefix(name, "MANIFEST") {
			files[name] = data[:60]
		}
	}
	if !checkOpen(t, "a cut MANIFEST", "MANIFEST", files, want) {
		t.Error("it opened")
	}
	if got, _ := salvaged(t, "a cut MANIFEST", files); len(got) < len(want)*2/3 { // the third topic is compacted
		t.Errorf("salvaged %d of %d records", len(got), len(want))
	}
}

// separateTables returns a closed database whose first table has only batches, and
// whose last has a row of state and the groups' offsets.
func separateTables(t *testing.T) (files map[string][]byte, tables []string) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a")))
	commitRaw(t, db, func(w *store.Writer) { w.Set(append(keyspace.Apps.Key(), "app"...), []byte("{}")) })
	expect.OK(t, errors.Join(db.Backup(t.Context(), "/backup"), db.Close()))
	files, err := disk.Files("/backup")
	expect.OK(t, err)
	tables = slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(s string) bool { return filepath.Ext(s) != disktest.Table })
	return files, tables
}

func TestAMissingTableCostsOnlyWhatItHeld(t *testing.T) {
	files, tables := separateTables(t)
	for table, wantDropped := range map[string]bool{tables[0]: false, tables[len(tables)-1]: true} {
		spoiled := maps.Clone(files)
		delete(spoiled, table)
		_, report := salvaged(t, table, spoiled)
		if report.StateDropped != wantDropped || strings.Contains(errors.Join(report.Damage...).Error(), "Salvage") {
			t.Errorf("without %s of %v the report is %+v", table, tables, report)
		}
	}
}

func TestSalvageAndReadOnlyNeedNoWriteAccess(t *testing.T) {
	files, _ := separateTables(t)
	disk := diskWith(t, files)
	disk.Before(func(_ disktest.Op, name string) error {
		if name == "/db/LOCK" {
			return &fs.PathError{Op: "open", Path: name, Err: syscall.EROFS}
		}
		return nil
	})
	_, err := testdb.Try(t, "/db", store.Options{FS: disk})
	expect.Error(t, err, syscall.EROFS)
	report, err := engine.Salvage(t.Context(), "/db", "/saved", store.Options{FS: disk})
	expect.OK(t, err)
	if report.Records != 1 {
		t.Errorf("the report is %+v", report)
	}
	opened, err := testdb.Try(t, "/db", store.Options{FS: disk, ReadOnly: true})
	expect.OK(t, err)
	defer opened.Close()
	testdb.ExpectValues(t, opened, "t", "a")
}

func TestSalvageOnTheRealDisk(t *testing.T) {
	from := t.TempDir()
	into := filepath.Join(t.TempDir(), "saved")
	_, err := streambed.Salvage(t.Context(), from, into)
	expect.Error(t, err, streambed.ErrNotFound, from)

	db, err := streambed.Open(from, nil)
	expect.OK(t, err)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a"), testdb.Value("b")))
	_, err = streambed.Salvage(t.Context(), from, into)
	expect.Error(t, err, streambed.ErrInUse)
	expect.OK(t, db.Close())
	expect.OK(t, os.Remove(filepath.Join(from, "STREAMBED")))

	_, err = streambed.Salvage(t.Context(), from, from)
	expect.ErrorText(t, err, from)
	_, err = streambed.Salvage(t.Context(), from, filepath.Join(from, "saved"))
	expect.Error(t, err, streambed.ErrInvalid, "inside")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = streambed.Salvage(cancelled, from, t.TempDir())
	expect.Error(t, err, context.Canceled)

	report, err := streambed.Salvage(t.Context(), from, into)
	expect.OK(t, err)
	expect.Error(t, errors.Join(report.Damage...), streambed.ErrCorrupt, "STREAMBED")
	db, err = streambed.Open(into, nil)
	expect.OK(t, err)
	defer db.Close()
	testdb.ExpectValues(t, db, "t", "a b")
}
