package shape

import (
	"maps"
	"reflect"
	"slices"
	"unicode/utf8"
)

// The bounds on the names that a sample adds to one struct.
const maxSampledNames, maxSampledNameBytes = 256, 256

// An observer collects the names that records hold where a type has structs. It looks
// nowhere else: the keys of a map are users' data, which must not reach the settings.
type observer struct {
	t        Type
	foldCase bool
	structs  []structSample // by node
	time     int64          // of the record being read
}

// A structSample is what the records hold in the place of one struct.
type structSample struct {
	// names has the kinds of the values under each name, as kindOf gives them.
	names map[string][]Kind
	// exact are the records that are just what the struct would write, and extra those
	// with a field that it lacks.
	exact, extra period
	// extended is set if a record has such a field beside all that the struct requires.
	extended bool
}

// A period is the first and the last time of some records.
type period struct {
	found       bool
	first, last int64
}

func (p *period) add(time int64) {
	if !p.found {
		*p = period{true, time, time}
	}
	p.first = min(p.first, time)
	p.last = max(p.last, time)
}

func newObserver(t Type, format string) *observer {
	return &observer{t: t, foldCase: format == "json", structs: make([]structSample, len(t))}
}

// observe returns t with the names that records hold in place of its fields. With
// addOptional, it also has the optional fields that cannot be a stored field under a new name.
func observe(t Type, v version, records []Record, use access, addOptional bool) Type {
	o := newObserver(t, v.Format)
	for _, record := range records {
		o.time = record.Time
		o.visit(0, v.decoder.DecodeUntyped(record.Bytes))
	}
	anything := len(t)
	sampled := append(make(Type, len(t)), Node{Kind: Any})
	for i, n := range t {
		switch kind := n.Kind; {
		case n.ReadsItself:
			sampled[i] = Node{Kind: Any}
		case kind == Pointer, kind == List, kind == Map, kind == Union:
			sampled[i] = n
		case kind == Struct:
			sampled[i] = Node{Kind: Struct, Fields: o.fieldsOf(i, anything, use, addOptional)}
		default:
			sampled[i] = Node{Kind: Any}
		}
	}
	return sampled
}

func (o *observer) visit(node int, value any) {
	node = o.t.target(node)
	n := &o.t[node]
	if n.ReadsItself {
		return
	}
	if elements, ok := value.([]any); ok && n.Kind == List {
		for _, element := range elements {
			o.visit(n.Elem, element)
		}
	}
	entries, ok := value.(map[string]any)
	if !ok {
		return
	}
	if n.Kind == Struct {
		o.addStruct(node, entries)
	}
	for name, entry := range entries {
		if n.Kind == Map {
			o.visit(n.Elem, entry)
		} else if i := n.fieldFor(name, o.foldCase); i >= 0 {
			o.visit(n.Fields[i].Node, entry)
		}
	}
}

func (o *observer) addStruct(node int, entries map[string]any) {
	n, seen := &o.t[node], &o.structs[node]
	if seen.names == nil {
		seen.names = map[string][]Kind{}
	}
	exact := true
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		known := n.fieldFor(name, o.foldCase) >= 0
		if known || len(seen.names) < maxSampledNames && len(name) <= maxSampledNameBytes && utf8.ValidString(name) {
			seen.addName(name, kindOf(entries[name]))
		}
		exact = exact && known
	}
	lacksRequired := slices.ContainsFunc(n.Fields, func(f Field) bool {
		_, present := entries[f.Name]
		return !present && !f.Optional
	})
	switch {
	case !exact:
		seen.extra.add(o.time)
		seen.extended = seen.extended || !lacksRequired
	case !lacksRequired:
		seen.exact.add(o.time)
	}
}

func (s *structSample) addName(name string, kind Kind) {
	if !slices.Contains(s.names[name], kind) {
		s.names[name] = append(s.names[name], kind)
	}
}

// fieldsOf lists the names that were seen for a struct, except those that its program
// has evidently dropped. A name that the struct lacks gets the node anything.
func (o *observer) fieldsOf(node, anything int, use access, addOptional bool) (fields []Field) {
	n, seen := &o.t[node], o.structs[node]
	var extra []Field
	var extraKinds []Kind
	found := map[int]bool{}
	for _, name := range slices.Sorted(maps.Keys(seen.names)) {
		if i := n.fieldFor(name, o.foldCase); i >= 0 {
			found[i] = true
			fields = append(fields, Field{Name: name, Node: n.Fields[i].Node})
			continue
		}
		extra = append(extra, Field{Name: name, Node: anything})
		if !slices.Contains(n.Dropped, name) {
			extraKinds = append(extraKinds, seen.names[name]...)
		}
	}
	// An optional field that no record has may have been empty so far, or be a new name.
	// It is no new name if it could not hold what is stored under the others.
	for i, f := range n.Fields {
		couldHold := f.Quoted || slices.ContainsFunc(extraKinds, o.t[o.t.target(f.Node)].couldHold)
		if addOptional && !found[i] && f.Optional && len(extraKinds) > 0 && !couldHold {
			found[i] = true
			fields = append(fields, Field{Name: f.Name, Node: f.Node})
		}
	}
	// The extra fields were dropped if they ended before the struct's own records began.
	// But those may be records in which a renamed field was left out as empty, unless the
	// older ones differ from them in a required field too.
	dropped := seen.exact.found && seen.extra.last < seen.exact.first
	if len(found) < len(n.Fields) {
		dropped = dropped && !seen.extended
	} else {
		dropped = dropped && use == rewriting
	}
	if dropped {
		return fields
	}
	return append(fields, extra...)
}

// kindOf sorts an untyped value coarsely. All numbers are Float, all that is written as
// text or bytes is String, and nil is Any.
func kindOf(value any) Kind {
	switch value.(type) {
	case nil:
		return Any
	case bool:
		return Bool
	case []any:
		return List
	case map[string]any:
		return Map
	}
	if v := reflect.ValueOf(value); v.CanInt() || v.CanUint() || v.CanFloat() {
		return Float
	}
	return String
}

// couldHold reports whether n may be the type of values of a kind that kindOf gave.
func (n Node) couldHold(kind Kind) bool {
	switch {
	case kind == Any, n.Kind == Any, n.readsItself():
		return true
	case n.isNumber():
		return kind == Float
	case n.Kind == Struct, n.Kind == Map, n.Kind == Union:
		return kind == Map
	case n.Kind == Bool, n.Kind == List:
		return kind == n.Kind
	}
	return kind == String
}
