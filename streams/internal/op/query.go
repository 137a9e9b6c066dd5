package op

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Store returns the one that has the table's rows, or those that it is derived from.
func (t *Table) Store() *state.Store { return t.keeper.step.Store }

// IsDerived reports whether a filter or a map makes the table's rows from those in its store.
func (t *Table) IsDerived() bool { return len(t.derivations) > 0 }

// IsFiltered reports whether the table may lack some of the rows in its store.
func (t *Table) IsFiltered() bool {
	return slices.ContainsFunc(t.derivations, func(d Derivation) bool { return d.Keep != nil })
}

// A Query reads the rows of a table, of an index or of a processor's store. It touches no cache, unless it
// is a processor's own. The variables that it hands out are valid until it goes on.
//
// Reading a batch and decoding its rows are separate, so that a snapshot can be closed before any user's code runs.
type Query struct {
	// Keys are those of the rows.
	Keys *state.Keys

	store       *state.Store
	rows        state.Ordered
	values      *untyped.Codec
	key, stored untyped.Ref
	// A table has these. The last two are set if it is read through an index.
	lookup    *lookup
	committed state.Committed
	indexer   *indexer
	entries   state.Committed
}

// Query returns a query of the table as src holds it. Any goroutine may call it.
func (t *Table) Query(src store.Source) *Query {
	rows, l := t.Store().In(src, layout.PartRows), t.newLookup()
	return &Query{Keys: t.keeper.Keys, store: t.Store(), rows: rows, values: t.keeper.Values, stored: l.stored, lookup: l, committed: rows}
}

// SearchKeys returns the keys that the rows are found by: their own, or the index's.
func (q *Query) SearchKeys() *state.Keys {
	if q.indexer != nil {
		return q.indexer.index.Keys
	}
	return q.Keys
}

// Places returns the places of the rows that a range of SearchKeys finds.
func (q *Query) Places(keys layout.KeyRange) layout.KeyRange {
	if q.indexer != nil {
		return keys.Entries()
	}
	return keys
}

// Get sets a variable to the value of a key, which is also given in its stored form.
func (q *Query) Get(key untyped.Ref, storedKey []byte, into untyped.Ref) (ok bool, _ error) {
	row, ok, err := q.rows.Get(storedKey)
	if !ok {
		return false, err
	}
	v, ok, err := q.decode(key, row)
	switch {
	case ok && q.lookup != nil:
		q.lookup.table.Values.Copy(into, v)
	case ok:
		q.values.Type.Copy(into, v)
	}
	return ok, err
}

// A Found is a row that has been read, and is yet to be decoded.
type Found struct {
	// Place orders it among the others: it is the row's key, or its entry in an index.
	Place []byte
	// Key and Row are as they are stored. Row is nil if the key has none.
	Key, Row []byte
}

// Read returns the rows in the first places of a range, up to limit, and whether there are more.
func (q *Query) Read(places layout.KeyRange, limit int) (batch []Found, more bool, _ error) {
	if q.indexer != nil {
		return q.readIndex(places, limit)
	}
	entries, more, err := state.ReadBatch(q.rows, places, limit)
	batch = make([]Found, len(entries))
	for i, e := range entries {
		batch[i] = Found{e.Key, e.Key, e.Value}
	}
	return batch, more, err
}

func (q *Query) readIndex(places layout.KeyRange, limit int) (batch []Found, more bool, _ error) {
	entries, more, err := state.ReadBatch(q.entries, places, limit)
	if err != nil {
		return nil, false, err
	}
	batch = make([]Found, len(entries))
	for i, e := range entries {
		batch[i].Place = e.Key
		_, batch[i].Key, err = layout.CutKey(e.Key)
		if err != nil {
			return nil, false, q.indexer.index.step.Store.Unreadable(err)
		}
	}
	filled, err := q.Fill(batch)
	return batch[:filled], more || filled < len(batch), err
}

// Fill reads the Row of each Key in a table, until they take about state.BatchBytes. It returns how many it has done.
func (q *Query) Fill(batch []Found) (filled int, _ error) {
	keys := make([][]byte, len(batch))
	for i := range batch {
		keys[i] = batch[i].Key
	}
	size := 0
	filled = len(batch)
	err := q.committed.GetEach(keys, func(i int, row []byte) bool {
		batch[i].Row = bytes.Clone(row)
		size += len(row)
		if size >= state.BatchBytes {
			filled = i + 1
		}
		return size < state.BatchBytes
	})
	return filled, err
}

// Decode returns a row's key, and its value if the table has one. It reads nothing.
func (q *Query) Decode(f Found) (key, v untyped.Ref, exists bool, err error) {
	if err := q.decodeKey(f.Key); err != nil || f.Row == nil {
		return q.key, v, false, err
	}
	v, exists, err = q.decode(q.key, f.Row)
	if err == nil && q.indexer != nil {
		err = q.indexer.check(f, q.key, half{value: v, exists: exists})
	}
	return q.key, v, exists, err
}

func (q *Query) decodeKey(stored []byte) error {
	if q.key == (untyped.Ref{}) {
		q.key = q.Keys.Type.New()
	}
	if err := q.Keys.Decode(stored, q.key); err != nil {
		return q.store.Unreadable(err)
	}
	return nil
}

// decodeValue sets q.stored.
func (q *Query) decodeValue(row []byte) error {
	_, encoded, err := layout.SplitRow(row)
	if err == nil {
		err = q.values.Decode(encoded, q.stored)
	}
	if err != nil {
		return q.store.Unreadable(err)
	}
	return nil
}

func (q *Query) decode(key untyped.Ref, row []byte) (_ untyped.Ref, ok bool, _ error) {
	if err := q.decodeValue(row); err != nil {
		return untyped.Ref{}, false, err
	}
	if q.lookup == nil {
		return q.stored, true, nil
	}
	var found half
	err := flow.Protect(func() error {
		found = q.lookup.derive(key, 0)
		return nil
	})
	return found.value, found.exists, err
}

// Scan visits the rows from lower up to, but not including, upper; nil means no upper bound.
func (q *Query) Scan(lower, upper []byte, visit func(key, v untyped.Ref) bool) error {
	var failure error
	err := state.Walk(q.rows, lower, upper, func(storedKey, row []byte) bool {
		key, v, exists, err := q.Decode(Found{storedKey, storedKey, row})
		failure = err
		return err == nil && (!exists || visit(key, v))
	})
	return cmp.Or(err, failure)
}

// ChangedKeys returns the stored keys of the table that a round's writes change, given the store as it was before. It leaves
// out the rows that a filter rejects both before and after, since their keys are none of the table's.
func (t *Table) ChangedKeys(before store.Source, writes *state.Writes) (keys [][]byte, _ error) {
	var q *Query
	if t.IsFiltered() {
		q = t.Query(before)
	}
	var rejected [][]byte
	for key, row := range writes.Under(append(t.Store().Prefix(), layout.PartRows)) {
		if q == nil || q.mayHave(key, row) {
			keys = append(keys, key)
		} else {
			rejected = append(rejected, key)
		}
	}
	if len(rejected) == 0 {
		return keys, nil
	}
	err := q.committed.GetEach(rejected, func(i int, old []byte) bool {
		if q.mayHave(rejected[i], old) {
			keys = append(keys, rejected[i])
		}
		return true
	})
	return keys, err
}

// mayHave leaves a failure for the watcher to meet.
func (q *Query) mayHave(key, row []byte) bool {
	_, _, exists, err := q.Decode(Found{key, key, row})
	return exists || err != nil
}
