package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/streambed/streambed/internal/ground/msgwire"
	"github.com/streambed/streambed/internal/ground/shape"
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
	byName map[string]int // the index for each name and former name
}

type fieldPlan struct {
	field
	plan *plan
}

func (p *planner) structPlan(t reflect.Type, at shape.Path) (plan, error) {
	members, err := msgpackLayout.members(t, at)
	if err != nil {
		return plan{}, err
	}
	fields := members.fields
	s := &structPlan{make([]fieldPlan, len(fields)), make(map[string]int, len(fields))}
	for i, f := range fields {
		inner, err := p.plan(f.typ, f.at)
		if err != nil {
			return plan{}, err
		}
		s.fields[i] = fieldPlan{f, inner}
		for _, name := range f.names() {
			s.byName[name] = i
		}
	}
	made := plan{s.writeByName, s.read}
	if p.key {
		made.write = s.writeByPosition
	}
	if flat := p.flatPlan(t); flat != nil {
		return flat.before(made), nil
	}
	return made, nil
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
		w.buf = msgwire.AppendString(w.buf, f.name)
		if err := f.write(w, v); err != nil {
			return err
		}
	}
	w.close()
	return nil
}

// read accepts both forms, so that one topic's keys can be read as values.
func (s *structPlan) read(r *reader, v reflect.Value) error {
	if r.Kind() == msgwire.Array {
		return s.readByPosition(r, v)
	}
	n, err := r.MapLen()
	if err != nil {
		return err
	}
	var seen fieldSet
	for position := range n {
		name, err := r.Bytes()
		if err != nil {
			return err
		}
		switch i, known := s.find(name, position); {
		case !known:
			r.Skip()
		case seen.add(i):
			err = s.fields[i].read(r, v)
		default:
			err = s.fields[i].wrap(repeatedField(string(name)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// find returns the index of the named field, which is most often its position.
func (s *structPlan) find(name []byte, position int) (int, bool) {
	if position < len(s.fields) && s.fields[position].name == string(name) {
		return position, true
	}
	i, known := s.byName[string(name)]
	return i, known
}

func (s *structPlan) readByPosition(r *reader, v reflect.Value) error {
	n, err := r.ArrayLen()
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
	return f.wrap(f.plan.encode(w, parent.FieldByIndex(f.index)))
}

func (f *fieldPlan) read(r *reader, parent reflect.Value) error {
	return f.wrap(f.plan.decode(r, parent.FieldByIndex(f.index)))
}
