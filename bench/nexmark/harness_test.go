package nexmark

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// An input is a workload's events, both in a database and as slices for the batch computations.
type input struct {
	Workload
	People   []Person
	Auctions []Auction
	Bids     []Bid

	db *streambed.DB
}

// The inputs that the subtests of TestQueries share.
var busyInput, slowInput *input

// busy has 50 seconds, with a midnight among them.
func busy(*testing.T) *input { return busyInput }

// slow has nearly three days.
func slow(*testing.T) *input { return slowInput }

func load(t *testing.T, w Workload) *input {
	in := &input{Workload: w, db: streambedtest.Open(t)}
	expect.OK(t, w.Load(t.Context(), in.db))
	for e := range w.All() {
		switch {
		case e.Person != nil:
			in.People = append(in.People, *e.Person)
		case e.Auction != nil:
			in.Auctions = append(in.Auctions, *e.Auction)
		default:
			in.Bids = append(in.Bids, *e.Bid)
		}
	}
	return in
}

func TestQueries(t *testing.T) {
	start := time.Date(2025, time.March, 1, 23, 59, 33, 0, time.UTC)
	busyInput = load(t, Workload{Seed: 1, Events: 10_000, PerSecond: 200, Start: start})
	slowInput = load(t, Workload{Seed: 2, Events: 5000, PerSecond: 0.02, Start: start})
	all := maps.Clone(checks)
	maps.Copy(all, analyticsChecks)
	for i := range queryCount {
		name := fmt.Sprint("q", i)
		t.Run(name, func(t *testing.T) {
			if all[name] == nil {
				t.Fatal("the query has no batch computation to be checked against")
			}
			all[name](t)
		})
	}
}

const queryCount = 23

func TestEveryQueryCanBeTimed(t *testing.T) {
	in, dir := load(t, Workload{Events: 500}), t.TempDir()
	queries := Queries()
	expect.Equal(t, len(queries), queryCount, "the number of queries")
	for i, query := range queries {
		expect.Equal(t, query.Name, fmt.Sprint("q", i))
		expect.OK(t, query.Run(t.Context(), in.db, in.Workload, dir))
	}
	lines, err := os.ReadFile(filepath.Join(dir, "2025-01-01", "00-00.csv"))
	expect.OK(t, err)
	expect.Equal(t, bytes.Count(lines, []byte("\n")), len(in.Bids), "the lines of q10")
}

func row[K, V any](key K, value V) streams.Row[K, V] {
	return streams.Row[K, V]{Key: key, Value: value}
}

func rowsOf[K comparable, V any](table map[K]V) (rows []streams.Row[K, V]) {
	for key, value := range table {
		rows = append(rows, row(key, value))
	}
	return rows
}

// run takes the input through a topology, and closes its last windows. The application can still be queried.
func (in *input) run(t *testing.T, topology *streams.Topology) *streams.App {
	t.Helper()
	app, err := streams.Start(t.Context(), in.db, topology, nil)
	expect.OK(t, err)
	t.Cleanup(func() {
		expect.OK(t, app.Close())
	})
	expect.OK(t, app.AdvanceTo(t.Context(), in.End()))
	return app
}

// newTopology returns one that is named after the test, since the tests share databases.
func newTopology(t *testing.T) *streams.Topology { return streams.New(path.Base(t.Name())) }

// collect returns the records that a stream has had so far.
func collect[K, V any](s streams.KStream[K, V]) *[]streams.Row[K, V] {
	var got []streams.Row[K, V]
	s.ForEach(func(key K, value V) error {
		got = append(got, row(key, value))
		return nil
	})
	return &got
}

// checkStream compares a query's records with the wanted ones, in any order.
func checkStream[K, V any](t *testing.T, in *input, query func(*streams.Topology) streams.KStream[K, V], want []streams.Row[K, V]) {
	t.Helper()
	topology := newTopology(t)
	got := collect(query(topology))
	in.run(t, topology)
	compare(t, lines(*got), lines(want))
}

// checkTable compares a query's last rows with the wanted ones, in any order.
func checkTable[K, V any](t *testing.T, in *input, query func(*streams.Topology) streams.KTable[K, V], want []streams.Row[K, V]) {
	t.Helper()
	topology := newTopology(t)
	table := query(topology)
	var got []streams.Row[K, V]
	for r, err := range table.All(in.run(t, topology)) {
		expect.OK(t, err)
		got = append(got, r)
	}
	compare(t, lines(got), lines(want))
}

func lines[T any](rows []T) (lines []string) {
	for _, r := range rows {
		lines = append(lines, fmt.Sprintf("%+v", r))
	}
	return lines
}

func compare(t *testing.T, got, want []string) {
	t.Helper()
	slices.Sort(got)
	slices.Sort(want)
	if distinct := len(slices.Compact(slices.Clone(want))); distinct < 3 {
		t.Fatalf("the batch computation has %d distinct rows, which are too few to prove anything", distinct)
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("got %d rows and want %d; the first that differ are\ngot  %s\nwant %s", len(got), len(want), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
	t.Logf("%d rows", len(want))
}
