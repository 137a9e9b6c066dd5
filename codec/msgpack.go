package codec

import (
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// Msgpack returns the codec named "msgpack". It refuses a type that would not
// come back whole.
//
// A struct is a map from field names, which a msgpack tag or else a json tag can
// change, so fields may be added and removed later. A renamed one needs its former name,
// as in `msgpack:"Amount,alias:Cents"`. In a key a struct is an array, so its fields may be
// renamed, but not added, removed or moved. Times come back in UTC. An empty interface is
// allowed in a value if it holds plain data, which comes back as nil, bool,
// int64 (uint64 if too large), float64, string, []byte, time.Time, []any or
// map[string]any.
//
// The strings of one decoded struct may share an allocation of up to 256 bytes.
func Msgpack[T any]() Codec[T] { return of[T](msgpackFormats) }

var msgpackFormats = &formatCache{build: func(t reflect.Type) *format {
	return newPlanned(t, func(p *planner) (*plan, error) { return p.plan(t, root) })
}}

// newPlanned returns a msgpack format and its variant for keys, each of which
// follows the plan that compile makes for it.
func newPlanned(t reflect.Type, compile func(*planner) (*plan, error)) *format {
	variant := func(key bool) *format {
		planning := &planner{key: key, plans: map[reflect.Type]*plan{}}
		p, err := compile(planning)
		if err != nil {
			return refuse("msgpack", t, err)
		}
		return &format{
			name: "msgpack", typ: t, encode: p.encodeSlot, decode: p.decodeAll, flat: planning.flatPlan(t),
			needsNewValue: planning.callsMethods, isKey: key,
		}
	}
	f := variant(false)
	if f.refusal == nil {
		f.key = variant(true)
	}
	return f
}

func (p *plan) encodeSlot(dst []byte, from *slot) ([]byte, error) {
	w := &from.writer
	if w.enc == nil {
		w.enc = msgpack.NewEncoder(&w.appender)
	}
	w.buf = dst
	err := p.encode(w, from.value)
	dst = w.buf
	w.buf = nil
	return dst, err
}

func (p *plan) decodeAll(src []byte, to reflect.Value, r *reader) error {
	if err := r.Reset(src); err != nil {
		return err
	}
	err := p.decode(r, to)
	r.Release()
	return err
}
