// Package testdb is the set-up that the project's own tests share. It opens databases with
// the settings that programs do not have, such as a simulated disk, and writes and reads records.
package testdb

import (
	"os"
	"path/filepath"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// Dir is where a test's database lies on its simulated disk.
const Dir = "/db"

// A T is a test, a benchmark, or a property test of package rapid.
type T interface {
	expect.T
	Cleanup(func())
}

// On opens the database on a simulated disk, with default settings.
func On(t T, disk *disktest.Disk) *streambed.DB {
	t.Helper()
	return Open(t, store.Options{FS: disk})
}

// Open opens the database in Dir of opts.FS, or ends the test.
func Open(t T, opts store.Options) *streambed.DB {
	t.Helper()
	db, err := Try(t, Dir, opts)
	expect.OK(t, err)
	return db
}

// Healthy is Open for a test that does not break the disk: the Close at its end must succeed.
func Healthy(t T, opts store.Options) *streambed.DB {
	t.Helper()
	db := Open(t, opts)
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	return db
}

// Try opens the database in dir, and closes it when the test ends. It drops the error of that
// Close, since many tests break the disk on purpose: a test that cares closes it itself.
func Try(t T, dir string, opts store.Options) (*streambed.DB, error) {
	db, err := Unmanaged(dir, opts)
	if err == nil {
		t.Cleanup(func() { _ = db.Close() })
	}
	return db, err
}

// Unmanaged opens the database in dir, and leaves it to the caller to close. It is for
// child processes, and for tests that open thousands.
func Unmanaged(dir string, opts store.Options) (*streambed.DB, error) {
	e, err := engine.Open(dir, opts)
	return (*streambed.DB)(e), err
}

// Files returns what each file in a directory of the real disk holds.
func Files(t T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	expect.OK(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		expect.OK(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}
