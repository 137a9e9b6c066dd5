package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/render"
)

// nestedArray yields the elements of the array that a path names inside an object. If
// more objects follow, as the pages of an API's answer do, it yields those of each.
type nestedArray struct {
	jsonStream
	path string
	// within has, for each object that the decoder is inside, the path from there to the array.
	within []string
}

func newNestedArray(in *input, path string) *nestedArray {
	return &nestedArray{jsonStream: jsonStream{input: in, decoder: json.NewDecoder(in)}, path: path}
}

func (n *nestedArray) next() ([]byte, int, error) {
	for len(n.within) == 0 || !n.decoder.More() {
		if err := n.leave(); err != nil {
			return nil, 0, err
		}
		if err := n.enter(); err != nil {
			return nil, 0, err
		}
	}
	return n.value()
}

// enter reads the next object up to the array's first element, or returns io.EOF.
func (n *nestedArray) enter() error {
	for path := n.path; ; {
		token, err := n.decoder.Token()
		if err != nil {
			return n.describeError(err)
		}
		n.input.consume(n.decoder.InputOffset())
		n.mustClose = true
		switch {
		case path == "" && token == json.Delim('['):
			return nil
		case path == "":
			return errorAt(n.input.line, "--array: %q is not an array", n.path)
		case token != json.Delim('{'):
			return errorAt(n.input.line, "--array: this is not an object, so it has no field %q", path)
		}
		n.within = append(n.within, path)
		path, err = n.findField(path)
		if err != nil {
			return err
		}
	}
}

// findField reads an object up to the field that path begins with, and returns the rest of path.
func (n *nestedArray) findField(path string) (rest string, err error) {
	var passed []string
	for line := n.input.line; ; {
		name, more, err := n.name()
		if err != nil {
			return "", err
		}
		if !more {
			return "", errorAt(line, "--array: %w", noSuchField(path, len(passed), func(i int) string { return passed[i] }))
		}
		if rest, ok := cutField(path, name); ok {
			return rest, nil
		}
		if len(passed) < 1000 {
			passed = append(passed, name)
		}
		if _, _, err := n.value(); err != nil {
			return "", err
		}
	}
}

// cutField returns the rest of a path, if it begins with the field name.
func cutField(path, name string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, name)
	return strings.TrimPrefix(rest, "."), ok && (rest == "" || rest[0] == '.')
}

// leave reads the array's closing bracket, and the rest of the objects around it.
func (n *nestedArray) leave() error {
	if len(n.within) > 0 {
		if _, err := n.decoder.Token(); err != nil {
			return n.describeError(err)
		}
	}
	for len(n.within) > 0 {
		last := len(n.within) - 1
		name, more, err := n.name()
		switch _, leadsThere := cutField(n.within[last], name); {
		case !more:
			n.within = n.within[:last]
		case leadsThere:
			err = errorAt(n.input.line, "--array: the object has a second field %s; join the two, or rename one", render.Excerpt(name))
		default:
			_, _, err = n.value()
		}
		if err != nil {
			return err
		}
	}
	n.mustClose = false
	return nil
}

// name reads the name of an object's next field, or else its closing brace.
func (n *nestedArray) name() (name string, more bool, err error) {
	token, err := n.decoder.Token()
	if err != nil {
		return "", false, n.describeError(err)
	}
	n.input.consume(n.decoder.InputOffset())
	name, more = token.(string)
	return name, more, nil
}

// suggestArray returns advice for JSON that begins with an object, if that holds an array
// of objects. text may end anywhere.
func suggestArray(text []byte) string {
	d := json.NewDecoder(bytes.NewReader(text))
	if token, _ := d.Token(); token != json.Delim('{') {
		return ""
	}
	path, err := findArray(d, text, nil)
	if err != nil || path == nil {
		return ""
	}
	return fmt.Sprintf("--array %s", render.ShellWord(strings.Join(path, ".")))
}

// findArray reads the rest of an object, and returns the path to its first array of objects.
func findArray(d *json.Decoder, text []byte, above []string) (path []string, err error) {
	const deepest = 8
	for d.More() && path == nil && err == nil {
		var name json.Token
		name, err = d.Token()
		if err != nil {
			return nil, err
		}
		here := append(slices.Clip(above), fmt.Sprint(name))
		value := bytes.TrimLeft(text[d.InputOffset():], blanks+":")
		switch {
		case len(value) == 0:
			err = io.ErrUnexpectedEOF
		case value[0] == '[' && bytes.HasPrefix(bytes.TrimLeft(value[1:], blanks), []byte("{")):
			return here, nil
		case value[0] == '{' && len(here) < deepest:
			_, _ = d.Token() // the brace
			path, err = findArray(d, text, here)
		default:
			err = d.Decode(new(json.RawMessage))
		}
	}
	if path == nil {
		_, closeErr := d.Token()
		err = errors.Join(err, closeErr)
	}
	return path, err
}
