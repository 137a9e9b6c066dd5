package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// A jsonLeaf reads the text of one JSON value into v.
type jsonLeaf func(text []byte, v reflect.Value) error

// jsonLeafFor returns the leaf that reads t, or nil if t is read member by member.
func jsonLeafFor(t reflect.Type) jsonLeaf {
	var leaf jsonLeaf
	switch zero := reflect.Zero(t); {
	case unmarshalJSON.on(t):
		return readByUnmarshalJSON
	case unmarshalText.on(t):
		leaf = readByUnmarshalText
	case t == jsonNumberType, isBase64(t):
		leaf = readByLibrary
	case t.Kind() == reflect.Bool:
		leaf = readJSONBool
	case t.Kind() == reflect.String:
		leaf = readJSONString
	case zero.CanFloat():
		leaf = readJSONFloat
	case zero.CanInt(), zero.CanUint():
		leaf = readJSONInteger
	default:
		return nil
	}
	return func(text []byte, v reflect.Value) error {
		if text[0] == 'n' {
			return nil
		}
		return leaf(text, v)
	}
}

// The methods get a copy, because many keep their argument.

func readByUnmarshalJSON(text []byte, v reflect.Value) error {
	return v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(clone(text))
}

func readByUnmarshalText(text []byte, v reflect.Value) error {
	content, err := unquote(text)
	if err != nil {
		return err
	}
	return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(clone(content))
}

func readByLibrary(text []byte, v reflect.Value) error {
	return json.Unmarshal(text, v.Addr().Interface())
}

func readJSONBool(text []byte, v reflect.Value) error {
	if text[0] != 't' && text[0] != 'f' {
		return jsonMismatch(text, "a bool")
	}
	v.SetBool(text[0] == 't')
	return nil
}

func readJSONString(text []byte, v reflect.Value) error {
	content, err := unquote(text)
	v.SetString(string(content))
	return err
}

func isJSONNumber(text []byte) bool { return text[0] == '-' || '0' <= text[0] && text[0] <= '9' }

func readJSONInteger(text []byte, v reflect.Value) error {
	if !isJSONNumber(text) {
		return jsonMismatch(text, "an integer")
	}
	return parseJSONInteger(text, v)
}

func parseJSONInteger(text []byte, v reflect.Value) error {
	if v.CanInt() {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil && !v.OverflowInt(n) {
			v.SetInt(n)
			return nil
		}
	} else if n, err := strconv.ParseUint(string(text), 10, 64); err == nil && !v.OverflowUint(n) {
		v.SetUint(n)
		return nil
	}
	return fmt.Errorf("%.40q is no integer in the range of %v", text, v.Type())
}

// readJSONFloat takes any fraction for the nearest float64, as every reader of JSON does.
// It rounds no integer, and nothing to fit a float32.
func readJSONFloat(text []byte, v reflect.Value) error {
	if !isJSONNumber(text) {
		return jsonMismatch(text, "a number")
	}
	bits := v.Type().Bits()
	f, err := strconv.ParseFloat(string(text), bits)
	if err != nil {
		return fmt.Errorf("%.40q is no number in the range of %v", text, v.Type())
	}
	if (bits == 32 || isLargeInteger(text, f)) && !spells(text, f, bits) {
		return inexact(string(text), v.Type())
	}
	v.SetFloat(f)
	return nil
}

// isLargeInteger reports whether text, which is about f, is an integer of a size at which
// a float64 cannot hold them all.
func isLargeInteger(text []byte, f float64) bool {
	return math.Abs(f) >= 1<<53 && !bytes.ContainsAny(text, ".eE")
}

// spells reports whether text, which was parsed as f, has no digit that f lost.
func spells(text []byte, f float64, bits int) bool {
	var given, printed, kept [32]byte
	digits := significantDigits(given[:0], text)
	for _, precision := range [...]int{-1, len(digits) - 1} {
		if bytes.Equal(digits, significantDigits(kept[:0], strconv.AppendFloat(printed[:0], f, 'e', precision, bits))) {
			return true
		}
	}
	return false
}

// significantDigits appends a number's digits, without its exponent and the zeros at both ends.
func significantDigits(dst, number []byte) []byte {
	for _, c := range number {
		if c == 'e' || c == 'E' {
			break
		}
		if '1' <= c && c <= '9' || c == '0' && len(dst) > 0 {
			dst = append(dst, c)
		}
	}
	return bytes.TrimRight(dst, "0")
}

// plainNumber returns a float64, unless text is an integer that this would round.
func plainNumber(text []byte) (any, error) {
	f, err := strconv.ParseFloat(string(text), 64)
	switch {
	case !isLargeInteger(text, f) && err != nil:
		return nil, fmt.Errorf("%.40q is no number in the range of float64", text)
	case !isLargeInteger(text, f), strconv.FormatFloat(f, 'f', 0, 64) == string(text):
		return f, nil
	}
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n, nil
	}
	if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
		return n, nil
	}
	if strconv.FormatFloat(f, 'f', -1, 64) == string(text) { // how a float64 is written
		return f, nil
	}
	return json.Number(text), nil
}
