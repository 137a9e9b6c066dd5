package untyped

import "reflect"

// Kind is that of the type.
func (t *Type) Kind() reflect.Kind { return t.reflect.Kind() }

// Reflect returns a variable of the type as a value that can be read and set.
func (t *Type) Reflect(r Ref) reflect.Value { return reflect.NewAt(t.reflect, r.pointer).Elem() }
