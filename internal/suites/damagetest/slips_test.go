package damagetest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

func openDir(t *testing.T, dir string) *streambed.DB {
	t.Helper()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func copyFiles(t *testing.T, disk *disktest.Disk, from, into string) {
	t.Helper()
	files, err := disk.Files(from)
	expect.OK(t, errors.Join(err, disk.MkdirAll(into, 0o700)))
	for name, data := range files {
		expect.OK(t, disk.WriteFile(into+"/"+name, data))
	}
}

// A restore is one history of a directory that a copy is then put over.
type restore struct {
	closedCopy, reopened, crashed bool
	oldFormat1, copyFormat1       bool
}

func (r restore) play(t *testing.T) *disktest.Disk {
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a")))
	if !r.closedCopy {
		expect.OK(t, db.Backup(t.Context(), "/copy"))
	}
	if r.reopened {
		expect.OK(t, db.Close())
		if r.closedCopy {
			copyFiles(t, disk, "/db", "/copy")
		}
		db = testdb.On(t, disk)
	}
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("b")))
	if r.crashed {
		disk = disk.Crash(0, 100)
	}
	expect.OK(t, db.Close())
	if r.oldFormat1 {
		asFormat1(t, disk, "/db")
	}
	if r.copyFormat1 {
		asFormat1(t, disk, "/copy")
	}
	copyFiles(t, disk, "/copy", "/db")
	return disk
}

func TestARestoreOverOldFilesIsRefused(t *testing.T) {
	for bits := range 32 {
		r := restore{bits&1 != 0, bits&2 != 0, bits&4 != 0, bits&8 != 0, bits&16 != 0}
		if r.closedCopy && !r.reopened {
			continue
		}
		disk := r.play(t)
		before, err := disk.Files("/db")
		expect.OK(t, err)
		for _, readOnly := range []bool{true, false} {
			opened, err := testdb.Try(t, "/db", store.Options{FS: disk, ReadOnly: readOnly})
			if !errors.Is(err, streambed.ErrCorrupt) || !strings.Contains(err.Error(), "restored over the old files") {
				t.Errorf("%+v: Open returned %v", r, errors.Join(err, opened.Close()))
			}
		}
		after, err := disk.Files("/db")
		expect.OK(t, err)
		if !maps.EqualFunc(before, after, func(a, b []byte) bool { return string(a) == string(b) }) {
			t.Errorf("%+v: the directory was changed", r)
		}
	}
}

func TestABackupThatWasMovedOverOldFilesCanBeTakenOut(t *testing.T) {
	disk := restore{reopened: true}.play(t)
	_, err := testdb.Try(t, "/db", store.Options{FS: disk})
	expect.Error(t, err, streambed.ErrCorrupt, "its file BACKUP lists")
	mixed, err := disk.Files("/db")
	expect.OK(t, err)
	listed := map[string][]byte{}
	for name := range strings.FieldsSeq(string(mixed["BACKUP"])) {
		listed[name] = mixed[name]
	}
	testdb.ExpectValues(t, testdb.On(t, diskWith(t, listed)), "t", "a")
}

func TestADirectoryThatTakesTheNameIsNeverTouched(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a directory with open files cannot be moved")
	}
	moveFiles := func(from, into string) error {
		entries, err := os.ReadDir(from)
		err = errors.Join(err, os.MkdirAll(into, 0o700))
		for _, entry := range entries {
			err = errors.Join(err, os.Rename(filepath.Join(from, entry.Name()), filepath.Join(into, entry.Name())))
		}
		return err
	}
	for name, move := range map[string]func(from, into string) error{"directories": os.Rename, "files": moveFiles} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			data := filepath.Join(root, "data")
			old := filepath.Join(root, "old")
			backup := filepath.Join(root, "backup")
			db := openDir(t, data)
			expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", testdb.Value("a")), db.Backup(t.Context(), backup)))
			before := testdb.Files(t, backup)
			expect.OK(t, errors.Join(move(data, old), move(backup, data), testdb.WriteRaw(db, "t", testdb.Value("b"))))

			err := errors.Join(db.Verify(t.Context()), db.Compact(t.Context(), "t"), db.Close())
			if name == "files" {
				expect.Error(t, err, streambed.ErrCorrupt, "moved or replaced")
			} else {
				expect.OK(t, err)
			}
			if !maps.Equal(testdb.Files(t, data), before) {
				t.Error("the backup was changed")
			}
			testdb.ExpectValues(t, openDir(t, data), "t", "a")
			testdb.ExpectValues(t, openDir(t, old), "t", "a b")
		})
	}
}

