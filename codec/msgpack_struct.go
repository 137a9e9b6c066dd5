package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// An embedded pointer is not inlined, because only a field of its own keeps nil
// apart from a struct of zeros.
var msgpackLayout = layout{
	tag:    msgpackTag,
	inline: func(t reflect.Type) bool { return t.Kind() == reflect.Struct && !writesItself(t) },
}

func msgpackTag(f reflect.StructField) string {
	tag := f.Tag.Get("msgpack")
	if strings.HasPrefix(tag, "alias:") { // The library's option, which may stand where a name would.
		return "," + tag
	}
	return cmp.Or(tag, jsonTag(f))
}

type structPlan struct {
	fields []fieldPlan
	byName map[string]*fieldPlan
}

type fieldPlan struct {
	field
	plan *plan
}

func (p *planner) structPlan(t reflect.Type, at path) (plan, error) {
	fields, err := msgpackLayout.fields(t, at)
	if err != nil {
		return plan{}, err
	}
	s := &structPlan{make([]fieldPlan, len(fields)), make(map[string]*fieldPlan, len(fields))}
	for i, f := range fields {
		inner, err := p.plan(f.typ, f.at)
		if err != nil {
			return plan{}, err
		}
		s.fields[i] = fieldPlan{f, inner}
		s.byName[f.name] = &s.fields[i]
	}
	if p.key {
		return plan{s.writeByPosition, s.read}, nil
	}
	return plan{s.writeByName, s.read}, nil
}

func (s *structPlan) writeByPosition(w *writer, v reflect.Value) error {
	if err := w.openArray(len(s.fields)); err != nil {
		return err
	}
	for i := range s.fields {
		if err := s.fields[i].write(w, v); err != nil {
			return err
		}
	}
	w.close()
	return nil
}

func (s *structPlan) writeByName(w *writer, v reflect.Value) error {
	n := 0
	for i := range s.fields {
		if !s.fields[i].omitted(v) {
			n++
		}
	}
	if err := w.openMap(n); err != nil {
		return err
	}
	for i := range s.fields {
		f := &s.fields[i]
		if f.omitted(v) {
			continue
		}
		if err := w.enc.EncodeString(f.name); err != nil {
			return err
		}
		if err := f.write(w, v); err != nil {
			return err
		}
	}
	w.close()
	return nil
}

// read accepts both forms, so that one topic's keys can be read as values.
func (s *structPlan) read(r *reader, v reflect.Value) error {
	if isArray(r.peek()) {
		return s.readByPosition(r, v)
	}
	n, err := r.mapLen()
	if err != nil {
		return err
	}
	for i := range n {
		name, err := r.bytes()
		if err != nil {
			return err
		}
		if f := s.find(name, i); f != nil {
			err = f.read(r, v)
		} else {
			_, err = r.next()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// find returns the named field, which is most often the one at position i.
func (s *structPlan) find(name []byte, i int) *fieldPlan {
	if i < len(s.fields) && s.fields[i].name == string(name) {
		return &s.fields[i]
	}
	return s.byName[string(name)]
}

func (s *structPlan) readByPosition(r *reader, v reflect.Value) error {
	n, err := r.arrayLen()
	if err != nil {
		return err
	}
	if n != len(s.fields) {
		return fmt.Errorf("got %d fields by position, but %v has %d; a key cannot gain or lose fields", n, v.Type(), len(s.fields))
	}
	for i := range s.fields {
		if err := s.fields[i].read(r, v); err != nil {
			return err
		}
	}
	return nil
}

// omitted leaves out only what comes back by itself: a zero, not an empty slice.
func (f *fieldPlan) omitted(parent reflect.Value) bool {
	return f.omitZero && parent.FieldByIndex(f.index).IsZero()
}

func (f *fieldPlan) write(w *writer, parent reflect.Value) error {
	return f.blame(f.plan.encode(w, parent.FieldByIndex(f.index)))
}

func (f *fieldPlan) read(r *reader, parent reflect.Value) error {
	return f.blame(f.plan.decode(r, parent.FieldByIndex(f.index)))
}

// blame names the field in err, unless that would list a thousand of them.
func (f *fieldPlan) blame(err error) error {
	if err == nil || errors.Is(err, errTooDeep) {
		return err
	}
	return fmt.Errorf("field %s: %w", f.name, err)
}
