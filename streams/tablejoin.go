package streams

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// JoinTables keeps, in the named store, a row for each key that both tables have.
func JoinTables[K, L, R, V any](left KTable[K, L], right KTable[K, R], name string, join func(key K, left L, right R) V,
	opts ...Option,
) KTable[K, V] {
	return KTable[K, V]{h: left.h.joinTables(right.h, name, innerJoin(join, opts))}
}

// LeftJoinTables is [JoinTables] with a row for each key of left.
func LeftJoinTables[K, L, R, V any](left KTable[K, L], right KTable[K, R], name string,
	join func(key K, left L, right R, found bool) V, opts ...Option,
) KTable[K, V] {
	return KTable[K, V]{h: left.h.joinTables(right.h, name, leftJoin(join, opts))}
}

// OuterJoinTables is [JoinTables] with a row for each key of either.
func OuterJoinTables[K, L, R, V any](left KTable[K, L], right KTable[K, R], name string,
	join func(key K, left L, hasLeft bool, right R, hasRight bool) V, opts ...Option,
) KTable[K, V] {
	return KTable[K, V]{h: left.h.joinTables(right.h, name, outerJoin(join, opts))}
}

func (h *handle) joinTables(right *handle, name string, j *joining) *handle {
	h = h.orZero()
	right = right.orZero()
	o := h.step.then(j.label()+" "+name, right.step).needs(j.given).takes(j.opts, tableOptions...)
	out, codecs := o.keepsRows(name, layout.Settings{Kind: layout.KindTableJoin, Join: j.kind}, h.keys, j.values)
	out.expires = h.expires || right.expires
	o.step.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table {
		return op.JoinTables(at, h.tableIn(g), right.tableIn(g), codecs, j.kind, j.joiner())
	})
	return out
}

// JoinForeignKey keeps, in the named store, each row of left joined with the row of
// right that it names. foreignKey returns false for a row that names none. The result
// has the keys of left, and follows the changes of both.
func JoinForeignKey[K, L, F, R, V any](left KTable[K, L], right KTable[F, R], name string,
	foreignKey func(key K, left L) (F, bool), join func(key K, left L, right R) V, opts ...Option,
) KTable[K, V] {
	return KTable[K, V]{h: left.h.joinForeignKey(right.h, name, innerJoin(join, opts), naming(foreignKey))}
}

// LeftJoinForeignKey is [JoinForeignKey] with a row for each key of left.
func LeftJoinForeignKey[K, L, F, R, V any](left KTable[K, L], right KTable[F, R], name string,
	foreignKey func(key K, left L) (F, bool), join func(key K, left L, right R, found bool) V, opts ...Option,
) KTable[K, V] {
	return KTable[K, V]{h: left.h.joinForeignKey(right.h, name, leftJoin(join, opts), naming(foreignKey))}
}

func naming[K, L, F any](foreignKey func(K, L) (F, bool)) op.ForeignKey {
	if foreignKey == nil {
		return nil
	}
	return func(k, v, foreign untyped.Ref) (names bool) {
		*untyped.As[F](foreign), names = foreignKey(*untyped.As[K](k), *untyped.As[L](v))
		return names
	}
}

func (h *handle) joinForeignKey(right *handle, name string, j *joining, foreignKey op.ForeignKey) *handle {
	h = h.orZero()
	right = right.orZero()
	o := h.step.then(j.label()+" "+name, right.step).needs(j.given && foreignKey != nil).takes(j.opts, tableOptions...)
	right.keys.storedIn(o.step, layout.ForeignKeys)
	out, codecs := o.keepsRecords(name, layout.Settings{Kind: layout.KindForeignKeyJoin, Join: j.kind}, h.keys, j.values)
	out.expires = h.expires || right.expires
	o.step.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table {
		return op.JoinForeignKey(at, h.tableIn(g), right.tableIn(g), codecs, j.kind, foreignKey, j.joiner())
	})
	return out
}
