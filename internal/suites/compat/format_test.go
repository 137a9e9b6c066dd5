package compat_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
)

var newFixture = flag.String("fixture", "", "have TestWriteFixture add a fixture of this name")

const (
	fixtures       = "testdata/fixtures"
	databaseDir    = "db"
	transcriptFile = "transcript.txt"
)

// copiedAt is the time at which every fixture is copied, and later opened.
var copiedAt = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// A database is open, on a clock that stands still.
type database struct {
	*streambed.DB
	t     *testing.T
	clock *streambedtest.Clock
}

func open(t *testing.T, dir string, now time.Time, readOnly bool) database {
	t.Helper()
	clock := streambedtest.NewClock(now)
	db, err := streambed.Open(dir, &streambed.Options{Clock: clock, ReadOnly: readOnly})
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	return database{db, t, clock}
}

func TestFixtures(t *testing.T) {
	entries, err := os.ReadDir(fixtures)
	if err != nil || len(entries) == 0 {
		t.Fatal("there are no fixtures:", err)
	}
	unseen := everySpace()
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { unseen = checkFixture(t, filepath.Join(fixtures, entry.Name()), unseen) })
	}
	if len(unseen) > 0 {
		t.Errorf("no fixture has a key in the spaces %c; add one", unseen)
	}
}

// checkFixture returns those of some key spaces that the fixture has no key in.
func checkFixture(t *testing.T, fixture string, spaces []keyspace.Space) (unseen []keyspace.Space) {
	want := readLines(t, filepath.Join(fixture, transcriptFile))
	dir := t.TempDir()
	copyDatabase(t, dir, filepath.Join(fixture, databaseDir))
	wantCommitsOnlyInTheWAL(t, dir)

	// A read-only open cannot upgrade the directory, so it takes a path of its own.
	db := open(t, dir, copiedAt, true)
	expect.OK(t, db.Verify(t.Context()))
	unseen = slices.DeleteFunc(spaces, db.uses)
	wantLines(t, "read-only", db.contents(), want[1:slices.Index(want, "")])
	expect.OK(t, db.Close())

	db = open(t, dir, copiedAt, false)
	wantLines(t, "the transcript", carryOn(db), want)
	expect.OK(t, db.Verify(t.Context()))
	last := db.contents()
	expect.OK(t, db.Close())
	wantLines(t, "reopened", open(t, dir, db.clock.Now(), false).contents(), last)
	return unseen
}

// TestWriteFixture takes the transcript from the database that wrote the files and
// was never closed, so it does not depend on the recovery that it will test.
func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("no -fixture was named")
	}
	fixture := filepath.Join(fixtures, *newFixture)
	if err := os.Mkdir(fixture, 0o750); err != nil {
		t.Fatalf("%v; a fixture is never replaced, so choose a new name", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			expect.OK(t, os.RemoveAll(fixture))
		}
	})
	dir := t.TempDir()
	db := populate(t, dir)
	copyDatabase(t, filepath.Join(fixture, databaseDir), dir)
	writeLines(t, filepath.Join(fixture, transcriptFile), carryOn(db))
	if unseen := checkFixture(t, fixture, everySpace()); len(unseen) > 0 {
		t.Errorf("the fixture has no key in the spaces %c", unseen)
	}
}

func copyDatabase(t *testing.T, to, from string) {
	entries, err := os.ReadDir(from)
	expect.OK(t, err)
	expect.OK(t, os.MkdirAll(to, 0o750))
	for _, entry := range entries {
		// Closing a copy's descriptor would release the lock, and the reserve holds no data.
		if entry.Name() == "LOCK" || strings.HasPrefix(entry.Name(), "RESERVE") {
			continue
		}
		data, err := os.ReadFile(filepath.Join(from, entry.Name()))
		expect.OK(t, err)
		expect.OK(t, os.WriteFile(filepath.Join(to, entry.Name()), data, 0o600))
	}
}

func wantCommitsOnlyInTheWAL(t *testing.T, dir string) {
	holds := func(pattern, text string) bool {
		names, err := filepath.Glob(filepath.Join(dir, pattern))
		expect.OK(t, err)
		return slices.ContainsFunc(names, func(name string) bool {
			data, err := os.ReadFile(name)
			expect.OK(t, err)
			return bytes.Contains(data, []byte(text))
		})
	}
	if !holds("*.sst", inATable) || !holds("*.log", inTheWAL) || holds("*.sst", inTheWAL) {
		t.Fatal("the fixture must have some commits in tables, and some only in the WAL")
	}
}

func everySpace() []keyspace.Space {
	return append([]keyspace.Space{keyspace.Meta, keyspace.Apps, keyspace.State, keyspace.Bodies}, keyspace.TopicSpaces...)
}

func (db database) uses(space keyspace.Space) bool {
	it, err := access.Engine(db.DB).Store().Iter(space.Key(), store.After(space.Key()))
	expect.OK(db.t, err)
	defer func() { expect.OK(db.t, it.Close()) }()
	return it.First()
}

func readLines(t *testing.T, name string) []string {
	data, err := os.ReadFile(name)
	expect.OK(t, err)
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
}

func writeLines(t *testing.T, name string, lines []string) {
	expect.OK(t, os.WriteFile(name, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

func wantLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: lines are missing (-), unexpected (+), or else out of order:\n%s", what, strings.Join(changes(want, got), "\n"))
	}
}

// changes returns the lines that went, and then those that came.
func changes(before, after []string) (lines []string) {
	for _, line := range without(before, after) {
		lines = append(lines, "- "+line)
	}
	for _, line := range without(after, before) {
		lines = append(lines, "+ "+line)
	}
	return lines
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
