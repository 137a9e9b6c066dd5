package admin_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestStepsHaveTheFiguresOfStats(t *testing.T) {
	db := streambedtest.Open(t, streambedtest.WithClock(streambedtest.NewClock(time.UnixMilli(1000))))
	sendAmounts(t, db, "in", amountAt("a", 1, 500), amountAt("a", 1, 1))
	g := streams.New("app")
	streams.Window(streams.From(g, amounts("in")).GroupByKey(), streams.Tumbling(10*time.Millisecond, 0)).Count("windows").Final()
	running := startApp(t, db, g)
	steps := describeApp(t, db).Steps
	for i, want := range running.Stats().Steps {
		expect.Equal(t, *steps[i].Counters, want, steps[i].Name)
	}
	windows := steps[1].Counters
	expect.Equal(t, windows.Watermark, time.UnixMilli(500).UTC(), "watermark")
	expect.Equal(t, windows.HeldByTopic, "in", "topic")
	expect.Equal(t, windows.Late, 1, "late records")
}

func TestTheStepsThatWaitForTheWatermarkSaySo(t *testing.T) {
	db := streambedtest.Open(t)
	g := streams.New("app")
	in := streams.From(g, amounts("in"))
	sum := func(_ string, a, b int64) int64 { return a + b }
	in.GroupByKey().Count("counts").Suppress("calm", time.Hour)
	streams.Window(in.GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("windows").Final()
	streams.SortByTime(in, "sorted", time.Minute)
	streams.JoinStreams(in, in, "inner", streams.Within(0, 0, 0), sum)
	streams.LeftJoinStreams(in, in, "left", streams.Within(0, 0, 0), func(string, int64, int64, bool) int64 { return 0 })
	prices := streams.VersionedTable(g, amounts("prices"), time.Hour)
	streams.JoinTable(in, prices, sum, streams.Grace(time.Minute))
	streams.JoinTable(in, prices, sum)
	for name, kind := range map[string]streams.TimeKind{"by-stream": streams.StreamTime, "by-wall": streams.WallTime} {
		timers := streams.NewTimers[string](g, name+"-timers", kind)
		streams.Process(in, name, func(*streams.Context[string, int64], streambed.Record[string, int64]) error { return nil },
			streams.OnTimer(timers, func(*streams.Context[string, int64], string, time.Time) error { return nil }))
	}
	startApp(t, db, g)
	app := describeApp(t, db)
	var waiting []string
	for _, step := range app.Steps {
		if step.Waits {
			waiting = append(waiting, cmp.Or(step.Store, step.Name))
		}
	}
	expect.Equal(t, strings.Join(waiting, " "), "calm final sorted left prices-waiting by-stream", "steps that wait")

	for name, kind := range map[string]string{"sorted": "sorting buffer", "prices-waiting": "buffer of waiting records"} {
		s := app.Stores[slices.IndexFunc(app.Stores, func(s admin.Store) bool { return s.Name == name })]
		expect.Equal(t, fmt.Sprint(s.Kind, ", ", s.Windows, ", ", s.Readable), kind+", grace 60000 ms, false", name)
		_, err := admin.New(db).Rows(t.Context(), admin.RowQuery{App: "app", Table: name})
		expect.Error(t, err, streambed.ErrInvalid, kind+", which has no rows to read")
	}
}
