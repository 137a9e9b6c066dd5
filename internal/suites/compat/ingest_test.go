package compat_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

// writeIngested has a small commit stored as a large one is, so that the fixture stays small.
func writeIngested(t *testing.T, dir string, now time.Time) {
	db, err := testdb.Unmanaged(dir, store.Options{Clock: streambedtest.NewClock(now), IngestBytes: 1})
	expect.OK(t, err)
	testdb.Write(t, db, topic{Name: "ingested"}, message{Key: "a", Value: "in-an-ingested-table"})
	expect.OK(t, db.Close())
}
