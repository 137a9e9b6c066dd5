package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

const (
	appGroup   = "app"
	windowSize = 20 * time.Second
	// No record is ever late, so no result depends on the order of the partitions.
	grace = 24 * time.Hour
)

type application struct {
	*streams.App
	counts, colours streams.KTable[string, int64]
	windows         streams.KTable[streams.Windowed[string], int64]
	joined          streams.KTable[string, string]
}

func startApplication(ctx context.Context, db *streambed.DB, opts *streams.Options) (a application, err error) {
	topology := streams.New(appGroup)
	in := streams.From(topology, events)
	table := streams.Table(topology, profiles)

	a.counts = in.GroupByKey().Count("counts")
	streams.MapValues(a.counts.ToStream(), func(_ string, n int64) string { return strconv.FormatInt(n, 10) }).To(totals)
	streams.From(topology, totals).To(echoes)
	a.windows = streams.Window(in.GroupByKey(), streams.Tumbling(windowSize, grace)).Count("windows")
	a.colours = streams.GroupTableBy(table, colour).Count("colours")
	a.joined = streams.JoinTables(a.counts, table, "joined", join)

	originals := streams.SelectKey(in, eventID)
	copied := streams.SelectKey(streams.From(topology, copies), eventID)
	streams.JoinStreams(originals, copied, "waiting", streams.Within(0, 0, grace),
		func(_, original, copied string) string { return strconv.FormatBool(original == copied) }).To(pairs)

	a.App, err = streams.Start(ctx, db, topology, opts)
	return a, err
}

func join(key string, count int64, profile string) string {
	return fmt.Sprint(colour(key, profile), "*", count)
}

// checkOutputs checks that the application has written exactly what follows from
// the input before its offsets.
func (s *survey) checkOutputs() error {
	counts := map[string]int64{}
	written := map[string]int64{}
	read := map[string]bool{}
	for _, r := range s.consumed(appGroup, events) {
		counts[r.Key]++
		read[eventID(r.Key, r.Value)] = true
	}
	for _, r := range s.all(totals) {
		written[r.Key]++
		if number(r.Value) != written[r.Key] {
			return fmt.Errorf("update %d of %s in totals is %s", written[r.Key], r.Key, r.Value)
		}
		s.levels[countOf(r.Key)] = written[r.Key]
	}
	matches := map[string]int{}
	paired := map[string]int{}
	for _, r := range s.consumed(appGroup, copies) {
		if id := eventID(r.Key, r.Value); read[id] {
			matches[id+" true"]++
		}
	}
	for _, r := range s.all(pairs) {
		paired[r.Key+" "+r.Value]++
	}
	return cmp.Or(same("totals, against the application's offsets", written, counts),
		same("pairs, against the application's offsets", paired, matches),
		same("echoes, against totals", countRecords(s.all(echoes)), countRecords(s.all(totals))))
}

// checkTables runs the application to the end of its input, and recomputes what it
// must then hold.
func (s *survey) checkTables(ctx context.Context, db *streambed.DB) (err error) {
	app, err := startApplication(ctx, db, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, app.Close()) }()
	if err := app.CatchUp(ctx); err != nil {
		return err
	}
	counts := map[string]int64{}
	colours := map[string]int64{}
	joined := map[string]string{}
	windows := map[streams.Windowed[string]]int64{}
	for _, r := range s.all(events) {
		start := r.Time.Truncate(windowSize)
		counts[r.Key]++
		windows[streams.Windowed[string]{Key: r.Key, Start: start, End: start.Add(windowSize)}]++
	}
	for key, value := range tableOf(s.all(profiles)) {
		colours[colour(key, value)]++
		if counts[key] > 0 {
			joined[key] = join(key, counts[key], value)
		}
	}
	err = cmp.Or(holds(app, "counts", app.counts, counts), holds(app, "windows", app.windows, windows),
		holds(app, "colours", app.colours, colours), holds(app, "joined", app.joined, joined))
	if err != nil {
		return err
	}
	after := newSurvey()
	after.records[events.Name] = s.records[events.Name]
	after.records[copies.Name] = s.records[copies.Name]
	if err := after.read(ctx, db, totals, pairs, echoes); err != nil {
		return err
	}
	return after.checkOutputs()
}

// holds leaves out rows of zero, for a group that is emptied keeps its row.
func holds[K, V comparable](app application, name string, table streams.KTable[K, V], want map[K]V) error {
	var zero V
	got := map[K]V{}
	for row, err := range table.All(app.App) {
		if err != nil {
			return err
		}
		if row.Value != zero {
			got[row.Key] = row.Value
		}
	}
	return same("table "+name, got, want)
}
