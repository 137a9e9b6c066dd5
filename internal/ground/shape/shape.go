// Package shape describes how keys and values are stored, and decides whether a
// program's type fits what a topic or a store already holds.
//
// Package codec describes each of its codecs as a [Shape]. A topic or a store records
// the shapes of all its writers, merged into one. [Stored] compares a reader or a writer
// with that record, or with a sample of the data where the record tells too little.
package shape

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A Shape describes the keys or values of one codec, or of all the codecs that wrote
// to one place. It does not change once it is made.
type Shape struct {
	// versions has one entry, and one more for each codec.Upgrade.
	versions []version
}

// A version describes the values that were written between two upgrades.
type version struct {
	// Format is the codec's name.
	Format string `json:"format"`
	// Own is set for a user's codec, whose bytes may be anything, whatever its name.
	Own bool `json:"own,omitempty"`
	// Key is set for a codec's variant for keys. Strings, bytes and bools have none.
	Key bool `json:"key,omitempty"`
	// Types has the structure of each distinct writer of msgpack, JSON or Protobuf. They
	// are kept apart, since it matters whether two fields were ever in one record.
	Types []Type `json:"types,omitempty"`
	// Sampled has the names that samples showed, for records that no writer described.
	Sampled []Type `json:"sampled,omitempty"`

	// decoder is set only in the shape of a codec of this project.
	decoder SampleDecoder
	// sampledFormat is the raw format whose sample this version was found to fit.
	sampledFormat string
}

// A SampleDecoder tries a codec on stored bytes.
type SampleDecoder interface {
	// Recode decodes src, and returns the encoding of the result, or nil if it has none.
	Recode(src []byte) ([]byte, error)
	// DecodeUntyped decodes msgpack or JSON without a type. Maps are map[string]any, and
	// arrays are []any. For Protobuf it returns the numbers of the message's fields, as []int32.
	DecodeUntyped(src []byte) any
}

// New returns the shape of a codec of this project. The type is nil unless the format
// is msgpack, JSON or Protobuf.
func New(format string, key bool, t Type, decoder SampleDecoder) *Shape {
	v := version{Format: format, Key: key, decoder: decoder}
	if t != nil {
		v.Types = []Type{t}
	}
	return &Shape{[]version{v}}
}

// Upgraded returns the shape of a codec that writes next, and also reads old.
func Upgraded(old, next *Shape) *Shape { return &Shape{slices.Concat(old.versions, next.versions)} }

// A Resolver is a codec of this project that package codec does not import.
type Resolver interface {
	// Resolve returns the codec to use for keys or for values, or why its type cannot be one.
	Resolve(key bool) (Described, error)
}

// A Described is a codec of this project. No other module can name the result of its method,
// and so none can declare it.
type Described interface{ Shape() *Shape }

// ownShapes holds the shapes of users' codecs, by name.
var ownShapes sync.Map

// Of returns the shape of a codec that codec.ForKey or codec.ForValue returned. It is
// cheap, and gives the same pointer for the same codec.
func Of(c interface{ Name() string }) *Shape {
	if ours, ok := c.(Described); ok {
		return ours.Shape()
	}
	name := c.Name()
	known, ok := ownShapes.Load(name)
	if !ok {
		known, _ = ownShapes.LoadOrStore(name, &Shape{[]version{{Format: name, Own: true}}})
	}
	return known.(*Shape)
}

// Named returns what a codec's name alone tells, or nil for no name.
func Named(codecName string) *Shape {
	if codecName == "" {
		return nil
	}
	return &Shape{[]version{{Format: codecName}}}
}

// Name returns the name of the codec, which an upgrade does not change.
func (s *Shape) Name() string {
	if s == nil {
		return ""
	}
	return s.versions[0].Format
}

// Versions returns 1, and one more for each upgrade.
func (s *Shape) Versions() int { return len(s.versions) }

// Builtin reports whether s came from [Of] for a codec of this project whose name tells
// how it encodes. That is not so for a user's codec, nor for an upgrade.
func (s *Shape) Builtin() bool {
	return s != nil && len(s.versions) == 1 && s.versions[0].decoder != nil
}

// HasStructure reports whether s, which may be nil, describes the fields of its values.
func (s *Shape) HasStructure() bool {
	return s != nil && slices.ContainsFunc(s.versions, func(v version) bool { return len(v.Types) > 0 })
}

// Equal reports whether two shapes, which may be nil, would be recorded alike.
func (s *Shape) Equal(other *Shape) bool {
	if s == nil || other == nil || s == other {
		return s == other
	}
	return slices.EqualFunc(s.versions, other.versions, func(a, b version) bool {
		return a.Format == b.Format && a.Own == b.Own && a.Key == b.Key &&
			slices.EqualFunc(a.Types, b.Types, Type.equal) && slices.EqualFunc(a.Sampled, b.Sampled, Type.equal)
	})
}

func (t Type) equal(other Type) bool { return reflect.DeepEqual(t, other) }

// String describes s for a person, as in "msgpack struct{ID string; Cents int64}".
func (s *Shape) String() string {
	if s == nil {
		return "unknown"
	}
	versions := make([]string, len(s.versions))
	for i, v := range s.versions {
		versions[i] = v.String()
	}
	return strings.Join(versions, ", upgraded to ")
}

const maxDescribedRunes = 200

func (v version) String() string {
	if len(v.Types) == 0 {
		return v.Format
	}
	types := make([]string, len(v.Types))
	for i, t := range v.Types {
		types[i] = t.describe(0, describedDepth)
	}
	text := []rune(v.Format + " " + strings.Join(types, " or "))
	if len(text) > maxDescribedRunes {
		return string(text[:maxDescribedRunes]) + "..."
	}
	return string(text)
}

// MarshalJSON implements [json.Marshaler].
func (s *Shape) MarshalJSON() ([]byte, error) { return json.Marshal(s.versions) }

// UnmarshalJSON implements [json.Unmarshaler]. It refuses a malformed shape.
func (s *Shape) UnmarshalJSON(text []byte) error {
	var versions []version
	if err := json.Unmarshal(text, &versions); err != nil {
		return fmt.Errorf("malformed shape: %w", err)
	}
	if len(versions) == 0 {
		return errors.New("malformed shape: it has no format")
	}
	for _, v := range versions {
		for _, t := range slices.Concat(v.Types, v.Sampled) {
			if err := t.validate(); err != nil {
				return fmt.Errorf("malformed shape: %w", err)
			}
		}
	}
	s.versions = versions
	return nil
}

// isRaw reports whether a format says nothing of what its bytes mean.
func isRaw(format string) bool { return format == "" || format == "string" || format == "bytes" }

func isStructured(format string) bool { return format == "msgpack" || format == "json" }

// isFixed reports whether a format is a number or a bool.
func isFixed(format string) bool {
	switch format {
	case "bool", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64":
		return true
	}
	return false
}
