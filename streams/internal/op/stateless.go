// Package op holds the operators. Each is a function that makes a flow.Step read its inputs.
// Operators are not generic: they handle keys and values as untyped.Refs, and users' functions
// through small adapters. They know nothing of goroutines, of the disk or of commits, and need not
// clean up after a failure, since the journal undoes what they did.
//
// Times and durations are in milliseconds.
package op

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// passRemovals is for a step that keeps the keys of its records.
func passRemovals(step, in *flow.Step) {
	for _, kind := range []flow.Kind{flow.Expired, flow.Removed} {
		step.Read(in, kind, func(e *flow.Event) { step.Emit(kind, e) })
	}
}

// Merge yields the records of all its inputs.
func Merge(step *flow.Step) {
	for _, in := range step.Inputs {
		passRemovals(step, in)
		step.Read(in, flow.Updated, func(e *flow.Event) { step.Emit(flow.Updated, e) })
	}
}

// A Predicate is a user's test of a key and a value.
type Predicate func(key, v untyped.Ref) bool

// Filter yields the tombstones, and the records that keep is true of.
func Filter(step, in *flow.Step, keep Predicate) {
	passRemovals(step, in)
	step.Preview.Apply = func(key, v, _, _ untyped.Ref) (bool, error) { return keep(key, v), nil }
	step.Read(in, flow.Updated, func(e *flow.Event) {
		switch outcome := step.Previewed(); {
		case outcome == flow.PreviewFailed:
			step.Check(step.Preview.Results.Errs[step.Graph.Row])
		case outcome == flow.Kept || outcome == flow.NotPreviewed && (e.Tombstone || keep(e.Key, e.Value)):
			step.Emit(flow.Updated, e)
		}
	})
}

// EveryBranch is the choice for a tombstone.
const EveryBranch = -1

// Branch yields every record, and returns where it notes the index of the first predicate that is true of it.
func Branch(step, in *flow.Step, predicates []Predicate) (choice *int) {
	choice = new(int)
	passRemovals(step, in)
	step.Read(in, flow.Updated, func(e *flow.Event) {
		index := 0
		for !e.Tombstone && index < len(predicates) && !predicates[index](e.Key, e.Value) {
			index++
		}
		if e.Tombstone {
			index = EveryBranch
		}
		*choice = index
		step.Emit(flow.Updated, e)
	})
	return choice
}

// OneBranch yields the records for which a Branch has made one choice.
func OneBranch(step, in *flow.Step, choice *int, index int) {
	passRemovals(step, in)
	step.Read(in, flow.Updated, func(e *flow.Event) {
		if *choice == index || *choice == EveryBranch {
			step.Emit(flow.Updated, e)
		}
	})
}

// Types are those of a step's results. Nil says that the step keeps that half of each record.
type Types struct{ Key, Value *untyped.Type }

// An Output is where a user's function puts each result before it is emitted.
type Output struct {
	// Key and Value are variables of the step's Types.
	Key, Value untyped.Ref

	step  *flow.Step
	types Types
	event flow.Event
	open  bool // the function is running
}

func newOutput(step *flow.Step, types Types) *Output {
	out := &Output{step: step, types: types}
	if types.Key != nil {
		out.Key = types.Key.New()
	}
	if types.Value != nil {
		out.Value = types.Value.New()
	}
	return out
}

// read has take called for each record, with the event ready for its results. A tombstone passes
// a step that keeps keys, and any other skips it.
func (o *Output) read(in *flow.Step, take func(e *flow.Event)) {
	keepsKeys, keepsValues := o.types.Key == nil, o.types.Value == nil
	if keepsKeys {
		passRemovals(o.step, in)
	}
	o.step.Read(in, flow.Updated, func(e *flow.Event) {
		o.event = flow.Event{Meta: e.Meta, Key: o.Key, Value: o.Value}
		if keepsKeys {
			o.event.Key = e.Key
		} else {
			o.event.NoKey = false
		}
		if keepsValues {
			o.event.Value = e.Value
		}
		switch {
		case !e.Tombstone:
			take(e)
		case keepsKeys:
			o.event.Value = o.types.Value.Zero()
			o.step.Emit(flow.Updated, &o.event)
		default:
			o.step.Dropped++
		}
	})
}

// Emit yields the result that the variables hold. It does nothing once the function has returned.
func (o *Output) Emit() {
	if o.open {
		o.step.EmitFromUser(&o.event)
	}
}

// A Mapper is a user's function that makes one result of a record.
type Mapper func(key, v, newKey, newValue untyped.Ref) error

// Map replaces each record's key, its value or both.
func Map(step, in *flow.Step, types Types, mapper Mapper) {
	out := newOutput(step, types)
	step.Preview = flow.Preview{NewKey: types.Key, NewValue: types.Value}
	step.Preview.Apply = func(key, v, newKey, newValue untyped.Ref) (bool, error) {
		return true, mapper(key, v, newKey, newValue)
	}
	out.read(in, func(e *flow.Event) {
		switch step.Previewed() {
		case flow.Kept:
			out.usePreview()
		case flow.PreviewFailed:
			step.Check(step.Preview.Results.Errs[step.Graph.Row])
		default:
			step.Check(mapper(e.Key, e.Value, out.Key, out.Value))
		}
		step.Emit(flow.Updated, &out.event)
	})
}

func (o *Output) usePreview() {
	results, row := o.step.Preview.Results, o.step.Graph.Row
	if results.Keys != nil {
		o.event.Key = results.Keys.At(row)
	}
	if results.Values != nil {
		o.event.Value = results.Values.At(row)
	}
}

// FlatMap replaces each record with those that expand emits.
func FlatMap(step, in *flow.Step, types Types, expand func(key, v untyped.Ref, out *Output)) {
	out := newOutput(step, types)
	out.read(in, func(e *flow.Event) {
		out.open = true
		expand(e.Key, e.Value, out)
		out.open = false
	})
}

// Records makes a value of each whole record, tombstones included.
func Records(step, in *flow.Step, of *untyped.Type, describe func(e *flow.Event, origin *flow.Origin, into untyped.Ref)) {
	out := flow.Event{Value: of.New()}
	passRemovals(step, in)
	step.Read(in, flow.Updated, func(e *flow.Event) {
		describe(e, &step.Graph.Origin, out.Value)
		out.Meta, out.Key = e.Meta, e.Key
		out.Tombstone = false
		step.Emit(flow.Updated, &out)
	})
}

// LateRecords yields the records of in that another step has just dropped as late, on one of these inputs.
func LateRecords(step, in, other *flow.Step, inputs []int) {
	step.Read(in, flow.Updated, func(e *flow.Event) {
		for _, input := range inputs {
			if other.WasLate[input] {
				step.Emit(flow.Updated, e)
				return
			}
		}
		step.In--
	})
}
