package codec_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
)

// stores checks the name, the exact bytes and the way back.
func stores[T any](t *testing.T, c codec.Codec[T], v T, name, want string) {
	t.Helper()
	c = forValue(t, c)
	got := encode(t, c, v)
	if c.Name() != name || string(got) != want {
		t.Errorf("%#v is %s %q, want %s %q", v, c.Name(), got, name, want)
	}
	wantDecode(t, c, got, v)
}

func TestScalarFormats(t *testing.T) {
	type id string
	type flag bool
	stores(t, codec.String(), "héllo", "string", "héllo")
	stores(t, nil, id("a"), "string", "a")
	stores(t, codec.Bytes(), []byte{}, "bytes", "")
	stores(t, nil, net.IP{1, 2, 3, 4}, "bytes", "\x01\x02\x03\x04")
	stores(t, nil, flag(true), "bool", "\x01")
	stores(t, nil, false, "bool", "\x00")
	stores(t, codec.Number[int8](), -2, "int8", "\xfe")
	stores(t, codec.Number[int16](), -2, "int16", "\xff\xfe")
	stores(t, codec.Number[int32](), 258, "int32", "\x00\x00\x01\x02")
	stores(t, codec.Number[int](), -2, "int64", "\xff\xff\xff\xff\xff\xff\xff\xfe")
	stores(t, nil, time.Duration(math.MinInt64), "int64", "\x80\x00\x00\x00\x00\x00\x00\x00")
	stores(t, nil, uint8(200), "uint8", "\xc8")
	stores(t, nil, uint16(1), "uint16", "\x00\x01")
	stores(t, nil, uint32(1), "uint32", "\x00\x00\x00\x01")
	stores(t, nil, uint(1), "uint64", "\x00\x00\x00\x00\x00\x00\x00\x01")
	stores(t, nil, uint64(math.MaxUint64), "uint64", "\xff\xff\xff\xff\xff\xff\xff\xff")
	stores(t, codec.Number[float32](), 1.5, "float32", "\x3f\xc0\x00\x00")
	stores(t, nil, 1.5, "float64", "\x3f\xf8\x00\x00\x00\x00\x00\x00")
}

func TestIntHasTheMachinesRange(t *testing.T) {
	src := encode(t, codec.Number[int64](), 1<<40)
	n, err := codec.Number[int]().Decode(src)
	if strconv.IntSize == 32 {
		expect.ErrorText(t, err, "out of range")
	} else if int64(n) != 1<<40 || err != nil {
		t.Errorf("Decode = %d, %v", n, err)
	}
}

func TestTypesThatMarshalThemselves(t *testing.T) {
	day := date{time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)}
	stores(t, nil, netip.MustParseAddr("1.2.3.4"), "binary", "\x01\x02\x03\x04")
	stores(t, codec.Text[netip.Addr](), netip.MustParseAddr("1.2.3.4"), "text", "1.2.3.4")
	stores(t, nil, blob{[]byte("x")}, "binary", "x")
	stores(t, codec.Binary[*blob](), &blob{[]byte("x")}, "binary", "x")
	stores(t, nil, &url.URL{Path: "/a"}, "binary", "/a")
	stores(t, nil, big.NewInt(12), "text", "12")
	stores(t, nil, day, "text", "2024-03-01")
	stores(t, nil, overriding[string]{Word{[]byte("a")}, "b"}, "text", "a/b")
	stores(t, codec.Text[onlyTime](), onlyTime(day), "text", "2024-03-01T00:00:00Z")
	stores(t, codec.Text[struct{ date }](), struct{ date }{day}, "text", "2024-03-01")
	stores(t, nil, jsonOnly{"[1]"}, "json", "[1]")
	stores(t, nil, point{1, 2}, "msgpack", "\x92\x01\x02")
	stores(t, nil, verbatim{"\xa1a"}, "msgpack", "\xa1a")
	stores(t, nil, time.Unix(1, 0).UTC(), "msgpack", "\xd6\xff\x00\x00\x00\x01")
}

