package codec_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
)

var (
	noon = time.Date(2024, 3, 1, 12, 0, 0, 5, time.UTC)
	east = time.FixedZone("east", 9*3600)
)

type order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents,omitempty"`
	Lines []line
	At    time.Time
}

type line struct {
	SKU   string
	Count uint16
}

type windowed[K any] struct {
	Key        K
	Start, End time.Time
}

type node struct{ Next *node }

// stamped has all of time.Time's methods, and they know nothing of Note.
type stamped struct {
	time.Time
	Note string
}

type onlyTime struct{ time.Time }

// date overrides some of the methods that it embeds.
type date struct{ time.Time }

func (d date) MarshalText() ([]byte, error) { return []byte(d.Format(time.DateOnly)), nil }
func (d *date) UnmarshalText(b []byte) (err error) {
	d.Time, err = time.Parse(time.DateOnly, string(b))
	return err
}

// blob has pointer receivers, keeps its input, and panics on some.
type blob struct{ data []byte }

func (b *blob) MarshalBinary() ([]byte, error) { return b.data, nil }
func (b *blob) UnmarshalBinary(data []byte) error {
	if string(data) == "boom" {
		panic("boom")
	}
	b.data = data
	return nil
}

// Word's methods are small enough to be inlined into the wrappers of embedders.
type Word struct{ B []byte }

func (w Word) MarshalText() ([]byte, error)  { return w.B, nil }
func (w *Word) UnmarshalText(b []byte) error { w.B = b; return nil }

type promoted[T any] struct {
	Word
	Extra T
}

type overriding[T ~string] struct {
	Word
	extra T
}

func (o overriding[T]) MarshalText() ([]byte, error) {
	return []byte(string(o.B) + "/" + string(o.extra)), nil
}

func (o *overriding[T]) UnmarshalText(b []byte) error {
	word, extra, _ := strings.Cut(string(b), "/")
	o.B = []byte(word)
	o.extra = T(extra)
	return nil
}

type writeOnly struct{ N int }

func (writeOnly) MarshalText() ([]byte, error) { return nil, errors.ErrUnsupported }

type jsonOnly struct{ text string }

func (j *jsonOnly) MarshalJSON() ([]byte, error) { return []byte(j.text), nil }
func (j *jsonOnly) UnmarshalJSON(b []byte) error { j.text = string(b); return nil }

type point struct{ x, y int }

func (p point) EncodeMsgpack(e *msgpack.Encoder) error  { return e.Encode([]int{p.x, p.y}) }
func (p *point) DecodeMsgpack(d *msgpack.Decoder) error { return decodePoint(d, p) }

func decodePoint(d *msgpack.Decoder, p *point) error {
	if _, err := d.DecodeArrayLen(); err != nil {
		return err
	}
	return d.DecodeMulti(&p.x, &p.y)
}

type verbatim struct{ raw string }

func (v verbatim) MarshalMsgpack() ([]byte, error)  { return []byte(v.raw), nil }
func (v *verbatim) UnmarshalMsgpack(b []byte) error { v.raw = string(b); return nil }

type event interface{ isEvent() }

type (
	opened struct{ Owner string }
	closed struct{ At time.Time }
	leaky  struct{ secret int }
)

func (opened) isEvent()  {}
func (*closed) isEvent() {}
func (leaky) isEvent()   {}

var events = codec.Union(codec.CaseOf[event]("opened", opened{}), codec.CaseOf[event]("closed", &closed{}))

func forValue[T any](t testing.TB, c codec.Codec[T]) codec.Codec[T] {
	t.Helper()
	c, err := codec.ForValue(c)
	expect.OK(t, err)
	return c
}

func forKey[T any](t testing.TB, c codec.Codec[T]) codec.Codec[T] {
	t.Helper()
	c, err := codec.ForKey(c)
	expect.OK(t, err)
	return c
}

// encode also checks that Append leaves the start of dst alone.
func encode[T any](t testing.TB, c codec.Codec[T], v T) []byte {
	t.Helper()
	b, err := c.Append([]byte("dst"), v)
	if err != nil || !strings.HasPrefix(string(b), "dst") {
		t.Fatalf("Append(%#v) = %q, %v", v, b, err)
	}
	return b[len("dst"):]
}

// wantDecode also checks that the result does not share memory with src.
func wantDecode[T any](t testing.TB, c codec.Codec[T], src []byte, want T) {
	t.Helper()
	got, err := c.Decode(src)
	clear(src)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s: Decode = %#v, %v; want %#v", c.Name(), got, err, want)
	}
}