func TestABackupIsNotCleanedBeforeItsFirstWrite(t *testing.T) {
	for _, format1 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			pass := func(d time.Duration) {
				<-time.After(d) // of the bubble's clock
				synctest.Wait()
			}
			disk := disktest.New()
			db := testdb.On(t, disk)
			brief := streambed.Topic[string, string]{Name: "brief", Config: streambed.TopicConfig{RetainFor: time.Hour}}
			expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return brief.Append(tx, "k", "a") }))
			expect.OK(t, errors.Join(db.Backup(t.Context(), "/copy"), db.Close()))
			files, err := disk.Files("/copy")
			expect.OK(t, err)
			disk = diskWith(t, files)
			if format1 {
				asFormat1(t, disk, "/db")
			}
			pass(2 * time.Hour)

			for range 2 {
				db = testdb.On(t, disk)
				_, err := access.Engine(db).ClusterID(t.Context()) // a commit, but no write
				expect.OK(t, errors.Join(err, db.Verify(t.Context())))
				pass(time.Hour)
				testdb.ExpectValues(t, db, "brief", "a")
				expect.OK(t, db.Close())
			}
			db = testdb.On(t, disk)
			expect.OK(t, testdb.WriteRaw(db, "other", testdb.Value("b")))
			pass(time.Hour)
			if n := testdb.Count(t, db, "brief"); n != 0 {
				t.Errorf("after the first write, retention left %d records", n)
			}
		})
	}
}

func TestVerifyFindsWhatWouldFailTheNextOpen(t *testing.T) {
	flip := func(at func(size int) int) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			data[at(len(data))] ^= 0x40
			return os.WriteFile(path, data, 0o600)
		}
	}
	first := flip(func(int) int { return 0 })
	middle := flip(func(n int) int { return n / 2 })
	last := flip(func(n int) int { return n - 1 })
	garble := func(path string) error { return os.WriteFile(path, []byte("[Options]\n  comparer=another\n"), 0o600) }
	for pattern, damages := range map[string][]func(string) error{
		"STREAMBED":         {first, last, os.Remove},
		"MANIFEST-*":        {first, middle, last, os.Remove},
		"OPTIONS-*":         {garble},
		"marker.manifest.*": {os.Remove},
		"marker.format-*":   {os.Remove},
	} {
		for _, damage := range damages {
			dir := t.TempDir()
			db := openDir(t, dir)
			expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", testdb.Value("a")), db.Verify(t.Context())))
			paths, err := filepath.Glob(filepath.Join(dir, pattern))
			expect.OK(t, errors.Join(err, damage(paths[len(paths)-1])))
			if err := db.Verify(t.Context()); !errors.Is(err, streambed.ErrCorrupt) {
				t.Errorf("with a damaged %s, Verify returned %v", pattern, err)
			}
			// The records are still in reach, until the database is closed.
			expect.OK(t, db.Backup(t.Context(), t.TempDir()))
		}
	}
}

