package records

import (
	"fmt"
	"strings"
	"testing"
)

const (
	kcat = `{"topic":"t","partition":1,"offset":0,"tstype":"create","ts":5,"broker":1,`
	rpk  = `{"topic":"t","partition":1,"offset":0,"timestamp":5`
)

// kafkaLines maps a line to its key, value and headers, or to a part of its error.
var kafkaLines = map[string]string{
	kcat + `"key":"","payload":""}`:                                      `"" "" []`,
	kcat + `"key":null,"payload":null}`:                                  `nil nil []`,
	kcat + "\"key\":\"\\u0000\xff\\n\",\"payload\":\"\xc3é\xa9\\\\\"}":   `"\x00\xff\n" "\xc3é\xa9\\" []`,
	kcat + `"headers":["a","1","a",null],"key":"k","payload":"v"}`:       `"k" "v" [a="1" a=nil]`,
	kcat + `"headers":{"a":["1",null],"b":"2"},"key":"k","payload":"v"}`: `"k" "v" [a="1" a=nil b="2"]`,
	kcat + `"headers":["a"],"key":"k","payload":"v"}`:                    "a value for each name",
	kcat + `"key":"k","payload":null,"payload_error":"no schema"}`:       "without -s",
	kcat + `"key":"k","payload":{"a":1},"value_schema_id":3}`:            "without -s",
	kcat + `"key":"k"}`: "must be as kcat -J prints it",
	rpk + `}`:           `nil nil []`,
	rpk + `,"key":"k","value":"","headers":[{"key":"a","value":"\u003c"}]}`: `"k" "" [a="<"]`,
	rpk + `,"value":"\\ufffd` + "\ufffd" + `"}`:                             "nil \"\\\\ufffd\ufffd\" []",
	rpk + `,"value":"a\ufffd"}`:                                             "rpk replaced binary data",
	rpk + `,"key":"k","value_size":3}`:                                      "without --meta-only",
	rpk + `,"value":7}`:                                                     "neither a string nor null",
	rpk + `,"vaule":"v"}`:                                                   `no field "vaule"`,
}

func TestLinesOfKcatAndRpk(t *testing.T) {
	show := func(data []byte) string {
		if data == nil {
			return "nil"
		}
		return fmt.Sprintf("%q", data)
	}
	for line, want := range kafkaLines {
		r, err := Parse([]byte(line), Codecs{})
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s gives %v, want %s", line, err, want)
			}
			continue
		}
		var headers []string
		for _, h := range r.Headers {
			headers = append(headers, h.Key+"="+show(h.Value))
		}
		got := fmt.Sprint(show(r.Key), " ", show(r.Value), " ", headers)
		if n, _ := r.To.Get(); got != want || n != 1 || r.Time.UnixMilli() != 5 {
			t.Errorf("%s gives %s in partition %d at %v, want %s", line, got, n, r.Time, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for line := range kafkaLines {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		r, err := Parse(line, Codecs{})
		if err == nil && (r.NoKey != (r.Key == nil) || r.Tombstone != (r.Value == nil)) {
			t.Errorf("%q gives %+v", line, r)
		}
	})
}
