package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/streambed/streambed/internal/ground/shape"
)

// A format is how one type is stored. Constructors return one value, so that they fit
// in a package-level declaration; a type that they refuse gives a format that carries
// the reason to whoever uses it first. It does not change once it is made.
type format struct {
	name string
	// firstName is set for an upgrade: the name of the codec that it began with.
	firstName string
	typ       reflect.Type
	// Exactly one is set: the scalar, the two functions, or the refusal.
	scalar  scalar
	encode  func(dst []byte, from *slot) ([]byte, error)
	decode  decoder
	refusal error
	// flat, if set, is a shortcut past the two functions.
	flat *flatPlan

	// needsNewValue says that decode runs a type's own method, which may keep a pointer into
	// its receiver. The receiver must then be a new value, and not one from the pool.
	needsNewValue bool

	key   *format // the variant for keys; nil if this one serves
	slots sync.Pool

	isKey     bool     // this is a variant for keys
	cases     []member // of a union
	describe  sync.Once
	described *shape.Shape
}

func (f *format) recordedName() string { return cmp.Or(f.firstName, f.name) }

// A decoder fills a zero value, and may use r as it likes.
type decoder func(src []byte, to reflect.Value, r *reader) error

// refuse returns a format that only reports why the named one cannot hold t.
func refuse(name string, t reflect.Type, why error) *format {
	return &format{name: name, typ: t, refusal: fmt.Errorf("codec: %s cannot store %v: %w", name, t, why)}
}

// A slot is a value on the heap, where reflection needs it, and what msgpack needs to
// work on it. One whose work fails is dropped, since that leaves its state midway.
type slot struct {
	value   reflect.Value
	address unsafe.Pointer
	writer  writer
	reader  reader
}

// takeSlot returns a slot that holds zero.
func (f *format) takeSlot() *slot {
	if s, ok := f.slots.Get().(*slot); ok {
		return s
	}
	p := reflect.New(f.typ)
	return &slot{value: p.Elem(), address: p.UnsafePointer()}
}

func (f *format) freeSlot(s *slot) {
	s.value.SetZero()
	f.slots.Put(s)
}

// appendSlot encodes what s holds, and frees it.
func (f *format) appendSlot(dst []byte, s *slot) (out []byte, err error) {
	if f.refusal != nil {
		return dst, f.refusal
	}
	err = recovering(func() (err error) {
		out, err = f.encode(dst, s)
		return err
	})
	if err != nil {
		return dst, fmt.Errorf("codec: encoding %v as %s: %w", f.typ, f.name, err)
	}
	f.freeSlot(s)
	return out, nil
}

func (f *format) decodeSlot(src []byte) (*slot, error) {
	if f.refusal != nil {
		return nil, f.refusal
	}
	s := f.takeSlot()
	to := s.value
	if f.needsNewValue {
		to = reflect.New(f.typ).Elem()
	}
	if err := recovering(func() error { return f.decode(src, to, &s.reader) }); err != nil {
		return nil, f.undecodable(src, err)
	}
	if f.needsNewValue {
		s.value.Set(to)
	}
	return s, nil
}

func (f *format) undecodable(src []byte, err error) error {
	if version, _, _ := shape.CutMark(src); version > 1 && f.firstName == "" {
		err = errors.New("the value was written after a codec.Upgrade; give this codec the same one")
	}
	return fmt.Errorf("codec: decoding %s as %v: %w", f.name, f.typ, err)
}

// recovering calls f, and turns a panic into an error. A type's own methods are rarely
// written with damaged input in mind, and run on our goroutines.
func recovering(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return f()
}

// A formatCache makes the formats of one constructor, and analyses each type once.
type formatCache struct {
	build   func(reflect.Type) *format
	formats sync.Map // by type
}

func (f *formatCache) formatOf(t reflect.Type) *format {
	made, ok := f.formats.Load(t)
	if !ok {
		made, _ = f.formats.LoadOrStore(t, f.build(t))
	}
	return made.(*format)
}
