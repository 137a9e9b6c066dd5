package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/msgwire"
	"github.com/streambed/streambed/internal/ground/shape"
)

// A field is one stored member of a struct, perhaps of an embedded one.
type field struct {
	name    string
	aliases []string // its former names
	index   []int
	typ     reflect.Type
	at      shape.Path

	omitZero      bool
	behindPointer bool // it is left out if an embedded pointer is nil
	quoted        bool // JSON's option "string" applies to it
}

// names returns all the names that f is read from.
func (f *field) names() []string { return append([]string{f.name}, f.aliases...) }

// maxNamedFields bounds the fields that one error names, of a value that may be thousands deep.
const maxNamedFields = 32

// A fieldError says in which field another error arose.
type fieldError struct {
	name  string
	err   error
	depth int // how many fieldErrors err holds
}

func (e *fieldError) Error() string { return fmt.Sprintf("field %s: %v", e.name, e.err) }
func (e *fieldError) Unwrap() error { return e.err }

// wrap names the field in err, which may be nil.
func (f *field) wrap(err error) error {
	if err == nil || errors.Is(err, msgwire.ErrTooDeep) {
		return err
	}
	depth := 0
	if inner, ok := errors.AsType[*fieldError](err); ok {
		depth = inner.depth + 1
	}
	if depth >= maxNamedFields {
		return err
	}
	return &fieldError{f.name, err, depth}
}

// The members of a struct are what is stored of it.
type members struct {
	fields  []field  // in order of declaration
	dropped []string // the stored names that it leaves out on purpose
}

// A layout holds one format's rules for finding a struct's fields.
type layout struct {
	tag        func(reflect.StructField) string
	allowsName func(string) bool // nil allows any
	inline     func(embedded reflect.Type) bool
}

func jsonTag(f reflect.StructField) string { return f.Tag.Get("json") }

// ignored reports whether leaving f out is intended or loses nothing.
func ignored(f reflect.StructField, tag string) bool {
	return tag == "-" || f.Name == "_" || !f.IsExported() && f.Type.Size() == 0
}

// members lists what is stored of the struct t. It refuses a struct of which something
// would be left out unasked.
func (l layout) members(t reflect.Type, at shape.Path) (members, error) {
	var m members
	if err := l.flatten(&m, []reflect.Type{t}, field{at: at}); err != nil {
		return members{}, err
	}
	owners := make(map[string]shape.Path, len(m.fields))
	for _, f := range m.fields {
		for _, name := range f.names() {
			if owner, taken := owners[name]; taken && owner != f.at {
				return members{}, f.at.Errorf("and field %s are both stored as %q; rename one with a tag", owner, name)
			}
			if slices.Contains(m.dropped, name) {
				return members{}, f.at.Errorf("is stored as %q, which is dropped; remove the field, or the option drop", name)
			}
			owners[name] = f.at
		}
	}
	return m, nil
}

// flatten adds the members of the last of outer, each of which embeds the next. The field
// that holds it is parent.
func (l layout) flatten(m *members, outer []reflect.Type, parent field) error {
	for declared := range outer[len(outer)-1].Fields() {
		f := field{
			index: slices.Concat(parent.index, declared.Index), typ: declared.Type,
			at: parent.at.Field(declared.Name), behindPointer: parent.behindPointer,
		}
		if err := f.readOwnTag(declared, m); err != nil {
			return err
		}
		if ignored(declared, l.tag(declared)) {
			continue
		}
		l.readTag(declared, &f)
		inline := declared.Anonymous && f.name == "" && l.inline(f.typ)
		if !declared.IsExported() && strings.HasPrefix(f.typ.PkgPath(), "google.golang.org/protobuf/") {
			return parent.at.Errorf("is a Protobuf message; store a message as a whole key or value, with protobuf.Codec")
		}
		if !declared.IsExported() && (!inline || f.typ.Kind() == reflect.Pointer) {
			return f.at.Errorf("is unexported and would be lost; export it, tag it `json:\"-\"`, or give its struct marshalling methods")
		}
		if !inline {
			if f.name == "" {
				f.name = declared.Name
			}
			m.fields = append(m.fields, f)
			continue
		}
		embedded := f.typ
		if embedded.Kind() == reflect.Pointer {
			embedded = embedded.Elem()
			f.behindPointer = true
		}
		if slices.Contains(outer, embedded) {
			return f.at.Errorf("embeds its own struct and would be lost; give the field a name")
		}
		if len(f.aliases) > 0 {
			return f.at.Errorf("is embedded, so it has no name of its own and no former one; give the field a name")
		}
		if err := l.flatten(m, append(slices.Clip(outer), embedded), f); err != nil {
			return err
		}
	}
	return nil
}

// readTag applies the format's tag to f. It leaves the name empty if the tag gives none.
func (l layout) readTag(declared reflect.StructField, f *field) {
	options := strings.Split(l.tag(declared), ",")
	if l.allowsName == nil || l.allowsName(options[0]) {
		f.name = options[0]
	}
	for _, option := range options[1:] {
		if former, ok := strings.CutPrefix(option, "alias:"); ok {
			f.aliases = append(f.aliases, former)
		}
		f.omitZero = f.omitZero || option == "omitempty" || option == "omitzero"
		f.quoted = f.quoted || option == "string" && isQuotable(f.typ)
	}
}

// isQuotable reports whether encoding/json follows the option "string" when it writes t.
func isQuotable(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	zero := reflect.Zero(t)
	isScalar := t.Kind() == reflect.Bool || t.Kind() == reflect.String || zero.CanInt() || zero.CanUint() || zero.CanFloat()
	return isScalar && !marshalJSON.on(t) && !marshalText.on(t)
}

// readOwnTag applies the tag "streambed", which serves every format, to f and its struct.
func (f *field) readOwnTag(declared reflect.StructField, m *members) error {
	tag := declared.Tag.Get("streambed")
	if tag == "" {
		return nil
	}
	for option := range strings.SplitSeq(tag, ",") {
		switch verb, name, _ := strings.Cut(strings.TrimSpace(option), ":"); {
		case verb == "alias" && name != "":
			f.aliases = append(f.aliases, name)
		case verb == "drop" && name != "":
			m.dropped = append(m.dropped, name)
		default:
			return f.at.Errorf("has the unknown option %q in its tag streambed; write alias:NAME or drop:NAME", option)
		}
	}
	return nil
}
