package sortkey_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/sortkey"
)

type format struct {
	from func(dst, src []byte) []byte
	to   func(dst, key []byte) ([]byte, error)
}

var (
	msgpack = format{sortkey.FromMsgpack, sortkey.ToMsgpack}
	json    = format{sortkey.FromJSON, sortkey.ToJSON}
)

// key returns the sort key of src, once it has led back to src.
func (f format) key(t testing.TB, src []byte) []byte {
	t.Helper()
	key := f.from([]byte("in"), src)
	back, err := f.to([]byte("out"), key[2:])
	if err != nil || string(key[:2]) != "in" || string(back) != "out"+string(src) {
		t.Fatalf("%q is stored as %q, and comes back as %q: %v", src, key, back, err)
	}
	return key[2:]
}

type (
	composite struct {
		Flag  bool
		Int   int64
		Name  string
		At    time.Time
		Inner *inner
		Path  []string
		Pair  [2]int8
	}
	inner struct {
		Uint  uint64
		Float float64
		Small float32
	}
)

func compare(a, b composite) int {
	rank := map[bool]int{true: 1}
	byInner := cmp.Compare(rank[a.Inner != nil], rank[b.Inner != nil])
	if a.Inner != nil && b.Inner != nil {
		byInner = cmp.Or(cmp.Compare(a.Inner.Uint, b.Inner.Uint), cmp.Compare(a.Inner.Float, b.Inner.Float),
			cmp.Compare(a.Inner.Small, b.Inner.Small))
	}
	return cmp.Or(cmp.Compare(rank[a.Flag], rank[b.Flag]), cmp.Compare(a.Int, b.Int), cmp.Compare(a.Name, b.Name), a.At.Compare(b.At),
		byInner, slices.Compare(a.Path, b.Path), slices.Compare(a.Pair[:], b.Pair[:]))
}

