package codec

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/internal/ground/msgwire"
	"github.com/streambed/streambed/internal/ground/shape"
)

// scalarPlan returns the plan for a bool, a number or a string.
func scalarPlan(t reflect.Type, key bool) plan {
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return plan{writeScalar, readInteger}
	case zero.CanFloat() && key:
		return plan{writeFloatKey, readFloat}
	case zero.CanFloat():
		return plan{writeScalar, readFloat}
	case t.Kind() == reflect.Bool:
		return plan{writeScalar, readBool}
	}
	return plan{writeScalar, readString}
}

// writeScalar gives an integer its shortest form whatever its Go type, so that
// widening a field does not change a key.
func writeScalar(w *writer, v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		w.buf = msgwire.AppendString(w.buf, v.String())
	case v.CanInt():
		w.buf = msgwire.AppendInt(w.buf, v.Int())
	case v.CanUint():
		w.buf = msgwire.AppendUint(w.buf, v.Uint())
	case v.CanFloat():
		w.buf = appendFloat(w.buf, v.Kind(), v.Float(), false)
	default:
		w.buf = msgwire.AppendBool(w.buf, v.Bool())
	}
	return nil
}

func writeFloatKey(w *writer, v reflect.Value) error {
	w.buf = appendFloat(w.buf, v.Kind(), v.Float(), true)
	return nil
}

func appendFloat(dst []byte, kind reflect.Kind, f float64, key bool) []byte {
	if key {
		f = canonicalFloat(f)
	}
	if kind == reflect.Float32 {
		return msgwire.AppendFloat32(dst, float32(f))
	}
	return msgwire.AppendFloat64(dst, f)
}

func readInteger(r *reader, v reflect.Value) error {
	n, large, err := r.Integer()
	switch {
	case err != nil:
		return err
	case v.CanInt() && !large && !v.OverflowInt(n):
		v.SetInt(n)
	case v.CanUint() && (large || n >= 0) && !v.OverflowUint(uint64(n)):
		v.SetUint(uint64(n))
	case large:
		return fmt.Errorf("%d is out of range for %v", uint64(n), v.Type())
	default:
		return fmt.Errorf("%d is out of range for %v", n, v.Type())
	}
	return nil
}

func readFloat(r *reader, v reflect.Value) error {
	if r.Kind() == msgwire.Integer {
		return readIntegerAsFloat(r, v)
	}
	f, err := r.Float()
	if err != nil {
		return err
	}
	if v.OverflowFloat(f) {
		return fmt.Errorf("%g is out of range for %v", f, v.Type())
	}
	v.SetFloat(f)
	if v.Float() != f && !math.IsNaN(f) {
		return inexact(f, v.Type())
	}
	return nil
}

func readIntegerAsFloat(r *reader, v reflect.Value) error {
	n, large, err := r.Integer()
	if large {
		v.SetFloat(float64(uint64(n)))
		if f := v.Float(); f >= 1<<64 || uint64(f) != uint64(n) {
			return inexact(uint64(n), v.Type())
		}
		return err
	}
	v.SetFloat(float64(n))
	if f := v.Float(); f >= 1<<63 || int64(f) != n {
		return inexact(n, v.Type())
	}
	return err
}

func readBool(r *reader, v reflect.Value) error {
	b, err := r.Bool()
	v.SetBool(b)
	return err
}

func readString(r *reader, v reflect.Value) error {
	b, err := r.Bytes()
	v.SetString(string(b))
	return err
}

func writeBytes(w *writer, v reflect.Value) error { return w.enc.EncodeBytes(v.Bytes()) }

func readBytes(r *reader, v reflect.Value) error {
	b, err := r.Bytes()
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Slice:
		v.SetBytes(clone(b))
	case len(b) != v.Len():
		return fmt.Errorf("got %d bytes, want %d", len(b), v.Len())
	default:
		copy(v.Bytes(), b)
	}
	return nil
}

func writeTime(w *writer, v reflect.Value) error {
	t, _ := reflect.TypeAssert[time.Time](v)
	w.buf = appendTime(w.buf, t)
	return nil
}

// appendTime writes the instant alone, without zone or monotonic reading.
func appendTime(dst []byte, t time.Time) []byte {
	return msgwire.AppendTimestamp(dst, uint64(t.Unix()), uint64(t.Nanosecond()))
}

func readTime(r *reader, v reflect.Value) error {
	read := r.timestamp
	if r.Kind() == msgwire.String {
		read = r.timeAsText
	}
	t, err := read()
	*v.Addr().Interface().(*time.Time) = t.UTC()
	return err
}

