package codec_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/alloctest"
	"github.com/streambed/streambed/internal/ground/expect"
)

func allocates[T any](t *testing.T, c codec.Codec[T], v T, appending, decoding float64) {
	t.Helper()
	for _, resolve := range []func(codec.Codec[T]) (codec.Codec[T], error){codec.ForValue[T], codec.ForKey[T]} {
		resolved, err := resolve(c)
		expect.OK(t, err)
		dst := make([]byte, 0, 256)
		src := encode(t, resolved, v)
		got := [3]float64{
			alloctest.Fewest(100, func() { _, _ = resolve(c) }),
			alloctest.Fewest(100, func() { _, _ = resolved.Append(dst, v) }),
			alloctest.Fewest(100, func() { _, _ = resolved.Decode(src) }),
		}
		if want := [3]float64{0, appending, decoding}; got != want {
			t.Errorf("%T: resolving, Append and Decode allocate %v times, want %v", v, got, want)
		}
	}
}

var typical = order{"order-1", 1250, []line{{"apple", 2}, {"pear", 1}}, noon}

func TestAllocations(t *testing.T) {
	allocates(t, nil, "hello", 0, 1)
	allocates(t, codec.String(), "hello", 0, 1)
	allocates(t, codec.Bytes(), []byte("hello"), 0, 1)
	allocates(t, nil, int64(1000), 0, 0)
	allocates(t, codec.Number[float64](), 1.5, 0, 0)
	allocates(t, nil, true, 0, 0)
	allocates(t, nil, windowed[int]{1000, noon, noon}, 0, 0)
	allocates(t, nil, typical, 0, 4) // Three strings and a slice.
	allocates[event](t, events, opened{"ada"}, 1, 3)
}

func BenchmarkStruct(b *testing.B) { benchmarkCodecs(b, typical) }

func BenchmarkFlatStruct(b *testing.B) {
	type visit struct {
		User, Page, Millis int64
		Browser, URL       string
		At                 time.Time
	}
	benchmarkCodecs(b, visit{123456, 7890, 250, "Firefox", "https://example.com/shop/fruit/apples?sort=price", noon})
}

func benchmarkCodecs[T any](b *testing.B, v T) {
	for _, c := range []codec.Codec[T]{codec.Msgpack[T](), codec.JSON[T]()} {
		buf := encode(b, c, v)
		b.Run(c.Name()+"/Append", func(b *testing.B) {
			for b.Loop() {
				if _, err := c.Append(buf[:0], v); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(c.Name()+"/Decode", func(b *testing.B) {
			for b.Loop() {
				if _, err := c.Decode(buf); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
