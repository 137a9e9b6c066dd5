package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/partition"
)

// kafkaFields are those that "kcat -J" and "rpk topic consume" print. Both give a key or
// a value as a string of its bytes. kcat has null for one that is missing, and rpk leaves
// it out.
type kafkaFields struct {
	Topic     string          `json:"topic"`
	Partition int             `json:"partition"`
	Offset    json.RawMessage `json:"offset"`
	Key       json.RawMessage `json:"key"`
	Headers   json.RawMessage `json:"headers"`

	// Only kcat has these.
	Payload      json.RawMessage `json:"payload"`
	TS           *int64          `json:"ts"`
	TSType       json.RawMessage `json:"tstype"`
	Broker       json.RawMessage `json:"broker"`
	KeyError     json.RawMessage `json:"key_error"`
	PayloadError json.RawMessage `json:"payload_error"`
	KeySchema    json.RawMessage `json:"key_schema_id"`
	ValueSchema  json.RawMessage `json:"value_schema_id"`

	// Only rpk has these.
	Value     json.RawMessage `json:"value"`
	Timestamp *int64          `json:"timestamp"`
	ValueSize json.RawMessage `json:"value_size"`
}

// isFromKafka reports whether a line has the fields that kcat and rpk always print.
func isFromKafka(line []byte) bool {
	var f struct{ Topic, Partition, Offset json.RawMessage }
	return json.Unmarshal(line, &f) == nil && f.Topic != nil && f.Partition != nil && f.Offset != nil
}

// parseKafka reads a record that kcat or rpk printed. Kafka knows no codecs, so the record
// takes those of the topic that it goes to, where its bytes are sure to suit them.
func parseKafka(line []byte, topic Codecs) (r Record, err error) {
	var f kafkaFields
	if err := decodeStrictly(line, &f); err != nil {
		return Record{}, err
	}
	if err := f.check(line); err != nil {
		return Record{}, err
	}
	value := f.Payload
	millis := f.TS
	if f.Payload == nil {
		value = f.Value
		millis = f.Timestamp
	}
	r.Key, err = stringBytes(f.Key)
	if err != nil {
		return Record{}, fmt.Errorf("key: %w", err)
	}
	r.Value, err = stringBytes(value)
	if err != nil {
		return Record{}, fmt.Errorf("value: %w", err)
	}
	r.Headers, err = kafkaHeaders(f.Headers)
	if err != nil {
		return Record{}, fmt.Errorf("headers: %w", err)
	}
	const noTimestamp = -1
	if millis != nil && *millis != noTimestamp {
		r.Time = time.UnixMilli(*millis).UTC()
	}
	r.NoKey = r.Key == nil
	r.Tombstone = r.Value == nil
	r.Topic = f.Topic
	r.To = partition.At(f.Partition)
	r.Codecs = Codecs{Key: codecOf(r.Key, topic.Key), Value: codecOf(r.Value, topic.Value)}
	return r, nil
}

// check refuses a dump that does not have the records' bytes. Its missing values would
// otherwise pass for tombstones.
func (f *kafkaFields) check(line []byte) error {
	isKcat := f.Payload != nil
	isRpk := f.Timestamp != nil
	switch {
	case isKcat == isRpk || isKcat && f.Value != nil:
		return errors.New(`a record with a "topic" must be as kcat -J prints it, with a "payload", or as rpk does, with a "timestamp"`)
	case f.Partition < 0:
		return fmt.Errorf("partition %d is negative", f.Partition)
	case f.ValueSize != nil:
		return errors.New("the dump has no values; make it again without --meta-only")
	case f.KeyError != nil || f.PayloadError != nil || f.KeySchema != nil || f.ValueSchema != nil:
		return errors.New("kcat decoded the record, so the dump lacks its bytes; make it again without -s")
	// rpk writes this escape for a byte that is not UTF-8, and the character itself as it is.
	case isRpk && bytes.Contains(bytes.ReplaceAll(line, []byte(`\\`), nil), []byte(`\ufffd`)):
		return errors.New(`rpk replaced binary data in this record with \ufffd; dump it with kcat -J, or use 'streambed mirror pull'`)
	}
	return nil
}

// codecOf returns the topic's codec if data is sure to suit it, and otherwise the unknown one.
func codecOf(data []byte, topic string) string {
	if topic == "string" || topic == "json" && json.Valid(data) {
		return topic
	}
	return ""
}

// stringBytes returns the bytes of a JSON string, or nil for null. It keeps those that are
// not UTF-8, which kcat writes as they are. Package json would replace them, and fails TestLinesOfKcatAndRpk.
func stringBytes(field json.RawMessage) ([]byte, error) {
	if isNull(field) {
		return nil, nil
	}
	if field[0] != '"' {
		return nil, fmt.Errorf("%.80s is neither a string nor null", field)
	}
	data := []byte{}
	for rest := field[1 : len(field)-1]; len(rest) > 0; {
		n := validPrefix(rest)
		if n == 0 {
			data = append(data, rest[0])
			rest = rest[1:]
			continue
		}
		var text string
		if err := json.Unmarshal(fmt.Appendf(nil, `"%s"`, []byte(rest[:n])), &text); err != nil {
			return nil, err
		}
		data = append(data, text...)
		rest = rest[n:]
	}
	return data, nil
}

// validPrefix returns how many of the first bytes are UTF-8.
func validPrefix(data []byte) (n int) {
	for n < len(data) {
		r, size := utf8.DecodeRune(data[n:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		n += size
	}
	return n
}

// kafkaHeaders reads kcat's ["name","value",...] or {"name":["value",...]}, or rpk's
// [{"key":"name","value":"value"},...].
func kafkaHeaders(field json.RawMessage) (headers []streambed.Header, err error) {
	var pairs []pair
	switch {
	case isNull(field):
	case field[0] == '{':
		pairs, err = pairsOfLists(field)
	case bytes.HasPrefix(bytes.TrimSpace(field[1:]), []byte("{")):
		err = decodeStrictly(field, &pairs)
	default:
		pairs, err = pairsInTurn(field)
	}
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		key, keyErr := stringBytes(p.Key)
		value, valueErr := stringBytes(p.Value)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		headers = append(headers, streambed.Header{Key: string(key), Value: value})
	}
	return headers, nil
}

// pairsInTurn reads an array in which names and values alternate.
func pairsInTurn(array json.RawMessage) (pairs []pair, err error) {
	var items []json.RawMessage
	if json.Unmarshal(array, &items) != nil || len(items)%2 != 0 {
		return nil, fmt.Errorf("%.80s is not an array with a value for each name", array)
	}
	for i := 0; i < len(items); i += 2 {
		pairs = append(pairs, pair{Key: items[i], Value: items[i+1]})
	}
	return pairs, nil
}

// pairsOfLists reads an object in which each name has a value, or an array of them.
func pairsOfLists(object json.RawMessage) (pairs []pair, err error) {
	named, err := pairsOfObject(object)
	for _, p := range named {
		var values []json.RawMessage
		if isNull(p.Value) || json.Unmarshal(p.Value, &values) != nil {
			values = []json.RawMessage{p.Value}
		}
		for _, value := range values {
			pairs = append(pairs, pair{Key: p.Key, Value: value})
		}
	}
	return pairs, err
}
