package op

import (
	"slices"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Table is a step that emits changes, and the way to read the rows that result.
type Table struct {
	Step   *flow.Step
	Values *untyped.Type

	// keeper stores the rows from which the derivations, in turn, make this table's.
	keeper      *keeper
	derivations []Derivation
	coalesced   bool
	versions    *versions // if it is versioned
	windows     *windows  // if its rows are windows that close
}

// Keys returns how the table's keys are stored.
func (t *Table) Keys() *state.Keys { return t.keeper.Keys }

// readUpdates has a step read the table's updates, with their values.
func (t *Table) readUpdates(step *flow.Step, take func(*flow.Event)) {
	t.keeper.eachValueIsRead = t.keeper.eachValueIsRead || !t.coalesced
	step.Read(t.Step, flow.Updated, take)
}

// needOld asks for flow.Change.Old.
func (t *Table) needOld() {
	t.keeper.needsOld = true
	t.keeper.eachValueIsRead = true
}

// ToTable keeps each key's latest value.
func ToTable(step, in *flow.Step, codecs Codecs, expires bool) *Table {
	k := newKeeper(step, codecs)
	k.expires = expires
	k.previewKeys()
	take := func(e *flow.Event) {
		if e.NoKey {
			step.Dropped++
		} else if row, ok := k.openRecord(e); ok {
			k.write(&e.Meta, e.Key, row, e.Value)
		}
	}
	step.Read(in, flow.Updated, take)
	step.Read(in, flow.Removed, take)
	step.Read(in, flow.Expired, func(e *flow.Event) {
		if row, ok := k.open(e.Key); ok {
			k.expire(e.Key, row)
		}
	})
	return k.table()
}

// ToStream yields the table's updates as records.
func ToStream(step *flow.Step, in *Table) {
	in.readUpdates(step, func(e *flow.Event) { step.Emit(flow.Updated, e) })
	step.Read(in.Step, flow.Expired, func(e *flow.Event) { step.Emit(flow.Expired, e) })
}

// A Derivation is a user's filter of a table's rows, or map of their values.
type Derivation struct {
	Keep Predicate
	// Map sets a variable of Type.
	Map  func(key, v, result untyped.Ref)
	Type *untyped.Type
}

// newVariable returns one for apply.
func (d *Derivation) newVariable() untyped.Ref {
	if d.Keep != nil {
		return untyped.Ref{}
	}
	return d.Type.New()
}

func (d *Derivation) apply(key, v, variable untyped.Ref) (result untyped.Ref, kept bool) {
	if d.Keep != nil {
		return v, d.Keep(key, v)
	}
	d.Map(key, v, variable)
	return variable, true
}

// forgiving calls a user's function of a row's old value, and reports whether that returned. A function
// that has been changed may fail on a row from before, which must not keep that row from being replaced.
func forgiving(call func()) (returned bool) {
	defer func() { _ = recover() }()
	call()
	return true
}

type derived struct {
	Derivation
	step         *flow.Step
	keeper       *keeper
	current, old untyped.Ref
	event        flow.Event
	change       flow.Change
}

// Derive is the table that d makes of another. It stores nothing: reads go through to the table below.
func Derive(step *flow.Step, in *Table, d Derivation) *Table {
	if d.Keep != nil {
		d.Type = in.Values
		in.needOld() // to tell whether a row that it rejects was there before
	}
	o := &derived{Derivation: d, step: step, keeper: in.keeper, current: d.newVariable(), old: d.newVariable()}
	in.readUpdates(step, o.update)
	step.Read(in.Step, flow.Closed, o.close)
	step.Read(in.Step, flow.Expired, o.expire)
	step.Read(in.Step, flow.Removed, func(e *flow.Event) { step.Emit(flow.Removed, e) })
	out := *in
	out.Step, out.Values = step, d.Type
	out.derivations = append(slices.Clone(in.derivations), d)
	return &out
}

// derive makes o.event of e.
func (o *derived) derive(e *flow.Event, withOld bool) {
	o.change = *e.Change
	o.event = flow.Event{Meta: e.Meta, Key: e.Key, Value: o.Type.Zero(), Change: &o.change}
	if withOld && e.Change.HadOld {
		o.change.HadOld = false
		forgiving(func() { o.change.Old, o.change.HadOld = o.apply(e.Key, e.Change.Old, o.old) })
	}
	if e.Tombstone {
		return
	}
	if result, kept := o.apply(e.Key, e.Value, o.current); kept {
		o.event.Value = result
	} else {
		o.event.Tombstone = true
	}
}

func (o *derived) update(e *flow.Event) {
	o.derive(e, o.keeper.needsOld)
	switch {
	case !o.event.Tombstone || o.change.HadOld || o.Keep == nil:
		o.step.Emit(flow.Updated, &o.event)
	case o.change.Coalesced:
		o.step.Emit(flow.Removed, &o.event)
	}
}

func (o *derived) close(e *flow.Event) {
	o.derive(e, false)
	if !o.event.Tombstone {
		o.step.Emit(flow.Closed, &o.event)
	}
}

func (o *derived) expire(e *flow.Event) {
	if o.step.Readers(flow.Expired) > 0 {
		o.derive(e, true)
		o.step.Emit(flow.Expired, &o.event)
	}
}
