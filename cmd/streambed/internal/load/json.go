package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/streambed/streambed/internal/ground/render"
)

// newJSON reads an array's elements, or values that follow one another. Files of JSON
// Lines are often named .json, so those are read too.
func newJSON(in *input, h head, o *Options) (source, error) {
	text := bytes.Trim(skipComments(h.text, o.Comment), blanks)
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	second, _, _ := bytes.Cut(bytes.TrimLeft(rest, blanks), []byte("\n"))
	isArray := bytes.HasPrefix(text, []byte("["))
	switch {
	case o.Array == "" && (o.Format == JSONLines || json.Valid(first) && (!isArray || len(second) > 0)):
		return &jsonLines{lines: newLines(in, o.Comment)}, nil
	case o.Comment > 0:
		return nil, errors.New("--comment is for text with a record on each line, but this is a JSON document; remove its comments")
	case o.Array != "":
		return newNestedArray(in, o.Array), nil
	}
	return &jsonStream{input: in, decoder: json.NewDecoder(in), isArray: isArray, mustClose: isArray}, nil
}

// newRecords reads lines, the indented objects that rpk prints, or an array of them.
func newRecords(in *input, h head, o *Options) source {
	in.limit *= 6 // the most that escapes add
	first, _, _ := bytes.Cut(bytes.TrimLeft(h.text, blanks), []byte("\n"))
	isArray := bytes.HasPrefix(first, []byte("["))
	if isArray || string(bytes.Trim(first, blanks)) == "{" {
		return &jsonStream{input: in, decoder: json.NewDecoder(in), isArray: isArray, mustClose: isArray}
	}
	return newLines(in, o.Comment)
}

type jsonLines struct {
	document
	lines *lines
	text  []byte // of the record
}

func (j *jsonLines) next() ([]byte, int, error) {
	text, line, err := j.lines.next()
	if err != nil {
		return nil, 0, err
	}
	j.text = text
	err = j.set(text)
	if err != nil && (text[0] == '#' || text[0] == '/') {
		return nil, 0, errorAt(line, "not valid JSON; if lines that begin with %c are comments, give --comment '%[1]c'", text[0])
	} else if err != nil {
		return nil, 0, errorAt(line, "not valid JSON: %w; mend it, or give --format lines to store text", err)
	}
	return j.compact.Bytes(), line, nil
}

type jsonStream struct {
	document
	input   *input
	decoder *json.Decoder
	raw     json.RawMessage
	isArray bool
	begun   bool
	// mustClose says that a bracket is open, so that the text may not end here.
	mustClose bool
}

func (j *jsonStream) next() ([]byte, int, error) {
	if j.isArray && !j.begun {
		if _, err := j.decoder.Token(); err != nil {
			return nil, 0, j.describeError(err)
		}
	}
	j.begun = true
	if j.isArray && !j.decoder.More() {
		return nil, 0, j.end()
	}
	return j.value()
}

// value reads the next value whole.
func (j *jsonStream) value() ([]byte, int, error) {
	if err := j.decoder.Decode(&j.raw); err != nil {
		return nil, 0, j.describeError(err)
	}
	j.input.consume(j.decoder.InputOffset())
	line := j.input.line - bytes.Count(j.raw, []byte("\n"))
	if !j.mustClose && j.raw[0] != '{' { // or "2024-01-02" would be three numbers
		return nil, 0, errorAt(line, "expected a JSON array or object, found %s; give --format if this is not JSON", render.Excerpt(string(j.raw)))
	}
	if err := j.set(j.raw); err != nil {
		return nil, 0, withLine(line, err)
	}
	return j.compact.Bytes(), line, nil
}

// end reads the array's closing bracket, and checks that nothing follows.
func (j *jsonStream) end() error {
	if _, err := j.decoder.Token(); err != nil {
		return j.describeError(err)
	}
	j.input.consume(j.decoder.InputOffset())
	_, line, err := newLines(j.input, 0).next()
	if err == nil {
		return errorAt(line, "more follows the end of the JSON array; if each line is a record, give --format jsonl")
	}
	return err
}

