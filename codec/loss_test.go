package codec_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
)

func comesBack[T any](t *testing.T, c codec.Codec[T], v T) {
	t.Helper()
	wantDecode(t, c, encode(t, c, v), v)
}

func TestANumberIsNeverRounded(t *testing.T) {
	badBytes[[]float32](t, nil, string(encode(t, codec.Msgpack[[]int](), []int{123456789})), "exactly")
	badBytes[[]float32](t, nil, string(encode(t, codec.Msgpack[[]float64](), []float64{0.1})), "exactly")
	badBytes[[]float64](t, nil, string(encode(t, codec.Msgpack[[]int64](), []int64{1<<53 + 1})), "exactly")
	badBytes[[]float64](t, nil, string(encode(t, codec.Msgpack[[]int64](), []int64{math.MaxInt64})), "exactly")
	badBytes[[]float64](t, nil, string(encode(t, codec.Msgpack[[]uint64](), []uint64{math.MaxUint64})), "exactly")
	wantDecode(t, codec.Msgpack[[]float32](), encode(t, codec.Msgpack[[]any](), []any{-250, 1.5, uint64(1 << 63)}), []float32{-250, 1.5, 1 << 63})

	for _, text := range []string{"123456789", "16777217", "0.123456789", "1e-60"} {
		badBytes(t, codec.JSON[float32](), text, "exactly")
	}
	badBytes(t, codec.JSON[float64](), "9007199254740993", "exactly")
	comesBack(t, codec.JSON[[]float32](), []float32{0.1, 123456792, math.MaxFloat32, math.SmallestNonzeroFloat32, 1.0 / 3})
	comesBack(t, codec.JSON[[]float64](), []float64{0.1, 1 << 60, 1e20, 1e21, math.SmallestNonzeroFloat64})
}

func TestJSONKeepsALargeIntegerInAnAny(t *testing.T) {
	comesBack(t, codec.JSON[map[string]any](), map[string]any{
		"a": int64(1<<53 + 1), "b": []any{int64(-1<<53 - 1), uint64(math.MaxUint64)}, "c": int64(1152921504606847000),
		"d": json.Number("123456789012345678901234567890"), "e": 1e18, "f": 1.2345678901234567e20, "g": 7.0,
	})
	badValue[any](t, codec.JSON[any](), json.Number("0.12345678901234567890123"), "rounded")
}

func TestJSONRefusesInvalidUTF8(t *testing.T) {
	badValue(t, forKey(t, codec.JSON[string]()), "\xff", "UTF-8")
	badValue(t, codec.JSON[map[string]int](), map[string]int{"\xff": 1, "\xfe": 2}, "UTF-8")
	badValue(t, codec.JSON[order](), order{Lines: []line{{SKU: "\xff"}}}, "field Lines: field SKU")
	badValue[any](t, codec.JSON[any](), []any{"\xff"}, "UTF-8")
	badValue(t, codec.JSON[Word](), Word{[]byte("\xff")}, "UTF-8")
	comesBack(t, codec.JSON[[]string](), []string{"\ufffd", `\ufffd`, "\ufffd\n"})
	comesBack(t, codec.JSON[json.RawMessage](), json.RawMessage(`"\ufffd"`))

	for _, text := range []string{"\"\xff\"", `"\ud800"`, `"\udc00\ud800"`, `"\ud800\u0041"`} {
		badBytes(t, codec.JSON[string](), text, "Unicode")
	}
	wantDecode(t, codec.JSON[string](), []byte(`"\uFFFD\ud83d\ude00\\ud800"`), "\ufffd😀\\ud800")
}

type shouted string

func (s shouted) MarshalText() ([]byte, error) { return []byte("!" + s), nil }
func (s *shouted) UnmarshalText(b []byte) error {
	*s = shouted(strings.TrimPrefix(string(b), "!"))
	return nil
}

func TestAJSONMapKeyOfStringKindComesBack(t *testing.T) {
	stores(t, codec.JSON[map[shouted]shouted](), map[shouted]shouted{"!a": "b", "a": "c"}, "json", `{"!a":"!b","a":"!c"}`)
}

