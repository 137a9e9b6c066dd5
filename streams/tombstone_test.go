package streams_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/store/disktest"
	"github.com/streambed/streambed/streams"
)

func TestCompactionKeepsTombstonesDuringAnApplicationsFirstRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, topology := openOn(t, disktest.New()), streams.New("app")
		compacted := input
		compacted.Config = streambed.TopicConfig{Compact: true, RetainTombstonesFor: time.Millisecond}
		// The tombstone lies beyond what the application reads ahead.
		feed(t, db, compacted, "a=1 "+strings.Repeat("b=1 ", 20)+"a=-")
		table := streams.Table(topology, compacted)
		updates, pass := gate(table.ToStream())
		updates.To(output)
		app := start(t, db, topology, &streams.Options{MaxRoundRecords: 1})
		time.Sleep(time.Second) // of the bubble's clock
		check(t, db.Compact(t.Context(), compacted.Name))
		close(pass)
		check(t, app.CatchUp(t.Context()))
		equal(t, "the table", rows(t, app, table), "b=1")
	})
}
