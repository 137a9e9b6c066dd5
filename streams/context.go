package streams

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A Context is what a processor's functions act through. K and V are the types of
// what it forwards. It is valid only during the call that is given it.
type Context[K, V any] struct {
	_  [0]func(K, V) // so that it cannot be converted to a context of other types
	in callScope
}

// A callScope is a Context without its types.
type callScope struct {
	call  *op.Call
	graph *run.Graph
}

// A Scope is a [*Context] of any types.
type Scope interface {
	State
	// scope returns nil outside a call.
	scope() *callScope
}

var errNoCall = errs.New(errs.Invalid, "a processor's Context is valid only during the call that is given it")

func (c *Context[K, V]) scope() *callScope {
	if c == nil || c.in.call.Step() == nil {
		return nil
	}
	return &c.in
}

var errOwnStores = errs.New(errs.Invalid, "a processor can read only its own stores; join the table to its input instead")

func (c *Context[K, V]) open() (*run.View, func(), error) { return nil, nil, errOwnStores }

// Forward emits a record, with the time and headers of the one in hand. From a
// punctuator or a timer it has that call's time. Outside a call it does nothing.
func (c *Context[K, V]) Forward(key K, value V) {
	if s := c.scope(); s != nil {
		*untyped.As[K](s.call.Key), *untyped.As[V](s.call.Value) = key, value
		s.call.WatchedForward(s.call.Cause.At(s.call.Cause.Time))
	}
}

// ForwardMessage emits a whole message. A zero Time means that of [Context.Forward];
// To is not kept.
func (c *Context[K, V]) ForwardMessage(m streambed.Message[K, V]) error {
	s := c.scope()
	if s == nil {
		return errNoCall
	}
	*untyped.As[K](s.call.Key), *untyped.As[V](s.call.Value) = m.Key, m.Value
	return s.forward(m.Time, m.Headers, m.NoKey, m.Tombstone)
}

func (s *callScope) forward(at time.Time, headers []log.Header, noKey, tombstone bool) (err error) {
	m := flow.Meta{Time: s.call.Cause.Time, Mark: s.call.Cause.Mark, Headers: typed.CloneHeaders(headers), NoKey: noKey, Tombstone: tombstone}
	if !at.IsZero() {
		if m.Time, err = typed.Millis(at); err != nil {
			return errs.New(errs.Invalid, "cannot forward the message: %w", err)
		}
	}
	s.call.WatchedForward(m)
	return nil
}

// Now returns the stream time or the wall time. Stream time is zero until there is a
// record in hand or a watermark.
func (c *Context[K, V]) Now(kind TimeKind) time.Time {
	return c.scope().now(kind)
}

func (s *callScope) now(kind TimeKind) time.Time {
	switch {
	case s != nil && kind == WallTime:
		return clock.Time(s.graph.Wall)
	case s != nil && kind == StreamTime && s.call.Now != watermark.Beginning:
		return clock.Time(s.call.Now)
	}
	return time.Time{}
}

// ownedIn returns what the step of a store or of timers yields, if the processor in scope may use it.
func (s step) ownedIn(in Scope) (*run.Result, *op.Call, error) {
	if in == nil || in.scope() == nil {
		return nil, nil, errNoCall
	}
	g, call := in.scope().graph, in.scope().call
	if !g.Has(s.node) || g.Results[s.node.ID].Owner != call.Step() {
		return nil, nil, errs.New(errs.Invalid,
			"step %s was not given this store; pass it streams.Uses, or streams.OnTimer for timers", call.Step().Name)
	}
	return &g.Results[s.node.ID], call, nil
}
