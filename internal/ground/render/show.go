// Package render turns stored keys and values into what people read, and typed
// keys back into bytes, knowing only the name of their codec.
//
// A name can be empty, unknown or wrong for a record, so showing never fails: bytes
// that are not what the name promises are shown as text or as base64.
package render

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/shape"
)

// A Kind says how to read a Shown's text.
type Kind string

// The kinds.
const (
	Null   Kind = "null"   // a missing key or a tombstone; the text is empty
	Text   Kind = "text"   // the bytes themselves, which are valid UTF-8
	JSON   Kind = "json"   // one JSON value, on one line
	Binary Kind = "binary" // the bytes in standard base64
)

// Shown is a key or a value for people to read. Its text is valid UTF-8, but may
// hold markup and control characters: see [Safe].
type Shown struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

// Show decodes data as far as its codec's name allows.
//
// In JSON, integers keep all their digits. What JSON lacks becomes a string: a time
// in RFC 3339, bytes as "base64:...", and "NaN", "Infinity" and "-Infinity". A value that
// was written after a codec.Upgrade is shown under its version, as in {"v2":2.5}.
func Show(codecName string, data []byte) Shown {
	version, format, value := shape.CutMark(data)
	if version == 1 || codecName == "bytes" || codecName == "binary" {
		return show(codecName, data)
	}
	text := show(format, value).AppendJSON(fmt.Appendf(nil, `{"v%d":`, version))
	return Shown{JSON, string(text) + "}"}
}

func show(codecName string, data []byte) Shown {
	if data == nil {
		return Shown{Kind: Null}
	}
	if text, ok := asJSON(codecName, data); ok {
		return Shown{JSON, string(text)}
	}
	// What a type's MarshalBinary wrote is text only by chance, and so is a Protobuf message.
	if codecName != "binary" && codecName != shape.Protobuf && utf8.Valid(data) {
		return Shown{Text, string(data)}
	}
	return Shown{Binary, base64.StdEncoding.EncodeToString(data)}
}

func asJSON(codecName string, data []byte) (text []byte, ok bool) {
	switch codecName {
	case "json":
		return compactJSON(data)
	case "msgpack":
		return msgpackToJSON(data)
	}
	if s, ok := scalars[codecName]; ok {
		return s.show(data)
	}
	return nil, false
}

func compactJSON(data []byte) (text []byte, ok bool) {
	var out bytes.Buffer
	ok = utf8.Valid(data) && json.Compact(&out, data) == nil
	return out.Bytes(), ok
}

// AppendJSON appends s as a JSON value: null, the JSON itself, or a string. That of
// binary data begins with "base64:".
func (s Shown) AppendJSON(dst []byte) []byte {
	switch s.Kind {
	case JSON:
		return append(dst, s.Text...)
	case Text:
		return appendQuoted(dst, s.Text)
	case Binary:
		return appendQuoted(dst, base64Prefix+s.Text)
	}
	return append(dst, "null"...)
}

// appendQuoted appends valid UTF-8 as a JSON string, escaped as codec.JSON does.
func appendQuoted(dst []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			out := bytes.NewBuffer(dst)
			enc := json.NewEncoder(out)
			enc.SetEscapeHTML(false)
			_ = enc.Encode(text) // a string in memory cannot fail
			return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
		}
	}
	dst = append(dst, '"')
	dst = append(dst, text...)
	return append(dst, '"')
}
