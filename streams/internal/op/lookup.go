package op

import (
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
func (l *lookup) derive(key untyped.Ref, time int64) half { return l.deriveFrom(key, l.stored, time) }

func (l *lookup) deriveFrom(key, v untyped.Ref, time int64) half {
	for i := range l.table.derivations {
		var kept bool
		v, kept = l.table.derivations[i].apply(key, v, l.derived[i])
		if !kept {
			return l.missing()
		}
	}
	return half{v, time, true}
}
