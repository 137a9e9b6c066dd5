package render

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A scalar is a codec that writes one big-endian number.
type scalar struct {
	class class
	bits  int
}

type class int

const (
	boolean class = iota
	signed
	unsigned
	float
)

var scalars = map[string]scalar{
	"bool": {boolean, 8},
	"int8": {signed, 8}, "int16": {signed, 16}, "int32": {signed, 32}, "int64": {signed, 64},
	"uint8": {unsigned, 8}, "uint16": {unsigned, 16}, "uint32": {unsigned, 32}, "uint64": {unsigned, 64},
	"float32": {float, 32}, "float64": {float, 64},
}

func (s scalar) show(data []byte) (text []byte, ok bool) {
	if len(data) != s.bits/8 {
		return nil, false
	}
	var n uint64
	for _, b := range data {
		n = n<<8 | uint64(b)
	}
	switch spare := 64 - s.bits; {
	case s.class == boolean:
		return strconv.AppendBool(nil, n == 1), n <= 1
	case s.class == signed:
		return strconv.AppendInt(nil, int64(n<<spare)>>spare, 10), true
	case s.class == unsigned:
		return strconv.AppendUint(nil, n, 10), true
	case s.bits == 32:
		return appendFloat(nil, float64(math.Float32frombits(uint32(n))), 32), true
	}
	return appendFloat(nil, math.Float64frombits(n), 64), true
}

func (s scalar) parse(text string) ([]byte, error) {
	var (
		n    uint64
		err  error
		want string
	)
	text = strings.TrimSpace(text)
	spare := 64 - s.bits
	switch s.class {
	case boolean:
		var b bool
		b, err = strconv.ParseBool(text)
		if b {
			n = 1
		}
		want = "true or false"
	case signed:
		var i int64
		i, err = strconv.ParseInt(text, 10, s.bits)
		n = uint64(i)
		want = fmt.Sprintf("a whole number from %d to %d", int64(math.MinInt64)>>spare, int64(math.MaxInt64)>>spare)
	case unsigned:
		n, err = strconv.ParseUint(text, 10, s.bits)
		want = fmt.Sprintf("a whole number from 0 to %d", uint64(math.MaxUint64)>>spare)
	case float:
		var f float64
		f, err = parseFloat(strings.Trim(text, `"`), s.bits)
		n = math.Float64bits(f)
		want = "a number, such as 1.5"
		if s.bits == 32 {
			n = uint64(math.Float32bits(float32(f)))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("write %s", want)
	}
	return binary.BigEndian.AppendUint64(nil, n)[8-s.bits/8:], nil
}

// parseFloat picks the zero and the NaN that package codec does for keys.
func parseFloat(text string, bits int) (float64, error) {
	f, err := strconv.ParseFloat(text, bits)
	switch {
	case f == 0:
		f = 0
	case math.IsNaN(f):
		f = math.Float64frombits(0x7ff8 << 48)
	}
	return f, err
}

// appendFloat gives a whole number a fraction, so that it differs from an integer.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	out := strconv.AppendFloat(dst, f, 'f', -1, bits)
	if bytes.IndexByte(out[len(dst):], '.') < 0 {
		out = append(out, ".0"...)
	}
	return out
}
