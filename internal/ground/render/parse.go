package render

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
)

const base64Prefix = "base64:"

// Parse returns the bytes that a codec writes for a key as a person types it: ada,
// 42, or for a struct in msgpack its fields in order, ["ada",42]. Under a codec that
// is not built in, the bytes are those of the text. Under any codec, "base64:..."
// gives bytes that cannot be typed. A Protobuf message has only that form.
//
// Where the text fits several Go types, Parse takes the likeliest: see [Readings].
func Parse(codecName, text string) ([]byte, error) {
	readings, err := Readings(codecName, text)
	if err != nil {
		return nil, err
	}
	return readings[0], nil
}

// Readings is [Parse] for a look-up that can try several keys. Inside msgpack, 1.5
// may have 32 or 64 bits, and "2026-01-02T03:04:05Z" may be a time or a string. There
// is at least one reading, and the likeliest is first.
func Readings(codecName, text string) ([][]byte, error) {
	readings, err := read(codecName, text)
	if err != nil {
		return nil, errs.New(errs.Invalid, "%.80q is not a key of codec %s; %w", text, Safe(codecName), err)
	}
	return readings, nil
}

func read(codecName, text string) ([][]byte, error) {
	s, isScalar := scalars[codecName]
	raw, isRaw := cutBase64(text)
	switch {
	case codecName == shape.Protobuf:
		if !isRaw && text != "" { // as the text's own bytes it would match nothing, and look like a key that is absent
			return nil, errors.New("give the message's bytes in base64, as in base64:CgNhZGE=")
		}
		return [][]byte{raw}, nil
	case !isScalar && codecName != "msgpack" && codecName != "json" && codecName != "binary":
		if isRaw && !typable(raw) {
			return [][]byte{raw, []byte(text)}, nil
		}
		return [][]byte{append([]byte{}, text...)}, nil
	case isRaw:
		return [][]byte{raw}, nil
	case isScalar:
		key, err := s.parse(text)
		return [][]byte{key}, err
	case codecName == "binary":
		raw, ok := cutBase64(base64Prefix + text)
		if !ok {
			return nil, errors.New("only its Go type knows the format, so give the bytes in base64")
		}
		return [][]byte{raw}, nil
	}
	value, err := typedJSON(text)
	if err != nil || codecName == "json" {
		return [][]byte{value}, err
	}
	return msgpackKeys(value)
}

// typedJSON returns text as compact JSON. A string may be typed without its quotes.
func typedJSON(text string) ([]byte, error) {
	if value, ok := compactJSON([]byte(text)); ok {
		return value, nil
	}
	if strings.IndexAny(strings.TrimSpace(text), `[{"`) == 0 || !utf8.ValidString(text) {
		return nil, errors.New(`write valid JSON, such as ["ada",42], in single quotes for a shell`)
	}
	return appendQuoted(nil, text), nil
}

func cutBase64(text string) (raw []byte, ok bool) {
	encoded, ok := strings.CutPrefix(text, base64Prefix)
	if !ok || encoded == "" {
		return []byte{}, ok
	}
	raw, err := base64.StdEncoding.Strict().DecodeString(encoded)
	return raw, err == nil
}

// typable reports whether a key can be typed as it is. Nobody needs base64 for such
// a key, so text that only happens to begin with "base64:" mostly stands for itself.
func typable(key []byte) bool {
	if raw, ok := cutBase64(string(key)); ok {
		return typable(raw)
	}
	return utf8.Valid(key) && !bytes.ContainsFunc(key, unicode.IsControl)
}

// Key returns text that [Parse] turns into exactly key: what [Show] gives if that
// serves, and otherwise "base64:...".
func Key(codecName string, key []byte) string {
	text := Show(codecName, key).Text
	if parsed, err := Parse(codecName, text); err == nil && bytes.Equal(parsed, key) && !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	return base64Prefix + base64.StdEncoding.EncodeToString(key)
}
