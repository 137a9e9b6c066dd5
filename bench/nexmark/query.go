package nexmark

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// grace is how far out of order the benchmark allows events to be.
const grace = 4 * time.Second

// A Query is one of the benchmark's, with its results discarded.
type Query struct {
	// Name is from "q0" to "q22".
	Name    string
	declare func(t *streams.Topology, files *CSVFiles)
	// byWallClock says that its windows go by processing time.
	byWallClock bool
}

// Queries returns q0 to q22, in that order.
func Queries() []Query {
	all := append([]Query{
		streamQuery("q0", Q0),
		streamQuery("q1", Q1),
		streamQuery("q2", Q2),
		streamQuery("q3", Q3),
		streamQuery("q8", Q8),
		{Name: "q10", declare: Q10},
		streamQuery("q11", Q11),
		{Name: "q12", declare: discarding(Q12), byWallClock: true},
		streamQuery("q13", Q13),
		streamQuery("q14", Q14),
		tableQuery("q18", Q18),
		streamQuery("q20", Q20),
		streamQuery("q21", Q21),
		streamQuery("q22", Q22),
	}, analyticsQueries...)
	slices.SortFunc(all, func(a, b Query) int { return cmp.Or(len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name)) })
	return all
}

func streamQuery[K, V any](name string, query func(*streams.Topology) streams.KStream[K, V]) Query {
	return Query{Name: name, declare: discarding(query)}
}

// discarding gives the results to a function, so that the application cannot leave any of the work out.
func discarding[K, V any](query func(*streams.Topology) streams.KStream[K, V]) func(*streams.Topology, *CSVFiles) {
	return func(t *streams.Topology, _ *CSVFiles) {
		query(t).ForEach(func(K, V) error { return nil })
	}
}

// tableQuery is for a query whose result is a table. That is stored, so it needs no reader.
func tableQuery[K, V any](name string, query func(*streams.Topology) streams.KTable[K, V]) Query {
	return Query{Name: name, declare: func(t *streams.Topology, _ *CSVFiles) { query(t) }}
}

// Run takes a workload that has been loaded through the query, as an application with the query's name,
// and closes its last windows. Only q10 writes files, which go under dir. To run a query
// again on one database, first call [streams.Reset].
func (q Query) Run(ctx context.Context, db *streambed.DB, w Workload, dir string) error {
	t := streams.New(q.Name)
	files := &CSVFiles{Dir: dir}
	q.declare(t, files)
	app, err := streams.Start(ctx, db, t, nil)
	if err != nil {
		return err
	}
	err = app.CatchUp(ctx)
	end := w.End()
	if q.byWallClock {
		end = time.Now().Add(time.Minute)
	}
	if err == nil {
		err = app.AdvanceTo(ctx, end)
	}
	return errors.Join(err, app.Close(), files.Close())
}
