package codec_test

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
)

// survives checks that src is rejected without a contained panic, or else gives
// a value that can be stored and read again.
func survives[T any](t *testing.T, c codec.Codec[T], src []byte) {
	t.Helper()
	v, err := c.Decode(src)
	if err != nil {
		if strings.Contains(err.Error(), "panic: runtime") || strings.Contains(err.Error(), "panic: reflect") {
			t.Fatal(err)
		}
		return
	}
	if _, err := c.Decode(encode(t, c, v)); err != nil {
		t.Fatalf("%#v does not come back: %v", v, err)
	}
}

// isExact checks that src decodes just if it is valid, and then encodes as itself.
func isExact[T any](t *testing.T, c codec.Codec[T], src []byte, valid bool) {
	t.Helper()
	if v, err := c.Decode(src); (err == nil) != valid || valid && !bytes.Equal(encode(t, c, v), src) {
		t.Fatalf("%s gave %#v, %v", c.Name(), v, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(f, codec.Msgpack[everything](), sample))
	f.Add(encode(f, forKey[order](f, nil), typical))
	f.Add(encode[event](f, events, &closed{noon}))
	f.Add(encode(f, codec.JSON[line](), line{"a", 1}))
	f.Add([]byte("\xdd\xff\xff\xff\xff"))
	f.Add(bytes.Repeat([]byte{0x91}, 1001))
	for _, text := range []string{"\x01", "12", "1234", "12345678", `[{"a":[null,1.5]}]`} {
		f.Add([]byte(text))
	}
	f.Add([]byte("::1"))
	f.Add(encode(f, codec.Upgrade(nil, nil, toEuros), 2.5))
	f.Fuzz(func(t *testing.T, src []byte) {
		survives(t, codec.Msgpack[everything](), src)
		survives(t, codec.Msgpack[any](), src)
		survives(t, forKey[order](t, nil), src)
		survives(t, events, src)
		survives(t, codec.JSON[line](), src)
		survives(t, forKey(t, events), src)
		survives(t, codec.JSON[any](), src)
		survives(t, codec.Union(codec.CaseOf[event]("opened", opened{}), codec.Fallback[event](other{})), src)
		survives(t, codec.Upgrade(nil, nil, toEuros), src)
		survives(t, forKey(t, codec.JSON[line]()), src)
		survives(t, codec.Binary[netip.AddrPort](), src)
		survives(t, codec.Text[netip.Addr](), src)
		survives(t, codec.Number[float64](), src)
		isExact(t, codec.String(), src, true)
		isExact(t, codec.Bytes(), src, true)
		isExact(t, forValue[bool](t, nil), src, len(src) == 1 && src[0] <= 1)
		isExact(t, codec.Number[int8](), src, len(src) == 1)
		isExact(t, codec.Number[uint16](), src, len(src) == 2)
		isExact(t, codec.Number[int32](), src, len(src) == 4)
		isExact(t, codec.Number[uint64](), src, len(src) == 8)
	})
}

func FuzzKey(f *testing.F) {
	type key struct {
		S string
		I int64
		U uint64
		F float64
	}
	f.Add("", int64(0), uint64(0), 0.0, int64(0))
	f.Add("\xff", int64(-1<<40), uint64(1<<63), -1.5, int64(-1<<62))
	f.Fuzz(func(t *testing.T, s string, i int64, u uint64, x float64, micros int64) {
		c := forKey[windowed[key]](t, nil)
		v := windowed[key]{Key: key{s, i, u, x}, Start: time.UnixMicro(micros).UTC()}
		src := encode(t, c, v)
		got, err := c.Decode(src)
		if isNaN := v.Key.F != x; err != nil || got != v && !isNaN {
			t.Fatalf("got %#v, %v; want %#v", got, err, v)
		}
		got.Start = got.Start.In(east)
		if again := encode(t, c, got); !bytes.Equal(again, src) {
			t.Fatalf("equal keys are %x and %x", src, again)
		}
	})
}
