package codec

import (
	"encoding/json"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/internal/ground/shape"
)

// shape returns what topics and stores record of f, and compare with their records.
func (f *format) shape() *shape.Shape {
	f.describe.Do(func() {
		if f.described == nil {
			f.described = shape.New(f.name, f.isKey, f.structure(), sampleDecoder{f})
		}
	})
	return f.described
}

func (f *format) structure() shape.Type {
	if f.refusal != nil || f.name != "msgpack" && f.name != "json" {
		return nil
	}
	d := describer{json: f.name == "json", indexes: map[reflect.Type]int{}}
	if f.cases == nil {
		d.add(f.typ)
		return d.nodes
	}
	d.nodes = shape.Type{{}}
	union := shape.Node{Kind: shape.Union}
	for _, c := range f.cases {
		if c.isFallback {
			union.Fallback = true
			continue
		}
		union.Fields = append(union.Fields, shape.Field{Name: c.tag, Node: d.add(c.typ)})
	}
	d.nodes[0] = union
	return d.nodes
}

// A describer lists the nodes of a type that msgpack or JSON has accepted.
type describer struct {
	json    bool
	nodes   shape.Type
	indexes map[reflect.Type]int
}

// add returns the index of t's node.
func (d *describer) add(t reflect.Type) int {
	i, known := d.indexes[t]
	if !known {
		i = len(d.nodes)
		d.indexes[t] = i
		d.nodes = append(d.nodes, shape.Node{})
		node := d.node(t)
		node.ReadsItself = d.json && unmarshalJSON.on(t) && !marshalJSON.on(t)
		d.nodes[i] = node
	}
	return i
}

func (d *describer) node(t reflect.Type) shape.Node {
	if kind, ok := d.ownKind(t); ok {
		return shape.Node{Kind: kind, Dropped: droppedBy(t)}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return shape.Node{Kind: shape.Pointer, Elem: d.add(t.Elem())}
	case reflect.Slice, reflect.Array:
		return d.sequence(t)
	case reflect.Map:
		return shape.Node{Kind: shape.Map, Key: d.add(t.Key()), Elem: d.add(t.Elem())}
	case reflect.Struct:
		return d.structure(t)
	case reflect.Interface:
		return shape.Node{Kind: shape.Any}
	case reflect.Bool:
		return shape.Node{Kind: shape.Bool}
	case reflect.String:
		return shape.Node{Kind: shape.String}
	case reflect.Float32, reflect.Float64:
		return shape.Node{Kind: shape.Float, Bits: t.Bits()}
	case reflect.Int: // as wide on every machine, so that a database can move
		return shape.Node{Kind: shape.Int, Bits: 64}
	case reflect.Uint, reflect.Uintptr:
		return shape.Node{Kind: shape.Uint, Bits: 64}
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return shape.Node{Kind: shape.Int, Bits: t.Bits()}
	}
	return shape.Node{Kind: shape.Uint, Bits: t.Bits()}
}

var (
	rawJSONType    = reflect.TypeFor[json.RawMessage]()
	jsonNumberType = reflect.TypeFor[json.Number]()
	rawMsgpackType = reflect.TypeFor[msgpack.RawMessage]()
)

// ownKind returns the kind of a type that is not stored as its Go kind is.
func (d *describer) ownKind(t reflect.Type) (shape.Kind, bool) {
	switch {
	case t == timeType:
		return shape.Time, true
	case d.json && (t == rawJSONType || t == jsonNumberType), !d.json && t == rawMsgpackType:
		return shape.Any, true
	case d.json && marshalJSON.on(t), !d.json && msgpackMethods.declaredBy(t):
		return shape.Custom, true
	case !d.json && binaryMethods.declaredBy(t):
		return shape.Binary, true
	case d.json && marshalText.on(t), !d.json && textMethods.declaredBy(t):
		return shape.Text, true
	}
	return "", false
}

// droppedBy returns the names that a struct which marshals itself drops on purpose.
func droppedBy(t reflect.Type) []string {
	var m members
	if t.Kind() == reflect.Struct {
		for declared := range t.Fields() {
			_ = new(field).readOwnTag(declared, &m) // A mistaken tag drops nothing.
		}
	}
	return m.dropped
}

func (d *describer) sequence(t reflect.Type) shape.Node {
	node := shape.Node{Kind: shape.Bytes}
	if t.Kind() == reflect.Array {
		node.Len = t.Len()
	}
	if t.Elem().Kind() != reflect.Uint8 || d.json && !isBase64(t) {
		node.Kind = shape.List
		node.Elem = d.add(t.Elem())
	}
	return node
}

// isBase64 reports whether JSON writes t as a string in base64.
func isBase64(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !marshalJSON.on(t.Elem()) && !marshalText.on(t.Elem())
}

func (d *describer) structure(t reflect.Type) shape.Node {
	rules := msgpackLayout
	if d.json {
		rules = jsonLayout
	}
	members, _ := rules.members(t, root) // The format has accepted t.
	node := shape.Node{Kind: shape.Struct, Dropped: members.dropped}
	for _, f := range members.fields {
		node.Fields = append(node.Fields, shape.Field{
			Name: f.name, Node: d.add(f.typ), Aliases: f.aliases, Optional: f.omitZero || f.behindPointer, Quoted: d.json && f.quoted,
		})
	}
	return node
}

// A sampleDecoder is a format as a [shape.SampleDecoder].
type sampleDecoder struct{ *format }

func (p sampleDecoder) Recode(src []byte) ([]byte, error) {
	if p.scalar.kind != notScalar {
		return src, p.scalar.decode(src, p.takeSlot().address)
	}
	s, err := p.decodeSlot(src)
	if err != nil {
		return nil, err
	}
	again, _ := p.appendSlot(nil, s) // nil if it fails
	return again, nil
}

func (p sampleDecoder) DecodeUntyped(src []byte) (value any) {
	// The format has decoded src, so at worst a value in it has no plain form.
	if p.name == "json" {
		_ = json.Unmarshal(src, &value)
		return value
	}
	r := &reader{keepExtensions: true}
	if r.Reset(src) == nil {
		value, _ = r.plain()
	}
	return value
}
