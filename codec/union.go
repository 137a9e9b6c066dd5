package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

// A Case is one member of a [Union]. Make it with [CaseOf].
type Case[I any] struct {
	_          [0]func() // not comparable, so that any field can be added
	tag        string
	typ        reflect.Type
	isFallback bool
}

// CaseOf declares that values of example's type are stored under tag. Only the
// type of example matters, and the compiler checks that it implements I. A struct
// and a pointer to it are different cases.
//
// The tag is stored with every record and must never change. The Go type can be
// renamed freely.
func CaseOf[I any](tag string, example I) Case[I] {
	return Case[I]{tag: tag, typ: reflect.TypeOf(example)}
}

// An UnknownCase is a value of a [Union] whose tag the program does not know.
type UnknownCase struct {
	Tag string
	// Value is the case's msgpack, which Msgpack[any]().Decode can read.
	Value []byte
}

// Fallback declares that a [Union] decodes each case that it does not know as a value of
// example's type. Declare that type as
//
//	type Other codec.UnknownCase
//
// and give it the methods of I. Encoding such a value gives the bytes that it was decoded from.
func Fallback[I any](example I) Case[I] {
	return Case[I]{typ: reflect.TypeOf(example), isFallback: true}
}

// Union returns a codec for several types behind the interface I, such as the
// events of one topic. A value is stored as a msgpack map with one entry, from
// its case's tag to its [Msgpack] encoding. So the codec is named "msgpack" too,
// and tools show {"opened": {"Owner": "ada"}} without the Go types.
//
// Encoding nil or a type without a case is an error, as is decoding an unknown
// tag without a [Fallback]. Union does its analysis on every call: keep the result.
func Union[I any](cases ...Case[I]) Codec[I] {
	members := make([]member, len(cases))
	for i, c := range cases {
		members[i] = member{tag: c.tag, typ: c.typ, isFallback: c.isFallback}
	}
	return (*builtin[I])(newUnion(reflect.TypeFor[I](), members))
}

func newUnion(t reflect.Type, cases []member) *format {
	if err := checkCases(t, cases); err != nil {
		return refuse("msgpack", t, err)
	}
	f := newPlanned(t, func(p *planner) (*plan, error) {
		u := union{byTag: map[string]*member{}, byType: map[reflect.Type]*member{}}
		for _, c := range cases {
			if c.isFallback {
				u.fallback = c.typ
				continue
			}
			body, err := p.plan(c.typ, root)
			if err != nil {
				return nil, fmt.Errorf("case %q (%v): %w", c.tag, c.typ, err)
			}
			m := &member{tag: c.tag, typ: c.typ, body: body}
			u.byTag[c.tag] = m
			u.byType[c.typ] = m
			u.tags = append(u.tags, c.tag)
		}
		return &plan{u.write, u.read}, nil
	})
	if f.refusal == nil {
		for _, variant := range []*format{f, f.key} {
			variant.decode = rejectNil(variant.decode)
			variant.cases = cases
		}
	}
	return f
}

// rejectNil undoes the rule that msgpack's nil is any type's zero: a caller that
// switches on the type should meet only the cases.
func rejectNil(decode decoder) decoder {
	return func(src []byte, to reflect.Value, r *reader) error {
		err := decode(src, to, r)
		if err == nil && to.IsNil() {
			err = errors.New("got nil, want a map from a union's tag to its value")
		}
		return err
	}
}

