// Package partition chooses the partition that a record goes to.
//
// A topic keeps order only within a partition, so the choice decides which
// records stay in order with each other. There are three ways to make it:
//
//   - [Hash] sends equal keys to the same partition, the one that Kafka's Java
//     client would choose for the same bytes.
//   - [RoundRobin] spreads records evenly and gives up order by key.
//   - [At] names the partition of a single message.
//
// Any other rule is a [Func] of your own.
//
// A hash depends on the number of partitions: adding partitions moves most keys.
package partition

import (
	"encoding/binary"
	"math"
	"sync/atomic"
)

// Func chooses among n partitions for an encoded key, which is nil when the
// record has none. It returns a number from 0 to n-1. It must be safe for
// concurrent use, and must not change key or keep it.
type Func func(key []byte, n int) int

// Hash is the [Func] that Kafka's Java client applies to keys: their murmur2
// hash, without its sign bit, modulo n. A nil key hashes as an empty one does.
// Hash returns 0 if n is not positive.
func Hash(key []byte, n int) int {
	if n <= 1 {
		return 0
	}
	return int(murmur2(key)&math.MaxInt32) % n
}

// RoundRobin returns a [Func] that ignores the key and takes the partitions in
// turn, starting at 0. Each Func counts its own turns. It returns 0 if n is not
// positive.
func RoundRobin() Func {
	var turns atomic.Uint64
	return func(_ []byte, n int) int {
		if n <= 0 {
			return 0
		}
		return int((turns.Add(1) - 1) % uint64(n))
	}
}

// Choice is a partition that may be left open. The zero value leaves it to the
// partitioner, and so differs from At(0). Choices can be compared with ==.
type Choice struct {
	n   int
	set bool
}

// At chooses partition n, for a message's To field. Whether the topic has such
// a partition is checked when the message is written.
func At(n int) Choice { return Choice{n: n, set: true} }

// Get returns the chosen partition, and whether one was chosen.
func (c Choice) Get() (n int, ok bool) { return c.n, c.set }

// murmur2 is Austin Appleby's 32-bit MurmurHash2 with Kafka's seed. Stored keys
// were placed by it, so its results must never change. The standard library has no such
// hash, and franz-go does not export its own. TestHashAgreesWithKafka compares it with Kafka's.
func murmur2(key []byte) uint32 {
	const seed, mix = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * mix
		h = h*mix ^ (word^word>>24)*mix
	}
	if len(key) > 0 {
		for i, c := range key {
			h ^= uint32(c) << (8 * i)
		}
		h *= mix
	}
	h = (h ^ h>>13) * mix
	return h ^ h>>15
}
