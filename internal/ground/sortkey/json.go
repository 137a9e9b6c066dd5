package sortkey

import (
	"bytes"
	"encoding/json"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

// FromJSON appends the sort key of src, which must not lie in dst's spare room. It takes
// only JSON without white space for JSON, which is what package codec writes.
//
// An object sorts by its members in the order in which they are written. A string that
// spells a time in UTC sorts by that time, which its text does only to the second.
func FromJSON(dst, src []byte) []byte {
	text := jsonText{reader{rest: src}}
	key, err := text.finish(text.value(dst, 0))
	if err != nil {
		return appendRaw(dst, src)
	}
	return key
}

// A jsonText is JSON that is being rewritten.
type jsonText struct{ reader }

// value appends the sort key of the next value, which lies inside depth arrays and objects.
func (t *jsonText) value(dst []byte, depth int) []byte {
	switch t.peek() {
	case 'n':
		t.expect("null")
		return append(dst, tagNil)
	case 'f':
		t.expect("false")
		return append(dst, tagFalse)
	case 't':
		t.expect("true")
		return append(dst, tagTrue)
	case '"':
		return t.quoted(dst)
	case '[':
		return t.list(append(dst, tagArray), ']', depth)
	case '{':
		return t.list(append(dst, tagMap), '}', depth)
	}
	return t.number(dst)
}

func (t *jsonText) expect(text string) {
	if string(t.take(len(text))) != text {
		t.fail()
	}
}

// list rewrites the elements of an array, or the names and values of an object.
func (t *jsonText) list(dst []byte, closer byte, depth int) []byte {
	t.take(1)
	if depth >= msgwire.MaxDepth {
		t.fail()
	}
	for first := true; !t.failed && !t.skip(closer); first = false {
		if !first {
			t.expect(",")
		}
		dst = t.value(dst, depth+1)
		if closer == '}' {
			t.expect(":")
			dst = t.value(dst, depth+1)
		}
	}
	return append(dst, tagEnd)
}

// quoted rewrites a string. The usual spelling is the one without escapes.
func (t *jsonText) quoted(dst []byte) []byte {
	end, escapes := 1, false
	for ; end < len(t.rest) && t.rest[end] != '"'; end++ {
		if t.rest[end] == '\\' {
			escapes = true
			end++
		}
	}
	spelling := t.take(end + 1)
	if t.failed {
		return dst
	}
	if !escapes {
		return appendString(dst, spelling[1:end])
	}
	var content string
	// The copy keeps the caller's buffer off the heap.
	if json.Unmarshal(bytes.Clone(spelling), &content) != nil {
		t.fail()
	}
	return appendText(appendString(dst, []byte(content)), markSpelling, spelling)
}

// appendString stores a time without its Z, which would sort after a fraction's point and digits.
func appendString(dst, content []byte) []byte {
	if isUTCTime(content) {
		return append(appendText(dst, tagString, content[:len(content)-1]), markUTC)
	}
	return appendText(dst, tagString, content)
}

// isUTCTime reports whether text has the form of a time in RFC 3339 that ends with Z.
func isUTCTime(text []byte) bool {
	const form = "0000-00-00T00:00:00.000000000"
	last := len(text) - 1
	if last < len("0000-00-00T00:00:00") || last > len(form) || text[last] != 'Z' {
		return false
	}
	for i, c := range text[:last] {
		if isDigit(c) {
			c = '0'
		}
		if c != form[i] {
			return false
		}
	}
	return true
}

// ToJSON undoes [FromJSON], and appends the result to dst.
func ToJSON(dst, key []byte) ([]byte, error) {
	r := reader{rest: key}
	if r.skip(tagRaw) {
		return append(dst, r.rest...), nil
	}
	return r.finish(r.json(dst, 0))
}

// json appends the next value, which lies inside depth arrays and objects.
func (r *reader) json(dst []byte, depth int) []byte {
	start := len(dst)
	switch tag := r.tag(); tag {
	case tagNil:
		return append(dst, "null"...)
	case tagFalse:
		return append(dst, "false"...)
	case tagTrue:
		return append(dst, "true"...)
	case tagArray:
		return append(r.separated(append(dst, '['), ",,", depth), ']')
	case tagMap:
		return append(r.separated(append(dst, '{'), ",:", depth), '}')
	case tagString:
		dst = append(append(dst, '"'), r.text()...)
		if r.skip(markUTC) {
			dst = append(dst, 'Z')
		}
		return r.respell(append(dst, '"'), start)
	default:
		return r.respell(r.decimal(dst, tag), start)
	}
}

// separated appends the values up to the next end. The two separators go before the even
// ones and the odd ones.
func (r *reader) separated(dst []byte, separators string, depth int) []byte {
	if depth >= msgwire.MaxDepth {
		r.fail()
	}
	for i := 0; r.more(); i++ {
		if i > 0 {
			dst = append(dst, separators[i%2])
		}
		dst = r.json(dst, depth+1)
	}
	return dst
}
