package streams

import (
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// A TimeKind says which clock a punctuator or a timer follows.
type TimeKind int

const (
	// StreamTime is the largest timestamp that the processor has seen.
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
// and stored is undone, though its record has still moved stream time. State kept
// anywhere but in its stores is not exactly once.
func Process[K, V, K2, V2 any](s KStream[K, V], name string, onRecord func(c *Context[K2, V2], r streambed.Record[K, V]) error,
	opts ...Option,
) KStream[K2, V2] {
	next := s.step.then("process " + name).needs(onRecord != nil)
	var parts []func(*Context[K2, V2], *processorParts)
	var plain []Option
	for _, o := range opts {
		switch part := o.value.(type) {
		case []Store:
			for _, store := range part {
				parts = append(parts, using[K2, V2](next, store))
			}
		case processorOption[K2, V2]:
			parts = append(parts, part(next))
		default:
			if o.name == punctuateOption || o.name == timerOption {
				next.refuse("the function given to %s takes another Context than the processor's", o.name)
			} else {
				plain = append(plain, o)
			}
		}
	}
	o := next.takes(plain, keyCodecOption, valueCodecOption, changelogOption)
	o.keeps(name, layout.Settings{Kind: layout.KindProcessor})
	yields(next, func(g *run.Graph, site *op.Site) *flow.Pipe[K2, V2] {
		c := &Context[K2, V2]{graph: g}
		built := processorParts{site: site}
		for _, part := range parts {
			part(c, &built)
		}
		return op.Process(site, pipeOf(g, s), &c.call, op.Processor[K, V]{
			OnRecord:    func(e *flow.Event[K, V]) error { return onRecord(c, record(c.call.Slice, e)) },
			Punctuators: built.punctuators, Timers: built.timers, Stores: built.stores,
		})
	})
	return KStream[K2, V2]{step: next, keys: keysBy[K2](nil).or(o), values: valuesOr[V2](o, nil)}
}

type processorParts struct {
	site        *op.Site
	punctuators []op.Punctuator
	timers      []*op.Timers
	stores      []*op.KeyValues
}

// A processorOption checks itself against a processor's step, and returns how to
// add itself to a running one.
type processorOption[K, V any] func(processor step) func(*Context[K, V], *processorParts)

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

func using[K, V any](processor step, store Store) func(*Context[K, V], *processorParts) {
	var declared step
	if !isNil(store) {
		declared = store.declared()
	}
	processor.adopt(declared)
	return func(c *Context[K, V], parts *processorParts) {
		kv := run.Result[*op.KeyValues](c.graph, declared.node)
		kv.Owner = parts.site
		parts.stores = append(parts.stores, kv)
	}
}

// Punctuate has a processor call f at intervals. On stream time that is after the
// first record, and after each that takes stream time to or past a multiple of every.
// On wall time it counts from the application's start. Missed intervals make one call.
func Punctuate[K, V any](kind TimeKind, every time.Duration, f func(c *Context[K, V], now time.Time) error) Option {
	return Option{name: punctuateOption, value: processorOption[K, V](func(processor step) func(*Context[K, V], *processorParts) {
		kind.check(processor.needs(f != nil))
		interval := processor.millis("the interval", every, time.Millisecond)
		return func(c *Context[K, V], parts *processorParts) {
			parts.punctuators = append(parts.punctuators, op.Punctuator{
				Interval: interval, Wall: kind == WallTime, Call: func(now int64) error { return f(c, clock.Time(now)) },
			})
		}
	})}
}

// A Context is what a processor's functions act through. K and V are the types of
// what it forwards. It is valid only during the call that is given it.
type Context[K, V any] struct {
	call  op.Call[K, V]
	graph *run.Graph
}

// A Scope is a [*Context] of any types.
type Scope interface {
	State
	scope() (*op.Scope, *run.Graph, error)
}

var errNoCall = errs.New(errs.Invalid, "a processor's Context is valid only during the call that is given it")

func (c *Context[K, V]) scope() (*op.Scope, *run.Graph, error) {
	if c == nil || c.call.Slice == nil {
		return nil, nil, errNoCall
	}
	return &c.call.Scope, c.graph, nil
}

func (c *Context[K, V]) open() (*run.View, func(), error) {
	return nil, nil, errs.New(errs.Invalid, "a processor can read only its own stores; join the table to its input instead")
}

// Forward emits a record, with the time and headers of the one in hand. From a
// punctuator or a timer it has that call's time. Outside a call it does nothing.
func (c *Context[K, V]) Forward(key K, value V) {
	if scope, _, err := c.scope(); err == nil {
		c.call.Out.Emit(flow.At(scope.Cause, scope.Cause.Time), key, value)
	}
}

// ForwardMessage emits a whole message. A zero Time means that of [Context.Forward];
// To is not kept.
func (c *Context[K, V]) ForwardMessage(m streambed.Message[K, V]) error {
	scope, _, err := c.scope()
	if err != nil {
		return err
	}
	meta := scope.Cause
	if !m.Time.IsZero() {
		meta.Time, err = typed.Millis(m.Time)
		if err == nil && meta.Time != scope.Cause.Time && !scope.Slice.Tracker.Explains(meta.Time, scope.Site().MaxFuture) {
			err = run.CheckFuture(meta.Time, scope.Slice.Wall, scope.Site().MaxFuture)
		}
		if err != nil {
			return errs.New(errs.Invalid, "cannot forward the message: %w", err)
		}
	}
	meta.NoKey = m.NoKey
	meta.Tombstone = m.Tombstone
	meta.Headers = nil
	if len(m.Headers) > 0 {
		meta.Headers = new(typed.CloneHeaders(m.Headers))
	}
	if m.NoKey {
		m.Key = *new(K)
	}
	if m.Tombstone {
		m.Value = *new(V)
	}
	c.call.Out.Emit(meta, m.Key, m.Value)
	return nil
}

// Now returns the stream time or the wall time. Stream time is zero until the
// processor has had a record.
func (c *Context[K, V]) Now(kind TimeKind) time.Time {
	switch scope, _, err := c.scope(); {
	case err == nil && kind == WallTime:
		return clock.Time(scope.Slice.Wall)
	case err == nil && kind == StreamTime && scope.HasTime():
		return clock.Time(scope.Now)
	}
	return time.Time{}
}

// owned returns what a store's step yields, if the processor in scope may use it.
func owned[T interface{ OwnedBy(*op.Site) bool }](in Scope, store step) (result T, _ *op.Scope, _ error) {
	if in == nil {
		return result, nil, errNoCall
	}
	scope, g, err := in.scope()
	if err != nil {
		return result, nil, err
	}
	if g.Has(store.node) {
		result = run.Result[T](g, store.node)
		if result.OwnedBy(scope.Site()) {
			return result, scope, nil
		}
	}
	return result, nil, errs.New(errs.Invalid,
		"step %s was not given this store; pass it streams.Uses, or streams.OnTimer for timers", scope.Site().Step.Name)
}
