package render_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/render"
)

type encoded struct {
	codec string
	data  []byte
}

func encode[T any](t *testing.T, resolve func(codec.Codec[T]) (codec.Codec[T], error), c codec.Codec[T], v T) encoded {
	t.Helper()
	c, err := resolve(c)
	expect.OK(t, err)
	data, err := c.Append([]byte{}, v)
	expect.OK(t, err)
	return encoded{c.Name(), data}
}

func key[T any](t *testing.T, v T) encoded   { return encode(t, codec.ForKey[T], nil, v) }
func value[T any](t *testing.T, v T) encoded { return encode(t, codec.ForValue[T], nil, v) }

type pair[A, B any] struct {
	A A
	B B
}

var noon = time.Date(2026, 1, 2, 12, 0, 0, 5e8, time.UTC)

func TestShow(t *testing.T) {
	for _, c := range []struct {
		encoded
		want string
	}{
		{encoded{"int64", nil}, "null "},
		{encoded{"string", []byte{}}, "text "},
		{encoded{"", []byte(`{"a": 1}`)}, `text {"a": 1}`},
		{encoded{"mine", []byte{0xff}}, "binary /w=="},
		{encoded{"string", []byte{0xff}}, "binary /w=="},
		{encoded{"protobuf", []byte("\n\x03ada")}, "binary CgNhZGE="},
		{encoded{"protobuf", []byte{}}, "binary "},
		{encoded{"json", []byte("{\"n\":\n 9007199254740993, \"s\": \"<\"}")}, `json {"n":9007199254740993,"s":"<"}`},
		{value(t, pair[uint64, []byte]{math.MaxUint64, []byte{1}}), `json {"A":18446744073709551615,"B":"base64:AQ=="}`},
		{value(t, pair[time.Time, string]{noon, "<\n\xff"}), `json {"A":"2026-01-02T12:00:00.5Z","B":"base64:PAr/"}`},
		{value(t, []float64{1, math.NaN(), math.Inf(-1), 1e300}), `json [1.0,"NaN","-Infinity",1e+300]`},
		{value(t, map[int]string{-7: "<\n"}), `json {"-7":"<\n"}`},
		{encoded{"msgpack", []byte{0xd4, 5, 1}}, `json {"extension":5,"data":"base64:AQ=="}`},
		{encode(t, codec.ForValue, codec.Upgrade(nil, nil, func(int64) (float64, error) { return 0, nil }), 2.5), `json {"v2":2.5}`},
		{encoded{"string", []byte("\xc1v3:string:")}, `json {"v3":""}`},
		// The name is wrong for these.
		{encoded{"json", []byte("hello")}, "text hello"},
		{encoded{"json", []byte("\"\xff\"")}, "binary Iv8i"},
		{encoded{"msgpack", []byte("hello")}, "text hello"},
		{encoded{"msgpack", []byte{}}, "text "},
		{encoded{"int64", []byte("42")}, "text 42"},
		{encoded{"bool", []byte("y")}, "text y"},
		{encoded{"msgpack", []byte("\xdd\xff\xff\xff\xff")}, "binary 3f////8="},
		{encoded{"msgpack", []byte("\xdb\xff\xff\xff\xff")}, "binary 2/////8="},
	} {
		if s := render.Show(c.codec, c.data); string(s.Kind)+" "+s.Text != c.want {
			t.Errorf("%s %q is shown as %v, want %s", c.codec, c.data, s, c.want)
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	deep := append(bytes.Repeat([]byte{0x91}, 1<<20), 1)
	keysInKeys := append(bytes.Repeat([]byte{0x81}, 100), bytes.Repeat([]byte{1}, 101)...)
	for _, data := range [][]byte{deep, keysInKeys} {
		if s := render.Show("msgpack", data); s.Kind != render.Binary {
			t.Errorf("%.8q... is shown as %s", data, s.Kind)
		}
	}
}

func TestShownKeysParseToWhatTheCodecWrites(t *testing.T) {
	union := codec.Union(codec.CaseOf[any]("pair", pair[string, int]{}))
	for text, k := range map[string]encoded{
		"ada":                        key(t, "ada"),
		"":                           key(t, []byte{}),
		"base64:QQ==":                key(t, "base64:QQ=="),
		"true":                       key(t, true),
		"-128":                       key(t, int8(-128)),
		"65535":                      key(t, uint16(65535)),
		"-9223372036854775808":       key(t, int64(math.MinInt64)),
		"18446744073709551615":       key(t, uint64(math.MaxUint64)),
		"0.1":                        key(t, float32(0.1)),
		"0.0":                        key(t, math.Copysign(0, -1)),
		`"NaN"`:                      key(t, math.NaN()),
		`"2026-01-02T12:00:00.5Z"`:   key(t, noon),
		`["0001-01-01T00:00:00Z",1]`: key(t, pair[time.Time, int]{B: 1}),
		`["ada",-300]`:               key(t, pair[string, int]{"ada", -300}),
		`[2.0,null]`:                 key(t, pair[float64, []int]{2, []int{}}),
		`["base64:AQI=",[true,200]]`: key(t, pair[[2]byte, pair[bool, uint]]{[2]byte{1, 2}, pair[bool, uint]{true, 200}}),
		"CgAAAQ==":                   key(t, netip.MustParseAddr("10.0.0.1")),
		`{"A":"<","B":1}`:            encode(t, codec.ForKey, codec.JSON[pair[string, int]](), pair[string, int]{"<", 1}),
		`{"pair":["a",1]}`:           encode[any](t, codec.ForKey, union, pair[string, int]{"a", 1}),
	} {
		if shown := render.Show(k.codec, k.data).Text; shown != text {
			t.Errorf("%s is shown as %s", text, shown)
		}
		if got, err := render.Parse(k.codec, text); err != nil || got == nil || !bytes.Equal(got, k.data) {
			t.Errorf("%s gave %q, %v; want %q", text, got, err, k.data)
		}
	}
}

func TestReadingsCoverWhatTextCannotTellApart(t *testing.T) {
	for text, k := range map[string]encoded{
		`[0.1, 2]`:                       key(t, pair[float32, float64]{0.1, 2}),
		`["2026-01-02T12:00:00.5Z", []]`: key(t, pair[string, []int]{A: "2026-01-02T12:00:00.5Z"}),
		`["Infinity", "base64:/w=="]`:    key(t, pair[float64, string]{math.Inf(1), "\xff"}),
		"2026-01-02T13:00:00.500+01:00":  key(t, noon),
		"ada":                            encode(t, codec.ForKey, codec.JSON[string](), "ada"),
		"base64:/w==":                    key(t, []byte{0xff}),
	} {
		readings, err := render.Readings(k.codec, text)
		if !slices.ContainsFunc(readings, func(r []byte) bool { return bytes.Equal(r, k.data) }) {
			t.Errorf("%s gave %q, %v; want %q among them", text, readings, err, k.data)
		}
	}
	if readings, err := render.Readings("msgpack", "["+strings.Repeat("1,", 60)+"1]"); err != nil || len(readings) != 256 {
		t.Errorf("61 ambiguous fields gave %d readings, %v", len(readings), err)
	}
}

func TestParseSaysWhatToWrite(t *testing.T) {
	for _, c := range [][3]string{
		{"int8", "128", "from -128 to 127"},
		{"uint32", "-1", "from 0 to 4294967295"},
		{"float64", "x", "a number"},
		{"bool", "maybe", "true or false"},
		{"msgpack", `{"A":1,"B":2}`, "fields in order"},
		{"msgpack", "[ada,1]", "valid JSON"},
		{"msgpack", "1e999", "out of range"},
		{"json", `{"a"`, "valid JSON"},
		{"binary", "10.0.0.1", "base64"},
		{"protobuf", "adam", "base64"},
	} {
		if _, err := render.Parse(c[0], c[1]); !errors.Is(err, errs.Invalid) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s %s gave %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`né 日本 \ ` + "\ufffd":          `né 日本 \ ` + "\ufffd",
		"\x1b[2J\r\n\t\x00":            `\x1b[2J\r\n\t\x00`,
		"\x7f\u009b\u202e\u2066\u2028": `\u007f\u009b\u202e\u2066\u2028`,
		"a\x9b\xff\ufffd":              `a\x9b\xff` + "\ufffd",
	} {
		if got := render.Safe(text); got != want {
			t.Errorf("%q became %s, want %s", text, got, want)
		}
	}
}

// FuzzRender takes its input both as stored bytes and as typed text.
func FuzzRender(f *testing.F) {
	for _, seed := range []string{
		"", "base64:/w==", `[1.5,{"a":"b"}]`, "\x82\x01\xc4\x01a\xa1\xff\xd6\xff\x00\x00\x00\x01", "\xff\xf8\x00\x00\x00\x00\x00\x01",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = append([]byte{}, data...)
		for _, name := range []string{"", "string", "binary", "bool", "int16", "float32", "float64", "json", "msgpack", "protobuf"} {
			s := render.Show(name, data)
			if asJSON := render.Safe(string(s.AppendJSON(nil))); !utf8.ValidString(s.Text) || !json.Valid([]byte(asJSON)) {
				t.Errorf("%s: shown as %v, and as the JSON %s", name, s, asJSON)
			}
			text := render.Key(name, data)
			if back, err := render.Parse(name, text); err != nil || !bytes.Equal(back, data) {
				t.Errorf("%s: %s came back as %q: %v", name, text, back, err)
			}
			if typed, err := render.Parse(name, string(data)); err == nil && typed == nil {
				t.Errorf("%s: parsed as a missing key", name)
			}
		}
	})
}
