package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	// maxReadings bounds the combinations of a key's ambiguous fields.
	maxReadings = 256
	// maxReadingBytes bounds their size, unless there is only one.
	maxReadingBytes = 1 << 20
)

// MsgpackValue encodes JSON as a msgpack value. An object becomes a map from its names,
// which is how a struct is stored, and integers keep all their digits.
func MsgpackValue(text []byte) ([]byte, error) {
	value, err := decodeJSON(text)
	if err != nil {
		return nil, err
	}
	return encodePlain(withNumbers(value)), nil
}

// withNumbers replaces each json.Number in value, which the library would encode as a string.
func withNumbers(value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = withNumbers(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = withNumbers(v[name])
		}
	case json.Number:
		if n, ok := parseInteger(string(v)); ok {
			return n
		}
		f, _ := v.Float64() // Out of range, it is an infinity.
		return f
	}
	return value
}

func decodeJSON(text []byte) (value any, err error) {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	err = dec.Decode(&value)
	return value, err
}

// parseInteger returns an int64 or, beyond that, a uint64.
func parseInteger(text string) (n any, ok bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	n, err := strconv.ParseUint(text, 10, 64)
	return n, err == nil
}

func encodePlain(value any) []byte {
	var out bytes.Buffer
	enc := msgpack.NewEncoder(&out)
	enc.SetSortMapKeys(true)
	enc.UseCompactInts(true)
	_ = enc.Encode(value) // Plain values in memory cannot fail.
	return out.Bytes()
}

// msgpackKeys returns what codec.Msgpack may have written for a key that is shown
// as the given valid JSON.
func msgpackKeys(text []byte) ([][]byte, error) {
	value, err := decodeJSON(text)
	if err != nil {
		return nil, err
	}
	var key pieces
	if err := key.add(value); err != nil {
		return nil, err
	}
	return key.combine(), nil
}

// pieces are the headers and scalars of a key in order, each with the encodings that it
// may have, likeliest first.
type pieces [][][]byte

func (p *pieces) add(value any) error {
	switch v := value.(type) {
	case []any:
		if len(v) == 0 {
			*p = append(*p, encodings(v, nil))
			return nil
		}
		*p = append(*p, [][]byte{header(len(v), (*msgpack.Encoder).EncodeArrayLen)})
		for _, element := range v {
			if err := p.add(element); err != nil {
				return err
			}
		}
	case map[string]any:
		// The one map that a key can hold is a union's, from its tag to its value.
		if len(v) != 1 {
			return errors.New(`a struct in a key is stored without names, so write its fields in order, such as ["ada",42]`)
		}
		for tag, body := range v {
			*p = append(*p, [][]byte{header(1, (*msgpack.Encoder).EncodeMapLen)}, encodings(tag))
			return p.add(body)
		}
	case json.Number:
		numbers := numbersFor(string(v))
		if len(numbers) == 0 {
			return fmt.Errorf("%.40s is out of range", v)
		}
		*p = append(*p, encodings(numbers...))
	case string:
		*p = append(*p, encodings(valuesFor(v)...))
	default:
		*p = append(*p, encodings(v))
	}
	return nil
}

// numbersFor returns the numbers that text may stand for.
func numbersFor(text string) (values []any) {
	if n, ok := parseInteger(text); ok {
		values = append(values, n)
	}
	f, err := parseFloat(text, 64)
	if err != nil {
		return values
	}
	values = append(values, f)
	// A float32 counts only if it would be shown as this number.
	if short, err := parseFloat(text, 32); err == nil && bytes.Equal(appendFloat(nil, short, 32), appendFloat(nil, f, 64)) {
		values = append(values, float32(short))
	}
	return values
}

// valuesFor returns the values that are shown as the JSON string of text.
func valuesFor(text string) []any {
	if text == "NaN" || text == "Infinity" || text == "-Infinity" {
		return append([]any{text}, numbersFor(text)...)
	}
	if raw, ok := cutBase64(text); ok {
		if utf8.Valid(raw) {
			return []any{raw, text}
		}
		return []any{raw, string(raw), text}
	}
	at, err := time.Parse(time.RFC3339Nano, text)
	switch {
	case err != nil:
		return []any{text}
	case at.UTC().Format(time.RFC3339Nano) == text:
		return []any{at, text}
	}
	return []any{text, at}
}

func encodings(values ...any) (all [][]byte) {
	for _, v := range values {
		all = append(all, encodePlain(v))
	}
	return all
}

func header(n int, encode func(*msgpack.Encoder, int) error) []byte {
	var out bytes.Buffer
	_ = encode(msgpack.NewEncoder(&out), n) // A length in memory cannot fail.
	return out.Bytes()
}

// combine returns the keys that the pieces make, beginning with those that take the
// fewest pieces in a less likely way.
func (p pieces) combine() (keys [][]byte) {
	type choice struct {
		picks []byte // by piece
		from  int    // the first piece that may still vary
	}
	queue := []choice{{picks: make([]byte, len(p))}}
	size := 0
	for i := 0; i < len(queue); i++ {
		var key []byte
		for at, pick := range queue[i].picks {
			key = append(key, p[at][pick]...)
		}
		keys = append(keys, key)
		for at := queue[i].from; at < len(p); at++ {
			for pick := 1; pick < len(p[at]) && len(queue) < maxReadings && size < maxReadingBytes; pick++ {
				next := choice{slices.Clone(queue[i].picks), at + 1}
				next.picks[at] = byte(pick)
				queue = append(queue, next)
				size += len(key)
			}
		}
	}
	return keys
}
