package streams

import (
	"reflect"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A TimeKind says which clock a punctuator or a timer follows.
type TimeKind int

const (
	// StreamTime is the processor's watermark, or the time of the record in hand if that is later.
	StreamTime TimeKind = iota + 1
	// WallTime is the database's clock.
	WallTime
)

func (k TimeKind) check(s step) {
	if k != StreamTime && k != WallTime {
		s.refuse("its kind of time is %d; use StreamTime or WallTime", k)
	}
}

// Process runs a function of your own over every record, tombstones included. It may
// keep state in the stores that [Uses] names, set [Timers], and forward any number of
// records. The named store holds its stream time.
//
// A processor's functions are called one at a time. If one fails, what it forwarded
// and stored is undone, with all else that its record caused. State kept
// anywhere but in its stores is not exactly once.
func Process[K, V, K2, V2 any](s KStream[K, V], name string, onRecord func(c *Context[K2, V2], r streambed.Record[K, V]) error,
	opts ...Option,
) KStream[K2, V2] {
	p := &processing{
		name: name, given: onRecord != nil, keys: keysBy[K2](nil), values: valuesBy[V2](nil),
		contextType: reflect.TypeFor[Context[K2, V2]](),
		newContext:  func(s callScope) untyped.Ref { return untyped.To(&Context[K2, V2]{in: s}) },
		onRecord: func(c untyped.Ref, e *flow.Event, origin *flow.Origin) error {
			return onRecord(untyped.As[Context[K2, V2]](c), record[K, V](e, origin))
		},
	}
	return KStream[K2, V2]{h: s.h.process(p, opts)}
}

// A processing is a processor as it was declared. Its functions are given its Context.
type processing struct {
	name        string
	given       bool
	keys        keyForm
	values      valueForm
	contextType reflect.Type
	newContext  func(callScope) untyped.Ref
	onRecord    func(c untyped.Ref, e *flow.Event, origin *flow.Origin) error
}

// A processorPart adds a store, a punctuator or timers to a running processor.
type processorPart func(g *run.Graph, at *flow.Step, c untyped.Ref, to *op.Processor)

// A processorOption is the value of an option that has a function of the processor's.
type processorOption struct {
	contextType reflect.Type
	// declare checks the option against the processor's step.
	declare func(processor step) processorPart
}

func (h *handle) process(p *processing, opts []Option) *handle {
	h = h.orZero()
	next := h.step.then("process " + p.name).needs(p.given)
	var parts []processorPart
	var plain []Option
	for _, o := range opts {
		switch given := o.value.(type) {
		case []Store:
			for _, store := range given {
				parts = append(parts, next.using(store))
			}
		case processorOption:
			if given.contextType != p.contextType {
				next.refuse("the function given to %s takes another Context than the processor's", o.name)
			}
			parts = append(parts, given.declare(next))
		default:
			plain = append(plain, o)
		}
	}
	o := next.takes(plain, keyCodecOption, valueCodecOption, changelogOption)
	o.keeps(p.name, layout.Settings{Kind: layout.KindProcessor})
	next.builds(func(g *run.Graph, at *flow.Step) {
		call := op.NewCall(at, op.Types{Key: p.keys.of, Value: p.values.of})
		call.Watch.OnOtherKey = g.NoteOtherKeys
		c := p.newContext(callScope{call, g})
		onRecord := func(e *flow.Event, origin *flow.Origin) error { return p.onRecord(c, e, origin) }
		spec := op.Processor{Keys: h.keys.of, StoredKeys: h.keys.stored, OnRecord: onRecord}
		for _, part := range parts {
			part(g, at, c, &spec)
		}
		op.Process(at, h.in(g), call, spec)
	})
	return &handle{step: next, keys: p.keys.or(o), values: p.values.or(o)}
}

// adopt makes a store the processor's.
func (s step) adopt(store step) {
	switch {
	case store.topology == nil || store.topology != s.topology:
		s.refuse("a store is a zero handle, or belongs to another topology")
	case store.node.ID > s.node.ID:
		s.refuse("store %s was declared after it", store.node.Store.Name)
	case store.node.Inputs != nil || slices.Contains(s.node.Uses, store.node):
		s.refuse("store %s is already in use; a store has one processor, so merge their inputs", store.node.Store.Name)
	default:
		s.node.Uses = append(s.node.Uses, store.node)
		store.node.Inputs = s.node.Inputs
	}
}

// Uses gives a processor its stores.
func Uses(stores ...Store) Option { return Option{name: usesOption, value: slices.Clone(stores)} }

func (s step) using(store Store) processorPart {
	var declared step
	if !isNil(store) {
		declared = store.declared()
	}
	s.adopt(declared)
	return func(g *run.Graph, at *flow.Step, _ untyped.Ref, to *op.Processor) {
		result := &g.Results[declared.node.ID]
		result.Owner = at
		to.Stores = append(to.Stores, result.Store)
	}
}

// Punctuate has a processor call f at intervals. On stream time that is once there
// is a watermark, and whenever that reaches or passes a multiple of every, after the record that moves it.
// On wall time it counts from the application's start. Missed intervals make one call.
func Punctuate[K, V any](kind TimeKind, every time.Duration, f func(c *Context[K, V], now time.Time) error) Option {
	call := func(c untyped.Ref, now time.Time) error { return f(untyped.As[Context[K, V]](c), now) }
	return Option{name: punctuateOption, value: processorOption{reflect.TypeFor[Context[K, V]](), punctuating(kind, every, f != nil, call)}}
}

func punctuating(kind TimeKind, every time.Duration, given bool, call func(untyped.Ref, time.Time) error) func(step) processorPart {
	return func(processor step) processorPart {
		kind.check(processor.needs(given))
		processor.node.WallTimed = processor.node.WallTimed || kind == WallTime
		interval := processor.millis("the interval", every, time.Millisecond)
		return func(_ *run.Graph, _ *flow.Step, c untyped.Ref, to *op.Processor) {
			to.Punctuators = append(to.Punctuators, &op.Punctuator{
				Interval: interval, Wall: kind == WallTime, Call: func(now int64) error { return call(c, clock.Time(now)) },
			})
		}
	}
}