// describeError rewords an error of the decoder, and gives it the line of the record that it was reading.
func (j *jsonStream) describeError(err error) error {
	in := j.input
	separators := in.unconsumed.Len() - len(bytes.TrimLeft(in.unconsumed.Bytes(), blanks+","))
	in.consume(in.offset + int64(separators))
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &syntax):
		// The decoder's own offset leaves out what it read as tokens, so scan again.
		line := in.line
		rest := in.unconsumed.Bytes()
		var again *json.SyntaxError
		if errors.As(json.NewDecoder(bytes.NewReader(rest)).Decode(new(json.RawMessage)), &again) {
			line += bytes.Count(rest[:max(again.Offset-1, 0)], []byte("\n"))
		}
		return errorAt(line, "not valid JSON: %w", err)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF) && j.mustClose:
		return errorAt(in.line, "the JSON is cut short: a bracket or quote is not closed")
	}
	return withLine(in.line, err)
}

// A document is one JSON value. It is never decoded, so numbers keep their digits and
// objects their order.
type document struct {
	compact bytes.Buffer
	members []member // scratch
}

type member struct{ name, value []byte }

func (d *document) set(text []byte) error {
	d.compact.Reset()
	return json.Compact(&d.compact, text)
}

var writesReplacement = regexp.MustCompile(`(?i)\\ufffd|\x{fffd}`)

func (d *document) field(path string) ([]byte, error) {
	value, err := d.find(d.compact.Bytes(), path)
	switch {
	case err != nil:
		return nil, err
	case value[0] == 'n':
		return nil, nil
	case value[0] == '"':
		text := unquote(value)
		if bytes.Contains(text, []byte(replacement)) && !writesReplacement.Match(value) {
			return nil, fmt.Errorf("%s escapes half of a surrogate pair, which is no character; mend it", render.Excerpt(string(value)))
		}
		return text, nil
	}
	return value, nil
}

// find follows a dotted path. A name that itself has dots comes first.
func (d *document) find(object []byte, path string) ([]byte, error) {
	if object[0] != '{' {
		return nil, fmt.Errorf("%s is not an object, so it has no field %q", render.Excerpt(string(object)), path)
	}
	d.members = appendMembers(d.members[:0], object)
	name := func(i int) string { return string(d.members[i].name) }
	for i := len(d.members) - 1; i >= 0; i-- { // of two with one name, readers take the last
		if string(d.members[i].name) == path {
			return d.members[i].value, nil
		}
	}
	for end := len(path); end > 0; end-- {
		if end < len(path) && path[end] != '.' {
			continue
		}
		switch i, err := match(path[:end], len(d.members), name); {
		case err != nil:
			return nil, err
		case i >= 0 && end == len(path):
			return d.members[i].value, nil
		case i >= 0:
			return d.find(d.members[i].value, path[end+1:])
		}
	}
	return nil, noSuchField(path, len(d.members), name)
}

// appendMembers splits an object, which must be valid and compact. With encoding/json's
// Decoder or a map in its place, BenchmarkJSONField takes over three times as long.
func appendMembers(members []member, object []byte) []member {
	var name []byte
	for i, start, depth := 1, 1, 0; i < len(object); i++ {
		switch c := object[i]; {
		case c == '"':
			for i++; object[i] != '"'; i++ {
				if object[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && c == ':':
			name = unquote(object[start:i])
			start = i + 1
		case depth == 0 && (c == ',' || c == '}') && i > 1:
			members = append(members, member{name, object[start:i]})
			start = i + 1
		}
	}
	return members
}

// unquote returns the text of a valid JSON string.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it is valid
	return []byte(text)
}

// appendString appends s, which is valid UTF-8, as a JSON string. Its escapes must never
// change, since a load is resumed by a checksum of the values that were loaded before.
// encoding/json has others, and fails TestReadings/escapes.
func appendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	plain := 0
	for plain < len(s) && s[plain] >= ' ' && s[plain] != '"' && s[plain] != '\\' {
		plain++
	}
	dst = append(dst, s[:plain]...)
	for i := plain; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c == '\t':
			dst = append(dst, `\t`...)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(dst, '"')
}