func TestPromotedMethodsLoseNothing(t *testing.T) {
	stores(t, nil, stamped{time.Unix(1, 0).UTC(), "n"}, "msgpack", "\x82\xa4Time\xd6\xff\x00\x00\x00\x01\xa4Note\xa1n")
	stores(t, nil, promoted[int]{Word{[]byte("w")}, 1}, "msgpack", "\x82\xa4Word\xa1w\xa5Extra\x01")
}

func TestTags(t *testing.T) {
	type base struct{ A int }
	type tagged struct {
		base
		B int      `json:"b"`
		C int      `json:"no" msgpack:"c"`
		D int      `json:"d,omitempty"`
		E []int    `json:"e,omitempty"`
		F func()   `json:"-"`
		G chan int `msgpack:"-"`
		_ int
	}
	stores(t, nil, tagged{base: base{1}, B: 2, C: 3, E: []int{}}, "msgpack", "\x84\xa1A\x01\xa1b\x02\xa1c\x03\xa1e\x90")
	wantDecode(t, forValue[tagged](t, nil), []byte("\x82\xa3old\x92\x01\x02\xa1b\x07"), tagged{B: 7})
}

func TestJSON(t *testing.T) {
	stores(t, codec.JSON[line](), line{"<a>", 1}, "json", `{"SKU":"<a>","Count":1}`)
	stores(t, codec.JSON[map[string]any](), map[string]any{"a": []any{1.5, nil}}, "json", `{"a":[1.5,null]}`)
	stores(t, codec.JSON[json.RawMessage](), json.RawMessage(`{"a":1}`), "json", `{"a":1}`)
	stores(t, codec.JSON[map[int]*big.Int](), map[int]*big.Int{1: big.NewInt(2)}, "json", `{"1":2}`)
	stores(t, codec.JSON[onlyTime](), onlyTime{noon}, "json", `"2024-03-01T12:00:00.000000005Z"`)
}

type everything struct {
	*Word
	Ints    []int64
	Large   uint64
	Floats  [2]float32
	ID      [3]byte
	Empty   []byte
	Nil     []byte
	Orders  map[line]*order
	Blobs   map[int]blob
	Times   map[time.Time]bool
	Points  []point
	Raw     msgpack.RawMessage
	Any     any
	Chain   *node
	Zero    time.Time
	Ancient time.Time
}

var sample = everything{
	Word:    &Word{[]byte("w")},
	Ints:    []int64{0, -1, -200, 70000, math.MinInt64, math.MaxInt64},
	Large:   math.MaxUint64,
	Floats:  [2]float32{1.5, float32(math.Inf(-1))},
	ID:      [3]byte{1, 2, 3},
	Empty:   []byte{},
	Orders:  map[line]*order{{"a", 1}: {"o", 5, []line{{"b", 2}}, noon}, {"c", 3}: nil},
	Blobs:   map[int]blob{1: {[]byte("one")}, 2: {[]byte("two")}},
	Times:   map[time.Time]bool{noon: true},
	Points:  []point{{1, 2}, {3, 4}},
	Raw:     msgpack.RawMessage("\x91\x01"),
	Any:     map[string]any{"a": []any{nil, true, int64(1), uint64(1 << 63), 1.5, "s", []byte("b"), noon}},
	Chain:   &node{&node{}},
	Ancient: time.Date(-5, 1, 1, 0, 0, 0, 1, time.UTC),
}

func TestMsgpackRoundTripsConcurrently(t *testing.T) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			c := codec.Msgpack[everything]()
			for _, v := range []everything{sample, {}, sample, {}} {
				b, err := c.Append(nil, v)
				if err != nil {
					t.Error(err)
				}
				wantDecode(t, c, b, v)
			}
		})
	}
	wg.Wait()
}

