package protobuf_test

import (
	"bytes"
	"math"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/codec/protobuf"
	"github.com/streambed/streambed/internal/ground/expect"
)

func errorOf[T any](_ T, err error) error { return err }

func TestKeysAndValuesAreWhatTheLibraryWritesAndReads(t *testing.T) {
	for _, m := range []*dynamicpb.Message{parse(everyKind, everyValue), parse(everyKind, ""), parse(withGroup("7"), "Part { id: 1 } counts: [1, 2]")} {
		values := protobuf.Dynamic(m.Descriptor())
		want := must(proto.MarshalOptions{Deterministic: true}.Marshal(m))
		for _, c := range []codec.Codec[*dynamicpb.Message]{values, must(codec.ForKey(values))} {
			expect.Equal(t, string(must(c.Append([]byte("before"), m))), "before"+string(want))
			expect.Equal(t, must(c.Append(nil, m)) == nil, false, "whether it is a tombstone")
			if got := must(c.Decode(want)); !proto.Equal(got, m) {
				t.Errorf("%v came back as %v", m, got)
			}
		}
	}
}

// Keys are stored, so their bytes must never change.
func TestEqualKeysHaveOneForm(t *testing.T) {
	d := declare("Key: string site 3; oneof int32 n 1; double d 2; repeated float fs 4")
	keys := must(codec.ForKey(protobuf.Dynamic(d)))
	const want = "\x08\x00\x1a\x01a\x22\x08\x00\x00\x00\x00\x00\x00\xc0\x7f"
	for _, spelling := range []string{
		want,
		"\x1a\x01b\x25\x00\x00\x00\x80\x25\x01\x00\xc0\xff\x1a\x01a\x08\x80\x00", // out of order, twice, unpacked, -0, another NaN, padded
		want + "\x11\x00\x00\x00\x00\x00\x00\x00\x80",                            // -0 where 0 is left out
	} {
		expect.Equal(t, string(must(keys.Append(nil, must(keys.Decode([]byte(spelling)))))), want)
	}
	doubles := must(codec.ForKey(protobuf.Codec[*wrapperspb.DoubleValue]()))
	expect.Equal(t, string(must(doubles.Append(nil, wrapperspb.Double(-math.NaN())))), "\x09\x00\x00\x00\x00\x00\x00\xf8\x7f")
}

func TestRefusedTypes(t *testing.T) {
	type wrapped struct{ *wrapperspb.BoolValue }
	expect.ErrorText(t, errorOf(codec.ForKey(protobuf.Codec[*structpb.ListValue]())), "field values.struct_value.fields is a map")
	expect.ErrorText(t, errorOf(codec.ForKey(protobuf.Codec[*anypb.Any]())), "is an Any")
	expect.ErrorText(t, errorOf(codec.ForKey(protobuf.Codec[*descriptorpb.FileOptions]())), "extensions")
	expect.ErrorText(t, errorOf(codec.ForValue(protobuf.Codec[proto.Message]())), "no pointer to a generated message")
	expect.ErrorText(t, errorOf(codec.ForValue(protobuf.Codec[*wrapped]())), "no pointer to a generated message")
	expect.ErrorText(t, errorOf(protobuf.Codec[*dynamicpb.Message]().Decode(nil)), "protobuf.Dynamic")
	expect.ErrorText(t, errorOf(protobuf.Dynamic(nil).Append(nil, nil)), "no descriptor")
	expect.ErrorText(t, errorOf(codec.ForValue[*wrapperspb.BoolValue](nil)), "is a Protobuf message", "protobuf.Codec")
}

func TestRefusedValues(t *testing.T) {
	structs := protobuf.Codec[*structpb.Struct]()
	expect.ErrorText(t, errorOf(structs.Append(nil, nil)), "nil", "tombstone")
	cycle := &structpb.Struct{}
	list := &structpb.ListValue{Values: []*structpb.Value{structpb.NewStructValue(cycle)}}
	cycle.Fields = map[string]*structpb.Value{"self": structpb.NewListValue(list)}
	expect.ErrorText(t, errorOf(structs.Append(nil, cycle)), "cycle")

	values := protobuf.Dynamic(everyKind)
	keys := must(codec.ForKey(values))
	expect.ErrorText(t, errorOf(values.Append(nil, parse(declare("All: bool s 20"), ""))), "another descriptor")
	expect.ErrorText(t, errorOf(values.Append(nil, &dynamicpb.Message{})), "another descriptor")
	unknown := must(values.Decode([]byte("\x8a\x01\x03\xf8\x01\x01")))
	expect.Equal(t, string(must(values.Append(nil, unknown))), "\x8a\x01\x03\xf8\x01\x01")
	expect.ErrorText(t, errorOf(keys.Append(nil, unknown)), "unknown fields")
	notText := parse(everyKind, "")
	notText.Set(everyKind.Fields().ByName("s"), protoreflect.ValueOfString("\xff"))
	expect.ErrorText(t, errorOf(keys.Append(nil, notText)), "UTF-8")

	old := withGroup("7")
	partial := parse(old, "")
	partial.Mutable(old.Fields().ByNumber(1))
	expect.ErrorText(t, errorOf(must(codec.ForKey(protobuf.Dynamic(old))).Append(nil, partial)), "required")
}

func TestWhatUnmarshalWouldMisreadIsAnError(t *testing.T) {
	const tooLarge = "\x80\x80\x80\x80\x10"
	for stored, want := range map[string]string{
		"\x10" + tooLarge:             "All.i has a number that int32 cannot hold",
		"\x20" + tooLarge:             "All.u has a number",
		"\x7a\x05" + tooLarge:         "All.zs has a number",
		"\x8a\x01\x06\x10" + tooLarge: "All.i has a number",
		"\x08\x02":                    "All.t has a number",
		"\x12\x01a":                   "All.i is declared as int32, but is stored with the wire type 2",
	} {
		expect.OK(t, proto.Unmarshal([]byte(stored), dynamicpb.NewMessage(everyKind)))
		expect.ErrorText(t, errorOf(protobuf.Dynamic(everyKind).Decode([]byte(stored))), want)
	}
	expect.ErrorText(t, errorOf(protobuf.Dynamic(everyKind).Decode([]byte("\xc1v2:json:1"))), "codec.Upgrade")
}

func FuzzDecode(f *testing.F) {
	old := withGroup("7")
	structs := new(structpb.Struct).ProtoReflect().Descriptor()
	var codecs []codec.Codec[*dynamicpb.Message]
	for _, m := range []*dynamicpb.Message{
		parse(everyKind, everyValue), parse(old, "Part { id: 1 } counts: 2"), parse(structs, `fields { key: "a" value { list_value {} } }`),
	} {
		f.Add(must(proto.Marshal(m)))
		codecs = append(codecs, protobuf.Dynamic(m.Descriptor()))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		for _, values := range codecs {
			m, err := values.Decode(stored)
			if err != nil {
				continue
			}
			if again := must(values.Decode(must(values.Append(nil, m)))); !proto.Equal(again, m) {
				t.Errorf("%v came back as %v", m, again)
			}
			keys, err := codec.ForKey(values)
			if err != nil {
				continue
			}
			key, err := keys.Append(nil, m)
			if err == nil && !bytes.Equal(must(keys.Append(nil, must(keys.Decode(key)))), key) {
				t.Errorf("the key %q is not stable", key)
			}
		}
	})
}
