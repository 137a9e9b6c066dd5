package load

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/streambed/streambed/internal/ground/timetext"
)

// A Format is a way to keep records in text.
type Format string

// The formats. A value of Lines or Records is the line as it is; all others are JSON.
const (
	Lines     Format = "lines"
	CSV       Format = "csv"
	TSV       Format = "tsv"
	JSON      Format = "json"
	JSONLines Format = "jsonl"
	Records   Format = "records"
)

// Formats lists the names of the formats.
var Formats = []string{string(Lines), string(CSV), string(TSV), string(JSON), string(JSONLines), string(Records)}

// Spreadsheets save tables as .txt, so that extension says nothing.
var extensions = map[string]Format{
	".csv": CSV, ".tsv": TSV, ".tab": TSV, ".json": JSON, ".jsonl": JSONLines, ".ndjson": JSONLines, ".log": Lines,
}

// Check reports options that are wrong whatever the input.
func (o *Options) Check() error {
	switch named, err := htmlindex.Get(o.Encoding); {
	case named == encoding.Replacement:
		return fmt.Errorf("--encoding %q cannot be read; convert the text to UTF-8, as iconv does", o.Encoding)
	case o.Encoding != "" && err != nil:
		return fmt.Errorf("--encoding %q is unknown; use a name such as utf-8, utf-16le, windows-1251 or shift_jis", o.Encoding)
	case o.Format != "" && !slices.Contains(Formats, string(o.Format)):
		return fmt.Errorf("--format %q is unknown; use one of %s", o.Format, strings.Join(Formats, ", "))
	case o.TimeFormat != "" && !slices.Contains(timetext.Formats, o.TimeFormat):
		return fmt.Errorf("--time-format %q is unknown; use one of %s", o.TimeFormat, strings.Join(timetext.Formats, ", "))
	case o.Time == "" && (o.TimeFormat != "" || o.Zone != nil):
		return errors.New("--time-format and --zone say how to read a field; name it with --time")
	case strings.ContainsRune("\"\r\n", o.Delimiter) || o.Delimiter == utf8.RuneError:
		return fmt.Errorf("--delimiter cannot be %q", o.Delimiter)
	case o.Comment > 0 && (o.Comment == o.Delimiter || strings.ContainsRune(blanks+`",`+replacement, o.Comment)):
		return fmt.Errorf("--comment cannot be %q", o.Comment)
	case o.Totals != "" && !slices.Contains(TotalsChoices, o.Totals):
		return fmt.Errorf("--totals %q is unknown; use %s", o.Totals, strings.Join(TotalsChoices, " or "))
	case o.Quotes != "" && !slices.Contains(QuotesChoices, o.Quotes):
		return fmt.Errorf("--quotes %q is unknown; use %s", o.Quotes, strings.Join(QuotesChoices, " or "))
	case o.HeaderLine < 0:
		return errors.New("--header-line counts from 1")
	}
	return nil
}

func (o *Options) namesFields() bool { return o.Key != "" || o.Time != "" }

func (o *Options) describesTable() bool {
	return o.Delimiter != 0 || o.HeaderLine != 0 || len(o.Columns) > 0 || o.PadRows || o.Totals != "" || o.Quotes != ""
}

// checkFormat refuses options that the chosen format would ignore.
func (o *Options) checkFormat() error {
	switch {
	case o.namesFields() && (o.Format == Lines || o.Format == Records):
		return fmt.Errorf("--key and --time choose fields of CSV, TSV or JSON, but the format is %s; "+
			"drop them, or give another --format", o.Format)
	case o.describesTable() && o.Format != CSV && o.Format != TSV:
		return fmt.Errorf("--delimiter, --header-line, --columns, --quotes, --pad-rows and --totals are for CSV and TSV, "+
			"but the format is %s", o.Format)
	case o.Array != "" && o.Format != JSON && o.Format != JSONLines:
		return fmt.Errorf("--array is for JSON, but the format is %s", o.Format)
	}
	return nil
}

// chooseFormat goes by the options, else the extension, else the text.
func chooseFormat(h head, o *Options) (Format, error) {
	text := bytes.Trim(skipComments(h.text, o.Comment), blanks)
	format := cmp.Or(o.Format, extensions[filepath.Ext(strings.TrimSuffix(strings.ToLower(o.Name), ".gz"))])
	// UTF-16 without a byte-order mark can pass for UTF-8, but has a zero byte beside each line feed.
	checked := text
	if end := bytes.IndexByte(text, '\n'); end >= 0 && format != "" {
		checked = text[:min(end+2, len(text))]
	}
	if o.Encoding == "" && bytes.IndexByte(checked, 0) >= 0 {
		return "", errors.New("this is not text, or is UTF-16 without a byte-order mark: it has zero bytes; " +
			"unpack or convert it, or give --encoding, such as utf-16le or utf-8")
	}
	if o.Format != "" {
		return o.Format, nil
	}
	if format == "" || format == Lines && o.namesFields() {
		format = guessFormat(h, text, o)
	}
	if (format == JSON || format == JSONLines) && !o.namesFields() && isDump(text) {
		return "", errors.New("this looks like a dump of a topic; " +
			"give --format records to restore it, or --format json to store each object as a value")
	}
	if format == JSONLines && bytes.HasPrefix(text, []byte("[")) {
		return JSON, nil // which tells one array from lines of them
	}
	return format, nil
}

func guessFormat(h head, text []byte, o *Options) Format {
	switch {
	case o.describesTable():
		return CSV
	case o.Array != "" || beginsAsJSON(text):
		return JSON
	case o.namesFields():
		return CSV
	case looksLikeTable(h, o.Comment):
		o.note("the text looks like a table with a header; --format lines would store each line as it is")
		return CSV
	}
	return Lines
}

// beginsAsJSON is true of broken JSON too, which should be reported and not stored as
// lines. It is false of "[INFO] ready" and "[2024-01-02 10:00] ready".
func beginsAsJSON(text []byte) bool {
	if len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return false
	}
	first, _, _ := bytes.Cut(text, []byte("\n"))
	if rest := bytes.TrimLeft(text[1:], blanks); json.Valid(first) || len(rest) > 0 && (rest[0] == '"' || rest[0] == '{') {
		return true
	}
	var syntax *json.SyntaxError
	err := json.Unmarshal(text, new(json.RawMessage))
	return !errors.As(err, &syntax) || syntax.Offset >= int64(len(text))
}

// isDump reports whether text begins with a record as consume, kcat or rpk prints it.
func isDump(text []byte) bool {
	var f struct{ Topic, Partition, Offset, Time, Timestamp, Payload json.RawMessage }
	if err := json.NewDecoder(bytes.NewReader(text)).Decode(&f); err != nil || f.Partition == nil || f.Offset == nil {
		return false
	}
	return f.Time != nil || f.Topic != nil && (f.Timestamp != nil || f.Payload != nil)
}
