package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// A jsonReader is the state of one decoding, of text that json.Valid has accepted.
// json.Decoder's Token replaces what is not Unicode, and so fails TestJSONRefusesInvalidUTF8.
type jsonReader struct {
	src []byte
	pos int
}

// peek passes over spaces and separators, and returns the next byte, which must exist.
func (r *jsonReader) peek() byte {
	for {
		if c := r.src[r.pos]; c > ' ' && c != ',' && c != ':' {
			return c
		}
		r.pos++
	}
}

// open enters an array or an object.
func (r *jsonReader) open(bracket byte, want string) error {
	if r.peek() != bracket {
		return jsonMismatch(r.src[r.pos:], want)
	}
	r.pos++
	return nil
}

// more reports whether the open array or object has another member, and leaves it if not.
func (r *jsonReader) more() bool {
	if c := r.peek(); c != ']' && c != '}' {
		return true
	}
	r.pos++
	return false
}

// next passes over one value and returns its text, a part of src.
func (r *jsonReader) next() []byte {
	first := r.peek()
	src, start := r.src, r.pos
	end := start + 1
	switch first {
	case '"':
		for ; src[end] != '"'; end++ {
			if src[end] == '\\' {
				end++
			}
		}
		end++
	case '[', '{':
		r.pos++
		for r.more() {
			r.next()
		}
		end = r.pos
	default:
		for end < len(src) && src[end] > ' ' && src[end] != ',' && src[end] != ']' && src[end] != '}' {
			end++
		}
	}
	r.pos = end
	return src[start:end]
}

// name reads the name of an object's member. The result may be a part of src.
func (r *jsonReader) name() ([]byte, error) { return unquote(r.next()) }

var errNotUnicode = errors.New("a string is not valid Unicode, and would be changed; read the record as bytes")

// unquote returns the content of a JSON string, which may be a part of text.
func unquote(text []byte) ([]byte, error) {
	if text[0] != '"' {
		return nil, jsonMismatch(text, "a string")
	}
	content := text[1 : len(text)-1]
	if !utf8.Valid(content) {
		return nil, errNotUnicode
	}
	if bytes.IndexByte(content, '\\') < 0 {
		return content, nil
	}
	var unescaped textBytes
	if err := json.Unmarshal(text, &unescaped); err != nil {
		return nil, err
	}
	// Half of a surrogate pair has become one more replacement character.
	replacement := []byte(string(utf8.RuneError))
	if n := bytes.Count(unescaped, replacement); n > 0 && n > bytes.Count(content, replacement)+escapedReplacements(content) {
		return nil, errNotUnicode
	}
	return unescaped, nil
}

// textBytes takes the content of a JSON string.
type textBytes []byte

func (t *textBytes) UnmarshalText(text []byte) error {
	*t = clone(text)
	return nil
}

func escapedReplacements(content []byte) int {
	withoutBackslashes := bytes.ReplaceAll(content, []byte(`\\`), nil)
	return bytes.Count(bytes.ToLower(withoutBackslashes), []byte(`\ufffd`))
}

// plain reads a value without knowing its type.
func (r *jsonReader) plain() (any, error) {
	switch r.peek() {
	case '[':
		return r.plainArray()
	case '{':
		return r.plainObject()
	}
	switch text := r.next(); text[0] {
	case 'n':
		return nil, nil
	case 't', 'f':
		return text[0] == 't', nil
	case '"':
		content, err := unquote(text)
		return string(content), err
	default:
		return plainNumber(text)
	}
}

func (r *jsonReader) plainArray() ([]any, error) {
	r.pos++
	elements := []any{}
	for r.more() {
		element, err := r.plain()
		if err != nil {
			return nil, err
		}
		elements = append(elements, element)
	}
	return elements, nil
}

func (r *jsonReader) plainObject() (map[string]any, error) {
	r.pos++
	entries := map[string]any{}
	for n := 1; r.more(); n++ {
		name, err := r.name()
		if err != nil {
			return nil, err
		}
		entries[string(name)], err = r.plain()
		if err != nil {
			return nil, err
		}
		if len(entries) < n {
			return nil, repeatedKey(string(name))
		}
	}
	return entries, nil
}

// jsonMismatch says that the value that text begins with is not of the wanted sort.
func jsonMismatch(text []byte, want string) error {
	got := "a number"
	switch text[0] {
	case '"':
		got = "a string"
	case '[':
		got = "an array"
	case '{':
		got = "an object"
	case 't', 'f':
		got = "a bool"
	}
	return fmt.Errorf("got %s, want %s", got, want)
}
