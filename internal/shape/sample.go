package shape

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode"
	"unicode/utf8"
)

// readable returns the sampled records that the codec decodes, and why it cannot decode
// the newest of the others.
func (c versionCheck) readable() (records [][]byte, undecodable error) {
	for _, record := range c.sample() {
		_, err := c.want.prober.Recode(record)
		if err == nil {
			records = append(records, record)
		}
		undecodable = cmp.Or(undecodable, err)
	}
	return records, undecodable
}

func (c versionCheck) fitsNone(undecodable error) error {
	wayOut := valueWayOut
	if c.want.Key {
		wayOut = keyWayOut
	}
	return fmt.Errorf("it is declared as %v, which fits none of the newest records (%v); %s", c.want, undecodable, wayOut)
}

// fitsRaw judges a format by the sample, where strings or bytes were recorded, or nothing.
func (c versionCheck) fitsRaw() error {
	have, want := c.have.Format, c.want.Format
	switch {
	case c.want.Own, isRaw(want):
		return nil
	case c.want.prober == nil && have == "string" && c.want.judgedOver != have && isFixed(want):
		return c.otherFormat()
	case c.want.prober == nil:
		return nil
	}
	readable, undecodable := c.readable()
	if (isFixed(want) || want == "msgpack") && c.misreadsText(readable) {
		return fmt.Errorf("it is stored as text, but is declared as %v; declare it as a string, or as []byte", c.want)
	}
	if len(readable) == 0 && undecodable != nil && c.use != reading {
		return c.fitsNone(undecodable)
	}
	if (want == "float32" || want == "float64") && looksLikeIntegers(readable) {
		return fmt.Errorf("the newest records hold integers, but it is declared as %s; declare it as an integer, or as []byte", want)
	}
	return nil
}

// misreadsText reports whether a binary format would take text for its own. A number's
// bytes can look like text by chance, the more likely the fewer they are.
func (c versionCheck) misreadsText(readable [][]byte) bool {
	allText := !slices.ContainsFunc(readable, func(record []byte) bool { return !isText(record) })
	if c.have.Format == "string" && isFixed(c.want.Format) {
		return allText || slices.ContainsFunc(readable, func(record []byte) bool { return len(record) >= 4 && isText(record) })
	}
	if len(readable) == 0 || !allText {
		return false
	}
	return c.have.Format == "string" || len(readable[0]) >= 4 || len(readable) < len(c.sample())
}

