package compat_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

func TestErasureKnowsTheOutputsOfAnApplicationOfFormat1ThatWasReset(t *testing.T) {
	dir := t.TempDir()
	copyDatabase(t, dir, filepath.Join(fixtures, "format1-kafka", databaseDir))
	db := open(t, dir, copiedAt, false)
	expect.OK(t, streams.Reset(t.Context(), db.DB, "app"))
	var report streambed.ErasureReport
	expect.OK(t, clicks.Erase(t.Context(), db.DB, "ada", streambed.ReportTo(&report)))
	if !slices.ContainsFunc(report.Unreached, func(p streambed.Place) bool { return p.Topic == results.Name }) {
		t.Errorf("the report does not name the topic that has the key's results under other keys: %+v", report)
	}
}
