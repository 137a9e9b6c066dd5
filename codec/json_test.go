package codec_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
)

type Extras struct{ Extra, More int8 }

type document struct {
	*Extras
	line
	Flag    bool
	Small   float32
	Real    float64
	Quoted  *int    `json:",string"`
	Twice   string  `json:",string"`
	Ratio   float64 `json:"r,string"`
	Odd     int     `json:"o'd"` //nolint:staticcheck // encoding/json ignores this name, and so must the codec
	Bytes   []byte
	Pair    [2]uint8
	Lists   [][]string
	ByInt   map[int16]*document
	ByAddr  map[netip.Addr]bool
	At      time.Time
	Addr    netip.Addr
	Big     *big.Int
	Number  json.Number
	Raw     json.RawMessage
	Any     any
	Skipped int `json:"-"`
}

// lossesRefused matches the errors for text that encoding/json reads with a loss.
var lossesRefused = regexp.MustCompile("twice|exactly|Unicode|elements, want|option \"string\"|no number in the range")

// largeInteger matches what an any may hold otherwise than as a float64.
var largeInteger = regexp.MustCompile(`\d{16}`)

func FuzzJSONReadsAsTheLibraryDoes(f *testing.F) {
	addr := netip.MustParseAddr("::1")
	whole := document{
		Extras: &Extras{1, -2}, line: line{"a\n\"é😀<", 3}, Flag: true, Small: 0.1, Real: -1e-9, Quoted: new(4), Twice: `"a"`, Ratio: 0.5, Odd: 1,
		Bytes: []byte("b"), Pair: [2]uint8{1, 2}, Lists: [][]string{{}, nil, {"c"}}, ByInt: map[int16]*document{-1: {}, 2: nil},
		ByAddr: map[netip.Addr]bool{addr: true}, At: noon, Addr: addr, Big: big.NewInt(5), Number: "6.0", Raw: []byte(`[1,{"a":"]"}]`),
		Any: map[string]any{"a": []any{nil, true, 1.5, "s", map[string]any{}, []any{}}},
	}
	f.Add(encode(f, codec.JSON[document](), whole))
	f.Add(encode(f, codec.JSON[document](), document{}))
	for _, text := range []string{
		" { \"sku\" : \"a\" ,\t\"COUNT\":1\r\n, \"other\" : [ { \"a\\\"\" : 1e3 } , -0 ] } ", `null`, `[]`, `{"Extra":null,"Flag":null,"Pair":null,"At":null}`,
		`{"Quoted":"007","r":"1e2"}`, `{"Quoted":"null"}`, `{"Quoted":1}`, `{"Quoted":""}`, `{"Twice":"a"}`, `{"Bytes":[1]}`, `{"Count":1.0}`, `{"Addr":1}`,
		`{"\u0046lag":true,"Skipped":1}`, `{"ByInt":{"a":null}}`, `{"Number":"1"}`, `{"Any":1e999}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		var want document
		wantErr := json.Unmarshal(src, &want)
		got, err := codec.JSON[document]().Decode(src)
		switch {
		case err != nil && (strings.Contains(err.Error(), "panic") || wantErr == nil && !lossesRefused.MatchString(err.Error())):
			t.Fatal(err)
		case err != nil, largeInteger.Match(src):
		case wantErr != nil || !reflect.DeepEqual(got, want):
			t.Fatalf("got %#v, want %#v, %v", got, want, wantErr)
		}
	})
}

func TestADeepErrorIsShort(t *testing.T) {
	_, err := codec.JSON[node]().Decode([]byte(strings.Repeat(`{"Next":`, 9000) + "1" + strings.Repeat("}", 9000)))
	expect.ErrorText(t, err, "got a number, want an object")
	if len(err.Error()) > 1000 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}
