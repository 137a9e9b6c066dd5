package partition_test

import (
	"bytes"
	"fmt"

	"github.com/streambed/streambed/partition"
)

func ExampleHash() {
	for _, key := range []string{"key0", "key1", "key0"} {
		fmt.Println(key, partition.Hash([]byte(key), 12))
	}
	// Output:
	// key0 10
	// key1 8
	// key0 10
}

func ExampleRoundRobin() {
	next := partition.RoundRobin()
	fmt.Println(next(nil, 3), next(nil, 3), next(nil, 3), next(nil, 3))
	// Output: 0 1 2 0
}

// Hashing a prefix keeps all of one tenant's records in order.
func ExampleFunc() {
	var byTenant partition.Func = func(key []byte, n int) int {
		tenant, _, _ := bytes.Cut(key, []byte("/"))
		return partition.Hash(tenant, n)
	}
	fmt.Println(byTenant([]byte("acme/ada"), 12) == byTenant([]byte("acme/grace"), 12))
	// Output: true
}

func ExampleAt() {
	var open partition.Choice
	fmt.Println(open.Get())
	fmt.Println(partition.At(0).Get())
	// Output:
	// 0 false
	// 0 true
}
