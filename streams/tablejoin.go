package streams

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// JoinTables keeps, in the named store, a row for each key that both tables have.
func JoinTables[K, L, R, V any](left KTable[K, L], right KTable[K, R], name string, join func(key K, left L, right R) V,
	opts ...Option,
) KTable[K, V] {
	return joinTables(left, right, name, innerJoin(join), opts)
}

// LeftJoinTables is [JoinTables] with a row for each key of left.
func LeftJoinTables[K, L, R, V any](left KTable[K, L], right KTable[K, R], name string,
	join func(key K, left L, right R, found bool) V, opts ...Option,
) KTable[K, V] {
	return joinTables(left, right, name, leftJoin(join), opts)
}

// OuterJoinTables is [JoinTables] with a row for each key of either.
func OuterJoinTables[K, L, R, V any](left KTable[K, L], right KTable[K, R], name string,
	join func(key K, left L, hasLeft bool, right R, hasRight bool) V, opts ...Option,
) KTable[K, V] {
	return joinTables(left, right, name, outerJoin(join), opts)
}

func joinTables[K, L, R, V any](left KTable[K, L], right KTable[K, R], name string, kind joinKind[K, L, R, V], opts []Option,
) KTable[K, V] {
	o := left.step.then(kind.name+" "+name, right.step).needs(kind.given).takes(opts, tableOptions...)
	codecs := keepsTable[K, V](o, name, layout.Settings{Kind: layout.KindTableJoin, Join: kind.join}, left.keys, nil)
	return tableOf(o.step, codecs, func(g *run.Graph, site *op.Site) *op.Table[K, V] {
		return op.JoinTables(site, tableIn(g, left), tableIn(g, right), codecs, kind.pairing)
	})
}

// JoinForeignKey keeps, in the named store, each row of left joined with the row of
// right that it names. foreignKey returns false for a row that names none. The result
// has the keys of left, and follows the changes of both.
func JoinForeignKey[K, L, F, R, V any](left KTable[K, L], right KTable[F, R], name string,
	foreignKey func(key K, left L) (F, bool), join func(key K, left L, right R) V, opts ...Option,
) KTable[K, V] {
	return joinForeignKey(left, right, name, foreignKey, innerJoin(join), opts)
}

// LeftJoinForeignKey is [JoinForeignKey] with a row for each key of left.
func LeftJoinForeignKey[K, L, F, R, V any](left KTable[K, L], right KTable[F, R], name string,
	foreignKey func(key K, left L) (F, bool), join func(key K, left L, right R, found bool) V, opts ...Option,
) KTable[K, V] {
	return joinForeignKey(left, right, name, foreignKey, leftJoin(join), opts)
}

func joinForeignKey[K, L, F, R, V any](left KTable[K, L], right KTable[F, R], name string, foreignKey func(K, L) (F, bool),
	kind joinKind[K, L, R, V], opts []Option,
) KTable[K, V] {
	next := left.step.then(kind.name+" "+name, right.step).needs(kind.given && foreignKey != nil)
	right.keys.storedIn(next, layout.ForeignKeys)
	settings := layout.Settings{Kind: layout.KindForeignKeyJoin, Join: kind.join}
	codecs := keepsTable[K, V](next.takes(opts, tableOptions...), name, settings, left.keys, nil)
	next.node.Store.Plain = false
	return tableOf(next, codecs, func(g *run.Graph, site *op.Site) *op.Table[K, V] {
		return op.JoinForeignKey(site, tableIn(g, left), tableIn(g, right), codecs, foreignKey, kind.pairing)
	})
}
