package streams

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// JoinTable joins each record with its key's row, as the table stands at that
// record's place in the application's order. Records without a row are dropped.
// The topics need not be partitioned alike.
func JoinTable[K, V, T, R any](s KStream[K, V], table KTable[K, T], join func(key K, value V, row T) R) KStream[K, R] {
	next := s.step.then("join table", table.step).needs(join != nil)
	return joinTable(next, s, table, false, ownKey[K, V], inner(join))
}

func ownKey[K, V any](e *flow.Event[K, V]) (K, bool) { return e.Key, !e.NoKey }

func inner[K, V, T, R any](join func(K, V, T) R) op.Joiner[K, V, T, R] {
	return func(k K, v V, partner T, _ bool) R { return join(k, v, partner) }
}

func joinTable[K, V, TK, T, R any](next step, s KStream[K, V], table KTable[TK, T], outer bool,
	keyOf func(*flow.Event[K, V]) (TK, bool), join op.Joiner[K, V, T, R],
) KStream[K, R] {
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K, R] {
		return op.JoinTable(site, s.pipe(g), table.table(g), outer, keyOf, join)
	})
	return KStream[K, R]{step: next, keys: s.keys}
}
