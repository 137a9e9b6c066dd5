package codec_test

import (
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed/codec"
)

func ExampleJSON() {
	type Customer struct {
		Name string `json:"name"`
	}
	b, err := codec.JSON[Customer]().Append(nil, Customer{Name: "Ada"})
	fmt.Println(string(b), err)
	// Output: {"name":"Ada"} <nil>
}

func ExampleForValue() {
	type Line struct{ cents int } //nolint:unused // It is there to be refused.
	type Order struct{ Lines []Line }

	_, err := codec.ForValue[Order](nil)
	fmt.Println(err)
	// Output:
	// codec: msgpack cannot store codec_test.Order: field Lines[].cents is unexported and would be lost; export it, tag it `json:"-"`, or give its struct marshalling methods
}

func ExampleForKey() {
	type Visit struct {
		Page string
		Hour time.Time
	}
	keys, err := codec.ForKey[Visit](nil)
	if err != nil {
		log.Fatal(err)
	}
	hour := time.Date(2024, 3, 1, 12, 0, 0, 0, time.UTC)
	for _, zone := range []*time.Location{time.UTC, time.FixedZone("Tokyo", 9*3600)} {
		b, err := keys.Append(nil, Visit{Page: "/", Hour: hour.In(zone)})
		fmt.Printf("%x %v\n", b, err)
	}
	// Output:
	// 92a12fd6ff65e1c340 <nil>
	// 92a12fd6ff65e1c340 <nil>
}

type Event interface{ isAccountEvent() }

type Opened struct{ Owner string }
type Deposited struct{ Cents int64 }

func (Opened) isAccountEvent()    {}
func (Deposited) isAccountEvent() {}

func ExampleUnion() {
	events := codec.Union(
		codec.CaseOf[Event]("opened", Opened{}),
		codec.CaseOf[Event]("deposited", Deposited{}),
	)
	b, err := events.Append(nil, Deposited{Cents: 250})
	if err != nil {
		log.Fatal(err)
	}
	event, err := events.Decode(b)
	fmt.Printf("%T %v %v\n", event, event, err)

	// A tool needs none of the Go types.
	plain, err := codec.Msgpack[any]().Decode(b)
	if err != nil {
		log.Fatal(err)
	}
	text, err := json.Marshal(plain)
	fmt.Println(string(text), err)
	// Output:
	// codec_test.Deposited {250} <nil>
	// {"deposited":{"Cents":250}} <nil>
}

func ExampleUpgrade() {
	stored, err := codec.Number[int64]().Append(nil, 250)
	if err != nil {
		log.Fatal(err)
	}
	euros := codec.Upgrade(nil, nil, func(cents int64) (float64, error) { return float64(cents) / 100, nil })
	fmt.Println(euros.Decode(stored))
	// Output: 2.5 <nil>
}

type OtherEvent codec.UnknownCase

func (OtherEvent) isAccountEvent() {}

func ExampleFallback() {
	opened := codec.CaseOf[Event]("opened", Opened{})
	newer := codec.Union(opened, codec.CaseOf[Event]("deposited", Deposited{}))
	older := codec.Union(opened, codec.Fallback[Event](OtherEvent{}))

	stored, err := newer.Append(nil, Deposited{Cents: 250})
	if err != nil {
		log.Fatal(err)
	}
	event, err := older.Decode(stored)
	if other, ok := event.(OtherEvent); ok {
		fmt.Println(other.Tag, err)
	}
	// Output: deposited <nil>
}
