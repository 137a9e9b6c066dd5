package streams_test

import (
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streams"
)

func TestKeysSortByValueFieldByField(t *testing.T) {
	type siteDay struct {
		Site string
		Day  time.Time
		Rank int
	}
	march := func(day, millis int) time.Time { return time.Date(2026, 3, day, 0, 0, 0, millis*1e6, time.UTC) }
	inOrder := []siteDay{
		{"aaa", march(9, 0), 0},
		{"b", time.Time{}, 0},
		{"b", march(2, 900), 0},
		{"b", march(3, 0), 0},
		{"b", march(3, 500), -200},
		{"b", march(3, 500), -1},
		{"b", march(3, 500), 9},
		{"b", march(3, 500), 10},
		{"b", march(5, 100), 0},
		{"b", march(6, 0), 0},
		{"ba", march(4, 0), 0},
	}
	for _, keys := range []codec.Codec[siteDay]{nil, codec.JSON[siteDay]()} {
		db := testdb.On(t, disktest.New())
		visits := streambed.Topic[siteDay, string]{Name: "visits", Key: keys}
		for _, key := range slices.Backward(inOrder) {
			expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return visits.Append(tx, key, "seen") }))
		}
		topology := streams.New("app")
		table := streams.Table(topology, visits)
		app, err := streams.Start(t.Context(), db, topology, nil)
		expect.OK(t, err)
		expect.OK(t, app.CatchUp(t.Context()))

		var all, some []siteDay
		for row, err := range table.All(app) {
			expect.OK(t, err)
			all = append(all, row.Key)
		}
		for row, err := range table.Range(app, siteDay{Site: "b", Day: march(3, 0)}, siteDay{Site: "b", Day: march(6, 0)}) {
			expect.OK(t, err)
			some = append(some, row.Key)
		}
		expect.Equal(t, all, inOrder)
		expect.Equal(t, some, inOrder[3:9])
		expect.OK(t, app.Close())
	}
}
