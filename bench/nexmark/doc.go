// Package nexmark is the NEXMark benchmark: the events of an auction site, and 23 queries over them.
//
// A [Workload] generates the events from a seed, and loads them into the topics [People], [Auctions]
// and [Bids]. Each query is a function, from [Q0] to [Q22], that is written as an application would be.
// [Queries] has them all in a form that can be timed:
//
//	workload := nexmark.Workload{Events: 1_000_000}
//	err := workload.Load(ctx, db)
//	for _, query := range nexmark.Queries() {
//		err = query.Run(ctx, db, workload, dir)
//	}
package nexmark
