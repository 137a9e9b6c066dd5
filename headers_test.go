package streambed_test

import (
	"fmt"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

func ExampleCarrier() {
	var message streambed.Message[string, string]
	carrier := streambed.Carrier(&message.Headers)
	carrier.Set("tenant", "north")
	fmt.Println(carrier.Keys(), carrier.Get("tenant"), len(message.Headers))
	// Output: [tenant] north 1
}

func TestACarrierChangesOnlyItsOwnMessage(t *testing.T) {
	shared := append(make([]streambed.Header, 0, 4),
		streambed.Header{Key: "b", Value: []byte("1")}, streambed.Header{Key: "a"}, streambed.Header{Key: "b", Value: []byte("2")})
	replaced, extended := shared, shared
	carrier := streambed.Carrier(&replaced)
	expect.Equal(t, carrier.Get("b"), "2")
	expect.Equal(t, carrier.Get("B"), "")
	expect.Equal(t, carrier.Keys(), []string{"a", "b"})

	carrier.Set("b", "3")
	streambed.Carrier(&extended).Set("c", "")
	expect.Equal(t, fmt.Sprintf("%s", replaced), "[{a } {b 3}]")
	expect.Equal(t, fmt.Sprintf("%s", extended), "[{b 1} {a } {b 2} {c }]")
	expect.Equal(t, fmt.Sprintf("%s", shared[:4]), "[{b 1} {a } {b 2} { }]")
}

func TestACarrierOfNothingIsEmpty(t *testing.T) {
	carrier := streambed.Carrier(nil)
	carrier.Set("a", "1")
	expect.Equal(t, carrier.Get("a"), "")
	expect.Equal(t, len(carrier.Keys()), 0)
}
