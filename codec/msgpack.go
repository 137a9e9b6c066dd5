package codec

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

// Msgpack returns the codec named "msgpack". It refuses a type that would not
// come back whole.
//
// A struct is a map from field names, which a msgpack tag or else a json tag can
// change, so fields may be added and removed later. A renamed one comes back zero,
// unless a tag keeps its old name. In a key a struct is an array, so its fields may be
// renamed, but not added, removed or moved. Times come back in UTC. An empty interface is
// allowed in a value if it holds plain data, which comes back as nil, bool,
// int64 (uint64 if too large), float64, string, []byte, time.Time, []any or
// map[string]any.
func Msgpack[T any]() Codec[T] { return cached(&msgpackCodecs, newMsgpack[T]) }

func newMsgpack[T any]() *builtin[T] {
	return newPlanned[T](func(p *planner) (*plan, error) { return p.plan(reflect.TypeFor[T](), root) })
}

// newPlanned returns a msgpack codec and its variant for keys, each of which
// follows the plan that compile makes for it.
func newPlanned[T any](compile func(*planner) (*plan, error)) *builtin[T] {
	variant := func(key bool) *builtin[T] {
		p, err := compile(&planner{key: key, plans: map[reflect.Type]*plan{}})
		if err != nil {
			return refuse[T]("msgpack", err)
		}
		c := &planned[T]{plan: p}
		return &builtin[T]{name: "msgpack", encode: c.encode, decode: c.decode}
	}
	b := variant(false)
	if b.refusal == nil {
		b.key = variant(true)
	}
	return b
}

// planned runs a plan on values of T. Reflection needs the value on the heap, so
// a place for it is pooled with each encoder and decoder. One that fails is
// dropped, since the library does not reset all of its state.
type planned[T any] struct {
	plan             *plan
	writers, readers sync.Pool
}

type pooledWriter[T any] struct {
	writer
	value T
}

type pooledReader[T any] struct {
	reader
	value T
}

func (c *planned[T]) encode(dst []byte, v T) (_ []byte, err error) {
	defer contain(&err)
	w, ok := c.writers.Get().(*pooledWriter[T])
	if !ok {
		w = new(pooledWriter[T])
		w.enc = msgpack.NewEncoder(&w.appender)
	}
	w.buf, w.value = dst, v
	if err := c.plan.encode(&w.writer, reflect.ValueOf(&w.value).Elem()); err != nil {
		return nil, err
	}
	var zero T
	dst, w.buf, w.value = w.buf, nil, zero
	c.writers.Put(w)
	return dst, nil
}

func (c *planned[T]) decode(src []byte) (v T, err error) {
	defer contain(&err)
	size, err := measure(src, 0)
	if err != nil {
		return v, err
	}
	if size < len(src) {
		return v, fmt.Errorf("%d trailing bytes", len(src)-size)
	}
	r, ok := c.readers.Get().(*pooledReader[T])
	if !ok {
		r = new(pooledReader[T])
		r.dec = msgpack.NewDecoder(&r.reader)
	}
	r.src, r.pos = src, 0
	if err := c.plan.decode(&r.reader, reflect.ValueOf(&r.value).Elem()); err != nil {
		return v, err
	}
	v, r.value, r.src = r.value, v, nil
	c.readers.Put(r)
	return v, nil
}
