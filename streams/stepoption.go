package streams

import (
	"cmp"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
)

// An Option adjusts one step. One that the step has no use for, or whose types do
// not fit it, is a mistake that [Start] reports.
type Option struct {
	_    [0]func() // not comparable, since a value may be a function
	name string
	// value has the step's types in it, which are checked when the step is declared. With type
	// parameters on Option, every step would need type arguments for its options.
	value any
}

// The options' names, which are those of their functions.
const (
	keyCodecOption   = "KeyCodec"
	valueCodecOption = "ValueCodec"
	retainOption     = "RetainFor"
	expireOption     = "ExpireAfter"
	graceOption      = "Grace"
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
func KeyCodec[K any](c codec.Codec[K]) Option { return Option{name: keyCodecOption, value: keysBy(c)} }

// ValueCodec says how the step's values are stored. Without it a value keeps the
// codec of its topic, and a new value gets its type's default.
func ValueCodec[V any](c codec.Codec[V]) Option {
	return Option{name: valueCodecOption, value: valuesBy(c)}
}

// RetainFor removes a window's row once the window has been closed for d of stream
// time, and the rows that tables have made of it. Without it, closed windows are kept for ever.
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

// option returns the value of a named option, which is of the type that its function gives it.
func option[T any](o options, name string) (value T, ok bool) {
	for _, given := range o.given {
		if given.name == name {
			value, ok = given.value.(T)
		}
	}
	return value, ok
}

// without leaves out an option that has been applied.
func (o options) without(name string) options {
	o.given = slices.DeleteFunc(slices.Clone(o.given), func(given Option) bool { return given.name == name })
	return o
}

// millis returns a duration that the step was given, which must be at least least.
func (s step) millis(what string, d, least time.Duration) int64 {
	if d < least || d%time.Millisecond != 0 {
		s.refuse("%s is %v; use a whole number of milliseconds, %v or more", what, d, least)
	}
	return d.Milliseconds()
}

// millisOrForever is millis for a duration that may be zero, or streambed.Forever.
func (s step) millisOrForever(what string, d time.Duration) int64 {
	if d == streambed.Forever {
		return layout.Forever
	}
	return s.millis(what, d, 0)
}

func (s step) grace(d time.Duration) int64 { return s.millisOrForever("the grace", d) }
