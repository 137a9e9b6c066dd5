package streams

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/state"
)

// An Option adjusts one step. One that the step has no use for, or whose types do
// not fit it, is a mistake that [Start] reports.
type Option struct {
	_    [0]func() // not comparable, since a value may be a function
	name string
	// value has the step's types in it, which Option cannot: every step would then
	// need type arguments for its options.
	value any
}

// The options' names, which are those of their functions.
const (
	keyCodecOption   = "KeyCodec"
	valueCodecOption = "ValueCodec"
	retainOption     = "RetainFor"
	changelogOption  = "Changelog"
	atMostOnceOption = "AtMostOnce"
	usesOption       = "Uses"
	punctuateOption  = "Punctuate"
	timerOption      = "OnTimer"
	timeOption       = "EventTime, IngestionTime or ProcessingTime"
)

// The options of the steps that keep a table.
var (
	tableOptions  = []string{keyCodecOption, valueCodecOption, changelogOption}
	windowOptions = append([]string{retainOption}, tableOptions...)
)

// KeyCodec says how the step's keys are stored. Without it a key keeps the codec
// of its topic, and a new key gets its type's default.
func KeyCodec[K any](c codec.Codec[K]) Option { return Option{name: keyCodecOption, value: &c} }

// ValueCodec says how the step's values are stored. Without it a value keeps the
// codec of its topic, and a new value gets its type's default.
func ValueCodec[V any](c codec.Codec[V]) Option { return Option{name: valueCodecOption, value: &c} }

// RetainFor removes a window's row once the window has been closed for d of stream
// time. Without it, closed windows are kept for ever.
func RetainFor(d time.Duration) Option { return Option{name: retainOption, value: d} }

// Changelog has the changes of the step's store written, in each round's commit, to
// the compacted topic APPLICATION-STORE-changelog. A store that is missing while its
// changelog has records is rebuilt from it.
func Changelog() Option { return Option{name: changelogOption, value: true} }

// options are those that were given to one step.
type options struct {
	step  step
	given []Option
}

// takes checks that the step was given only the named options.
func (s step) takes(given []Option, names ...string) options {
	for i, o := range given {
		if !slices.Contains(names, o.name) {
			s.refuse("it does not take the option %s", cmp.Or(o.name, "Option{}"))
		} else if slices.ContainsFunc(given[:i], func(earlier Option) bool { return earlier.name == o.name }) {
			s.refuse("it was given %s twice", o.name)
		}
	}
	return options{s, given}
}

func option[T any](o options, name string) (value T, ok bool) {
	for _, given := range o.given {
		if given.name == name {
			value, ok = given.value.(T)
			if !ok {
				o.step.misfit(given, reflect.TypeFor[T]())
			}
		}
	}
	return value, ok
}

// misfit records an option whose types are not the step's. A codec is held by pointer,
// which keeps the type that it was declared with.
func (s step) misfit(given Option, want reflect.Type) {
	name := func(t reflect.Type) string { return strings.TrimPrefix(t.String(), "*") }
	s.refuse("%s was given a %s, where it needs a %s", given.name, name(reflect.TypeOf(given.value)), name(want))
}

// A keyForm is how a handle's keys would be stored, or why they cannot be. That
// is no mistake until a step needs to store them.
type keyForm[K any] struct {
	keyer state.Keyer[K]
	err   error
}

func keysBy[K any](c codec.Codec[K]) *keyForm[K] {
	c, err := codec.ForKey(c)
	if err != nil {
		return &keyForm[K]{err: err}
	}
	return &keyForm[K]{keyer: state.NewKeyer(c)}
}

// or returns the form that the options give, else f.
func (f *keyForm[K]) or(o options) *keyForm[K] {
	if c, ok := option[*codec.Codec[K]](o, keyCodecOption); ok {
		return keysBy(*c)
	}
	return f
}

// in returns the keyer, and its name, for a step that stores keys.
func (f *keyForm[K]) in(s step) (_ state.Keyer[K], name string) {
	if f == nil || f.keyer == nil {
		if f != nil && f.err != nil {
			s.refuse("key: %w; or choose its codec with streams.KeyCodec", errs.Bare(f.err))
		}
		return nil, ""
	}
	return f.keyer, f.keyer.Name()
}

// storedIn is in for keys that the step's own store holds.
func (f *keyForm[K]) storedIn(s step, role layout.Role) state.Keyer[K] {
	keyer, name := f.in(s)
	if keyer == nil {
		return nil
	}
	s.stores(role, name, keyer.Shape())
	if role == layout.ForeignKeys {
		s.store().ForeignKeyWindows = keyer.Windows()
	} else {
		s.store().KeyWindows = keyer.Windows()
	}
	return keyer
}

// stores notes a type that the step's store holds.
func (s step) stores(role layout.Role, codecName string, of *shape.Shape) {
	spec := s.store()
	spec.Types = append(spec.Types, run.StoredType{Role: role, Shape: of})
	if spec.Codecs == nil {
		spec.Codecs = map[layout.Role]string{}
	}
	spec.Codecs[role] = codecName
}

// A valueForm is how a handle's values would be stored. Nil means their type's default.
type valueForm[V any] struct{ codec codec.Codec[V] }

// valuesOr returns the form that the options give, else inherited.
func valuesOr[V any](o options, inherited *valueForm[V]) *valueForm[V] {
	if c, ok := option[*codec.Codec[V]](o, valueCodecOption); ok {
		return &valueForm[V]{*c}
	}
	return inherited
}

// valuesIn returns the codec for a step that stores values.
func valuesIn[V any](s step, role layout.Role, f *valueForm[V]) (c codec.Codec[V]) {
	if f != nil {
		c = f.codec
	}
	c, err := codec.ForValue(c)
	if err != nil {
		s.refuse("value: %w; or choose its codec with streams.ValueCodec, at the step that makes it", errs.Bare(err))
		return nil
	}
	s.stores(role, c.Name(), shape.Of(c))
	return c
}

// keepsTable gives the step a store for a table, and returns how it is encoded.
func keepsTable[K, V any](o options, name string, settings layout.Settings, keys *keyForm[K], values *valueForm[V]) (c op.Codecs[K, V]) {
	c.Keys = keys.or(o).storedIn(o.step, layout.Keys)
	c.Value = valuesIn(o.step, layout.Values, valuesOr(o, values))
	o.keeps(name, settings)
	o.step.node.Store.Plain = true
	return c
}

// millis returns a duration that the step was given, which must be at least least.
func (s step) millis(what string, d, least time.Duration) int64 {
	if d < least || d%time.Millisecond != 0 {
		s.refuse("%s is %v; use a whole number of milliseconds, %v or more", what, d, least)
	}
	return d.Milliseconds()
}
