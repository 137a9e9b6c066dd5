package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/partition"
)

// A Record is what a line says.
type Record struct {
	// Message has the bytes to store, which are its own. Its Time and To are zero if
	// the line has no time or partition.
	streambed.Message[[]byte, []byte]
	// Codecs are those that the bytes are in: what a new topic should record.
	Codecs Codecs
	// Partitions is how many the record's topic had, or zero if the line does not say.
	Partitions int
	// Topic is the name of that topic, which only kcat and rpk give.
	Topic string
}

// A pair is the key and value of a record or of a header.
type pair struct {
	Key         json.RawMessage `json:"key"`
	KeyBase64   *string         `json:"keyBase64"`
	Value       json.RawMessage `json:"value"`
	ValueBase64 *string         `json:"valueBase64"`
}

type fields struct {
	pair
	Partition  *int            `json:"partition"`
	Partitions int             `json:"partitions"`
	Offset     json.RawMessage `json:"offset"` // the topic gives out its own
	Time       json.RawMessage `json:"time"`
	Headers    json.RawMessage `json:"headers"`
	KeyCodec   *string         `json:"keyCodec"`
	ValueCodec *string         `json:"valueCodec"`
}

// Parse reads a line that [Topic.Append], kcat or rpk wrote, or one written by hand, which
// needs only a value.
func Parse(line []byte, topic Codecs) (Record, error) {
	r, err := parseOwn(line, topic)
	if err != nil && isFromKafka(line) {
		return parseKafka(line, topic)
	}
	return r, err
}

// parseOwn encodes a line that names no codecs for those of the topic that it goes to.
// Where the topic has none either, keys and strings are text, and other values JSON.
func parseOwn(line []byte, topic Codecs) (Record, error) {
	var f fields
	if !utf8.Valid(line) {
		return Record{}, errors.New("the line is not UTF-8; name its encoding with --encoding, or give binary data as keyBase64 or valueBase64")
	}
	if err := decodeStrictly(line, &f); err != nil {
		return Record{}, err
	}
	if f.Value == nil && f.ValueBase64 == nil {
		return Record{}, errors.New(`there is no "value"; for a tombstone, write "value":null`)
	}
	r := Record{Codecs: f.codecs(topic), Partitions: f.Partitions}
	var err error
	r.Key, r.Value, err = f.decode(r.Codecs)
	if err != nil {
		return Record{}, err
	}
	r.NoKey = r.Key == nil
	r.Tombstone = r.Value == nil
	r.Time, err = parseTime(f.Time)
	if err != nil {
		return Record{}, err
	}
	r.Headers, err = parseHeaders(f.Headers)
	if err != nil {
		return Record{}, fmt.Errorf("headers: %w", err)
	}
	if f.Partitions < 0 || f.Partitions > 0 && f.Partition != nil && *f.Partition >= f.Partitions {
		return Record{}, fmt.Errorf("partitions is %d, which is too few for the record; mend it, or leave it out", f.Partitions)
	}
	if f.Partition != nil {
		if *f.Partition < 0 {
			return Record{}, fmt.Errorf("partition %d is negative; leave it out to have one chosen", *f.Partition)
		}
		r.To = partition.At(*f.Partition)
	}
	return r, nil
}

// decodeStrictly refuses fields that it does not know, since their data would be lost.
func decodeStrictly[T any](text []byte, into *T) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	err := d.Decode(into)
	var wrong *json.UnmarshalTypeError
	switch {
	case err == nil && len(bytes.TrimSpace(text[d.InputOffset():])) > 0:
		return errors.New("there is more after the record; put one on each line")
	case err == nil:
		return nil
	case errors.As(err, &wrong) && wrong.Field != "":
		return fmt.Errorf("%s cannot be a JSON %s", strings.TrimPrefix(wrong.Field, "pair."), wrong.Value)
	case wrong != nil:
		return fmt.Errorf(`found a JSON %s; write an object such as {"key":"a","value":1}`, wrong.Value)
	}
	if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return fmt.Errorf(`the records format has no field %.80s; put your data under "value"`, name)
	}
	return fmt.Errorf("not valid JSON: %w", err)
}

func (f *fields) codecs(topic Codecs) Codecs {
	switch {
	case f.KeyCodec != nil:
		topic.Key = *f.KeyCodec
	case topic.Key == "":
		topic.Key = "string"
	}
	switch {
	case f.ValueCodec != nil:
		topic.Value = *f.ValueCodec
	case topic.Value != "" || isNull(f.Value):
	case f.Value[0] == '"':
		topic.Value = "string"
	default:
		topic.Value = "json"
	}
	return topic
}

func isNull(field json.RawMessage) bool { return field == nil || string(field) == "null" }

func parseTime(field json.RawMessage) (t time.Time, err error) {
	var millis int64
	switch {
	case isNull(field):
	case json.Unmarshal(field, &millis) == nil:
		t = time.UnixMilli(millis)
	case json.Unmarshal(bytes.Replace(field, []byte(" "), []byte("T"), 1), &t) != nil:
		err = fmt.Errorf(`time %.80s is neither like "2024-05-01T09:30:00Z" nor Unix milliseconds`, field)
	}
	return t.UTC(), err
}

func parseHeaders(field json.RawMessage) (headers []streambed.Header, err error) {
	var pairs []pair
	switch {
	case isNull(field):
	case field[0] == '{':
		pairs, err = pairsOfObject(field)
	default:
		err = decodeStrictly(field, &pairs)
	}
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		key, value, err := p.decode(Codecs{})
		if err != nil {
			return nil, err
		}
		if key == nil {
			return nil, errors.New(`each needs a "key"`)
		}
		headers = append(headers, streambed.Header{Key: string(key), Value: value})
	}
	return headers, nil
}

// pairsOfObject reads headers as people write them by hand, {"trace":"a1"}, in order.
func pairsOfObject(object json.RawMessage) (pairs []pair, err error) {
	d := json.NewDecoder(bytes.NewReader(object))
	if _, err := d.Token(); err != nil { // the brace
		return nil, err
	}
	for d.More() {
		name, err := d.Token()
		if err != nil {
			return nil, err
		}
		p := pair{Key: appendString(nil, fmt.Sprint(name))}
		if err := d.Decode(&p.Value); err != nil {
			return nil, err
		}
		pairs = append(pairs, p)
	}
	return pairs, nil
}
