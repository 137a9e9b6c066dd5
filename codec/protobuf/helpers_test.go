package protobuf_test

import (
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// declare returns a proto3 message, given as "Order: string id 1; repeated self parts 2; reserved 3".
// A field may begin with repeated, optional or oneof. Its type may be self, or an enum such as A=0,B=1.
func declare(text string) protoreflect.MessageDescriptor {
	name, fields, _ := strings.Cut(text, ":")
	m := &descriptorpb.DescriptorProto{Name: &name}
	for declared := range strings.SplitSeq(fields, ";") {
		declareField(m, strings.Fields(declared))
	}
	file := &descriptorpb.FileDescriptorProto{Name: new("a.proto"), Syntax: new("proto3"), MessageType: []*descriptorpb.DescriptorProto{m}}
	return must(protodesc.NewFile(file, nil)).Messages().Get(0)
}

func declareField(m *descriptorpb.DescriptorProto, words []string) {
	last := len(words) - 1
	number := int32(must(strconv.Atoi(words[last])))
	if words[0] == "reserved" {
		m.ReservedRange = append(m.ReservedRange, &descriptorpb.DescriptorProto_ReservedRange{Start: &number, End: new(number + 1)})
		return
	}
	f := &descriptorpb.FieldDescriptorProto{Name: &words[last-1], Number: &number}
	m.Field = append(m.Field, f)
	switch kind := words[last-2]; {
	case kind == "self":
		f.TypeName = m.Name
	case strings.Contains(kind, "="):
		enum := &descriptorpb.EnumDescriptorProto{Name: new("Enum")}
		for value := range strings.SplitSeq(kind, ",") {
			name, number, _ := strings.Cut(value, "=")
			enum.Value = append(enum.Value, &descriptorpb.EnumValueDescriptorProto{Name: &name, Number: new(int32(must(strconv.Atoi(number))))})
		}
		m.EnumType = append(m.EnumType, enum)
		f.TypeName = enum.Name
	default:
		f.Type = descriptorpb.FieldDescriptorProto_Type(descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+strings.ToUpper(kind)]).Enum()
	}
	switch words[0] {
	case "repeated":
		f.Label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum()
	case "optional", "oneof":
		f.Proto3Optional = new(words[0] == "optional")
		f.OneofIndex = new(int32(0))
		m.OneofDecl = []*descriptorpb.OneofDescriptorProto{{Name: new("choice")}}
	}
}

// parse returns a message, given in Protobuf's text format.
func parse(descriptor protoreflect.MessageDescriptor, text string) *dynamicpb.Message {
	m := dynamicpb.NewMessage(descriptor)
	return must(m, prototext.Unmarshal([]byte(text), m))
}

// withGroup is a proto2 message with a group, a default and a required field.
func withGroup(defaultValue string) protoreflect.MessageDescriptor {
	var file descriptorpb.FileDescriptorProto
	must[proto.Message](&file, prototext.Unmarshal([]byte(`name: "a.proto" message_type { name: "Old"
		field { name: "part" number: 1 type: TYPE_GROUP type_name: "Part" }
		field { name: "counts" number: 2 type: TYPE_INT32 label: LABEL_REPEATED }
		nested_type { name: "Part"
			field { name: "id" number: 1 type: TYPE_INT32 label: LABEL_REQUIRED }
			field { name: "size" number: 2 type: TYPE_INT32 default_value: "`+defaultValue+`" } } }`), &file))
	return must(protodesc.NewFile(&file, nil)).Messages().Get(0)
}

// everyKind has each kind of field that a key can hold, out of the order of their numbers.
var everyKind = declare(`All: string s 20; bytes b 19; bool t 1; int32 i 2; int64 l 3; uint32 u 4; uint64 ul 5; sint32 z 6; sint64 zl 7;
	fixed32 x 8; fixed64 xl 9; sfixed32 y 10; sfixed64 yl 11; float f 12; double d 13; A=0,B=1 e 14; repeated sint32 zs 15;
	repeated string ss 16; self inner 17; repeated self parts 18; optional double od 300`)

const everyValue = `s: "é" b: "\xff" t: true i: -1 l: -2 u: 4294967295 ul: 5 z: -2147483648 zl: -7 x: 8 xl: 9 y: -10 yl: -11 f: 1.5 d: -2.5
	e: B zs: [1, -1] ss: ["", "a"] inner {} parts { i: 1 } parts {} od: 0`
