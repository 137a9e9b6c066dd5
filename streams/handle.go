package streams

import (
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A handle is a stream or a table without its types. The exported handles are thin layers over it, so that
// a program compiles little for each pair of types: the adapters around its functions, and no operator. They
// hold it by pointer for the same reason, and keep their methods from being inlined into the wrappers that
// the compiler makes of each. A handle does not change once it has been handed out.
type handle struct {
	step   step
	keys   keyForm
	values valueForm
	// expires says that retention removes the rows that it is made from.
	expires bool
	// closes marks a table whose rows are windows, which close.
	closes bool
	// versioned is the store of a table that has versions.
	versioned string
}

// follow returns the handle of a later step with the same records or rows.
func (h *handle) follow(next step) *handle {
	out := *h
	out.step = next
	return &out
}

// orZero is for what a user passes in: the zero value of an exported handle has none.
func (h *handle) orZero() *handle {
	if h == nil {
		return &handle{}
	}
	return h
}

// A keyForm is how a handle's keys would be stored, or why they cannot be. That
// is no mistake until a step needs to store them.
type keyForm struct {
	of     *untyped.Type
	stored *state.Keys
	err    error
}

// A valueForm is that for values.
type valueForm struct {
	of    *untyped.Type
	codec *untyped.Codec
	err   error
}

// keysBy is given nil for the default codec.
//
//go:noinline
func keysBy[K any](c codec.Codec[K]) keyForm {
	of := untyped.TypeOf[K]()
	c, err := codec.ForKey(c)
	if err != nil {
		return keyForm{of: of, err: err}
	}
	return keyForm{of: of, stored: state.NewKeys(untyped.CodecOf(of, c))}
}

// valuesBy is given nil for the default codec.
//
//go:noinline
func valuesBy[V any](c codec.Codec[V]) valueForm {
	of := untyped.TypeOf[V]()
	c, err := codec.ForValue(c)
	if err != nil {
		return valueForm{of: of, err: err}
	}
	return valueForm{of: of, codec: untyped.CodecOf(of, c)}
}

// or returns the form that the options give, else f.
func (f keyForm) or(o options) keyForm {
	if given, ok := option[keyForm](o, keyCodecOption); ok && o.step.codecFits(keyCodecOption, given.of, f.of) {
		return given
	}
	return f
}

// or returns the form that the options give, else f.
func (f valueForm) or(o options) valueForm {
	if given, ok := option[valueForm](o, valueCodecOption); ok && o.step.codecFits(valueCodecOption, given.of, f.of) {
		return given
	}
	return f
}

// codecFits records an option whose type is not the step's. A zero handle has no type, and is refused anyway.
func (s step) codecFits(option string, given, needed *untyped.Type) bool {
	if needed != nil && !given.Equal(needed) {
		s.refuse("%s was given a codec.Codec[%v], where it needs a codec.Codec[%v]", option, given, needed)
		return false
	}
	return true
}

// windowed returns the form of the windows over f's keys.
func (f keyForm) windowed(window *untyped.Type) keyForm {
	f.of = window
	if f.stored != nil {
		f.stored = f.stored.Windowed(window)
	}
	return f
}

// in returns the keys for a step that encodes them.
func (f keyForm) in(s step) *state.Keys {
	if f.err != nil {
		s.refuse("key: %w; or choose its codec with streams.KeyCodec", errs.Bare(f.err))
	}
	return f.stored
}

// storedIn is in for keys that the step's own store holds.
func (f keyForm) storedIn(s step, role layout.Role) *state.Keys {
	keys := f.in(s)
	if keys == nil {
		return nil
	}
	s.stores(role, keys.Codec)
	if role == layout.ForeignKeys {
		s.store().ForeignKeyWindows = keys.Windows()
	} else {
		s.store().KeyWindows = keys.Windows()
	}
	return keys
}

// storedIn returns the codec for a step that stores values.
func (f valueForm) storedIn(s step, role layout.Role) *untyped.Codec {
	if f.err != nil {
		s.refuse("value: %w; or choose its codec with streams.ValueCodec, at the step that makes it", errs.Bare(f.err))
	}
	if f.codec != nil {
		s.stores(role, f.codec)
	}
	return f.codec
}

// stores notes a type that the step's store holds.
func (s step) stores(role layout.Role, c *untyped.Codec) {
	spec := s.store()
	spec.Types = append(spec.Types, run.StoredType{Role: role, Shape: c.Shape})
	if spec.Codecs == nil {
		spec.Codecs = map[layout.Role]string{}
	}
	spec.Codecs[role] = c.Name
}

// keepsRecords gives the step a store of keys and values. It returns the handle that has them, and how they are encoded.
func (o options) keepsRecords(name string, settings layout.Settings, keys keyForm, values valueForm) (*handle, op.Codecs) {
	h := &handle{step: o.step, keys: keys.or(o), values: values.or(o)}
	codecs := op.Codecs{Keys: h.keys.storedIn(o.step, layout.Keys), Values: h.values.storedIn(o.step, layout.Values)}
	o.keeps(name, settings)
	return h, codecs
}

// keepsRows is keepsRecords for a store that is a table's rows, and nothing more.
func (o options) keepsRows(name string, settings layout.Settings, keys keyForm, values valueForm) (*handle, op.Codecs) {
	o.step.store().Plain = true
	return o.keepsRecords(name, settings, keys, values)
}

// builds says how to build the step.
func (s step) builds(build func(g *run.Graph, at *flow.Step)) { s.node.Build = build }

// buildsTable is builds for a step that yields a table.
func (s step) buildsTable(build func(g *run.Graph, at *flow.Step) *op.Table) {
	s.node.Rows = true
	s.builds(func(g *run.Graph, at *flow.Step) { g.Results[at.ID].Table = build(g, at) })
}

func (h *handle) in(g *run.Graph) *flow.Step { return g.Step(h.step.node) }

func (h *handle) tableIn(g *run.Graph) *op.Table { return g.Table(h.step.node) }