func TestMsgpackAgreesWithTheLibrary(t *testing.T) {
	type both struct {
		Lines []line
		Count int64
		Addr  netip.Addr
		Word  Word
	}
	v := both{[]line{{"a", 300}}, -5, netip.MustParseAddr("::1"), Word{[]byte("w")}}
	theirs, err := msgpack.Marshal(&v)
	expect.OK(t, err)
	wantDecode(t, codec.Msgpack[both](), bytes.Clone(theirs), v)

	var read both
	expect.OK(t, msgpack.Unmarshal(encode(t, codec.Msgpack[both](), v), &read))
	wantDecode(t, codec.Msgpack[both](), theirs, read)
}

func TestAnAliasIsNoName(t *testing.T) {
	type tagged struct {
		A int `msgpack:"alias:old"`
		B int `msgpack:"alias:older,omitempty"`
		C int `msgpack:"c,alias:oldest"`
	}
	theirs, err := msgpack.Marshal(tagged{A: 1, C: 3})
	expect.OK(t, err)
	stores(t, nil, tagged{A: 1, C: 3}, "msgpack", string(theirs))
}

// A kept is an extension that keeps its input, which is the decoder's own buffer.
type kept struct{ data []byte }

func (k *kept) MarshalMsgpack() ([]byte, error) { return k.data, nil }
func (k *kept) UnmarshalMsgpack(b []byte) error { k.data = b; return nil }

type keeper struct{ kept kept }

func (k *keeper) EncodeMsgpack(e *msgpack.Encoder) error { return e.Encode(&k.kept) }
func (k *keeper) DecodeMsgpack(d *msgpack.Decoder) error { return d.Decode(&k.kept) }

func TestAMethodsDecoderIsNotUsedAgain(t *testing.T) {
	msgpack.RegisterExt(7, (*kept)(nil))
	defer msgpack.UnregisterExt(7)
	c := codec.Msgpack[[]keeper]()
	v := []keeper{{kept{[]byte("one")}}, {kept{[]byte("two")}}}
	wantDecode(t, c, encode(t, c, v), v)
}

func TestAnyReadsEveryValue(t *testing.T) {
	src := encode(t, codec.Msgpack[map[int]line](), map[int]line{7: {"a", 1}})
	wantDecode[any](t, codec.Msgpack[any](), src, map[string]any{"7": map[string]any{"SKU": "a", "Count": int64(1)}})

	src = encode[any](t, codec.Msgpack[any](), map[string][]int8{"a": {1}})
	wantDecode[any](t, codec.Msgpack[any](), src, map[string]any{"a": []any{int64(1)}})
}

func TestUnion(t *testing.T) {
	stores[event](t, events, opened{"ada"}, "msgpack", "\x81\xa6opened\x81\xa5Owner\xa3ada")
	wantDecode[event](t, events, encode[event](t, events, &closed{noon}), &closed{noon})
	sameKey[event](t, events, &closed{noon}, &closed{noon.In(east)})
}

// sameKey checks that others give the bytes of want, which come back as want.
func sameKey[T any](t *testing.T, c codec.Codec[T], want T, others ...T) {
	t.Helper()
	name := forValue(t, c).Name()
	c = forKey(t, forKey(t, c))
	if c.Name() != name {
		t.Errorf("the codec is %s for keys but %s for values", c.Name(), name)
	}
	first := encode(t, c, want)
	for _, v := range others {
		if got := encode(t, c, v); !bytes.Equal(got, first) {
			t.Errorf("%s: %#v is %q, but %#v is %q", name, v, got, want, first)
		}
	}
	wantDecode(t, c, first, want)
}