func TestMapKeysAreNotMerged(t *testing.T) {
	badValue(t, nil, map[time.Time]int{noon: 1, noon.In(east): 2}, "stored alike")
	days := map[date]int{{noon}: 1, {noon.Add(time.Hour)}: 2}
	badValue(t, nil, days, "stored alike")
	badValue(t, codec.JSON[map[date]int](), days, "stored alike")

	badBytes[map[string]int](t, nil, "\x82\xa1a\x01\xa1a\x02", "twice")
	badBytes[any](t, nil, "\x82\x01\x01\xa11\x02", "twice")
	badBytes[line](t, nil, "\x82\xa3SKU\xa1a\xa3SKU\xa1b", "twice")
	badBytes(t, codec.JSON[map[int]int](), `{"1":1,"01":2}`, "twice")
	badBytes(t, codec.JSON[any](), `{"a":1,"a":2}`, "twice")
	badBytes(t, codec.JSON[line](), `{"SKU":"a","sku":"b"}`, "twice")
}

func TestATimeAsTextKeepsItsInstant(t *testing.T) {
	for _, seconds := range []int{19*60 + 32, -20} {
		at := noon.In(time.FixedZone("LMT", seconds))
		badValue(t, codec.JSON[order](), order{At: at}, "another instant")
		badValue(t, codec.Text[time.Time](), at, "another instant")
	}
	got, err := codec.JSON[order]().Decode(encode(t, codec.JSON[order](), order{At: noon.In(east)}))
	if !got.At.Equal(noon) || err != nil {
		t.Errorf("got %v, %v", got.At, err)
	}
}

func TestJSONArraysKeepTheirLength(t *testing.T) {
	badBytes(t, codec.JSON[[2]int](), "[1,2,3]", "want 2")
	badBytes(t, codec.JSON[[2]int](), "[1]", "want 2")
}

func TestWhatWouldComeBackNilIsRefused(t *testing.T) {
	type holder struct{ P *[]int }
	for _, c := range []codec.Codec[holder]{nil, codec.JSON[holder]()} {
		badValue(t, c, holder{new([]int)}, "nil pointer")
		comesBack(t, forValue(t, c), holder{&[]int{}})
	}
	badValue(t, nil, []verbatim{{"\xc0"}}, "come back as zero")
}

func TestJSONRefusesALossyTypeInAnAny(t *testing.T) {
	badValue(t, codec.JSON[map[string]any](), map[string]any{"a": []any{leaky{1}}}, "secret is unexported")
	wantDecode[any](t, codec.JSON[any](), encode[any](t, codec.JSON[any](), line{"a", 1}), map[string]any{"SKU": "a", "Count": 1.0})
}

func TestAValueInAJSONMapMayPointIntoItself(t *testing.T) {
	got, err := codec.JSON[map[int]small]().Decode([]byte(`{"1":"one","2":"two"}`))
	if both := string(got[1].text) + string(got[2].text); both != "onetwo" || err != nil {
		t.Errorf("the map's values are %q, %v", both, err)
	}
}

// careless declares methods that do just what promoted ones would.
type careless struct {
	Word
	Extra int
}

func (c careless) MarshalText() ([]byte, error)  { return c.Word.MarshalText() }
func (c *careless) UnmarshalText(b []byte) error { return c.Word.UnmarshalText(b) }

// nullable writes just what it embeds, and yet loses nothing.
type nullable struct {
	Word
	Valid bool
}

func (n nullable) MarshalText() ([]byte, error) { return n.Word.MarshalText() }
func (n *nullable) UnmarshalText(b []byte) error {
	n.Valid = len(b) > 0
	return n.Word.UnmarshalText(b)
}

func TestMethodsThatSeemDeclaredAreWatched(t *testing.T) {
	w := Word{[]byte("w")}
	badValue(t, nil, careless{w, 1}, "field Extra of codec_test.careless would be lost")
	badValue(t, nil, []careless{{w, 1}}, "would be lost")
	badValue(t, codec.JSON[map[int]careless](), map[int]careless{1: {w, 1}}, "would be lost")
	stores(t, nil, careless{Word: w}, "text", "w")
	stores(t, nil, nullable{w, true}, "text", "w")
}
