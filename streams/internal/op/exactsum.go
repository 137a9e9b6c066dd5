package op

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"slices"
)

// The powers of two that a sum of up to 2^63 floats can have in it.
const (
	leastExponent = -1074
	mostExponent  = 1024 + 63
)

// How many significant bits floats have.
const float32Precision, float64Precision = 24, 53

// An exactSum adds numbers without rounding, so it depends neither on their order nor on those that have been taken
// out again. It takes a word or two for numbers of like size, and under 300 bytes for any.
type exactSum struct {
	// The finite numbers add up to mantissa × 2^exponent. The exponent of integers is zero.
	mantissa big.Int
	exponent int
	// count is of all the numbers, and the others of those that are not finite.
	count, nans, positiveInfs, negativeInfs int64

	// These keep their memory, so that no call allocates.
	term, quotient, remainder big.Int
}

func (s *exactSum) reset() {
	s.mantissa.SetInt64(0)
	s.exponent, s.count, s.nans, s.positiveInfs, s.negativeInfs = 0, 0, 0, 0, 0
}

// The methods that add take a sign, which is -1 to take the number out.

func (s *exactSum) addInt(n, sign int64) {
	s.count += sign
	s.addTerm(s.term.SetInt64(n), 0, sign)
}

func (s *exactSum) addUint(n uint64, sign int64) {
	s.count += sign
	s.addTerm(s.term.SetUint64(n), 0, sign)
}

func (s *exactSum) addFloat(f float64, sign int64) {
	s.count += sign
	switch {
	case math.IsNaN(f):
		s.nans += sign
	case math.IsInf(f, 1):
		s.positiveInfs += sign
	case math.IsInf(f, -1):
		s.negativeInfs += sign
	case f != 0:
		fraction, exponent := math.Frexp(f)
		s.addTerm(s.term.SetInt64(int64(fraction*(1<<float64Precision))), exponent-float64Precision, sign)
		s.trim()
	}
}

// addTerm changes term.
func (s *exactSum) addTerm(term *big.Int, exponent int, sign int64) {
	switch {
	case s.mantissa.Sign() == 0:
		s.exponent = exponent
	case exponent > s.exponent:
		term.Lsh(term, uint(exponent-s.exponent))
	case exponent < s.exponent:
		s.mantissa.Lsh(&s.mantissa, uint(s.exponent-exponent))
		s.exponent = exponent
	}
	if sign < 0 {
		term.Neg(term)
	}
	s.mantissa.Add(&s.mantissa, term)
}

// trim moves the zeros at the mantissa's end into the exponent.
func (s *exactSum) trim() {
	zeros := s.mantissa.TrailingZeroBits()
	s.mantissa.Rsh(&s.mantissa, zeros)
	s.exponent += int(zeros)
	if s.mantissa.Sign() == 0 {
		s.exponent = 0
	}
}

// over returns the sum divided by a positive number, rounded to the nearest float of some precision.
func (s *exactSum) over(divisor int64, precision int) float64 {
	switch {
	case s.nans > 0 || s.positiveInfs > 0 && s.negativeInfs > 0:
		return math.NaN()
	case s.positiveInfs > 0:
		return math.Inf(1)
	case s.negativeInfs > 0:
		return math.Inf(-1)
	case s.mantissa.Sign() == 0:
		return 0
	}
	top, exponent := s.leadingBits(divisor)
	// The smallest floats have fewer bits. Leaving those to Ldexp would round twice.
	if extra := max(bits.Len64(top)-precision, leastExponent-exponent); extra > 0 {
		top, exponent = roundOff(top, extra), exponent+extra
	}
	return math.Copysign(math.Ldexp(float64(top), exponent), float64(s.mantissa.Sign()))
}

// roundOff returns n / 2^shift, rounded to the nearest integer or, of two, to the even one. n is below 2^62.
func roundOff(n uint64, shift int) uint64 {
	shift = min(shift, 63)
	half, isOdd := uint64(1)<<(shift-1), n>>shift&1
	return (n + half - 1 + isOdd) >> shift
}

// leadingBits returns the magnitude of the sum over a divisor as top × 2^exponent. The lowest bit of top
// is set if anything was cut off, which is all that rounding needs to know of that.
func (s *exactSum) leadingBits(divisor int64) (top uint64, exponent int) {
	const topBits, divisorBits = 62, 63
	whole, exact := s.quotient.Abs(&s.mantissa), true
	exponent = s.exponent
	if divisor > 1 {
		shift := max(topBits+divisorBits-whole.BitLen(), 0)
		whole.Lsh(whole, uint(shift))
		whole.QuoRem(whole, s.term.SetInt64(divisor), &s.remainder)
		exponent -= shift
		exact = s.remainder.Sign() == 0
	}
	cut := uint(max(whole.BitLen()-topBits, 0))
	exact = exact && whole.TrailingZeroBits() >= cut
	top = whole.Rsh(whole, cut).Uint64()
	if !exact {
		top |= 1
	}
	return top, exponent + int(cut)
}

func (s *exactSum) append(dst []byte) []byte {
	for _, n := range [...]int64{s.count, s.nans, s.positiveInfs, s.negativeInfs, int64(s.exponent), int64(s.mantissa.Sign())} {
		dst = binary.AppendVarint(dst, n)
	}
	size := (s.mantissa.BitLen() + 7) / 8
	dst = slices.Grow(dst, size)[:len(dst)+size]
	s.mantissa.FillBytes(dst[len(dst)-size:])
	return dst
}

// include adds a sum that append wrote.
func (s *exactSum) include(encoded []byte) error {
	r := summaryReader{rest: encoded}
	for _, n := range [...]*int64{&s.count, &s.nans, &s.positiveInfs, &s.negativeInfs} {
		*n += r.int()
	}
	exponent, sign := r.int(), r.int()
	if r.err != nil || exponent < leastExponent || exponent > mostExponent {
		return errSummary
	}
	s.addTerm(s.term.SetBytes(r.rest), int(exponent), sign)
	return nil
}
