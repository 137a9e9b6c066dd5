package protobuf_test

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/codec/protobuf"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/shape"
)

func shapeOf(message string, key bool) *shape.Shape {
	c := protobuf.Dynamic(declare(message))
	if key {
		c = must(codec.ForKey(c))
	}
	return shape.Of(c)
}

// written returns what is recorded, and read back from the disk, once each message has written.
func written(messages string, key bool) (s shape.Stored) {
	for message := range strings.SplitSeq(messages, " then ") {
		text := must(json.Marshal(must(s.Write(shapeOf(message, key)))))
		s.Shape = new(shape.Shape)
		must(s, json.Unmarshal(text, s.Shape))
	}
	return s
}

func expectRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" {
		expect.OK(t, err)
	} else {
		expect.ErrorText(t, err, want)
	}
}

func TestChangedMessages(t *testing.T) {
	const order, same = "Order: string id 1; int64 cents 2", "="
	for _, c := range []struct{ name, stored, declared, topic, store, key string }{
		{"unchanged", order, order, "", "", ""},
		{"reordered", order, "Order: int64 cents 2; string id 1", "", "", ""},
		{"renamed field", order, "Order: string id 1; int64 amount 2", "", "", ""},
		{"renamed message", order, "Sale: string id 1; int64 cents 2", "", "", ""},
		{"widened", "Order: bytes id 1; int32 cents 2", order, "", "", ""},
		{"added", order, order + "; bool paid 3", "", "", "paid is not in the stored key"},
		{"removed", order, "Order: string id 1", "", "`reserved 2;`", "cents is in the stored key"},
		{"reserved", order, "Order: string id 1; reserved 2; bool paid 3", "", "", "paid is not in"},
		{"replaced", order, "Order: string id 1; int64 amount 3", "looks like a move", same, "amount is not in"},
		{"narrowed", order, "Order: string id 1; int32 cents 2", "", "stored as int64, but is declared as int32", ""},
		{"another message", order, "Customer: string name 1; int64 age 2", "another field of the stored Order", same, same},
		{"renumbered", order, "Order: string id 1; int64 cents 3", "stored as number 2", same, same},
		{"zigzag", order, "Order: string id 1; sint64 cents 2", "declared as sint64", same, same},
		{"unsigned", order, "Order: string id 1; uint64 cents 2", "declared as uint64", same, same},
		{"wider float", "M: float x 1", "M: double x 1", "stored as float", same, same},
		{"repeated", "M: string id 1", "M: repeated string id 1", "declared as []string", same, same},
		{"element", "M: repeated int32 n 1; self m 2", "M: repeated bool n 1; self m 2", "n[] is stored as int32", same, same},
		{"into a oneof", order, "Order: oneof string id 1; oneof int64 cents 2", "may have both", same, "tells unset from zero"},
		{"wider oneof", "M: oneof bool a 1", "M: oneof bool a 1; oneof bool b 2", "", "", "b is not in"},
		{"no longer optional", "M: optional int32 n 1", "M: int32 n 1", "", "tells unset from zero", "tells unset from zero"},
		{"wider enum", "M: A=0,B=1 e 1", "M: A=0,B=1,C=2 e 1", "", "", ""},
		{"renumbered enum", "M: A=0,B=1 e 1", "M: A=0,C=1,B=2 e 1", "e.B is stored as number 1", same, same},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.store == same {
				c.store = c.topic
			}
			if c.key == same {
				c.key = c.topic
			}
			values, declared := written(c.stored, false), shapeOf(c.declared, false)
			expectRefusal(t, values.Read(declared), c.topic)
			expectRefusal(t, errorOf(values.Write(declared)), c.topic)
			expectRefusal(t, errorOf(values.Rewrite(declared)), c.store)
			expectRefusal(t, errorOf(written(c.stored, true).Write(shapeOf(c.declared, true))), c.key)
		})
	}
}

func TestAReservedNumberIsNotUsedAgain(t *testing.T) {
	stored := written("M: string id 1; string fax 2 then M: string id 1; reserved 2; bool paid 3", false)
	expect.OK(t, stored.Read(shapeOf("M: string id 1; string fax 2", false)))
	expect.ErrorText(t, stored.Read(shapeOf("M: string id 1; string mail 2; bool paid 3", false)), "mail has the number 2, which was reserved")
}

func TestADefaultCannotChange(t *testing.T) {
	stored := shape.Stored{Shape: shape.Of(protobuf.Dynamic(withGroup("7")))}
	expect.OK(t, stored.Read(shape.Of(protobuf.Dynamic(withGroup("7")))))
	expect.ErrorText(t, stored.Read(shape.Of(protobuf.Dynamic(withGroup("8")))), `part.size is stored with the default "7"`)
}

func TestRecordsFromElsewhereAreSampled(t *testing.T) {
	sampled := func(record string) shape.Stored {
		return shape.Stored{Shape: shape.Named("bytes"), Sample: func() []shape.Record { return []shape.Record{{Bytes: []byte(record)}} }}
	}
	const order = "Order: string id 1; int64 cents 2"
	expect.OK(t, errorOf(sampled("\x10\x05\x18\x01").Write(shapeOf(order, false))))
	expect.ErrorText(t, sampled("\x18\x01").Read(shapeOf(order, false)), "none of their fields, such as number 3")
	expect.ErrorText(t, errorOf(sampled(`{"id":"a"}`).Write(shapeOf(order, false))), "fits none")
	expect.OK(t, errorOf(sampled("\x0a\x01a\x10\x05").Write(shapeOf(order, true))))
	expect.ErrorText(t, errorOf(sampled("\x10\x05\x0a\x01a").Write(shapeOf(order, true))), "it would write the key")

	// A reader of a field that the recorded message has, and that no record has set yet.
	mixed := sampled("\x10\x05")
	mixed.Shape, mixed.Mixed = written(order, false).Shape, true
	expect.OK(t, mixed.Read(shapeOf("Order: string id 1", false)))
}

func TestAnUpgradeConvertsOldMessages(t *testing.T) {
	before, after := declare("M: int64 cents 1"), declare("M: string cents 1")
	upgraded := codec.Upgrade(protobuf.Dynamic(before), protobuf.Dynamic(after), func(old *dynamicpb.Message) (*dynamicpb.Message, error) {
		return parse(after, `cents: "`+old.Get(before.Fields().Get(0)).String()+`"`), nil
	})
	expect.OK(t, errorOf(written("M: int64 cents 1", false).Rewrite(shape.Of(upgraded))))
	converted := must(upgraded.Decode([]byte("\x08\x05")))
	expect.Equal(t, string(must(upgraded.Append(nil, converted))), "\xc1v2:protobuf:\x0a\x015")
}
