package shape

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Type is the structure of msgpack, JSON or Protobuf values. Its first node is the whole
// value. Nodes refer to each other by index, so a type can contain itself.
type Type []Node

// A Node is one Go type, as it is stored.
type Node struct {
	Kind Kind `json:"kind"`
	// Bits is the width of a number.
	Bits int `json:"bits,omitempty"`
	// Len is the length of an array, and zero for a slice.
	Len int `json:"len,omitempty"`
	// Key is the node of a map's keys.
	Key int `json:"key,omitempty"`
	// Elem is the node of what a pointer, a list or a map holds.
	Elem int `json:"elem,omitempty"`
	// Fields has a struct's fields in order, or a union's cases.
	Fields []Field `json:"fields,omitempty"`
	// Dropped names the stored fields that a struct leaves out on purpose.
	Dropped []string `json:"dropped,omitempty"`
	// ReadsItself is set for a type that JSON writes plainly, but reads by its UnmarshalJSON.
	ReadsItself bool `json:"readsItself,omitempty"`
	// Fallback is set for a union that keeps the cases it does not know.
	Fallback bool `json:"fallback,omitempty"`
	// Name is what Protobuf calls the type, such as "sint32" or "shop.Order".
	Name string `json:"name,omitempty"`
	// Reserved has the first and the last of each range of numbers that a Protobuf message has given up.
	Reserved [][2]int32 `json:"reserved,omitempty"`
}

// A Field is a field of a struct, a case of a union, or a value of an enum.
type Field struct {
	Name string `json:"name"`
	Node int    `json:"node"`
	// Aliases are the field's former names.
	Aliases []string `json:"aliases,omitempty"`
	// Optional is set if some values leave the field out.
	Optional bool `json:"optional,omitempty"`
	// Quoted is set for JSON's option "string".
	Quoted bool `json:"quoted,omitempty"`

	// The rest is for Protobuf, where Optional means that an unset field differs from a zero one.

	// Number is what the field is stored under.
	Number int32 `json:"number,omitempty"`
	// Oneof names the set of fields of which a message holds at most one.
	Oneof string `json:"oneof,omitempty"`
	// Default is what the field reads as when it is unset, if it declares that.
	Default string `json:"default,omitempty"`
	// Packed is set for a list of numbers that is written as one field, and Group for a message that
	// is written between two tags.
	Packed bool `json:"packed,omitempty"`
	Group  bool `json:"group,omitempty"`
}

// A Kind is a sort of node.
type Kind string

// The kinds of node.
const (
	Bool    Kind = "bool"
	Int     Kind = "int"
	Uint    Kind = "uint"
	Float   Kind = "float"
	String  Kind = "string"
	Bytes   Kind = "bytes"
	Time    Kind = "time"
	Pointer Kind = "pointer"
	List    Kind = "list"
	Map     Kind = "map"
	Struct  Kind = "struct"
	Union   Kind = "union"
	Any     Kind = "any"    // holds whatever is stored
	Binary  Kind = "binary" // a type with MarshalBinary
	Text    Kind = "text"   // a type with MarshalText
	Custom  Kind = "custom" // a type that writes its own msgpack or JSON
	Enum    Kind = "enum"   // of Protobuf
)

var kinds = []Kind{Bool, Int, Uint, Float, String, Bytes, Time, Pointer, List, Map, Struct, Union, Any, Binary, Text, Custom, Enum}

func (t Type) validate() error {
	if len(t) == 0 {
		return errors.New("a type is empty")
	}
	missing := func(i int) bool { return i < 0 || i >= len(t) }
	for _, n := range t {
		switch {
		case !slices.Contains(kinds, n.Kind):
			return fmt.Errorf("%.40q is no kind of type", n.Kind)
		case missing(n.Key), missing(n.Elem), slices.ContainsFunc(n.Fields, func(f Field) bool { return missing(f.Node) }):
			return errors.New("a type refers to one that is missing")
		case n.Kind == Pointer && t[n.Elem].Kind == Pointer:
			return errors.New("a pointer points to a pointer")
		}
	}
	return nil
}

// target returns what node i points to, or i if it is no pointer.
func (t Type) target(i int) int {
	if t[i].Kind == Pointer {
		return t[i].Elem
	}
	return i
}

// describedDepth is how many levels of a type a message shows.
const describedDepth = 2

// describe prints node i much as Go would.
func (t Type) describe(i, depth int) string {
	n := &t[i]
	if n.Name != "" {
		return n.Name
	}
	length := ""
	if n.Len > 0 {
		length = fmt.Sprint(n.Len)
	}
	switch n.Kind {
	case Int, Uint, Float:
		return fmt.Sprint(n.Kind, n.Bits)
	case Bytes:
		return "[" + length + "]byte"
	case Time:
		return "time.Time"
	case Binary:
		return "(a type with MarshalBinary)"
	case Text:
		return "(a type with MarshalText)"
	case Custom:
		return "(a type that marshals itself)"
	case Pointer:
		return "*" + t.describe(n.Elem, depth)
	case Bool, String, Any:
		return string(n.Kind)
	}
	switch {
	case depth == 0:
		return string(n.Kind)
	case n.Kind == List:
		return "[" + length + "]" + t.describe(n.Elem, depth-1)
	case n.Kind == Map:
		return "map[" + t.describe(n.Key, depth-1) + "]" + t.describe(n.Elem, depth-1)
	}
	fields := make([]string, len(n.Fields))
	for i, f := range n.Fields {
		fields[i] = f.Name + " " + t.describe(f.Node, depth-1)
	}
	return string(n.Kind) + "{" + strings.Join(fields, "; ") + "}"
}

func (n *Node) isInteger() bool { return n.Kind == Int || n.Kind == Uint }
func (n *Node) isNumber() bool  { return n.isInteger() || n.Kind == Float }

// answersTo reports whether name is f's, or was.
func (f *Field) answersTo(name string) bool {
	return f.Name == name || slices.Contains(f.Aliases, name)
}

// fieldFor returns the index of the field that a stored name is read into, or -1. With
// foldCase it follows JSON, which takes a name in another case if none is exact.
func (n *Node) fieldFor(name string, foldCase bool) int {
	exact := slices.IndexFunc(n.Fields, func(f Field) bool { return f.answersTo(name) })
	if exact >= 0 || !foldCase || slices.Contains(n.Dropped, name) {
		return exact
	}
	alike := func(other string) bool { return strings.EqualFold(name, other) }
	return slices.IndexFunc(n.Fields, func(f Field) bool { return alike(f.Name) || slices.ContainsFunc(f.Aliases, alike) })
}

// A Path names a place in a type, as in "Lines[].Price". The whole value's is empty.
type Path string

// Field returns the path of a field of the struct at p.
func (p Path) Field(name string) Path {
	if p == "" {
		return Path(name)
	}
	return p + "." + Path(name)
}

// Element returns the path of what the list or the map at p holds.
func (p Path) Element() Path { return p + "[]" }

// Errorf completes a sentence whose subject is p.
func (p Path) Errorf(format string, args ...any) error {
	subject := "it"
	if p != "" {
		subject = "field " + string(p)
	}
	return fmt.Errorf("%s %s", subject, fmt.Sprintf(format, args...))
}