// redraw gives one field a new value. Values gather where an encoding changes its size.
func redraw(r *rand.Rand, k *composite, field int) {
	number := func() int64 {
		if r.IntN(2) == 0 {
			return int64(r.Uint64()) >> r.IntN(64)
		}
		return int64(1-2*r.IntN(2))<<r.IntN(64) + r.Int64N(3) - 1
	}
	text := func() string {
		all := strings.Repeat("a", []int{0, 0, 0, 30, 254}[r.IntN(5)])
		for range r.IntN(4) {
			all += []string{"\x00", "\x01", "\n", `"`, `\`, "a", "b", "é", "\u2028", "\U0010ffff"}[r.IntN(10)]
		}
		return all
	}
	in := inner{}
	if k.Inner != nil {
		in = *k.Inner
	}
	switch field {
	case 0:
		k.Flag = r.IntN(2) == 0
	case 1:
		k.Int = number()
	case 2:
		k.Name = text()
	case 3:
		k.At = time.Unix(number()%(1<<35), 0).In(time.FixedZone("", 3600*r.IntN(3)))
	case 4:
		k.At = k.At.Truncate(time.Second).Add(time.Duration(r.Int64N(1e9)).Truncate(time.Duration(math.Pow10(r.IntN(10)))))
	case 5:
		k.Inner = nil
	case 6:
		in.Uint = uint64(number())
		k.Inner = &in
	case 7:
		in.Float = float64(number()) * math.Pow10(r.IntN(100)-60)
		k.Inner = &in
	case 8:
		in.Small = float32(number()%1000) / 8
		k.Inner = &in
	case 9:
		k.Path = slices.Repeat([]string{""}, []int{0, 0, 1, 15}[r.IntN(4)])
		for range r.IntN(3) {
			k.Path = append(k.Path, text())
		}
	default:
		k.Pair = [2]int8{int8(r.IntN(3) - 1), int8(number())}
	}
}

func TestKeysSortByValue(t *testing.T) {
	const fields = 11
	for f, c := range map[*format]codec.Codec[composite]{&msgpack: codec.Msgpack[composite](), &json: codec.JSON[composite]()} {
		c, err := codec.ForKey(c)
		expect.OK(t, err)
		r := rand.New(rand.NewPCG(1, 2))
		var last composite
		var lastKey []byte
		for i := range 20_000 {
			// The fields before the first that is drawn stay equal, so that each gets to decide.
			next := last
			for range 1 + r.IntN(2) {
				redraw(r, &next, r.IntN(fields))
			}
			encoded, err := c.Append(nil, next)
			expect.OK(t, err)
			key := f.key(t, encoded)
			if got, want := bytes.Compare(lastKey, key), compare(last, next); i > 0 && got != want {
				t.Fatalf("%s: %+v against %+v gives %d, want %d\n%q\n%q", c.Name(), last, next, got, want, lastKey, key)
			}
			last, lastKey = next, key
		}
	}
}

func unhex(t testing.TB, text string) []byte {
	b, err := hex.DecodeString(text)
	expect.OK(t, err)
	return b
}

// Each list ascends. It has what only a type's own methods or a user's codec would write.
var (
	msgpackInOrder = strings.Fields(`
		c0 c2 c3 d38000000000000000 d3fffffffffffffffe ff d000 01 cf0000000000000002 cc80 cfffffffffffffffff
		cbfff0000000000000 cb0000000000000000 cb7ff0000000000000 cb7ff8000000000000
		a0 d90161 a26100 a162 c400 c40100 c4020000 c50001ff
		c70cff00000000ffffffffffffffff d6ff00000001 c70cff000000010000000000000001 d7ff0000000000000002 d40100
		90 dc000101 920100 9102 81a16109 81a16201 01ff c1`)
	jsonInOrder = strings.Fields(`
		null false true -1e+400 -12 -1.25 -1.2 -1e-7 -0 1e-400 0.001 1.50 2 1E1 100 123456789012345678901234567890123456789
		"" "\n" "2024-03-03" "2024-03-03T00:00:00Z" "2024-03-03T00:00:00.5Z" "2024-03-03T00:00:00.51Z" "2024-03-03T00:00:01Z"
		"\u0061" "b" [] [9] [9,0] [10] {} {"a":9} {"a":10} "open 1e99999999999 [1,] nul`)
)

func TestUnusualSpellingsSortByValue(t *testing.T) {
	ascend := func(f format, texts []string, parse func(string) []byte) {
		for i := 1; i < len(texts); i++ {
			if bytes.Compare(f.key(t, parse(texts[i-1])), f.key(t, parse(texts[i]))) >= 0 {
				t.Errorf("%s does not sort before %s", texts[i-1], texts[i])
			}
		}
	}
	ascend(msgpack, msgpackInOrder, func(text string) []byte { return unhex(t, text) })
	ascend(json, jsonInOrder, func(text string) []byte { return []byte(text) })
}

func TestTheStoredFormDoesNotChange(t *testing.T) {
	got := msgpack.key(t, unhex(t, "99c0c3ffcd0100a26100c40162d7ff0000000465e3bd80cabf80000081a161d001"))
	want := "c0" + "02" + "04" + "0fff" + "910100" + "b06100ff00" + "b16200" + "b29365e3bd8011" + "a0407fffff" + "c1b0610011fed0010001" + "01"
	expect.Equal(t, hex.EncodeToString(got), want)
	got = json.key(t, []byte(`{"a":[-1.5,0,20,1e2,"2024-03-03T00:00:00Z"]}`))
	want = "\xc1\xb0a\x00\xc0" + "\xa2\x0f\xff\xce\xca\xfe" + "\xa3" + "\xa4\x122\x01" + "\xa4\x131\x01\xfe1e2\x00" +
		"\xb02024-03-03T00:00:00\x00\xfd" + "\x01\x01"
	expect.Equal(t, string(got), want)
}

func TestLongAndDeepKeysComeBack(t *testing.T) {
	for _, n := range []int{999, 1000, 1001, 1 << 16} {
		msgpack.key(t, append(bytes.Repeat([]byte{0x91}, n), 0))
		json.key(t, []byte(strings.Repeat("[", n)+strings.Repeat("]", n)))
		for _, code := range []byte{0xc6, 0xdb, 0xdd} {
			msgpack.key(t, append([]byte{code, 0, byte(n >> 16), byte(n >> 8), byte(n)}, make([]byte, n)...))
		}
	}
}

func TestMalformedKeysAreRefused(t *testing.T) {
	for _, key := range []string{"", "\x01", "\x02\x02", "\x91\x01", "\xa1\x00", "\xa4\x11", "\xb0a", "\xb2\x10", "\xc0\x02", strings.Repeat("\xc0", 1<<20)} {
		for _, f := range []format{msgpack, json} {
			if got, err := f.to(nil, []byte(key)); err == nil {
				t.Errorf("%.20q was read as %q", key, got)
			}
		}
	}
}

// FuzzRoundTrip takes its input both as an encoded key and as a sort key.
func FuzzRoundTrip(f *testing.F) {
	for _, text := range msgpackInOrder {
		f.Add(unhex(f, text))
		f.Add(msgpack.key(f, unhex(f, text)))
	}
	for _, text := range jsonInOrder {
		f.Add([]byte(text))
		f.Add(json.key(f, []byte(text)))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, f := range []format{msgpack, json} {
			f.key(t, input)
			if encoded, err := f.to(nil, input); err == nil {
				f.key(t, encoded)
			}
		}
	})
}

type visit struct {
	Site string
	Day  time.Time
	User int64
}

func visitKeys(t testing.TB, each func(f format, c codec.Codec[visit], k visit, encoded []byte)) {
	k := visit{"example.org", time.Date(2026, 3, 3, 0, 0, 0, 5e8, time.UTC), 123456}
	for f, c := range map[*format]codec.Codec[visit]{&msgpack: codec.Msgpack[visit](), &json: codec.JSON[visit]()} {
		c, err := codec.ForKey(c)
		expect.OK(t, err)
		encoded, err := c.Append(nil, k)
		expect.OK(t, err)
		each(*f, c, k, encoded)
	}
}

func TestRewritingDoesNotAllocate(t *testing.T) {
	visitKeys(t, func(f format, c codec.Codec[visit], _ visit, encoded []byte) {
		key, back := make([]byte, 0, 200), make([]byte, 0, 200)
		if n := testing.AllocsPerRun(10, func() { back, _ = f.to(back[:0], f.from(key, encoded)) }); n != 0 {
			t.Errorf("%s: %v allocations", c.Name(), n)
		}
	})
}

// BenchmarkKey sets each direction beside the encoding that comes before it.
func BenchmarkKey(b *testing.B) {
	visitKeys(b, func(f format, c codec.Codec[visit], k visit, encoded []byte) {
		key, room := f.key(b, encoded), make([]byte, 0, 200)
		b.Run(c.Name()+"/encode", func(b *testing.B) {
			for b.Loop() {
				_, _ = c.Append(room, k)
			}
		})
		b.Run(c.Name()+"/from", func(b *testing.B) {
			for b.Loop() {
				f.from(room, encoded)
			}
		})
		b.Run(c.Name()+"/to", func(b *testing.B) {
			for b.Loop() {
				_, _ = f.to(room, key)
			}
		})
	})
}
