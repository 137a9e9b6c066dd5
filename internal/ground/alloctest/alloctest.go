// Package alloctest counts allocations for tests.
package alloctest

import (
	"math"
	"testing"
)

// Fewest returns the fewest allocations of any of n calls of f. An average would not do:
// background work is counted too, and under the race detector a sync.Pool drops items at random.
func Fewest(n int, f func()) float64 {
	fewest := math.Inf(1)
	for i := 0; i < n && fewest > 0; i++ {
		fewest = min(fewest, testing.AllocsPerRun(1, f))
	}
	return fewest
}