func (r *reader) timeAsText() (time.Time, error) {
	text, err := r.Bytes()
	if err != nil {
		return time.Time{}, err
	}
	return time.Parse(time.RFC3339Nano, string(text))
}

// embeddable lists the methods by which a type inside msgpack can write itself.
var embeddable = []methodSet{msgpackMethods, binaryMethods, textMethods}

// writesItself reports whether t declares such a method. Promoted ones never
// count: the struct is stored field by field, the embedded one among them.
func writesItself(t reflect.Type) bool {
	return slices.ContainsFunc(embeddable, func(s methodSet) bool {
		_, ok := firstDeclared(t, s.writers...)
		return ok
	})
}

// methodPlan returns the plan for a type that writes itself.
func methodPlan(t reflect.Type, at shape.Path) (plan, error) {
	var unpaired method
	for _, s := range embeddable {
		write, writes := firstDeclared(t, s.writers...)
		read, reads := firstDeclared(t, s.readers...)
		if writes && reads {
			return plan{selfWriter{write, read, embeddingOf(t, write, read)}.encode, read.read}, nil
		}
		if writes {
			unpaired = write
		}
	}
	return plan{}, refuseHalf(t, at, unpaired)
}

// A selfWriter writes a type by its own method, unless that would lose something.
type selfWriter struct {
	write, read method
	embedding   *embedding
}

func (s selfWriter) encode(w *writer, v reflect.Value) error {
	if err := s.embedding.check(v); err != nil {
		return err
	}
	start := len(w.buf)
	if err := s.write.write(w, v); err != nil {
		return err
	}
	if msgwire.KindOf(w.buf[start:]) != msgwire.Nil || v.IsZero() || v.Type() == rawMsgpackType {
		return nil
	}
	// Nil is read as zero, without the method, which must therefore agree.
	back := reflect.New(v.Type())
	if unmarshalBy(s.read, back.Interface(), w.buf[start:]) != nil || !back.Elem().IsZero() {
		return fmt.Errorf("%v of %v wrote nil, which would come back as zero; write nil only for the zero value", s.write, v.Type())
	}
	return nil
}

func (m method) write(w *writer, v reflect.Value) (err error) {
	self := v.Addr().Interface()
	if m == encodeMsgpack || m == marshalMsgpack {
		return m.writeRaw(w, self)
	}
	w.scratch, err = appendBy(m, self, w.scratch[:0])
	if err != nil {
		return err
	}
	if m == appendText || m == marshalText {
		return w.enc.EncodeString(string(w.scratch))
	}
	if err := w.enc.EncodeBytesLen(len(w.scratch)); err != nil {
		return err
	}
	w.buf = append(w.buf, w.scratch...)
	return nil
}

// writeRaw lets self write msgpack, and checks that it can be read back.
func (m method) writeRaw(w *writer, self any) (err error) {
	start := len(w.buf)
	if m == marshalMsgpack {
		w.buf, err = appendBy(m, self, w.buf)
	} else {
		err = self.(msgpack.CustomEncoder).EncodeMsgpack(w.enc)
		w.enc.Reset(&w.appender) // The method may have changed its settings.
	}
	if err != nil {
		return err
	}
	if err := msgwire.Check(w.buf[start:], w.depth); err != nil {
		return fmt.Errorf("%v of %T wrote invalid msgpack: %w", m, self, err)
	}
	return nil
}

func (m method) read(r *reader, v reflect.Value) error {
	self := v.Addr().Interface()
	switch m {
	case decodeMsgpack:
		return r.decodeByMethod(self.(msgpack.CustomDecoder))
	case unmarshalMsgpack:
		return unmarshalBy(m, self, r.Skip())
	}
	b, err := r.Bytes()
	if err != nil {
		return err
	}
	return unmarshalBy(m, self, b)
}

// decodeByMethod shows the method its own value only, so that it cannot read too much or
// too little. Its decoder is new, because the library lends a decoder's buffer to
// extensions, and Reset keeps that buffer.
func (r *reader) decodeByMethod(self msgpack.CustomDecoder) error {
	r.forMethod.Reset(r.Skip())
	defer r.forMethod.Reset(nil)
	err := self.DecodeMsgpack(msgpack.NewDecoder(&r.forMethod))
	if left := r.forMethod.Len(); err == nil && left > 0 {
		return fmt.Errorf("%v of %T left %d trailing bytes", decodeMsgpack, self, left)
	}
	return err
}
