package op

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"testing"
)

// FuzzExactSum adds floats, stores the sum after each, and then takes the first of them out again.
func FuzzExactSum(f *testing.F) {
	for _, floats := range [][]float64{
		{1e20, 1}, {7, 0.1, 0.1, 0.1}, {1, math.MaxFloat64, math.MaxFloat64, -math.MaxFloat64}, {1, 5e-324, 1e300, -1e300},
		{3, 1, 0x1p-53}, {3, 1, 0x1p-53, 0x1p-200}, {3, 1, 0x1p-24, 0x1p-60}, {math.NaN(), -2}, {math.Inf(-1), 0},
		{1, 0x1.8p-1023, 0x1.8p-1023, 0x1p-1073},
	} {
		var input []byte
		for _, n := range floats {
			input = binary.BigEndian.AppendUint64(input, math.Float64bits(n))
		}
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var sum exactSum
		var want big.Rat
		var first float64
		for i := 0; len(input) >= 8; i, input = i+1, input[8:] {
			n := math.Float64frombits(binary.BigEndian.Uint64(input))
			term := new(big.Rat).SetFloat64(n)
			switch {
			case i == 0:
				first = n
			case term == nil:
				continue
			default:
				want.Add(&want, term)
			}
			sum.addFloat(n, 1)
			stored := sum.append(nil)
			sum.reset()
			if err := sum.include(stored); err != nil {
				t.Fatal(err)
			}
		}
		sum.addFloat(first, -1)
		if sum.count <= 0 {
			return
		}
		double, _ := want.Float64()
		single, _ := want.Float32()
		if math.Abs(double) < 0x1p-126 { // a sum of float32s is exact there, and this one need not be
			single = float32(sum.over(1, float32Precision))
		}
		mean, _ := want.Quo(&want, big.NewRat(sum.count, 1)).Float64()
		got := [...]float64{sum.over(1, float64Precision), float64(float32(sum.over(1, float32Precision))), sum.over(sum.count, float64Precision)}
		if got != [...]float64{double, float64(single), mean} {
			t.Fatalf("got %v, want the sums %v and %v and the mean %v", got, double, single, mean)
		}
	})
}

func FuzzSummaries(f *testing.F) {
	f.Add([]byte{2, 2, 's', 2, 2, 'k', 4}, []byte("hab"))
	f.Add([]byte{2, 0, 0, 0, 0xff, 0xff, 0xff, 0x7f, 2, 1}, []byte{})
	f.Fuzz(func(t *testing.T, summary, row []byte) {
		leaders, _, err := parseRanking(nil, nil, summary, row)
		var values []byte
		for _, leader := range leaders {
			values = append(values, leader.value...)
		}
		if err == nil && !bytes.Contains(row, values) {
			t.Fatalf("the values %q are not in the row %q", values, row)
		}
		var sum exactSum
		if sum.include(summary) == nil {
			sum.addFloat(1, 1)
			if size := len(sum.append(nil)); size > len(summary)+300 {
				t.Fatalf("a summary of %d bytes has grown to %d", len(summary), size)
			}
		}
	})
}
