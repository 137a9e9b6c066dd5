package streams

import (
	"iter"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A KIndex finds the rows of a table by their index keys, which are of type I. Its rows are in the order of
// those, and then of their own keys. Give it to [Scan] or [ScanPage] for ranges, prefixes and pages.
type KIndex[I, K, V any] struct {
	_ [0]func(I, K, V) // so that it cannot be converted to an index of other types
	h *handle
}

func (x KIndex[I, K, V]) searched(*I, *K, *V) *handle { return x.h }

// Index keeps a table's keys, in the named store, by what indexKey gives for each row. It changes in the same
// commit as the table. To index only some rows, index a Filter of the table. [KeyCodec] is for the index keys.
//
// Queries call indexKey too, to check the rows that they find.
func Index[I, K, V any](table KTable[K, V], name string, indexKey func(key K, value V) I, opts ...Option) KIndex[I, K, V] {
	return KIndex[I, K, V]{h: table.h.index(name, keysBy[I](nil), indexKey != nil, opts, func(k, v, result untyped.Ref) {
		*untyped.As[I](result) = indexKey(*untyped.As[K](k), *untyped.As[V](v))
	})}
}

func (h *handle) index(name string, keys keyForm, hasFunction bool, opts []Option, of func(k, v, result untyped.Ref)) *handle {
	h = h.orZero()
	o := h.step.then("index "+name).needs(hasFunction).takes(opts, keyCodecOption)
	indexing := op.Indexing{Keys: keys.or(o).in(o.step), Of: of}
	if indexing.Keys != nil {
		o.step.stores(layout.IndexKeys, indexing.Keys.Codec)
	}
	indexing.Outdated = errs.New(ErrChanged, "index %s has a row in a place that its function does not give; if that function, or a filter "+
		"or map before it, has changed, give the index a new name; if not, make it depend on the row alone", name)
	h.keys.storedIn(o.step, layout.Keys)
	o.keeps(name, layout.Settings{Kind: layout.KindIndex})
	o.step.builds(func(g *run.Graph, at *flow.Step) { g.Results[at.ID].Index = op.NewIndex(at, h.tableIn(g), indexing) })
	return &handle{step: o.step}
}

// Find yields the rows that have an index key, in the order of their own keys. It is [Scan] with a Query.Key.
//
//go:noinline
func (x KIndex[I, K, V]) Find(from State, indexKey I) iter.Seq2[Row[K, V], error] {
	return yieldRows[K, V]((&selection{key: untyped.To(&indexKey)}).of(x.h).scan(from))
}