func isText(record []byte) bool {
	return utf8.Valid(record) && !bytes.ContainsFunc(record, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// looksLikeIntegers reports whether the records, read as floats, are what integers would
// be: some are subnormal, and the others are zero or, for a negative integer, NaN.
func looksLikeIntegers(records [][]byte) bool {
	subnormal := false
	for _, record := range records {
		f, smallest := float64(math.Float32frombits(binary.BigEndian.Uint32(record))), 0x1p-126
		if len(record) == 8 {
			f, smallest = math.Float64frombits(binary.BigEndian.Uint64(record)), 0x1p-1022
		}
		if math.Abs(f) >= smallest {
			return false
		}
		subnormal = subnormal || f > 0
	}
	return subnormal
}

// fitsSampledKeys requires that the codec gives some stored key the bytes that it has.
func (c versionCheck) fitsSampledKeys() error {
	var problem error
	for _, key := range c.sample() {
		again, err := c.want.prober.Recode(key)
		if err == nil && bytes.Equal(again, key) {
			return nil
		}
		problem = cmp.Or(problem, err, fmt.Errorf("it would write the key %.80q as %.80q", key, again))
	}
	if problem == nil {
		return nil
	}
	return c.fitsNone(problem)
}

// fitsUndescribed compares a reader with those sampled records that have a field which
// none of the recorded types would write.
func (c versionCheck) fitsUndescribed(have version, t Type) error {
	readable, _ := c.readable()
	undescribed := slices.DeleteFunc(readable, func(record []byte) bool {
		outline := c.want.prober.Outline(record)
		return slices.ContainsFunc(slices.Concat(have.Types, have.Sampled), func(recorded Type) bool {
			o := observer{t: recorded, foldCase: have.Format == "json", structs: make([]sighting, len(recorded)), age: 1}
			o.visit(0, outline)
			return !slices.ContainsFunc(o.structs, func(s sighting) bool { return s.newestExtra > 0 })
		})
	})
	if len(undescribed) == 0 {
		return nil
	}
	_, err := compareValues(version{Format: have.Format, Sampled: []Type{observe(t, c.want, undescribed, reading)}}, t, reading)
	return err
}

// The bounds on the names that a sample adds to one struct.
const maxSampledNames, maxSampledNameBytes = 256, 256

// An observer collects the names that records hold where a type has structs. It looks
// nowhere else: the keys of a map are users' data, which must not reach the settings.
type observer struct {
	t        Type
	foldCase bool
	structs  []sighting // by node
	age      int        // of the record being read: 1 for the newest
}

// A sighting is what the records hold in the place of one struct. An age is 0 for none.
type sighting struct {
	names map[string]bool
	// oldestExact is the age of the oldest record that is just what the struct would write.
	oldestExact int
	// newestExtra is the age of the newest record with a field that the struct lacks.
	newestExtra int
}

// observe returns t with the names that records hold in place of its fields.
func observe(t Type, v version, records [][]byte, use access) Type {
	o := observer{t: t, foldCase: v.Format == "json", structs: make([]sighting, len(t))}
	for _, record := range records {
		o.age++
		o.visit(0, v.prober.Outline(record))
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
			sampled[i] = Node{Kind: Struct, Fields: o.fieldsOf(i, anything, use)}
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
		o.note(node, entries)
	}
	for name, entry := range entries {
		if n.Kind == Map {
			o.visit(n.Elem, entry)
		} else if i := n.fieldFor(name, o.foldCase); i >= 0 {
			o.visit(n.Fields[i].Node, entry)
		}
	}
}

func (o *observer) note(node int, entries map[string]any) {
	n, seen := &o.t[node], &o.structs[node]
	if seen.names == nil {
		seen.names = map[string]bool{}
	}
	exact := true
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		known := n.fieldFor(name, o.foldCase) >= 0
		if known || len(seen.names) < maxSampledNames && len(name) <= maxSampledNameBytes && utf8.ValidString(name) {
			seen.names[name] = true
		}
		if !known {
			exact, seen.newestExtra = false, cmp.Or(seen.newestExtra, o.age)
		}
	}
	lacksRequired := slices.ContainsFunc(n.Fields, func(f Field) bool {
		_, present := entries[f.Name]
		return !present && !f.Optional
	})
	if exact && !lacksRequired {
		seen.oldestExact = o.age
	}
}

// fieldsOf lists the names that were seen for a struct, but for those that its program
// has evidently given up. A name that the struct lacks gets the node anything.
func (o *observer) fieldsOf(node, anything int, use access) (fields []Field) {
	n, seen := &o.t[node], o.structs[node]
	var extra []Field
	found := map[int]bool{}
	for _, name := range slices.Sorted(maps.Keys(seen.names)) {
		if i := n.fieldFor(name, o.foldCase); i >= 0 {
			found[i] = true
			fields = append(fields, Field{Name: name, Node: n.Fields[i].Node})
		} else {
			extra = append(extra, Field{Name: name, Node: anything})
		}
	}
	// A record that is just what the struct would write vouches for it. But if the struct
	// has a field that no record has, that record may instead be one in which a renamed
	// field was left out as empty. Then it vouches only if the extra fields ended before it.
	vouched := seen.oldestExact > 0 && use == rewriting
	if len(found) < len(n.Fields) {
		vouched = seen.oldestExact > 0 && seen.oldestExact < seen.newestExtra
	}
	if vouched {
		return fields
	}
	return append(fields, extra...)
}
