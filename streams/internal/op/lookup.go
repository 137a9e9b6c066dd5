package op

import (
	"errors"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A half is a row that may be missing, such as one side of a join.
type half struct {
	value  untyped.Ref // the zero value if it is missing
	time   int64
	exists bool
}

func halfOf(e *flow.Event) half { return half{e.Value, e.Time, !e.Tombstone} }

// A lookup reads a table's rows for one reader. What it returns is valid until its next call.
type lookup struct {
	table   *Table
	key     []byte
	stored  untyped.Ref
	derived []untyped.Ref // by derivation
}

func (t *Table) newLookup() *lookup {
	l := &lookup{table: t, stored: t.keeper.Values.Type.New()}
	for i := range t.derivations {
		l.derived = append(l.derived, t.derivations[i].newVariable())
	}
	return l
}

// lookUpEach returns a lookup for a step that uses it for each of its records.
func (t *Table) lookUpEach() *lookup {
	t.keeper.eachValueIsRead = true
	return t.newLookup()
}

func (l *lookup) missing() half { return half{value: l.table.Values.Zero()} }

// encode sets l.key, or fails the step that asks.
func (l *lookup) encode(step *flow.Step, key untyped.Ref) (ok bool) {
	var err error
	l.key, err = l.table.keeper.Keys.Append(l.key[:0], key)
	return step.Check(err)
}

// get returns a key's row as the table stands.
func (l *lookup) get(step *flow.Step, key untyped.Ref) half {
	if !l.encode(step, key) {
		return l.missing()
	}
	return l.read(key, l.table.keeper.rows.Open(l.key))
}

func (l *lookup) read(key untyped.Ref, row state.RowID) half {
	time, exists := l.table.keeper.read(row, l.stored)
	if !exists {
		return l.missing()
	}
	return l.derive(key, time)
}

// derive returns what the table makes of the value in l.stored.
func (l *lookup) derive(key untyped.Ref, time int64) half {
	v := l.stored
	for i := range l.table.derivations {
		var kept bool
		v, kept = l.table.derivations[i].apply(key, v, l.derived[i])
		if !kept {
			return l.missing()
		}
	}
	return half{v, time, true}
}

// A Query reads the rows of a table or of a processor's store. It touches no cache, unless it
// is a processor's own. The variables that it hands out are valid until it goes on.
type Query struct {
	Keys *state.Keys

	store  *state.Store
	rows   state.Ordered
	values *untyped.Codec
	stored untyped.Ref
	lookup *lookup // if the rows are derived
}

// Query returns a query of the table as src holds it. Any goroutine may call it.
func (t *Table) Query(src store.Source) *Query {
	own, l := t.keeper.step.Store, t.newLookup()
	return &Query{Keys: t.keeper.Keys, store: own, rows: own.In(src, layout.PartRows), values: t.keeper.Values, stored: l.stored, lookup: l}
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

func (q *Query) decode(key untyped.Ref, row []byte) (_ untyped.Ref, ok bool, _ error) {
	_, encoded, err := layout.SplitRow(row)
	if err == nil {
		err = q.values.Decode(encoded, q.stored)
	}
	if err != nil {
		return untyped.Ref{}, false, q.store.Unreadable(err)
	}
	if q.lookup == nil {
		return q.stored, true, nil
	}
	var found half
	err = flow.Protect(func() error {
		found = q.lookup.derive(key, 0)
		return nil
	})
	return found.value, found.exists, err
}

// Scan visits the rows from lower up to, but not including, upper; nil means no upper bound.
func (q *Query) Scan(lower, upper []byte, visit func(key, v untyped.Ref) bool) error {
	var failure error
	key := q.Keys.Type.New()
	err := state.Walk(q.rows, lower, upper, func(storedKey, row []byte) bool {
		if err := q.Keys.Decode(storedKey, key); err != nil {
			failure = q.store.Unreadable(err)
			return false
		}
		v, ok, err := q.decode(key, row)
		failure = err
		return err == nil && (!ok || visit(key, v))
	})
	return errors.Join(err, failure)
}
