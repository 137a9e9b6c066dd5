// Package records is the format that "consume --format records" writes and "produce
// --format records" reads: one JSON object a line, which loses nothing of a record.
//
//	{"partition":0,"offset":7,"time":"2024-05-01T09:30:00.000Z","key":"ada","value":{"cents":5},"keyCodec":"string","valueCodec":"json","partitions":4}
//
// A key or value is there to be read, decoded as its codec allows, and null if it is
// missing. Where that does not spell out the stored bytes, as for msgpack, numbers and
// binary data, keyBase64 or valueBase64 has them. Headers are an array of objects with
// the same four fields.
//
// Parse also reads what "kcat -J" and "rpk topic consume" print (kafka.go).
package records

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
)

// Codecs are the names of a topic's codecs. An empty one is unknown.
type Codecs struct{ Key, Value string }

// A Topic is what each line says of the topic that its record came from. Every line has
// it, so that any part of a dump can be loaded.
type Topic struct {
	Codecs Codecs
	// Partitions is how many the topic has, with those that hold no record.
	Partitions int
}

// Append appends the line of a stored record, without its newline. encoding/json would scan
// each key and value a second time, and BenchmarkAppend would take twice as long.
func (t Topic) Append(dst []byte, partition int, r *log.Entry) []byte {
	dst = append(dst, '{')
	dst = appendNumber(dst, "partition", int64(partition))
	dst = appendNumber(dst, "offset", r.Offset)
	dst = appendTime(appendName(dst, "time"), r.Time)
	dst = appendData(dst, "key", t.Codecs.Key, r.Key)
	dst = appendData(dst, "value", t.Codecs.Value, r.Value)
	if len(r.Headers) > 0 {
		dst = append(dst, `,"headers":[`...)
		for _, h := range r.Headers {
			dst = append(dst, '{')
			dst = appendData(dst, "key", "", []byte(h.Key))
			dst = appendData(dst, "value", "", h.Value)
			dst = append(dst, "},"...)
		}
		dst[len(dst)-1] = ']'
	}
	// Empty names are written too, so that a line never takes on another topic's codecs.
	dst = appendString(appendName(dst, "keyCodec"), t.Codecs.Key)
	dst = appendString(appendName(dst, "valueCodec"), t.Codecs.Value)
	dst = appendNumber(dst, "partitions", int64(t.Partitions))
	return append(dst, '}')
}

// appendName begins a field of the object that dst ends inside.
func appendName(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	dst = append(dst, '"')
	dst = append(dst, name...)
	return append(dst, `":`...)
}

func appendNumber(dst []byte, name string, n int64) []byte {
	return strconv.AppendInt(appendName(dst, name), n, 10)
}

// appendTime falls back on Unix milliseconds for a year that RFC 3339 cannot spell.
func appendTime(dst []byte, millis int64) []byte {
	t := time.UnixMilli(millis).UTC()
	if t.Year() < 0 || t.Year() > 9999 {
		return strconv.AppendInt(dst, millis, 10)
	}
	return t.AppendFormat(dst, `"2006-01-02T15:04:05.000Z"`)
}

func appendString(dst []byte, text string) []byte {
	return render.Shown{Kind: render.Text, Text: text}.AppendJSON(dst)
}

// appendData appends the field that shows data, the one that has its bytes, or both.
func appendData(dst []byte, name, codec string, data []byte) []byte {
	if shown := render.Show(codec, data); shown.Kind != render.Binary && !tooDeep(shown) {
		dst = shown.AppendJSON(appendName(dst, name))
		if showsExactly(shown, codec, data) {
			return dst
		}
	}
	dst = appendName(dst, name+"Base64")
	dst = append(dst, '"')
	dst = base64.StdEncoding.AppendEncode(dst, data)
	return append(dst, '"')
}

// showsExactly reports whether encode turns what is shown back into data.
func showsExactly(shown render.Shown, codec string, data []byte) bool {
	switch shown.Kind {
	case render.Text:
		return isTextual(codec)
	case render.JSON:
		return codec == "json" && shown.Text == string(data) && shown.Text != "null"
	}
	return data == nil
}

// tooDeep reports whether JSON is so nested that a decoder would refuse it inside a line.
func tooDeep(shown render.Shown) bool {
	const suspect = 9000 // encoding/json stops at 10,000 levels
	return shown.Kind == render.JSON && len(shown.Text) > suspect &&
		strings.Count(shown.Text, "[")+strings.Count(shown.Text, "{") > suspect && !json.Valid([]byte("["+shown.Text+"]"))
}

// isTextual reports whether a string stands for its own bytes under a codec.
func isTextual(codec string) bool {
	switch codec {
	case "json", "msgpack", "binary", "bool", "float32", "float64",
		"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64":
		return false
	}
	return true
}
