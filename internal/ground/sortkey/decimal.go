package sortkey

import (
	"bytes"
	"strconv"
)

// A JSON number other than zero is 0.digits times a power of ten, where the digits neither
// begin nor end with 0. Its sort key has the power, the digits and tagEnd. If the number
// is negative, the power is negated and the rest is inverted.
//
// The usual spelling has no exponent and no needless zero, and a power within maxUsualPower.
const maxUsualPower = 32

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// digits reads one digit or more.
func (t *jsonText) digits() []byte {
	n := 0
	for n < len(t.rest) && isDigit(t.rest[n]) {
		n++
	}
	if n == 0 {
		t.fail()
	}
	return t.take(n)
}

// exponent reads a number's exponent, which is zero if it has none.
func (t *jsonText) exponent() int64 {
	if !t.skip('e') && !t.skip('E') {
		return 0
	}
	negative := !t.skip('+') && t.skip('-')
	n, err := strconv.ParseInt(string(t.digits()), 10, 32)
	if err != nil {
		t.fail()
	}
	if negative {
		return -n
	}
	return n
}

func (t *jsonText) number(dst []byte) []byte {
	from := t.rest
	negative := t.skip('-')
	var room, usual [2 * maxUsualPower]byte
	digits := append(room[:0], t.digits()...)
	power := int64(len(digits))
	if t.skip('.') {
		digits = append(digits, t.digits()...)
	}
	power += t.exponent()
	significant := bytes.TrimLeft(digits, "0")
	power -= int64(len(digits) - len(significant))
	significant = bytes.TrimRight(significant, "0")

	dst = appendDecimal(dst, negative, significant, power)
	spelling := from[:len(from)-len(t.rest)]
	if !bytes.Equal(spelling, spellDecimal(usual[:0], negative, significant, power)) {
		dst = appendText(dst, markSpelling, spelling)
	}
	return dst
}

func appendDecimal(dst []byte, negative bool, digits []byte, power int64) []byte {
	if len(digits) == 0 {
		return append(dst, tagZeroDecimal)
	}
	if !negative {
		dst = appendInt(append(dst, tagPositiveDecimal), power)
		return append(append(dst, digits...), tagEnd)
	}
	dst = appendInt(append(dst, tagNegativeDecimal), -power)
	start := len(dst)
	dst = append(append(dst, digits...), tagEnd)
	invert(dst[start:])
	return dst
}

// spellDecimal appends a number's usual spelling, or nothing if it has none.
func spellDecimal(dst []byte, negative bool, digits []byte, power int64) []byte {
	const zeros = "00000000000000000000000000000000" // maxUsualPower of them
	if len(digits) == 0 {
		return append(dst, '0')
	}
	if power < -maxUsualPower || power > maxUsualPower {
		return dst
	}
	if negative {
		dst = append(dst, '-')
	}
	switch point := int(power); {
	case point <= 0:
		dst = append(append(dst, "0."...), zeros[:-point]...)
		return append(dst, digits...)
	case point < len(digits):
		dst = append(append(dst, digits[:point]...), '.')
		return append(dst, digits[point:]...)
	default:
		return append(append(dst, digits...), zeros[:point-len(digits)]...)
	}
}

// decimal appends the usual spelling of the number that follows a tag.
func (r *reader) decimal(dst []byte, tag byte) []byte {
	if tag == tagZeroDecimal {
		return append(dst, '0')
	}
	negative := tag == tagNegativeDecimal
	stored, _ := r.integer(r.tag())
	power, last := int64(stored), byte(tagEnd)
	if negative {
		power, last = -power, ^last
	}
	n := bytes.IndexByte(r.rest, last)
	if n <= 0 || !negative && tag != tagPositiveDecimal {
		r.fail()
		return dst
	}
	var room [2 * maxUsualPower]byte
	digits := append(room[:0], r.take(n + 1)[:n]...)
	if negative {
		invert(digits)
	}
	return spellDecimal(dst, negative, digits, power)
}
