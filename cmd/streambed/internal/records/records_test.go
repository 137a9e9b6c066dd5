package records

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

var codecNames = []string{"", "string", "bytes", "text", "binary", "json", "msgpack", "int64", "uint8", "float32", "bool", "avro", "protobuf"}

func FuzzNothingIsLost(f *testing.F) {
	for i, data := range []string{
		"", "null", "a", `"a"`, `{"a": 1}`, `{"a":1,"a":"\u0041<"}`, " 1\n", "1e999", "\xff", "\"\xff\"", "base64:/w==", "\x00\x01",
		"\x81\xa1a\xd3\x00\x00\x00\x00\x00\x00\x00\x01", "\xc0", "\x7f\xc0\x00\x01", "\x7f\xff\xff\xff\xff\xff\xff\xff", "\u2028\ufffd",
		strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000),
	} {
		f.Add([]byte(data), []int64{0, -1, 1714521600001, 1 << 60}[i%4])
	}
	f.Fuzz(func(t *testing.T, data []byte, millis int64) {
		data = append([]byte{}, data...)
		for _, codec := range codecNames {
			for _, want := range []log.Entry{
				{Time: millis, Key: data},
				{Time: millis, Value: data, Headers: []log.Header{{Key: string(data), Value: data}, {Key: string(data)}}},
			} {
				line := Topic{Codecs{codec, codec}, 8}.Append(nil, 3, &want)
				r, err := Parse(line, Codecs{"int32", "json"})
				if err != nil || bytes.ContainsAny(line, "\r\n") {
					t.Fatalf("%.300s: %v", line, err)
				}
				got := log.Entry{Time: r.Time.UnixMilli(), Key: r.Key, Value: r.Value, Headers: r.Headers}
				if !reflect.DeepEqual(got, want) || r.NoKey != (want.Key == nil) || r.Tombstone != (want.Value == nil) ||
					r.To != partition.At(3) || r.Codecs != (Codecs{codec, codec}) || r.Partitions != 8 {
					t.Fatalf("%.300s came back as %+.300v", line, r)
				}
			}
		}
	})
}

func TestLinesWrittenByHand(t *testing.T) {
	for _, c := range []struct {
		line        string
		topic, want Codecs
		key, value  string
	}{
		{`{"key":"a","value":{"x":1}}`, Codecs{}, Codecs{"string", "json"}, "a", `{"x":1}`},
		{`{"key":7,"value":"b"}`, Codecs{}, Codecs{"string", "string"}, "7", "b"},
		{`{"key":"a","value":"b"}`, Codecs{"string", "json"}, Codecs{"string", "json"}, "a", `"b"`},
		{`{"key":7,"value":{"x":1}}`, Codecs{"int16", "msgpack"}, Codecs{"int16", "msgpack"}, "\x00\x07", "\x81\xa1x\x01"},
		{
			`{"value": { "x": 1.0 }, "valueBase64":"gaF4AQ==", "valueCodec":"msgpack"}`,
			Codecs{}, Codecs{"string", "msgpack"}, "", "\x81\xa1x\x01",
		},
	} {
		r, err := Parse([]byte(c.line), c.topic)
		if err != nil || string(r.Key) != c.key || string(r.Value) != c.value || r.Codecs != c.want || !r.Time.IsZero() {
			t.Errorf("%s gives %q, %q, %v, %v", c.line, r.Key, r.Value, r.Codecs, err)
		}
	}
	r, err := Parse([]byte(`{"value":1,"headers":{"b":"1","a":null}}`), Codecs{})
	if want := []log.Header{{Key: "b", Value: []byte("1")}, {Key: "a"}}; err != nil || !reflect.DeepEqual(r.Headers, want) {
		t.Errorf("headers as an object give %q, %v", r.Headers, err)
	}
	r, err = Parse([]byte(`{"value":1,"time":"1970-01-01 00:00:02Z"}`), Codecs{})
	if err != nil || r.Time.Unix() != 2 {
		t.Errorf("a time with a space gives %v, %v", r.Time, err)
	}
}

func TestBadLinesNameTheirCause(t *testing.T) {
	for line, want := range map[string]string{
		`{"key":"a"}`:                              `write "value":null`,
		`{"vaule":1}`:                              `no field "vaule"`,
		`[1]`:                                      "found a JSON array",
		`{"value":`:                                "not valid JSON",
		`{"value":1} {"value":2}`:                  "more after the record",
		"{\"value\":\"\xff\"}":                     "not UTF-8",
		`{"valueBase64":"?"}`:                      "valueBase64 is not base64",
		`{"value":"b","valueBase64":"YQ=="}`:       "value and valueBase64 differ",
		`{"value":"x","valueCodec":"int64"}`:       `value "x" does not fit codec int64`,
		`{"value":1,"time":"noon"}`:                `time "noon"`,
		`{"value":1,"partition":-1}`:               "negative",
		`{"value":1,"partition":2,"partitions":2}`: "too few",
		`{"value":1,"partition":"0"}`:              "partition cannot be a JSON string",
		`{"value":1,"headers":[{"value":1}]}`:      `headers: each needs a "key"`,
	} {
		if _, err := Parse([]byte(line), Codecs{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	r := &log.Entry{Key: []byte("o-1"), Value: []byte(`{"id":"o-1","user":{"id":7,"name":"Ada"},"lines":[{"sku":"apple","n":2},{"sku":"pear","n":1}]}`)}
	var line []byte
	for b.Loop() {
		line = Topic{Codecs{"string", "json"}, 1}.Append(line[:0], 0, r)
	}
}
