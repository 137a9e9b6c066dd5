package codec_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
)

// refused checks that every way of using c reports the refusal.
func refused[T any](t *testing.T, c codec.Codec[T], text string) {
	t.Helper()
	var zero T
	_, forValue := codec.ForValue(c)
	_, forKey := codec.ForKey(c)
	_, appending := c.Append(nil, zero)
	_, decoding := c.Decode(nil)
	for _, err := range []error{forValue, forKey, appending, decoding} {
		expect.ErrorText(t, err, text)
	}
}

func refusedByBoth[T any](t *testing.T, text string) {
	t.Helper()
	refused(t, codec.Msgpack[T](), text)
	refused(t, codec.JSON[T](), text)
}

func TestRefusals(t *testing.T) {
	type Inner struct{ A int }
	type hidden struct{ A int }
	type loop *loop
	type Self struct{ *Self }
	refusedByBoth[struct{ Items []*leaky }](t, "field Items[].secret is unexported")
	refusedByBoth[struct{ *hidden }](t, "field hidden is unexported")
	refusedByBoth[struct{ Err error }](t, "field Err is the interface error")
	refusedByBoth[event](t, "use codec.Union")
	refusedByBoth[struct{ C chan int }](t, "field C is a chan int")
	refusedByBoth[struct{ F map[string]func() }](t, "field F[] is a func()")
	refusedByBoth[complex128](t, "it is a complex128")
	refusedByBoth[loop](t, "pointer to a pointer")
	refusedByBoth[struct{ W writeOnly }](t, "has MarshalText but no method to read")
	refusedByBoth[map[*int]int](t, "map keyed by *int")
	refusedByBoth[map[any]int](t, "map keyed by interface {}")
	refusedByBoth[struct {
		Inner
		A int
	}](t, `field A and field Inner.A are both stored as "A"`)

	refused(t, codec.JSON[Self](), "embeds its own struct")
	refused(t, codec.JSON[map[line]int](), "map keyed by")
	refused(t, codec.JSON[map[string]big.Int](), "inside a map")
	refused(t, codec.JSON[[]stamped](), "field [].Note would be lost")
	refused(t, codec.Binary[stamped](), "field Note would be lost")
	refused(t, codec.Text[*promoted[int]](), "field Extra would be lost")
	refused(t, codec.Text[struct{ *time.Time }](), "nil when decoding")
	refused(t, codec.Text[writeOnly](), "has no UnmarshalText")
	refused(t, codec.Binary[line](), "has no MarshalBinary")

	_, err := codec.ForValue[leaky](nil)
	expect.ErrorText(t, err, "field secret is unexported")
}

func TestUnionRefusals(t *testing.T) {
	of := codec.CaseOf[event]
	refused(t, codec.Union[event](), "no cases")
	refused(t, codec.Union(codec.CaseOf("a", opened{})), "must be an interface")
	refused(t, codec.Union(of("a", nil)), "has no type")
	refused(t, codec.Union(of("", opened{})), "empty tag")
	refused(t, codec.Union(of("a", opened{}), of("a", &closed{})), "share the tag")
	refused(t, codec.Union(of("a", opened{}), of("b", opened{})), "two tags")
	refused(t, codec.Union(of("a", leaky{secret: 1})), `case "a" (codec_test.leaky): field secret`)
}

func refusedAsKey[T any](t *testing.T, text string) {
	t.Helper()
	for _, c := range []codec.Codec[T]{nil, codec.Msgpack[T](), codec.JSON[T]()} {
		_, err := codec.ForKey(forValue(t, c))
		expect.ErrorText(t, err, text)
	}
}

func TestKeyRefusals(t *testing.T) {
	refusedAsKey[struct{ Labels map[string]string }](t, "field Labels is a map")
	refusedAsKey[[]any](t, "is an interface")
}

func badValue[T any](t *testing.T, c codec.Codec[T], v T, text string) {
	t.Helper()
	dst, err := forValue(t, c).Append([]byte("dst"), v)
	expect.ErrorText(t, err, text)
	if string(dst) != "dst" {
		t.Errorf("a failed Append returned %q", dst)
	}
}

func chain(length int) (head *node) {
	for range length {
		head = &node{head}
	}
	return head
}

func TestBadValues(t *testing.T) {
	cycle, list := &node{}, []any{nil}
	cycle.Next = cycle
	list[0] = list
	badValue(t, nil, cycle, "cyclic")
	badValue(t, nil, list, "cyclic")
	badValue(t, codec.JSON[*node](), cycle, "cycle")
	badValue(t, forKey(t, codec.JSON[*node]()), cycle, "cyclic")
	badValue(t, codec.JSON[*node](), chain(10001), "too deeply")
	badValue(t, nil, struct{ V any }{line{}}, "field V: a codec_test.line in an interface")
	badValue[*big.Int](t, nil, nil, "pointer is nil")
	badValue(t, nil, verbatim{"\x01\x02"}, "invalid msgpack")
	badValue(t, events, nil, "nil is not a case")
	badValue[event](t, events, (*closed)(nil), "pointer is nil")
	badValue[event](t, events, leaky{}, "add it with codec.CaseOf")
	badValue[event](t, events, &opened{}, "but codec_test.opened is")
}

