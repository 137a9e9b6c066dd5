package load

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/expect"
)

// readAll returns each record as LINE:KEY=VALUE, and then any error.
func readAll(ctx context.Context, in io.Reader, opts Options) string {
	r, err := Open(ctx, in, opts)
	if err != nil {
		return err.Error()
	}
	defer r.Close()
	var out []string
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(out, " ")
		} else if err != nil {
			return strings.Join(append(out, err.Error()), " ")
		}
		out = append(out, fmt.Sprintf("%d:%s=%s", record.Line, record.Key, record.Value))
	}
}

var (
	asCSV  = Options{Name: "a.CSV"}
	asJSON = Options{Name: "a.json"}
)

// A want that ends in "..." is a prefix.
var readings = []struct {
	name     string
	opts     Options
	in, want string
}{
	{"lines", Options{}, "a\r\n\r\n b\x1b\nc", "1:=a 3:= b\x1b 4:=c"},
	{"prose", Options{}, "hello, world\nbye, world\n", "1:=hello, world 2:=bye, world"},
	{"bracketed log", Options{}, "[INFO] a\n[WARN] b\n", "1:=[INFO] a 2:=[WARN] b"},
	{"guessed table", Options{}, "a;b\n1,5;2,5\n", `2:={"a":"1,5","b":"2,5"}`},
	{"one column", asCSV, "a\nx;y\nz\n", `2:={"a":"x;y"} 3:={"a":"z"}`},
	{"commas in .tsv", Options{Name: "a.tsv"}, "a,b\n1,2\n", `2:={"a":"1","b":"2"}`},
	{"line break in a cell", asCSV, "a,b\r\n\"x\r\ny\",1\r\nz,2", `2:={"a":"x\ny","b":"1"} 4:={"a":"z","b":"2"}`},
	{"names", asCSV, "a,a,,a_2\n1,2,3,4\n1,2,,4\n", `2:={"a":"1","a_3":"2","column_3":"3","a_2":"4"} 3:={"a":"1","a_3":"2","a_2":"4"}`},
	{"index column", asCSV, ",a\n0,x\n", `2:={"column_1":"0","a":"x"}`},
	{"bare quote", asCSV, "a,b\n5\" disk,\"x,y\"\nz,1\n", `2:={"a":"5\" disk","b":"x,y"} 3:={"a":"z","b":"1"}`},
	{"unquoted TSV", Options{Format: TSV}, "a\tb\n\"Hi\" he said\t1\n", `2:={"a":"\"Hi\" he said","b":"1"}`},
	{"quotes that swallow rows", Options{Format: TSV}, "a\tb\n1\t\"x\n2\ty\n3\t5\"\n", `line 2: a quote opens a field of several lines...`},
	{"quotes as text", Options{Quotes: "none"}, "a\tb\n1\t\"x\r\n\n2\t5\"", `2:={"a":"1","b":"\"x"} 4:={"a":"2","b":"5\""}`},
	{"quotes as in CSV", Options{Quotes: "csv"}, "a\tb\n1\t\"x\n2\t5\"\n", `2:={"a":"1","b":"x\n2\t5"}`},
	{"line breaks in TSV", Options{Format: TSV}, "a\tb\n1\t\"x\ny\"\n\"p\nq\"\t2\n", `2:={"a":"1","b":"x\ny"} 4:={"a":"p\nq","b":"2"}`},
	{"an address in CSV", asCSV, "a,b\n1,\"x\ny, z\"\n", `2:={"a":"1","b":"x\ny, z"}`},
	{"semicolon or comma", asCSV, "Artikel;Preis, netto\nTee;1,50\nKaffee;2,75\n",
		`line 1: both ',' and ';' split the rows evenly; give --delimiter ',' or --delimiter ';'`},
	{"tab or comma", asCSV, "a\tb, c\nx\t1,5\n", `line 1: both ',' and '\t' split the rows evenly; give --delimiter ',' or --delimiter tab`},
	{"two delimiters below a title", asCSV, "Tea, loose\na;b, c\nx;1,5\n", `line 1: both ',' and ';'...`},
	{"delimiter given", Options{Delimiter: ';'}, "a;b, c\nx;1,5\n", `2:={"a":"x","b, c":"1,5"}`},
	{"quotes show the delimiter", asCSV, "a;\"b, c\"\nx;\"1,5\"\n", `2:={"a":"x","b, c":"1,5"}`},
	{"a row shows the delimiter", asCSV, "a;b, c\nx;1,5\ny;2\n", `2:={"a":"x","b, c":"1,5"} 3:={"a":"y","b, c":"2"}`},
	{"lists in cells", asCSV, "a,b\n1,x;y\n2,u;v\n", `2:={"a":"1","b":"x;y"} 3:={"a":"2","b":"u;v"}`},
	{"one column with decimal commas", asCSV, "price\n1,5\n2,5", `line 2: this should be the header, but "1" looks like data; ` +
		`if it is the header give --header-line 2, and if there is none name the fields with --columns; ` +
		`if "price" heads a single column, give a --delimiter that the text lacks`},
	{"open quote", asCSV, "a,b\n1,2\n\n\"x,3\n4,5\n", `2:={"a":"1","b":"2"} line 4: a quoted field is not closed...`},
	{"short row", asCSV, "a,b\n1,2\n3", `2:={"a":"1","b":"2"} line 3: the row has 1 of the 2 fields...`},
	{"padded row", Options{PadRows: true}, "a,b\n1\n", `2:={"a":"1","b":""}`},
	{"long rows", asCSV, "a,b\n1,2,3,4\n5,6,7,8\n", `line 2: the row has 4 fields, but there are 2 columns...`},
	{"no header", asCSV, "x,1\ny,2\n", `line 1: this should be the header, but "1" looks like data...`},
	{"columns", Options{Columns: []string{"a", "b"}}, "x,1\n", `1:={"a":"x","b":"1"}`},
	{"header line", Options{HeaderLine: 2}, "a \"title,b\nland,2020\nx,1\n", `3:={"land":"x","2020":"1"}`},
	{"escapes", asCSV, "a,b\n\"\t\r\b\",<\u2028\n", `2:={"a":"\t\u000d\u0008","b":"<` + "\u2028\"}"},
	{"zero byte", asCSV, "a,b\nx\x00,y\n", `2:={"a":"x\u0000","b":"y"}`},
	{"spaced out", asCSV, "a, b\n0, 1 \n x , \" y \" \n\"p,\"\"\" , q\n", `2:={"a":"0","b":"1"} 3:={"a":"x","b":" y "} 4:={"a":"p,\"","b":"q"}`},
	{"not spaced out", asCSV, "a,b\n0, 1 \n", `2:={"a":"0","b":" 1 "}`},
	{"header in another order", asCSV, "a,b\n1,2\nb,a\n3,4\n", `2:={"a":"1","b":"2"} line 3: this is the header with its columns in another order...`},
	{"short comment", asCSV, "a,b\n1,2\n#note\n", `2:={"a":"1","b":"2"} line 3: this may be a comment; give --comment '#'...`},
	{"comment as wide as a row", asCSV, "a,b\n# one, two\n", `line 2: this may be a comment...`},
	{"comment as wide as the header", asCSV, "# by me,today\na,b\n1,2\n", `line 1: this may be a comment...`},
	{"hash in a cell", asCSV, "a,b\n#f00,red\n", `2:={"a":"#f00","b":"red"}`},
	{"total", asCSV, "a,b\nx,1.5\ny,2\nTotal,3.5\n", `2:={"a":"x","b":"1.5"} 3:={"a":"y","b":"2"} line 4: this row is the total of those above...`},
	{"two lines of header", asCSV, "Who,,What\nfirst,last,n\na,b,1\n", `line 1: the header seems to take two lines; give --header-line 2 or...`},
	{"a gap in the header", asCSV, "a,,c\nx,y,z\nu,v,w\n", `2:={"a":"x","column_2":"y","c":"z"} 3:={"a":"u","column_2":"v","c":"w"}`},
	{"units", asCSV, "a,b\n,kg\nx,1\n", `line 2: this row seems to give units; to skip it give --header-line 2...`},
	{"units skipped", Options{HeaderLine: 2, Columns: []string{"a", "b"}}, "a,b\n,kg\nx,1\n", `3:={"a":"x","b":"1"}`},
	{"a word for a number", asCSV, "a,b\nx,n/a\ny,1\n", `2:={"a":"x","b":"n/a"} 3:={"a":"y","b":"1"}`},
	{"totals skipped", Options{Totals: "skip"}, "a;b\nx;1.000,5\ny;-2 €\nSubtotal;998,5\nz;1\nSubtotal;1\nGrand total:;999,5\n",
		`2:={"a":"x","b":"1.000,5"} 3:={"a":"y","b":"-2 €"} 5:={"a":"z","b":"1"}`},
	{"totals kept", Options{Totals: "keep"}, "a,b\nx,1\ny,2\nSum,3\n", `2:={"a":"x","b":"1"} 3:={"a":"y","b":"2"} 4:={"a":"Sum","b":"3"}`},
	{"a sum by chance", asCSV, "a,b\nx,1\ny,2\nz,3\n", `2:={"a":"x","b":"1"} 3:={"a":"y","b":"2"} 4:={"a":"z","b":"3"}`},
	{"comments", Options{Comment: '#'}, "# a; \"b\na,b\n#x,y\n\n# z\n1,\"2\n#3\"\n#", `6:={"a":"1","b":"2\n#3"}`},
	{"no comments", Options{Format: CSV, Comment: NoComments}, "a,b\n# 1,2\n", `2:={"a":"# 1","b":"2"}`},
	{"comments in JSON Lines", Options{Comment: '/'}, "// a\n{}\n// b\n{}\n", `2:={} 4:={}`},
	{"comment without the flag", asJSON, "{}\n# b\n", `1:={} line 2: not valid JSON; if lines that begin with # are comments...`},
	{"a firm named Total", asCSV, "a,b\nx,1\ny,2\nTotal,7\n", `2:={"a":"x","b":"1"} 3:={"a":"y","b":"2"} 4:={"a":"Total","b":"7"}`},
	{"header only", asCSV, "a,b\n", ``},
	{"two spellings", Options{Key: "ID"}, "id,Id\n1,2\n", `line 1: "ID" could be "id" or "Id"...`},

	{"array", asJSON, "[1,\n\n{\"a\":\n2} ,\n\"x\"]\n\n", `1:=1 3:={"a":2} 5:="x"`},
	{"empty array", Options{}, "[ ]", ``},
	{"lines of arrays", asJSON, "[1,2]\n[3]\n", `1:=[1,2] 2:=[3]`},
	{"indented objects", Options{}, "{\n\"a\": 1\n}\n{\n}", `1:={"a":1} 4:={}`},
	{"cut array", asJSON, "[1,\n{\"a\":", `1:=1 line 2: the JSON is cut short...`},
	{"open array", asJSON, "[{}\n", `1:={} line 2: the JSON is cut short...`},
	{"bad element", asJSON, "[{},\n{\n\"a\": NaN}]", `1:={} line 3: not valid JSON...`},
	{"after the array", asJSON, "[\n1]\nx", `2:=1 line 3: more follows...`},
	{"bad JSON line", Options{}, "{}\n{\"a\":\n{}\n", `1:={} line 2: not valid JSON...`},
	{"an array of records", Options{Format: Records}, `[{"value": 1},{"value": 2}]`, `1:={"value":1} 1:={"value":2}`},
	{"nested array", Options{Array: "a.b"}, `{"ab":[0],"a":{"x":{},"b":[1,` + "\n" + `{"c":2}],"y":[]},"z":1}` + "\n" + `{"a.b":[]} {"a":{"b":[3]}}`,
		`1:=1 2:={"c":2} 3:=3`},
	{"nested array cut short", Options{Array: "a"}, `{"a":[1],"b":2`, `1:=1 line 1: the JSON is cut short...`},
	{"nested array twice", Options{Array: "a"}, `{"a":[1],"a":[2]}`, `1:=1 line 1: --array: the object has a second field "a"...`},
	{"its object twice", Options{Array: "a.b"}, `{"a":{"b":[1],"a":0},"b":0,"a":{}}`, `1:=1 line 1: --array: the object has a second field "a"...`},
	{"nested array missing", Options{Array: "a"}, `{"b":[1]}`, `line 1: --array: there is no field "a"; the fields are "b"`},
	{"nested non-array", Options{Array: "a"}, `{"a":1}`, `line 1: --array: "a" is not an array`},
	{"half a pair as a key", Options{Key: "a"}, `{"a":"\ud83d"}`, `line 1: --key: "\"\\ud83d\"" escapes half...`},
	{"paths", Options{Key: "a.B c"}, `{"x":"}\",","A":{"y":[{}],"b_c":"\u00e9"}}` + "\n" + `{"a.B c":1}` + "\n{\"a\":2}",
		`1:é={"x":"}\",","A":{"y":[{}],"b_c":"\u00e9"}} 2:1={"a.B c":1} line 3: --key: "2" is not an object...`},

	{"Windows-1252", Options{}, "a\ncaf\xe9", `1:=a line 2: the bytes after "caf" are not UTF-8; name the text's encoding with --encoding...`},
	{"broken UTF-8", asCSV, "a\né\n\"x\n\xe9\"\n", `2:={"a":"é"} line 4: the first bytes are not UTF-8...`},
	{"broken first byte", asJSON, "\xe9[1]", `line 1: the first bytes are not UTF-8...`},
	{"broken JSON text", asJSON, "[1,{\n\"a\xe9\":2}]", `1:=1 line 2: the bytes after "\"a" are not UTF-8...`},
	{"broken Shift-JIS", Options{Encoding: "shift_jis"}, "\x82\xa0\n\x82\xff\n", "1:=あ line 2: the first bytes are not shift_jis..."},
	{"broken UTF-16", Options{}, "\xff\xfea\x00\n\x00\x00\xd8b\x00", "1:=a line 2: the first bytes are not UTF-16..."},
	{"cut UTF-16", Options{}, "\xfe\xff\x00a\x00\n\x00", "1:=a line 2: the first bytes are not UTF-16..."},
	{"UTF-16 without a mark", Options{Format: Lines}, "\x34\x04\n\x00", "this is not text, or is UTF-16..."},
	{"named UTF-16", Options{Encoding: "utf-16le"}, "\x34\x04\n\x00", "1:=д"},
	{"replacement character", Options{}, "a\ufffd", "1:=a\ufffd"},
	{"replacement character in UTF-16", Options{}, "\xff\xfea\x00\xfd\xff", "1:=a\ufffd"},
	{"mark over flag", Options{Encoding: "windows-1252"}, "\ufeffé", "1:=é"},
	{"encoding without a decoder", Options{Encoding: "iso-2022-kr"}, "a\n", `--encoding "iso-2022-kr" cannot be read...`},
	{"named encoding", Options{Encoding: "windows-1251"}, "\xe4\xe0", "1:=да"},
	{"spreadsheet", asCSV, "PK\x03\x04", "this is a spreadsheet..."},
	{"binary", Options{}, "PAR1\x15\x00", "this is not text..."},
}

