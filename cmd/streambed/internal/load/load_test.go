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
	"unicode/utf8"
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
	{"open quote", asCSV, "a,b\n1,2\n\n\"x,3\n4,5\n", `2:={"a":"1","b":"2"} line 4: a quoted field is not closed...`},
	{"short row", asCSV, "a,b\n1,2\n3", `2:={"a":"1","b":"2"} line 3: the row has 1 of the 2 fields...`},
	{"padded row", Options{PadRows: true}, "a,b\n1\n", `2:={"a":"1","b":""}`},
	{"long rows", asCSV, "a,b\n1,2,3,4\n5,6,7,8\n", `line 2: the row has 4 fields, but there are 2 columns...`},
	{"no header", asCSV, "x,1\ny,2\n", `line 1: this should be the header, but "1" looks like data...`},
	{"columns", Options{Columns: []string{"a", "b"}}, "x,1\n", `1:={"a":"x","b":"1"}`},
	{"header line", Options{HeaderLine: 2}, "a \"title,b\nland,2020\nx,1\n", `3:={"land":"x","2020":"1"}`},
	{"zero byte", asCSV, "a,b\nx\x00,y\n", `2:={"a":"x\u0000","b":"y"}`},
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
	{"paths", Options{Key: "a.B c"}, `{"x":"}\",","A":{"y":[{}],"b_c":"\u00e9"}}` + "\n" + `{"a.B c":1}` + "\n{\"a\":2}",
		`1:é={"x":"}\",","A":{"y":[{}],"b_c":"\u00e9"}} 2:1={"a.B c":1} line 3: --key: "2" is not an object...`},

	{"Windows-1252", Options{}, "a\n\x80\xe9", "1:=a 2:=€é"},
	{"broken UTF-8", Options{}, "é\n\xe9\n", "1:=é line 2: the byte 0xE9 is not UTF-8..."},
	{"late UTF-8", asCSV, "a\n\xe9\né\n", `2:={"a":"é"} line 3: 'é' is in UTF-8...`},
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

func TestTheFirstAccentMayComeLate(t *testing.T) {
	got := readAll(t.Context(), strings.NewReader(strings.Repeat("plain\r", headBytes/2)+"caf\xe9\r"), Options{})
	if want := fmt.Sprintf(" %d:=café", headBytes/2+1); !strings.HasSuffix(got, want) {
		t.Errorf("ends in %q, want %q", got[len(got)-30:], want)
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
	synctest.Test(t, func(t *testing.T) {
		in, out := io.Pipe()
		defer out.Close()
		go fmt.Fprintln(out, "a")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r, err := Open(ctx, in, Options{Live: true})
		if err != nil {
			t.Fatal(err)
		}
		if record, err := r.Next(); err != nil || string(record.Value) != "a" {
			t.Fatal(record, err)
		}
		cancel()
		if _, err := r.Next(); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the cancellation", err)
		}
	})
}

func TestARecordIsBounded(t *testing.T) {
	l := newLines(&tape{in: strings.NewReader(strings.Repeat("x", 2<<20)), line: 1, limit: 1 << 20})
	if _, _, err := l.next(); err == nil || !strings.Contains(err.Error(), "line 1: the record is longer than 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzReader(f *testing.F) {
	for i, c := range readings {
		f.Add([]byte(c.in), uint8(i), c.opts.Key)
	}
	formats := append([]string{""}, Formats...)
	f.Fuzz(func(t *testing.T, in []byte, format uint8, key string) {
		r, err := Open(t.Context(), bytes.NewReader(in), Options{Format: Format(formats[int(format)%len(formats)]), Key: key})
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
			if record.Line < line || !utf8.Valid(record.Value) || bytes.Contains(record.Value, []byte("\n")) || isJSON && !json.Valid(record.Value) {
				t.Fatalf("after line %d came %d: %q", line, record.Line, record.Value)
			}
			line = record.Line
		}
	})
}
