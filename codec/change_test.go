package codec_test

import (
	"errors"
	"net/netip"
	"strconv"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
)

func TestAFormerNameIsRead(t *testing.T) {
	type before struct{ Cents, Pence int }
	type after struct {
		Amount int `msgpack:"Amount,alias:Cents"`
		Change int `streambed:"alias:Pennies,alias:Pence"`
	}
	wantDecode(t, codec.Msgpack[after](), encode(t, codec.Msgpack[before](), before{250, 5}), after{250, 5})
	wantDecode(t, codec.JSON[after](), []byte(`{"Amount":250,"pence":5}`), after{250, 5})
	stores(t, codec.JSON[after](), after{1, 2}, "json", `{"Amount":1,"Change":2}`)
	badBytes[after](t, nil, "\x82\xa5Cents\x01\xa6Amount\x02", "field Amount: it comes twice")
}

func TestADroppedFieldIsSkipped(t *testing.T) {
	type row struct {
		ID int
		_  struct{} `streambed:"drop:id"`
	}
	stores(t, codec.JSON[row](), row{ID: 1}, "json", `{"ID":1}`)
	stores(t, nil, row{ID: 1}, "msgpack", "\x81\xa2ID\x01")
	wantDecode(t, codec.JSON[row](), []byte(`{"ID":1,"id":2}`), row{ID: 1})
}

type validated struct {
	Inner struct {
		A int `streambed:"alias:B"`
	}
}

func (*validated) UnmarshalJSON([]byte) error { return nil }

func TestMistakenTagsAreRefused(t *testing.T) {
	refusedByBoth[struct {
		A int `streambed:"alias:B"`
		B int
	}](t, `both stored as "B"`)
	refusedByBoth[struct {
		A int
		_ struct{} `streambed:"drop:A"`
	}](t, "is dropped")
	refusedByBoth[struct {
		A int `streambed:"was:B"`
	}](t, `unknown option "was:B"`)
	refusedByBoth[struct {
		line `streambed:"alias:B"`
	}](t, "no name of its own")
	refused(t, codec.JSON[validated](), "UnmarshalJSON")
}

func toEuros(cents int64) (float64, error) { return float64(cents) / 100, nil }

func TestUpgrade(t *testing.T) {
	euros := codec.Upgrade(nil, nil, toEuros)
	wantDecode(t, euros, encode(t, codec.Number[int64](), 250), 2.5)
	stores(t, euros, 2.5, "int64", "\xc1v2:float64:\x40\x04\x00\x00\x00\x00\x00\x00")
	badBytes[int64](t, nil, string(encode(t, euros, 2.5)), "codec.Upgrade")

	texts := codec.Upgrade(euros, nil, func(f float64) (string, error) { return strconv.FormatFloat(f, 'f', 2, 64), nil })
	wantDecode(t, texts, encode(t, codec.Number[int64](), 250), "2.50")
	wantDecode(t, texts, encode(t, euros, 3), "3.00")
	wantDecode(t, texts, encode(t, texts, ""), "")
	badBytes(t, euros, string(encode(t, texts, "4")), "later codec.Upgrade")
	badBytes(t, euros, "\xc1v2:int64:12345678", "stored as int64")
}

func TestUpgradeConvertsEachValueOnce(t *testing.T) {
	doubled := codec.Upgrade(nil, nil, func(l line) (line, error) { return line{l.SKU, 2 * l.Count}, nil })
	wantDecode(t, doubled, encode(t, codec.Msgpack[line](), line{"a", 2}), line{"a", 4})
	wantDecode(t, doubled, encode(t, doubled, line{"a", 4}), line{"a", 4})

	several := codec.Upgrade(codec.JSON[opened](), events, func(o opened) (event, error) { return o, nil })
	wantDecode[event](t, several, []byte(`{"Owner":"ada"}`), opened{"ada"})
	wantDecode[event](t, several, encode[event](t, several, &closed{noon}), &closed{noon})
}

func TestUpgradeRefusals(t *testing.T) {
	euros := codec.Upgrade(nil, nil, toEuros)
	_, err := codec.ForKey(euros)
	expect.ErrorText(t, err, "key")
	refused(t, codec.Upgrade(nil, euros, toEuros), "first argument")
	refused(t, codec.Upgrade[int, int](nil, nil, nil), "no function")
	refused(t, codec.Upgrade(nil, nil, func(leaky) (int, error) { return 0, nil }), "unexported")
	refused(t, codec.Upgrade(nil, nil, func([]byte) (int, error) { return 0, nil }), "any bytes")
	refused(t, codec.Upgrade(nil, nil, func(netip.Addr) (int, error) { return 0, nil }), "any bytes")
	badBytes(t, codec.Upgrade(nil, nil, func(string) (int, error) { return 0, errors.New("no number") }), "a", "no number")
	badBytes(t, codec.Upgrade(nil, nil, func(string) (int, error) { panic("boom") }), "a", "panic: boom")
}

type other codec.UnknownCase

func (other) isEvent() {}

func TestAFallbackKeepsUnknownCases(t *testing.T) {
	known := codec.CaseOf[event]("opened", opened{})
	older := codec.Union(known, codec.Fallback[event](other{}))
	stored := encode[event](t, events, &closed{noon})
	stores[event](t, older, other{"closed", stored[len("\x81\xa6closed"):]}, "msgpack", string(stored))
	stores[event](t, older, opened{"ada"}, "msgpack", "\x81\xa6opened\x81\xa5Owner\xa3ada")

	badValue[event](t, older, other{"opened", []byte{0x80}}, "has a case")
	badValue[event](t, older, other{"moved", []byte{0x80, 0x80}}, "one msgpack value")
	refused(t, codec.Union(known, codec.Fallback[event](&closed{})), "codec.UnknownCase")
	refused(t, codec.Union(known, codec.Fallback[event](other{}), codec.Fallback[event](other{})), "two fallbacks")
}