func checkCases(t reflect.Type, cases []member) error {
	if t.Kind() != reflect.Interface {
		return errors.New("a union's type must be an interface; name it, as in codec.CaseOf[Event](tag, example)")
	}
	if len(cases) == 0 {
		return errors.New("the union has no cases; declare them with codec.CaseOf")
	}
	for i, c := range cases {
		if c.isFallback && (c.typ == nil || !c.typ.ConvertibleTo(unknownCaseType)) {
			return fmt.Errorf("the fallback is a %v; declare its type as `type Other codec.UnknownCase`", c.typ)
		}
		if c.typ == nil {
			return fmt.Errorf("case %q has no type; give codec.CaseOf an example that is not nil", c.tag)
		}
		if c.tag == "" && !c.isFallback {
			return fmt.Errorf("the case for %v has an empty tag", c.typ)
		}
		for _, earlier := range cases[:i] {
			if earlier.isFallback && c.isFallback {
				return errors.New("the union has two fallbacks")
			}
			if earlier.tag == c.tag {
				return fmt.Errorf("%v and %v share the tag %q", earlier.typ, c.typ, c.tag)
			}
			if earlier.typ == c.typ {
				return fmt.Errorf("%v has two tags, %q and %q", c.typ, earlier.tag, c.tag)
			}
		}
	}
	return nil
}

var unknownCaseType = reflect.TypeFor[UnknownCase]()

type union struct {
	byTag    map[string]*member
	byType   map[reflect.Type]*member
	tags     []string
	fallback reflect.Type // nil if it has none
}

type member struct {
	tag        string
	typ        reflect.Type
	body       *plan
	isFallback bool
}

func (u *union) write(w *writer, v reflect.Value) error {
	if v.IsNil() {
		return errors.New("nil is not a case of the union")
	}
	if v.Elem().Type() == u.fallback {
		return u.writeUnknown(w, v.Elem().Convert(unknownCaseType).Interface().(UnknownCase))
	}
	m := u.byType[v.Elem().Type()]
	if m == nil {
		return u.noCase(v.Elem().Type())
	}
	if err := w.openMap(1); err != nil {
		return err
	}
	defer w.close()
	if err := w.enc.EncodeString(m.tag); err != nil {
		return err
	}
	body := reflect.New(m.typ).Elem() // What an interface holds is not addressable.
	body.Set(v.Elem())
	if body.Kind() == reflect.Pointer && body.IsNil() {
		return fmt.Errorf("case %q: %w", m.tag, errNilPointer)
	}
	if err := m.body.encode(w, body); err != nil {
		return fmt.Errorf("case %q: %w", m.tag, err)
	}
	return nil
}

func (u *union) writeUnknown(w *writer, c UnknownCase) error {
	if m := u.byTag[c.Tag]; m != nil {
		return fmt.Errorf("the tag %q has a case; pass a %v", c.Tag, m.typ)
	}
	if msgwire.Check(c.Value, w.depth+1) != nil {
		return fmt.Errorf("the unknown case %.64q must hold one msgpack value, as it did when it was decoded", c.Tag)
	}
	err := errors.Join(w.enc.EncodeMapLen(1), w.enc.EncodeString(c.Tag))
	w.buf = append(w.buf, c.Value...)
	return err
}

func (u *union) noCase(t reflect.Type) error {
	other := reflect.PointerTo(t)
	if t.Kind() == reflect.Pointer {
		other = t.Elem()
	}
	if u.byType[other] != nil {
		return fmt.Errorf("%v is not a case of the union, but %v is; pass that", t, other)
	}
	return fmt.Errorf("%v is not a case of the union; add it with codec.CaseOf", t)
}

func (u *union) read(r *reader, v reflect.Value) error {
	n, err := r.MapLen()
	if err != nil {
		return err
	}
	if n != 1 {
		return fmt.Errorf("got a map of %d entries, want one, from a union's tag to its value", n)
	}
	tag, err := r.Bytes()
	if err != nil {
		return err
	}
	m := u.byTag[string(tag)]
	if m == nil && u.fallback != nil {
		unknown := UnknownCase{Tag: string(tag), Value: clone(r.Skip())}
		v.Set(reflect.ValueOf(unknown).Convert(u.fallback))
		return nil
	}
	if m == nil {
		return fmt.Errorf("unknown tag %.64q: the union has %q; add its case with codec.CaseOf, or keep unknown cases with codec.Fallback", tag, u.tags)
	}
	body := reflect.New(m.typ).Elem()
	if err := m.body.decode(r, body); err != nil {
		return fmt.Errorf("case %q: %w", m.tag, err)
	}
	v.Set(body)
	return nil
}