func TestEqualKeysGiveEqualBytes(t *testing.T) {
	type key struct {
		F    float64 `json:",omitzero"`
		List []time.Time
		Ptr  *time.Time
		None []int `json:",omitzero"`
	}
	minusZero := math.Copysign(0, -1)
	now := time.Now()
	local := noon.In(east)
	sameKey(t, nil, 0, minusZero)
	sameKey(t, codec.Number[float32](), 0, float32(minusZero))
	for _, c := range []codec.Codec[time.Time]{nil, codec.JSON[time.Time](), codec.Binary[time.Time](), codec.Text[time.Time]()} {
		sameKey(t, c, now.UTC(), now, now.In(east))
	}
	sameKey(t, codec.Text[*onlyTime](), &onlyTime{noon}, &onlyTime{local})
	for _, c := range []codec.Codec[key]{nil, codec.JSON[key]()} {
		other := key{minusZero, []time.Time{local}, &local, []int{}}
		sameKey(t, c, key{List: []time.Time{noon}, Ptr: &noon}, other)
		if other.List[0].Location() != east || other.Ptr.Location() != east {
			t.Error("encoding changed the caller's key")
		}
	}
	floats := forKey[float64](t, nil)
	if a, b := encode(t, floats, math.NaN()), encode(t, floats, -math.NaN()); !bytes.Equal(a, b) {
		t.Errorf("NaN is both %x and %x", a, b)
	}
}

func TestKeyLeavesOwnMethodsAlone(t *testing.T) {
	early := date{time.Date(2024, 3, 1, 1, 0, 0, 0, east)}
	if got := encode(t, forKey[date](t, nil), early); string(got) != "2024-03-01" {
		t.Errorf("got %s", got)
	}
}

func TestStructKeysArePositional(t *testing.T) {
	if got := encode(t, forKey[line](t, nil), line{"a", 1}); string(got) != "\x92\xa1a\x01" {
		t.Errorf("got %q", got)
	}
	c := forKey[windowed[line]](t, nil)
	for _, v := range []windowed[line]{{}, {line{"a", 1}, time.UnixMilli(0).UTC(), noon}} {
		if got, err := c.Decode(encode(t, c, v)); got != v || err != nil {
			t.Errorf("got %#v, %v; want %#v", got, err, v)
		}
	}
}

type custom struct{ codec.Codec[leaky] }

func TestOtherCodecsPassThrough(t *testing.T) {
	var c codec.Codec[leaky] = custom{codec.JSON[leaky]()}
	if forKey(t, c) != c || forValue(t, c) != c {
		t.Error("the codec was replaced")
	}
}

// A small keeps short text in its own memory, as a type that spares allocations does.
type small struct {
	room [8]byte
	text []byte
	self *small // as a list or a strings.Builder has
}

func (s small) MarshalText() ([]byte, error) { return s.text, nil }

func (s *small) UnmarshalText(text []byte) error {
	s.text = append(s.room[:0], text...)
	s.self = s
	return nil
}

func TestAValueMayPointIntoItself(t *testing.T) {
	type holder struct {
		Field   small
		Values  map[int]small
		Pointer *small
		Slice   []small
	}
	of := func(text string) small { return small{text: []byte(text)} }
	for _, c := range []codec.Codec[holder]{codec.Msgpack[holder](), codec.JSON[holder]()} {
		got, err := c.Decode(encode(t, c, holder{Field: of("field")}))
		encode(t, c, holder{Field: of("other")})
		if string(got.Field.text) != "field" || err != nil {
			t.Errorf("%s: the field is %q, %v", c.Name(), got.Field.text, err)
		}
	}
	c := codec.Msgpack[holder]()
	got, err := c.Decode(encode(t, c, holder{Values: map[int]small{1: of("one"), 2: of("two")}}))
	if both := string(got.Values[1].text) + string(got.Values[2].text); both != "onetwo" || err != nil {
		t.Errorf("the map's values are %q, %v", both, err)
	}
	got, err = c.Decode(encode(t, c, holder{Pointer: new(of("p")), Slice: []small{of("s")}}))
	if err != nil || got.Pointer.self != got.Pointer || got.Slice[0].self != &got.Slice[0] {
		t.Errorf("a value behind a pointer or in a slice was copied after it had read itself: %v", err)
	}
	if alone, err := codec.Text[small]().Decode([]byte("alone")); string(alone.text) != "alone" || err != nil {
		t.Errorf("the value is %q, %v", alone.text, err)
	}
}
