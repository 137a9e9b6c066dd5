package protobuf_test

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/codec/protobuf"
)

func ExampleCodec() {
	timeouts := protobuf.Codec[*durationpb.Duration]() // a Topic takes this as its Key or Value
	stored, _ := timeouts.Append(nil, durationpb.New(90*time.Second))
	timeout, _ := timeouts.Decode(stored)
	fmt.Printf("% x is %v\n", stored, timeout.AsDuration())

	_, err := codec.ForKey(protobuf.Codec[*structpb.Struct]())
	fmt.Println(err)
	// Output:
	// 08 5a is 1m30s
	// codec: protobuf cannot store google.protobuf.Struct: field fields is a map, which a key cannot hold: its order is not fixed; use a message or a sorted list
}
