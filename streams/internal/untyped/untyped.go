// Package untyped lets the runtime handle users' keys and values without being generic, and
// without boxing them. A [Ref] points at a value, and a [Type] can make and copy such values.
//
// A Ref does not know its type. The handles of package streams do, and they guarantee that the
// step which makes a Ref and the step which reads it agree. All of the runtime's use of
// package unsafe is here.
package untyped

import (
	"reflect"
	"unsafe"
)

// A Ref points at a value of some Type. The zero Ref points at nothing.
type Ref struct{ pointer unsafe.Pointer }

// To returns the Ref of a variable.
func To[T any](variable *T) Ref { return Ref{unsafe.Pointer(variable)} }

// As returns the variable that r points at, which must be a T.
func As[T any](r Ref) *T { return (*T)(r.pointer) }

// A Type describes a Go type. It is safe for concurrent use.
type Type struct {
	reflect  reflect.Type
	traits   traits
	copy     func(to, from Ref)
	zero     Ref
	isString bool
}

// TypeOf describes T.
//
//go:noinline
func TypeOf[T any]() *Type {
	return newType(reflect.TypeFor[T](), func(to, from Ref) { *(*T)(to.pointer) = *(*T)(from.pointer) })
}

func newType(of reflect.Type, copyValue func(to, from Ref)) *Type {
	t := &Type{reflect: of, traits: traitsOf(of, map[reflect.Type]bool{}), copy: copyValue}
	t.zero = t.New()
	t.isString = of.Kind() == reflect.String
	return t
}

// String is the type as Go writes it.
func (t *Type) String() string { return t.reflect.String() }

// Equal reports whether t and other describe the same type.
func (t *Type) Equal(other *Type) bool { return t.reflect == other.reflect }

// Size is that of a variable, in bytes.
func (t *Type) Size() int { return int(t.reflect.Size()) }

// Flat reports whether a copy of a value shares nothing with it that could be changed.
func (t *Type) Flat() bool { return t.traits.flat }

// New returns a new variable.
func (t *Type) New() Ref { return Ref{reflect.New(t.reflect).UnsafePointer()} }

// Zero returns the zero value, which must not be changed.
func (t *Type) Zero() Ref { return t.zero }

// Copy is an assignment.
func (t *Type) Copy(to, from Ref) { t.copy(to, from) }

// Clear assigns the zero value.
func (t *Type) Clear(r Ref) { t.copy(r, t.zero) }

// Touch reads the first byte of a value, or of its text if it is a string, which brings that into the
// processor's cache. The type's size must not be zero.
func (t *Type) Touch(r Ref) byte {
	if !t.isString {
		return *As[byte](r)
	}
	if text := *As[string](r); text != "" {
		return text[0]
	}
	return 0
}

// Keep is Copy for a value that outlasts the call which gave it, whose caller may use its memory again.
// Only a type that DeepCopy does not take still shares that.
func (t *Type) Keep(to, from Ref) {
	if t.traits.plain && !t.traits.flat {
		t.DeepCopy(to, from)
		return
	}
	t.copy(to, from)
}

// Clone returns a new variable that keeps from.
func (t *Type) Clone(from Ref) Ref {
	clone := t.New()
	t.Keep(clone, from)
	return clone
}

// A Field is the place of a field in its struct.
type Field struct{ offset uintptr }

// Field returns a field of a struct type, by its index.
func (t *Type) Field(index int) Field { return Field{t.reflect.Field(index).Offset} }

// Of returns the field of the struct that r points at.
func (f Field) Of(r Ref) Ref { return Ref{unsafe.Add(r.pointer, f.offset)} }

// pageRows is how many values of a column are allocated together.
const pageRows = 128

// A Column is numbered variables of one type, which never move.
type Column struct {
	of    reflect.Type
	size  uintptr
	pages []unsafe.Pointer
}

// NewColumn returns a column without variables.
func (t *Type) NewColumn() *Column { return &Column{of: t.reflect, size: t.reflect.Size()} }

// Grow gives the column at least so many variables.
func (c *Column) Grow(rows int) {
	for len(c.pages)*pageRows < rows {
		c.pages = append(c.pages, reflect.MakeSlice(reflect.SliceOf(c.of), pageRows, pageRows).UnsafePointer())
	}
}

// At returns a variable that the column has.
func (c *Column) At(row int) Ref {
	return Ref{unsafe.Add(c.pages[uint(row)/pageRows], uintptr(row)%pageRows*c.size)}
}

// Free gives up every variable.
func (c *Column) Free() { c.pages = nil }
