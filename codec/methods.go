package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/internal/ground/shape"
)

var timeType = reflect.TypeFor[time.Time]()

// A method is a marshalling method, as the interface that has only it.
type method struct{ iface reflect.Type }

func methodOf[I any]() method { return method{reflect.TypeFor[I]()} }

var (
	appendBinary     = methodOf[encoding.BinaryAppender]()
	marshalBinary    = methodOf[encoding.BinaryMarshaler]()
	unmarshalBinary  = methodOf[encoding.BinaryUnmarshaler]()
	appendText       = methodOf[encoding.TextAppender]()
	marshalText      = methodOf[encoding.TextMarshaler]()
	unmarshalText    = methodOf[encoding.TextUnmarshaler]()
	marshalJSON      = methodOf[json.Marshaler]()
	unmarshalJSON    = methodOf[json.Unmarshaler]()
	encodeMsgpack    = methodOf[msgpack.CustomEncoder]()
	marshalMsgpack   = methodOf[msgpack.Marshaler]()
	decodeMsgpack    = methodOf[msgpack.CustomDecoder]()
	unmarshalMsgpack = methodOf[msgpack.Unmarshaler]()
)

// A methodSet lists the methods that write and read one format, best first.
type methodSet struct{ writers, readers []method }

var (
	binaryMethods  = methodSet{[]method{appendBinary, marshalBinary}, []method{unmarshalBinary}}
	textMethods    = methodSet{[]method{appendText, marshalText}, []method{unmarshalText}}
	jsonMethods    = methodSet{[]method{marshalJSON}, []method{unmarshalJSON}}
	msgpackMethods = methodSet{[]method{encodeMsgpack, marshalMsgpack}, []method{decodeMsgpack, unmarshalMsgpack}}
)

// declaredBy reports whether t both writes and reads itself by its own methods.
func (s methodSet) declaredBy(t reflect.Type) bool {
	_, writes := firstDeclared(t, s.writers...)
	_, reads := firstDeclared(t, s.readers...)
	return writes && reads
}

// firstDeclared returns the first of methods that t declares itself.
func firstDeclared(t reflect.Type, methods ...method) (method, bool) {
	for _, m := range methods {
		if _, promoted := m.promotedFrom(t); m.on(t) && !promoted {
			return m, true
		}
	}
	return method{}, false
}

// firstOn returns the first of methods that t has, declared or promoted.
func firstOn(t reflect.Type, methods ...method) (method, bool) {
	if i := slices.IndexFunc(methods, func(m method) bool { return m.on(t) }); i >= 0 {
		return methods[i], true
	}
	return method{}, false
}

func (m method) String() string { return m.iface.Method(0).Name }

// on reports whether m can be called through a pointer to t.
func (m method) on(t reflect.Type) bool { return reflect.PointerTo(t).Implements(m.iface) }

// declarer returns the type whose m stands for all of t: t itself, or the one
// field that t wraps. It refuses a promoted method that would leave data out.
func (m method) declarer(t reflect.Type, at shape.Path) (reflect.Type, error) {
	from, promoted := m.promotedFrom(t)
	if !promoted {
		return t, nil
	}
	const wayOut = "name the embedded field, or declare the methods on the outer type"
	if kind := from.Type.Kind(); kind == reflect.Pointer || kind == reflect.Interface {
		return nil, at.Errorf("gets %v from the embedded %v, which is nil when decoding; %s", m, from.Type, wayOut)
	}
	if others := fieldsBeside(t, from); len(others) > 0 {
		return nil, at.Field(others[0].Name).Errorf("would be lost, because %v comes from the embedded %v; %s", m, from.Type, wayOut)
	}
	return m.declarer(from.Type, at.Field(from.Name))
}

// appendBy appends what self's method m gives.
func appendBy(m method, self any, dst []byte) ([]byte, error) {
	var b []byte
	var err error
	switch m {
	case appendBinary:
		return self.(encoding.BinaryAppender).AppendBinary(dst)
	case appendText:
		return self.(encoding.TextAppender).AppendText(dst)
	case marshalBinary:
		b, err = self.(encoding.BinaryMarshaler).MarshalBinary()
	case marshalText:
		b, err = self.(encoding.TextMarshaler).MarshalText()
	case marshalJSON:
		b, err = self.(json.Marshaler).MarshalJSON()
	case encodeMsgpack:
		var out appender
		err = self.(msgpack.CustomEncoder).EncodeMsgpack(msgpack.NewEncoder(&out))
		b = out.buf
	default:
		b, err = self.(msgpack.Marshaler).MarshalMsgpack()
	}
	return append(dst, b...), err
}

// unmarshalBy calls self's method m. The method gets a copy,
// because many keep their argument although their contract forbids it.
func unmarshalBy(m method, self any, src []byte) error {
	switch m {
	case unmarshalBinary:
		return self.(encoding.BinaryUnmarshaler).UnmarshalBinary(clone(src))
	case unmarshalText:
		return self.(encoding.TextUnmarshaler).UnmarshalText(clone(src))
	case unmarshalJSON:
		return self.(json.Unmarshaler).UnmarshalJSON(clone(src))
	case decodeMsgpack:
		return self.(msgpack.CustomDecoder).DecodeMsgpack(msgpack.NewDecoder(bytes.NewReader(src)))
	default:
		return self.(msgpack.Unmarshaler).UnmarshalMsgpack(clone(src))
	}
}
