package codec

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/internal/ground/alloctest"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/msgwire"
)

// allLeaves has every kind of leaf, and every way of holding one.
type allLeaves struct {
	B bool
	I int
	Widths
	F    float32
	G    float64
	S    string `msgpack:"s,alias:T"`
	At   time.Time
	Left int `msgpack:"-"`
	Two  [2]struct{ S string }
	None struct{}
}

type Widths struct {
	I8  int8
	I16 int16
	I32 int32
	I64 int64
	U8  uint8
	U16 uint16
	U32 uint32
	U64 uint64
}

var leafSamples = []allLeaves{
	{},
	{
		B: true, I: -1, F: 1.5, G: math.Copysign(0, -1), S: "text", At: time.Unix(1e9, 5), Two: [2]struct{ S string }{{"a"}, {"b"}},
		Widths: Widths{math.MinInt8, math.MinInt16, math.MinInt32, math.MinInt64, math.MaxUint8, math.MaxUint16, math.MaxUint32, math.MaxUint64},
	},
	{F: float32(math.NaN()), S: strings.Repeat("x", maxSharedBytes+1), At: time.Unix(1e9, 0)},
}

// withoutShortcuts returns Msgpack as it is without flat plans.
func withoutShortcuts[T any](t testing.TB, key bool) Codec[T] {
	p, err := (&planner{key: key, plans: map[reflect.Type]*plan{}, noShortcuts: true}).plan(reflect.TypeFor[T](), root)
	expect.OK(t, err)
	return &builtin[T]{name: "msgpack", typ: reflect.TypeFor[T](), encode: p.encodeSlot, decode: p.decodeAll}
}

// flatChecker returns a function which checks that flat plans change no value, error or encoding.
func flatChecker[T any](t testing.TB, key bool) func(testing.TB, []byte) {
	fast, err := resolve(Msgpack[T](), key)
	expect.OK(t, err)
	slow := withoutShortcuts[T](t, key)
	return func(t testing.TB, src []byte) {
		lent := bytes.Clone(src)
		got, err := fast.Decode(lent)
		clear(lent)
		want, wantErr := slow.Decode(src)
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) && fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) {
			t.Fatalf("%x gave %#v, %v; want %#v, %v", src, got, err, want, wantErr)
		}
		if err != nil {
			return
		}
		ours, err := fast.Append(nil, got)
		theirs, wantErr := slow.Append(nil, want)
		if err != nil || wantErr != nil || !bytes.Equal(ours, theirs) {
			t.Fatalf("%#v is written as %x, %v; want %x, %v", got, ours, err, theirs, wantErr)
		}
	}
}

// flatCases returns the samples as values and as keys, and a check of such bytes alone and in a slice.
func flatCases(t testing.TB) (seeds [][]byte, check func(testing.TB, []byte)) {
	var alone, inSlice []func(testing.TB, []byte)
	for _, key := range []bool{false, true} {
		alone = append(alone, flatChecker[allLeaves](t, key))
		inSlice = append(inSlice, flatChecker[[]allLeaves](t, key))
		for _, sample := range leafSamples {
			seed, err := withoutShortcuts[allLeaves](t, key).Append(nil, sample)
			expect.OK(t, err)
			seeds = append(seeds, seed)
		}
	}
	return seeds, func(t testing.TB, src []byte) {
		for i := range alone {
			alone[i](t, src)
			inSlice[i](t, append(msgwire.AppendHeader(nil, msgwire.Array, 1), src...))
		}
	}
}

func FuzzFlat(f *testing.F) {
	seeds, check := flatCases(f)
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, src []byte) { check(t, src) })
}

func TestFlatPlansReadDamageAsOthersDo(t *testing.T) {
	seeds, check := flatCases(t)
	for _, seed := range [][]byte{seeds[1], seeds[1+len(leafSamples)]} {
		check(t, append(bytes.Clone(seed), 0))
		for i := range seed {
			check(t, seed[:i])
			for _, b := range []byte{0, 'T', 0xc0, 0xff, seed[i] + 1, seed[i] + 4, seed[i] - 4} {
				damaged := bytes.Clone(seed)
				damaged[i] = b
				check(t, damaged)
			}
		}
	}
}

func TestFlatPlansWriteWhatTheLibraryDoes(t *testing.T) {
	for _, sample := range leafSamples {
		var want bytes.Buffer
		e := msgpack.NewEncoder(&want)
		e.UseCompactInts(true)
		expect.OK(t, e.Encode(sample))
		got, err := Msgpack[allLeaves]().Append(nil, sample)
		expect.OK(t, err)
		expect.Equal(t, got, want.Bytes())
	}
}

func TestShortStringsShareAnAllocation(t *testing.T) {
	c := Msgpack[allLeaves]()
	for text, want := range map[string]float64{"short": 1, strings.Repeat("x", maxSharedBytes): 3} {
		src, err := c.Append(nil, allLeaves{S: text, Two: [2]struct{ S string }{{"one"}, {"two"}}})
		expect.OK(t, err)
		expect.Equal(t, alloctest.Fewest(100, func() { _, _ = c.Decode(src) }), want, "allocations")
	}
}
