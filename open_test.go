package streambed_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
)

func TestOpenRefusesABadDirectoryAndWritesNothing(t *testing.T) {
	good := filepath.Join(t.TempDir(), "parents", "are", "made")
	db, err := streambed.Open(good, nil)
	expect.OK(t, err)
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a")))
	expect.OK(t, db.Close())
	without := func(pattern string) map[string]string {
		files := testdb.Files(t, good)
		maps.DeleteFunc(files, func(name, _ string) bool { ok, _ := filepath.Match(pattern, name); return ok })
		return files
	}
	for name, c := range map[string]struct {
		files   map[string]string
		kind    error
		mention string
	}{
		"foreign":          {map[string]string{"notes.txt": "mine"}, streambed.ErrFormat, "notes.txt"},
		"newer":            {map[string]string{"STREAMBED": "streambed format 99\nstreambed format 99\n"}, streambed.ErrFormat, "format 99"},
		"garbled format":   {map[string]string{"STREAMBED": "?"}, streambed.ErrCorrupt, "backup"},
		"only format file": {map[string]string{"STREAMBED": "streambed format 1\n"}, streambed.ErrCorrupt, "backup"},
		"no format file":   {without("STREAMBED"), streambed.ErrCorrupt, "STREAMBED"},
		"no manifest":      {without("MANIFEST*"), streambed.ErrCorrupt, "backup"},
		"no markers":       {without("marker.*"), streambed.ErrCorrupt, "backup"},
		"no tables":        {without("*.sst"), streambed.ErrCorrupt, "backup"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for name, data := range c.files {
				expect.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
			}
			for range 2 { // the first attempt must not keep the lock
				_, err := streambed.Open(dir, nil)
				expect.Error(t, err, c.kind, c.mention)
			}
			if !maps.Equal(testdb.Files(t, dir), c.files) {
				t.Error("the directory was changed")
			}
		})
	}

	before := testdb.Files(t, good)
	file := filepath.Join(good, "STREAMBED")
	for _, dir := range []string{file, filepath.Join(file, "below")} {
		_, err = streambed.Open(dir, nil)
		expect.ErrorText(t, err, dir, "directory")
	}
	if !maps.Equal(testdb.Files(t, good), before) {
		t.Error("a file was changed by its use as a directory")
	}
}

func TestADirectoryIsOpenOnceAtATime(t *testing.T) {
	const dirVariable = "STREAMBED_TEST_LOCKED_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		_, err := streambed.Open(dir, nil)
		expect.Error(t, err, streambed.ErrInUse, "another process")
		return
	}
	root := t.TempDir()
	dir := filepath.Join(root, "db")
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a")))

	t.Chdir(root)
	spellings := []string{dir, dir + "/", "db", "./db/../db"}
	if os.Symlink(dir, "link") == nil {
		spellings = append(spellings, "link")
	}
	for _, spelling := range spellings {
		_, err := streambed.Open(spelling, nil)
		expect.Error(t, err, streambed.ErrInUse, "this process")
	}
	if os.Rename(dir, "moved") == nil {
		_, err := streambed.Open("moved", nil)
		expect.OK(t, os.Rename("moved", dir))
		expect.Error(t, err, streambed.ErrInUse, "this process")
	}

	// Last, to show that neither the refusals nor a copy of the files drop the lock.
	_ = os.CopyFS(t.TempDir(), os.DirFS(dir)) // Windows refuses to read the lock file
	self, err := os.Executable()
	expect.OK(t, err)
	child := exec.Command(self, "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), dirVariable+"="+dir)
	if out, err := child.CombinedOutput(); err != nil {
		t.Errorf("in another process: %v\n%s", err, out)
	}

	expect.OK(t, db.Close())
	db, err = streambed.Open("db", nil)
	expect.OK(t, err)
	defer db.Close()
	testdb.ExpectValues(t, db, "t", "a")
}

func TestOpenRefusesBadOptions(t *testing.T) {
	dir := t.TempDir()
	for mention, opts := range map[string]*streambed.Options{
		"Durability is 7": {Durability: 7},
		"SyncEvery is -1": {Durability: streambed.Buffered, SyncEvery: -time.Second},
		"Buffered":        {SyncEvery: time.Second},
		"CacheBytes":      {CacheBytes: -1},
	} {
		_, err := streambed.Open(dir, opts)
		expect.Error(t, err, streambed.ErrInvalid, mention)
		_, err = streambed.OpenMemory(opts)
		expect.Error(t, err, streambed.ErrInvalid, mention)
	}
	if files := testdb.Files(t, dir); len(files) > 0 {
		t.Errorf("%d files were written", len(files))
	}
	_, err := streambed.Open("", nil)
	expect.Error(t, err, streambed.ErrInvalid, "OpenMemory")
}