func TestOnlyTheOwnerCanReadTheFiles(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no modes")
	}
	root := t.TempDir()
	data := filepath.Join(root, "data")
	backup := filepath.Join(root, "backup")
	saved := filepath.Join(root, "saved")
	expect.OK(t, errors.Join(os.Mkdir(data, 0o755), os.Mkdir(backup, 0o755), os.Mkdir(saved, 0o755)))
	db := openDir(t, data)
	expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", testdb.Value("a")), db.Backup(t.Context(), backup), db.Close()))
	_, err := streambed.Salvage(t.Context(), data, saved)
	expect.OK(t, err)

	// An upgrade restricts the files of format 1.
	for name := range testdb.Files(t, data) {
		expect.OK(t, os.Chmod(filepath.Join(data, name), 0o644))
	}
	expect.OK(t, os.WriteFile(filepath.Join(data, "STREAMBED"), []byte("streambed format 1\n"), 0o644))
	expect.OK(t, openDir(t, data).Close())

	expect.OK(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestACopyInsideTheDatabaseIsRefused(t *testing.T) {
	root := t.TempDir()
	data := filepath.Join(root, "data")
	link := filepath.Join(root, "link")
	db := openDir(t, data)
	expect.OK(t, os.Mkdir(filepath.Join(data, "folder"), 0o700))
	if err := os.Symlink(filepath.Join(data, "folder"), link); err != nil {
		t.Skip(err)
	}
	t.Chdir(link)
	targets := []string{data + "/copy", data + "/a/b/", link, link + "/copy", link + "/../copy", "copy", "../copy", "."}
	for _, target := range targets {
		expect.Error(t, db.Backup(t.Context(), target), streambed.ErrInvalid, "inside")
	}
	expect.OK(t, errors.Join(db.Backup(t.Context(), data+"-copy"), db.Close()))
	for _, target := range targets {
		_, err := streambed.Salvage(t.Context(), link+"/..", target)
		expect.Error(t, err, streambed.ErrInvalid, "inside")
	}
	if made, _ := filepath.Glob(filepath.Join(data, "*", "*")); len(made) > 0 {
		t.Errorf("the refused copies made %v", made)
	}
}

func TestAFileThatIsNamedLikeTheDatabasesIsKept(t *testing.T) {
	const text = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n"
	disk := disktest.New()
	db := testdb.On(t, disk)
	expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", testdb.Value("a")), db.Close()))
	for name, data := range map[string]string{
		"202412.log": text, "1.log": text, "2024.log": text, "2024-12.log": text, "20241231235959.log": text,
		"000001.log": text, "000900.log": "1\n", "202501.log": "", "202502.log": strings.Repeat("\x00", 99) + text,
		"7.sst": text, "000900.sst": text, "202412.sst": "\x00\x01", "000900.blob": text, "MANIFEST-2": text,
		"MANIFEST-000000": text, "OPTIONS-000000": text, "temporary.000900.dbtmp": text, "CURRENT": text, "marker.txt": text,
	} {
		disk := disk.Crash(0, 100)
		expect.OK(t, disk.WriteFile("/db/"+name, []byte(data)))
		opened, err := testdb.Try(t, "/db", store.Options{FS: disk})
		if err == nil {
			t.Errorf("%s: Open succeeded, and Close returned %v", name, opened.Close())
			continue
		}
		if !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "move it out") {
			t.Errorf("%s: Open returned %v", name, err)
		}
		files, err := disk.Files("/db")
		if kept, ok := files[name]; err != nil || !ok || string(kept) != data {
			t.Errorf("%s was not kept: %v", name, err)
		}
		expect.OK(t, disk.Remove("/db/"+name))
		testdb.ExpectValues(t, testdb.On(t, disk), "t", "a")
	}
}

func TestAFileThatComesWhileTheDatabaseIsOpenIsKept(t *testing.T) {
	dir := t.TempDir()
	db := openDir(t, dir)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a")))
	for _, name := range []string{"202412.log", "1.log", "202412.sst"} {
		expect.OK(t, os.WriteFile(filepath.Join(dir, name), []byte("mine"), 0o600))
	}
	expect.OK(t, errors.Join(db.DeleteTopic(t.Context(), "t"), testdb.WriteRaw(db, "u", testdb.Value("b"))))
	expect.OK(t, access.Engine(db).Store().Scrub(t.Context(), [2][]byte{keyspace.Batches.Key(), store.After(keyspace.Batches.Key())}))
	_ = db.Close() // which may name one of them
	for _, name := range []string{"202412.log", "1.log", "202412.sst"} {
		_, err := os.Stat(filepath.Join(dir, name))
		expect.OK(t, err)
	}
}

func TestABackupIsNotCalledWholeUnlessItIs(t *testing.T) {
	for _, into := range []string{"/second", "/db"} {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", testdb.Value("a")), db.Backup(t.Context(), "/first")))
		expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", testdb.Value("b")), db.Backup(t.Context(), "/second"), db.Close()))
		files, err := disk.Files("/first")
		expect.OK(t, err)
		there, err := disk.Files(into)
		expect.OK(t, err)
		maps.Copy(files, there) // as cp -n leaves them
		_, err = testdb.Try(t, "/db", store.Options{FS: diskWith(t, files)})
		expect.Error(t, err, streambed.ErrCorrupt, "restore into a new one")
	}
}

func TestWritesStopWhenABackupIsCopiedIn(t *testing.T) {
	for _, writes := range []bool{true, false} {
		data := t.TempDir()
		backup := t.TempDir()
		db := openDir(t, data)
		expect.OK(t, errors.Join(testdb.WriteRaw(db, "t", testdb.Value("a")), db.Backup(t.Context(), backup), testdb.WriteRaw(db, "t", testdb.Value("b"))))
		entries, err := os.ReadDir(backup)
		expect.OK(t, err)
		for _, entry := range entries {
			if entry.Name() != "LOCK" { // which Windows does not let anyone write
				content, err := os.ReadFile(filepath.Join(backup, entry.Name()))
				expect.OK(t, errors.Join(err, os.WriteFile(filepath.Join(data, entry.Name()), content, 0o600)))
			}
		}
		if writes {
			expect.Error(t, testdb.WriteRaw(db, "t", testdb.Value("c")), streambed.ErrCorrupt, "another database")
		}
		expect.Error(t, db.Close(), streambed.ErrCorrupt, "another database")
	}
}
