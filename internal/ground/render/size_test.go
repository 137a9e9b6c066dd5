package render

import (
	"math"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestSize(t *testing.T) {
	for size, want := range map[int64]string{1023: "1023 B", 1536: "1.5 KiB", 1<<20 - 1: "1 MiB", math.MaxInt64: "8 EiB"} {
		expect.Equal(t, Size(size), want)
	}
}