func TestWhatIsWrittenCanBeRead(t *testing.T) {
	c := codec.Msgpack[*node]()
	wantDecode(t, c, encode(t, c, chain(1000)), chain(1000))
	badValue(t, c, chain(1001), "too deeply")
}

func badBytes[T any](t *testing.T, c codec.Codec[T], src, text string) {
	t.Helper()
	_, err := forValue(t, c).Decode([]byte(src))
	expect.ErrorText(t, err, text)
}

func TestBadBytes(t *testing.T) {
	badBytes[int32](t, nil, "12345", "got 5 bytes, want 4")
	badBytes[bool](t, nil, "", "got 0 bytes")
	badBytes[bool](t, nil, "\x02", "want 0 or 1")
	badBytes[blob](t, nil, "boom", "panic: boom")
	badBytes[[]blob](t, nil, "\x91\xa4boom", "panic: boom")
	badBytes(t, codec.JSON[line](), "{} {}", "after top-level value")
	badBytes[line](t, nil, "", "unexpected EOF")
	badBytes[line](t, nil, "\x80\x00", "1 trailing bytes")
	badBytes[line](t, nil, "\xc1", "invalid code")
	badBytes[line](t, nil, "\x81\xa3SKU\x01", "field SKU: got an integer, want a string")
	badBytes[line](t, nil, "\x81\xa5Count\xff", "-1 is out of range for uint16")
	badBytes[line](t, nil, "\x81\xa5Count\xce\x00\x01\x00\x00", "65536 is out of range")
	badBytes[line](t, nil, "\x91\xa1a", "cannot gain or lose fields")
	badBytes[[]int64](t, nil, "\x91\xcf\x80\x00\x00\x00\x00\x00\x00\x00", "out of range")
	badBytes[[]float32](t, nil, "\x91\xcb\x7f\xe0\x00\x00\x00\x00\x00\x00", "out of range")
	badBytes[[2]int](t, nil, "\x91\x01", "got 1 elements, want 2")
	badBytes[[2]byte](t, nil, "\xc4\x01a", "got 1 bytes, want 2")
	badBytes[point](t, nil, "\x93\x01\x02\x03", "1 trailing bytes")
	badBytes[map[int]int](t, nil, "\xc7\x05\x01\xdf\x7f\xff\xff\xff", "got an extension, want a map")
	badBytes[any](t, nil, strings.Repeat("\x91", 1<<20), "too deeply")
	badBytes[any](t, nil, "\x81\x81\x01\x02\x03", "keys are not strings")
	wantDecode[any](t, codec.Msgpack[any](), []byte("\x81\x81\xa1a\x02\x03"), map[string]any{"map[a:2]": int64(3)})
	for _, code := range []string{"\xc6", "\xc9", "\xdb", "\xdd", "\xdf"} {
		badBytes[any](t, nil, code+"\xff\xff\xff\xff\x00", "unexpected EOF")
	}
	badBytes(t, events, "\x81\xa5moved\x80", `unknown tag "moved": the union has ["opened" "closed"]`)
	badBytes(t, events, "\x80", "0 entries")
	badBytes(t, events, "\xc0", "got nil")
}

func TestOnlyATimestampIsATime(t *testing.T) {
	for src, text := range map[string]string{
		"\xd6\x0d\x00\x00\x00\x01":                 "extension 13",
		"\xd4\x05\x01":                             "extension 5",
		"\xd4\xff\x01":                             "timestamp of 1 bytes",
		"\xd7\xff\xee\x6b\x28\x00\x00\x00\x00\x01": "1000000000 nanoseconds",
		"\xc7\x0c\xff\xff\xff\xff\xff" + "\x00\x00\x00\x00\x00\x00\x00\x01": "4294967295 nanoseconds",
	} {
		badBytes[time.Time](t, nil, src, text)
		badBytes[any](t, nil, src, text)
	}
	c := codec.Msgpack[time.Time]()
	for _, seconds := range []int64{-1, 0, 1<<32 - 1, 1 << 32, 1<<34 - 1, 1 << 34} {
		for _, nanos := range []int64{0, 999_999_999} {
			at := time.Unix(seconds, nanos).UTC()
			wantDecode(t, c, encode(t, c, at), at)
		}
	}
	wantDecode(t, c, []byte("\xb91970-01-01T01:00:01+01:00"), time.Unix(1, 0).UTC())
}

func TestEveryTruncationIsAnError(t *testing.T) {
	c := codec.Msgpack[everything]()
	src := encode(t, c, sample)
	for n := range src {
		badBytes(t, c, string(src[:n]), "unexpected EOF")
	}
}