func TestReadings(t *testing.T) {
	for _, c := range readings {
		t.Run(c.name, func(t *testing.T) {
			for _, in := range []io.Reader{strings.NewReader(c.in), iotest.OneByteReader(strings.NewReader(c.in))} {
				got := readAll(t.Context(), in, c.opts)
				if prefix, ok := strings.CutSuffix(c.want, "..."); got != c.want && (!ok || !strings.HasPrefix(got, prefix)) {
					t.Errorf("got  %s\nwant %s", got, c.want)
				}
			}
		})
	}
}

func TestBadBytesFarDownHaveTheirLine(t *testing.T) {
	got := readAll(t.Context(), strings.NewReader(strings.Repeat("plain\r", headBytes/2)+"caf\xe9\r"), Options{})
	if want := fmt.Sprintf(` %d:=plain line %d: the bytes after "caf"`, headBytes/2, headBytes/2+1); !strings.Contains(got, want) {
		t.Errorf("ends in %q, want %q", got[len(got)-200:], want)
	}
}

func TestAnArrayInsideAnObjectIsSuggested(t *testing.T) {
	for text, want := range map[string]string{
		`{"bbox":[1,2],"meta":{"n":1},"data":{"rows": [ {"cut`: "--array data.rows",
		`{"it's $HOME":[{}]}`: `--array 'it'\''s $HOME'`,
		`{"tags":["a"]}`:      "",
		`[{"a":[{}]}]`:        "",
		`{"a":{"b"`:           "",
	} {
		if got := suggestArray([]byte(text)); got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestCutGzipYieldsNoPartOfARecord(t *testing.T) {
	for format, text := range map[Format]string{Lines: "1\n22", CSV: "a\n1\n22", JSONLines: "1\n22", JSON: "[1,22"} {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		if _, err := io.WriteString(w, text); err != nil || w.Flush() != nil {
			t.Fatal(err)
		}
		if got := readAll(t.Context(), &zipped, Options{Format: format}); strings.Contains(got, "22") || !strings.Contains(got, "cut short") {
			t.Errorf("%s: %s", format, got)
		}
	}
}

func TestLiveInputIsReadAsItComes(t *testing.T) {
	for _, sent := range []string{"a\n", "a\r", "a\r\n", "a\nhalf of a li", "a\rhalf of a li"} {
		synctest.Test(t, func(t *testing.T) {
			in, out := io.Pipe()
			defer out.Close()
			go fmt.Fprint(out, sent)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			r, err := Open(ctx, in, Options{Live: true})
			if err != nil {
				t.Fatalf("%q: %v", sent, err)
			}
			if record, err := r.Next(); err != nil || string(record.Value) != "a" {
				t.Fatalf("%q gave %q, %v", sent, record.Value, err)
			}
			cancel()
			if _, err := r.Next(); !errors.Is(err, context.Canceled) {
				t.Errorf("%q: got %v, want the cancellation", sent, err)
			}
		})
	}
}

func TestALineFeedThatComesLateEndsNoSecondLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out := io.Pipe()
		go func() {
			fmt.Fprint(out, "a\r")
			time.Sleep(2 * livePause)
			fmt.Fprint(out, "\nb\r\nc\r")
			_ = out.Close()
		}()
		if got, want := readAll(t.Context(), in, Options{Live: true}), "1:=a 2:=b 3:=c"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestARecordIsBounded(t *testing.T) {
	l := newLines(&input{src: strings.NewReader(strings.Repeat("x", 2<<20)), line: 1, limit: 1 << 20}, 0)
	if _, _, err := l.next(); err == nil || !strings.Contains(err.Error(), "line 1: the record is longer than 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkJSONField(b *testing.B) {
	text := []byte(`{"id":"o-1","user":{"id":7,"name":"Ada"},"at":"2024-01-31T15:04:05Z","lines":[{"sku":"apple","n":2},{"sku":"pear","n":1}]}`)
	var d document
	for b.Loop() {
		expect.OK(b, d.set(text))
		_, err := d.field("id")
		expect.OK(b, err)
	}
}

func FuzzReader(f *testing.F) {
	for i, c := range readings {
		f.Add([]byte(c.in), uint8(i), c.opts.Key, c.opts.Array, c.opts.Comment)
	}
	formats := append([]string{""}, Formats...)
	f.Fuzz(func(t *testing.T, in []byte, format uint8, key, array string, comment rune) {
		opts := Options{Format: Format(formats[int(format)%len(formats)]), Key: key, Array: array, Comment: comment}
		r, err := Open(t.Context(), bytes.NewReader(in), opts)
		if err != nil {
			return
		}
		defer r.Close()
		for line := 1; ; {
			record, err := r.Next()
			if err != nil {
				return
			}
			isJSON := r.Format() != Lines && r.Format() != Records
			isText := utf8.Valid(record.Value) || r.Format() == Records
			if record.Line < line || !isText || bytes.Contains(record.Value, []byte("\n")) || isJSON && !json.Valid(record.Value) {
				t.Fatalf("after line %d came %d: %q", line, record.Line, record.Value)
			}
			line = record.Line
		}
	})
}
