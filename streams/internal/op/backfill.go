package op

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Walk gives a table's stored rows to one of its readers, each as if it had just been inserted.
type Walk struct {
	// OpensRows has the events say which row they are of.
	OpensRows bool

	table  *Table
	reader *flow.Step
	lookup *lookup
	key    untyped.Ref
	event  flow.Event
	take   func(*flow.Event)
}

// NewWalk returns one for a step that reads the table.
func (t *Table) NewWalk(reader *flow.Step) *Walk {
	w := &Walk{table: t, reader: reader, lookup: t.newLookup(), key: t.Keys().Type.New()}
	w.event.Change = &flow.Change{Old: t.Values.Zero()}
	w.take = func(e *flow.Event) { t.Step.EmitTo(reader, e) }
	return w
}

// WriteTo has the rows go straight into the table that the reader keeps.
func (w *Walk) WriteTo(kept *Table) {
	w.take = func(e *flow.Event) {
		if row, ok := kept.keeper.open(e.Key); ok {
			kept.keeper.write(&e.Meta, e.Key, row, e.Value)
		}
	}
}

// Keys returns how the table's keys are stored.
func (w *Walk) Keys() *state.Keys { return w.table.Keys() }

// From gives the rows from a stored key on, each in a unit of work, until more is false after one. It
// returns where to go on, or nil after the last row.
func (w *Walk) From(src store.Source, lower []byte, more func() bool) (next []byte, _ error) {
	// The place is stored, and must not keep a key from being erased. So the walk goes on a little to find a shorter one.
	spare := 256
	var last []byte
	var failure error
	stopping := false
	err := state.Walk(w.stored(src), lower, nil, func(key, row []byte) bool {
		if stopping {
			spare--
			if between := shortestAfter(last, key); len(between) < len(key) || spare == 0 {
				next = bytes.Clone(between)
				return false
			}
		}
		failure = w.give(key, row)
		if failure != nil {
			return false
		}
		last, stopping = key, !more() || stopping
		return true
	})
	if failure != nil {
		return nil, failure
	}
	return next, err
}

func (w *Walk) stored(src store.Source) state.Ordered {
	return w.table.keeper.step.Store.In(src, layout.PartRows)
}

// shortestAfter returns the shortest start of a key that sorts after an earlier key.
func shortestAfter(earlier, key []byte) []byte {
	shared := 0
	for shared < len(earlier) && earlier[shared] == key[shared] {
		shared++
	}
	return key[:shared+1]
}

func (w *Walk) give(storedKey, row []byte) error {
	k := w.table.keeper
	time, encoded, err := layout.SplitRow(row)
	if err == nil {
		err = errors.Join(k.Keys.Decode(storedKey, w.key), k.Values.Decode(encoded, w.lookup.stored))
	}
	if err != nil {
		return k.step.Store.Unreadable(err)
	}
	m := flow.Meta{Time: time, Mark: flow.NoMark}
	failure := w.reader.Graph.Unit(func() {
		w.reader.Attempt(flow.Subject{Meta: m, Keys: k.Keys, Key: storedKey, Value: encoded}, func() {
			if found := w.lookup.derive(w.key, time); found.exists {
				w.event.Meta, w.event.Key, w.event.Value = m, w.key, found.value
				if w.OpensRows {
					w.event.Change.Row = k.rows.Open(storedKey)
				}
				w.take(&w.event)
			}
		})
	})
	if failure == nil {
		return nil
	}
	failure.Err = fmt.Errorf("it was being backfilled from a row of store %s: %w", k.step.Store.Name(), failure.Err)
	return failure
}

// Count returns how many rows are stored from a key on. Any goroutine may call it.
func (w *Walk) Count(ctx context.Context, src store.Source, lower []byte) (rows int64, _ error) {
	err := state.Walk(w.stored(src), lower, nil, func(_, _ []byte) bool {
		rows++
		return ctx.Err() == nil
	})
	return rows, errors.Join(err, ctx.Err())
}
