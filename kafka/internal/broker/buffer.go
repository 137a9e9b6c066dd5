package broker

import (
	"slices"

	"github.com/streambed/streambed/internal/ground/pool"
)

// Buffers are pooled by size, so that one is at most a quarter larger than what the budget has
// counted for it. With one pool, thousands of small requests would each sit on a large buffer.
const (
	minBufferBytes = 1 << 10
	maxPooledBytes = 32 << 20
)

var (
	bufferSizes = listBufferSizes()
	bufferPools = make([]pool.Of[[]byte], len(bufferSizes))
)

func listBufferSizes() (sizes []int) {
	for size := minBufferBytes; size < maxPooledBytes; size *= 2 {
		sizes = append(sizes, size, size/4*5, size/4*6, size/4*7)
	}
	return append(sizes, maxPooledBytes)
}

// getBuffer returns an empty buffer with room for size bytes.
func getBuffer(size int) *[]byte {
	i, _ := slices.BinarySearch(bufferSizes, size)
	if i == len(bufferSizes) {
		return new(make([]byte, 0, size))
	}
	b := bufferPools[i].Get()
	if *b == nil {
		*b = make([]byte, 0, bufferSizes[i])
	}
	return b
}

func putBuffer(b *[]byte) {
	if cap(*b) > maxPooledBytes {
		return
	}
	i, exact := slices.BinarySearch(bufferSizes, cap(*b))
	if !exact {
		i--
	}
	*b = (*b)[:0]
	bufferPools[i].Put(b)
}

// resizeBuffer moves the bytes of b into other memory, which has room for size.
func resizeBuffer(b *[]byte, size int) {
	other := getBuffer(size)
	*b, *other = append(*other, *b...), *b
	putBuffer(other)
}
