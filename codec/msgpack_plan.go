package codec

import (
	"fmt"
	"reflect"

	"github.com/streambed/streambed/internal/ground/msgwire"
	"github.com/streambed/streambed/internal/ground/shape"
)

// A plan writes and reads one type as msgpack.
//
// The walk over Go values is ours. That of the msgpack library
// drops unexported fields, truncates integers, returns local times, follows
// cycles until the stack overflows and logs clashing names. With one walk, what
// is checked and what is written cannot disagree: a type is accepted exactly if
// a plan can be made for it. The library's walk fails TestRefusals, TestBadValues and TestBadBytes.
//
// Both functions get an addressable value, and neither sees a nil.
type plan struct {
	write func(*writer, reflect.Value) error
	read  func(*reader, reflect.Value) error
}

func (p *plan) encode(w *writer, v reflect.Value) error {
	switch v.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if v.IsNil() {
			return w.enc.EncodeNil()
		}
	}
	return p.write(w, v)
}

// decode takes nil for any type's zero, so that a field can stop being a pointer.
func (p *plan) decode(r *reader, v reflect.Value) error {
	if r.Kind() == msgwire.Nil {
		v.SetZero()
		r.Skip()
		return nil
	}
	return p.read(r, v)
}

// A planner makes the plans for one type and those within it.
type planner struct {
	key   bool // equal values must give equal bytes
	plans map[reflect.Type]*plan
	// callsMethods says that some type reads itself, and so may point into its own memory.
	callsMethods bool
	// noShortcuts leaves out the flat plans, so that they can be compared with the others.
	noShortcuts bool
}

// plan returns t's plan. Within a recursive type it is not yet filled in.
func (p *planner) plan(t reflect.Type, at shape.Path) (*plan, error) {
	if known := p.plans[t]; known != nil {
		return known, nil
	}
	made := new(plan)
	p.plans[t] = made
	var err error
	*made, err = p.build(t, at)
	return made, err
}

func (p *planner) build(t reflect.Type, at shape.Path) (plan, error) {
	if t == timeType {
		return plan{writeTime, readTime}, nil
	}
	if writesItself(t) {
		p.callsMethods = true
		return methodPlan(t, at)
	}
	if err := checkKind(t, at, p.key); err != nil {
		return plan{}, err
	}
	switch t.Kind() {
	case reflect.Struct:
		return p.structPlan(t, at)
	case reflect.Pointer:
		return p.pointerPlan(t, at)
	case reflect.Slice, reflect.Array:
		return p.sequencePlan(t, at)
	case reflect.Map:
		return p.mapPlan(t, at)
	case reflect.Interface:
		return plan{writeAny, readAny}, nil
	}
	return scalarPlan(t, p.key), nil
}

func (p *planner) pointerPlan(t reflect.Type, at shape.Path) (plan, error) {
	elem, err := p.plan(t.Elem(), at)
	return plan{
		write: func(w *writer, v reflect.Value) error {
			start := len(w.buf)
			err := elem.encode(w, v.Elem())
			if err == nil && msgwire.KindOf(w.buf[start:]) == msgwire.Nil {
				return errPointerToNil
			}
			return err
		},
		read: func(r *reader, v reflect.Value) error {
			v.Set(reflect.New(t.Elem()))
			return elem.read(r, v.Elem())
		},
	}, err
}

func (p *planner) sequencePlan(t reflect.Type, at shape.Path) (plan, error) {
	made := plan{writeBytes, readBytes}
	if t.Elem().Kind() != reflect.Uint8 {
		elem, err := p.plan(t.Elem(), at.Element())
		if err != nil {
			return plan{}, err
		}
		made = plan{elem.writeEach, elem.readEach}
	}
	if write := made.write; p.key && t.Kind() == reflect.Slice {
		made.write = func(w *writer, v reflect.Value) error {
			if v.Len() == 0 {
				return w.enc.EncodeNil()
			}
			return write(w, v)
		}
	}
	return made, nil
}

// writeEach writes a slice or array whose elements follow p.
func (p *plan) writeEach(w *writer, v reflect.Value) error {
	if err := w.openArray(v.Len()); err != nil {
		return err
	}
	for i := range v.Len() {
		if err := p.encode(w, v.Index(i)); err != nil {
			return err
		}
	}
	w.close()
	return nil
}

func (p *plan) readEach(r *reader, v reflect.Value) error {
	n, err := r.ArrayLen()
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Slice:
		makeSlice(v, n)
	case n != v.Len():
		return fmt.Errorf("got %d elements, want %d", n, v.Len())
	}
	for i := range n {
		if err := p.decode(r, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// makeSlice sets v to n zeros, in one allocation where reflect.MakeSlice takes two.
func makeSlice(v reflect.Value, n int) {
	if n == 0 {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return
	}
	v.SetZero()
	v.Grow(n)
	v.SetLen(n)
}

func (p *planner) mapPlan(t reflect.Type, at shape.Path) (plan, error) {
	key, err := p.plan(t.Key(), at.Element())
	if err != nil {
		return plan{}, err
	}
	if !comparedByContent(t.Key()) {
		return plan{}, at.Errorf("is a map keyed by %v, which would not find its entries again; use a key without pointers or interfaces", t.Key())
	}
	elem, err := p.plan(t.Elem(), at.Element())
	entries := entryPlan{key: key, elem: elem, planner: p, keysMayMerge: mayMerge(t.Key())}
	return plan{entries.write, entries.read}, err
}

// comparedByContent reports whether a decoded t can be == to the original.
func comparedByContent(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer, kind == reflect.Interface:
		return false
	case t == timeType, writesItself(t):
		return true
	case kind == reflect.Array:
		return comparedByContent(t.Elem())
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if !comparedByContent(f.Type) {
				return false
			}
		}
	}
	return true
}

// mayMerge reports whether two values of t that differ in Go might be stored alike, as
// one instant in two zones is.
func mayMerge(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Array || writesItself(t)
}

// An entryPlan writes and reads a map, through addressable copies of its entries.
type entryPlan struct {
	key, elem    *plan
	planner      *planner // needed only for reading
	keysMayMerge bool
}

func (p entryPlan) write(w *writer, v reflect.Value) error {
	if err := w.openMap(v.Len()); err != nil {
		return err
	}
	key := reflect.New(v.Type().Key()).Elem()
	elem := reflect.New(v.Type().Elem()).Elem()
	var written map[string]bool
	if p.keysMayMerge {
		written = make(map[string]bool, v.Len())
	}
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		start := len(w.buf)
		if err := p.key.encode(w, key); err != nil {
			return err
		}
		if written != nil {
			if written[string(w.buf[start:])] {
				return mergedKeys(key.Type())
			}
			written[string(w.buf[start:])] = true
		}
		if err := p.elem.encode(w, elem); err != nil {
			return err
		}
	}
	w.close()
	return nil
}

func (p entryPlan) read(r *reader, v reflect.Value) error {
	n, err := r.MapLen()
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), n))
	var key, elem reflect.Value
	for i := range n {
		if i == 0 || p.planner.callsMethods {
			key = reflect.New(v.Type().Key()).Elem()
			elem = reflect.New(v.Type().Elem()).Elem()
		}
		key.SetZero()
		elem.SetZero()
		if err := p.key.decode(r, key); err != nil {
			return err
		}
		if err := p.elem.decode(r, elem); err != nil {
			return err
		}
		v.SetMapIndex(key, elem)
		if v.Len() <= i {
			return repeatedKey(key)
		}
	}
	return nil
}
