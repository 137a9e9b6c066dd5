// Package flow carries records from step to step, and time along with them.
//
// An application takes each input record through the whole topology, depth first, before the
// next. A step hands an [Event] to each of its readers by a plain call, so no step's output is ever
// gathered, and a fan-out takes no memory of its own. A [Graph] runs that work in units that are
// all or nothing, and a [Clock] gives a step its watermark.
package flow

import (
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// NoMark is the mark of what the passing of time has caused. Only the watermark can make that late.
// It differs from watermark.Beginning, which is the mark of a record whose partition has no time yet.
const NoMark = watermark.Beginning - 1

// Meta is the part of an event that has no type.
type Meta struct {
	// Time is in Unix milliseconds.
	Time int64
	// Mark is the time that the partition of the event's input record had.
	Mark int64
	// Headers are shared between events, and never change.
	Headers          []log.Header
	NoKey, Tombstone bool
}

// At returns the Meta of a keyed result that m causes, stamped with time.
func (m *Meta) At(time int64) Meta { return Meta{Time: time, Mark: m.Mark, Headers: m.Headers} }

// An Event is a record between two steps, or a change to a table. It and its variables are valid
// during the call that is given them, which changes neither. A missing key or value is the zero value.
type Event struct {
	Meta
	Key, Value untyped.Ref
	// Change is set in the events of a table, and is nil in those of a stream.
	Change *Change
}

// A Change is what a table says of an event beside its new value.
type Change struct {
	// Old is the value before, if HadOld. It is set only if some step has asked for it.
	Old    untyped.Ref
	HadOld bool
	// Coalesced says that there were updates between the old value and the new. They were not
	// forwarded, but look-ups may have seen them.
	Coalesced bool
	// Row tells the row from the table's others in this round.
	Row state.RowID
}

// A Kind is a channel between two steps. A step gets only the kinds of event that it asks for.
type Kind uint8

const (
	// Updated is a record, or a write or delete of a row.
	Updated Kind = iota
	// Closed has a window's final value. The row does not change.
	Closed
	// Expired says that retention has removed a row, so the tables that were made from it should too.
	Expired
	// Removed is a tombstone for the tables downstream alone, which is no record to other steps.
	Removed
	kinds
)

// An Origin is where an input record came from. It is zero for the passing of wall time.
type Origin struct {
	Topic     string
	Partition int
	Offset    int64
	Seq       log.Seq
}
