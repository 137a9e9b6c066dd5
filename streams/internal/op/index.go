package op

import (
	"bytes"
	"cmp"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Indexing says how a table is indexed.
type Indexing struct {
	// Keys are the index's.
	Keys *state.Keys
	// Of is the user's function.
	Of func(key, v, indexKey untyped.Ref)
	// Outdated is the error of a query that meets an entry which Of does not give.
	Outdated error
}

// An Index finds a table's rows by a function of them. It remembers each row's index key, so it needs no old
// values, and takes a row out of the right place even after the function has changed.
type Index struct {
	Indexing
	step    *flow.Step
	table   *Table
	indexed *state.Rows
	entries *state.Sorted

	indexer         *indexer
	lookup          *lookup
	key             untyped.Ref
	rowKey, scratch []byte
}

// NewIndex indexes a table. It reads the step that keeps the rows, and applies the filters and maps itself, as
// a query does. Their own events would not do: after a Coalesce, one can be set aside while its row stays.
func NewIndex(step *flow.Step, in *Table, indexing Indexing) *Index {
	x := &Index{
		Indexing: indexing, step: step, table: in, lookup: in.lookUpEach(), key: in.Keys().Type.New(),
		indexed: step.Store.Rows(layout.PartIndexed, nil), entries: step.Store.Sorted(layout.PartIndexEntries),
	}
	x.indexer = x.newIndexer()
	step.Read(in.keeper.step, flow.Updated, x.take)
	step.Read(in.keeper.step, flow.Expired, x.take)
	return x
}

// take may be given a row that it has had before, as it is by a backfill.
func (x *Index) take(e *flow.Event) {
	var err error
	x.rowKey, err = x.table.Keys().Append(x.rowKey[:0], e.Key)
	if !x.step.Check(err) {
		return
	}
	if e.Tombstone {
		x.set(x.rowKey, nil)
		return
	}
	key, v, err := x.asStored(e)
	if !x.step.Check(err) {
		return
	}
	indexKey, err := x.indexer.keyOf(key, x.lookup.deriveFrom(key, v, 0))
	if x.step.Check(err) {
		x.set(x.rowKey, indexKey)
	}
}

// asStored returns a row as queries will see it, which differs if a codec loses something, such as a time's zone.
func (x *Index) asStored(e *flow.Event) (key, v untyped.Ref, err error) {
	k := x.table.keeper
	key, v = e.Key, e.Value
	if k.Keys.Inner != nil || !k.Keys.Codec.Exact() {
		key = x.key
		err = k.Keys.Decode(x.rowKey, key)
	}
	if err != nil || k.Values.Exact() {
		return key, v, err
	}
	x.scratch, err = k.Values.Append(x.scratch[:0], v)
	if err != nil {
		return key, v, err
	}
	return key, x.lookup.stored, k.Values.Decode(x.scratch, x.lookup.stored)
}

// set gives a row an index key, or none if that is nil.
func (x *Index) set(rowKey, indexKey []byte) {
	x.scratch = layout.AppendKey(x.scratch[:0], rowKey)
	row := x.indexed.Open(x.scratch)
	old, _, wasIndexed := x.indexed.Get(row)
	if wasIndexed && indexKey != nil && bytes.Equal(old, indexKey) {
		return
	}
	if wasIndexed {
		x.scratch = layout.AppendIndexEntry(x.scratch[:0], old, rowKey)
		x.entries.Delete(x.scratch)
	}
	switch {
	case indexKey != nil:
		x.scratch = layout.AppendIndexEntry(x.scratch[:0], indexKey, rowKey)
		x.entries.Insert(x.scratch, nil)
		x.indexed.Set(row, 0, indexKey)
	case wasIndexed:
		x.indexed.Delete(row)
	}
}

// Query returns a query of the table through the index, as src holds them. Any goroutine may call it.
func (x *Index) Query(src store.Source) *Query {
	q := x.table.Query(src)
	q.indexer, q.entries = x.newIndexer(), x.step.Store.In(src, layout.PartIndexEntries)
	return q
}

// An indexer calls the index's function for one goroutine.
type indexer struct {
	index         *Index
	indexKey      untyped.Ref
	stored, entry []byte
}

func (x *Index) newIndexer() *indexer {
	return &indexer{index: x, indexKey: x.Keys.Type.New(), stored: []byte{}}
}

// keyOf returns a row's stored index key, valid until the next call, or nil if the row is missing.
func (i *indexer) keyOf(key untyped.Ref, row half) (_ []byte, err error) {
	if !row.exists {
		return nil, nil
	}
	i.index.Of(key, row.value, i.indexKey)
	i.stored, err = i.index.Keys.Append(i.stored[:0], i.indexKey)
	return i.stored, err
}

// check reports a row that the index has found in a place where it does not belong.
func (i *indexer) check(f Found, key untyped.Ref, row half) (err error) {
	defer flow.Recover(&err)
	indexKey, err := i.keyOf(key, row)
	i.entry = layout.AppendIndexEntry(i.entry[:0], indexKey, f.Key)
	if err != nil || indexKey == nil || !bytes.Equal(i.entry, f.Place) {
		return i.index.Outdated
	}
	return nil
}

// Agrees reports whether the index in src is what its function, and the table's filters and maps, would make now. It
// looks at a bounded sample, spread over the keys of the rows and over those of the index. Any goroutine may call it.
func (x *Index) Agrees(src store.Source) (agrees bool, failure error) {
	const sampleRows = 2048
	q, indexed := x.Query(src), x.step.Store.In(src, layout.PartIndexed)
	agrees = true
	compare := func(row state.Entry) bool {
		agrees, failure = q.isIndexedRightly(indexed, row)
		return agrees
	}
	if err := q.committed.Sample(sampleRows, compare); err != nil || !agrees {
		return false, cmp.Or(err, failure)
	}
	err := q.entries.Sample(sampleRows, func(entry state.Entry) bool {
		var row state.Entry
		var exists bool
		_, row.Key, failure = layout.CutKey(entry.Key)
		if failure == nil {
			row.Value, exists, failure = q.rows.Get(row.Key)
		}
		return failure == nil && (!exists || compare(row))
	})
	return agrees, cmp.Or(err, failure)
}

// isIndexedRightly takes a row on which a function fails for one that has no place in the index.
func (q *Query) isIndexedRightly(indexed state.Committed, row state.Entry) (bool, error) {
	if err := cmp.Or(q.decodeKey(row.Key), q.decodeValue(row.Value)); err != nil {
		return false, err
	}
	var want []byte
	forgiving(func() {
		indexKey, err := q.indexer.keyOf(q.key, q.lookup.derive(q.key, 0))
		if err == nil {
			want = indexKey
		}
	})
	stored, isIndexed, err := indexed.Get(layout.AppendKey(nil, row.Key))
	if !isIndexed {
		return err == nil && want == nil, err
	}
	_, have, err := layout.SplitRow(stored)
	return err == nil && want != nil && bytes.Equal(have, want), nil
}
