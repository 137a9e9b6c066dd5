package load

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/streambed/streambed/internal/ground/render"
)

// A table yields the rows of CSV or TSV as JSON objects of strings.
type table struct {
	opts   *Options
	input  *input
	reader *csv.Reader
	// lines takes the reader's place where quotes are text.
	lines *lines

	header []string // as written
	// headerLine is where the columns' names were found, or zero if the options gave them.
	headerLine int
	columns    []column
	required   int            // how many fields a row must have
	chosen     map[string]int // the columns of the key and the time

	totals totals

	text  []byte // of the row
	cells []string
	value []byte
}

type column struct {
	name   string
	quoted []byte
	// An unnamed column is mostly a spreadsheet's margin, so its empty cells are left out.
	unnamed bool
}

func newTable(in *input, h head, o *Options) (*table, error) {
	s, tied := takeSample(h, o)
	if tied != 0 {
		return nil, errorAt(s.rows[s.headerIndex(o)].line, "both %q and %q split the rows evenly; give --delimiter %s or --delimiter %s",
			s.delimiter, tied, delimiterWord(s.delimiter), delimiterWord(tied))
	}
	t := &table{opts: o, input: in, reader: csv.NewReader(in), chosen: map[string]int{}}
	t.reader.Comma = s.delimiter
	t.reader.FieldsPerRecord = -1
	t.reader.ReuseRecord = true
	t.reader.Comment = max(o.Comment, 0)
	if o.Quotes == noQuotes {
		t.lines = newLines(in, o.Comment)
	}
	from := o.HeaderLine
	if len(s.rows) > 0 {
		first := 0
		if o.HeaderLine == 0 && len(o.Columns) == 0 {
			first = s.header()
			if err := s.checkHeader(first, o); err != nil {
				return nil, err
			}
		}
		from = s.rows[first].line
		if first > 0 {
			o.note("the header is taken to be line %d, and what is above it a title; --header-line names another line", from)
		}
		t.reader.TrimLeadingSpace = spacedOut(h, from, s.delimiter)
	} else if sepLine.Match(h.text) {
		from = max(from, 2)
	}
	if err := t.skipTo(from); err != nil {
		return nil, err
	}
	if len(o.Columns) > 0 && o.HeaderLine == 0 {
		return t, t.nameColumns(o.Columns)
	}
	return t, t.readHeader()
}

func (t *table) readHeader() error {
	line, err := t.row()
	switch {
	case errors.Is(err, io.EOF) && t.opts.HeaderLine == 0:
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("--header-line is %d, but the text ends before that", t.opts.HeaderLine)
	case err != nil:
		return err
	}
	t.header = slices.Clone(t.cells)
	if len(t.opts.Columns) > 0 {
		return t.nameColumns(t.opts.Columns)
	}
	t.headerLine = line
	if err := t.nameColumns(t.header); err != nil {
		return withLine(line, err)
	}
	return nil
}

// spacedOut reports whether a space follows each delimiter of a line, as in "a, b, c".
func spacedOut(h head, line int, delimiter rune) bool {
	text := string(bytes.SplitN(h.text, []byte("\n"), line+1)[line-1])
	n := strings.Count(text, string(delimiter))
	return n > 0 && !unicode.IsSpace(delimiter) && n == strings.Count(text, string(delimiter)+" ")
}

// skipTo drops whole lines, which need not be valid rows, before the parser begins.
func (t *table) skipTo(line int) error {
	var b [1]byte
	for t.input.line < line {
		if _, err := io.ReadFull(t.input, b[:]); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return withLine(t.input.line, err)
		}
		t.input.consume(t.input.offset + 1)
	}
	t.input.offset = 0
	return nil
}

// nameColumns gives each column a name of its own, and finds those of the key and the time.
func (t *table) nameColumns(header []string) error {
	written := map[string]bool{}
	taken := map[string]bool{}
	for _, cell := range header {
		written[strings.TrimSpace(cell)] = true
	}
	repeats := map[string]int{}
	for i, cell := range header {
		cell = strings.TrimSpace(cell)
		base := cmp.Or(cell, fmt.Sprintf("column_%d", i+1))
		name := base
		for taken[name] || name != cell && written[name] {
			repeats[base]++
			name = fmt.Sprintf("%s_%d", base, repeats[base]+1)
		}
		taken[name] = true
		if name != base {
			t.opts.note("two columns are named %s, so column %d becomes %s", render.Excerpt(base), i+1, render.Excerpt(name))
		}
		t.columns = append(t.columns, column{name: name, quoted: appendString(nil, name), unnamed: cell == ""})
	}
	t.required = filledWidth(header)
	name := func(i int) string { return t.columns[i].name }
	for _, want := range []string{t.opts.Key, t.opts.Time} {
		if want == "" {
			continue
		}
		i, err := match(want, len(t.columns), name)
		if err != nil {
			return err
		} else if i < 0 {
			return noSuchField(want, len(t.columns), name)
		}
		t.chosen[want] = i
	}
	return nil
}

func (t *table) next() ([]byte, int, error) {
	line, err := t.dataRow()
	if err != nil {
		return nil, 0, err
	}
	t.value = append(t.value[:0], '{')
	for i, c := range t.columns {
		if cell := t.cell(i); cell != "" || !c.unnamed {
			if len(t.value) > 1 {
				t.value = append(t.value, ',')
			}
			t.value = append(t.value, c.quoted...)
			t.value = append(t.value, ':')
			t.value = appendString(t.value, cell)
		}
	}
	t.value = append(t.value, '}')
	return t.value, line, nil
}

// dataRow reads the next row that is a record, and returns its line.
func (t *table) dataRow() (int, error) {
	for {
		line, err := t.row()
		if err != nil {
			return 0, err
		}
		if len(t.header) > 1 && slices.Equal(t.cells, t.header) {
			t.opts.note("line %d repeats the header, and is skipped", line)
			continue
		}
		switch {
		case t.opts.Totals == keepTotals || !t.totals.isTotal(t.cells):
			return line, t.checkRow(line)
		case t.opts.Totals != skipTotals:
			return 0, errorAt(line, "this row is the total of those above it; give --totals skip to leave it out, or --totals keep to load it")
		}
	}
}

// checkRow refuses a row whose cells may not belong to the columns.
func (t *table) checkRow(line int) error {
	n := len(t.cells)
	isShort := n < t.required
	isLong := filledWidth(t.cells) > len(t.columns)
	switch {
	// Values such as #f00 and #12 have no space after the sign.
	case t.opts.Comment == 0 && isComment(t.text, '#') && (isShort || isLong || bytes.HasPrefix(t.text, []byte("# "))):
		return mayBeComment(line)
	case isShort && !t.opts.PadRows:
		return errorAt(line, "the row has %d of the %d fields, and begins %s; mend it, or give --pad-rows to take the rest as empty",
			n, t.required, render.Excerpt(t.cells[0]))
	case isLong:
		return errorAt(line, "the row has %d fields, but there are %d columns; put quotes around a field with %q in it, "+
			"or give --delimiter or --header-line", n, len(t.columns), t.reader.Comma)
	case n > 1 && slices.Contains(t.header, t.cells[0]) && slices.Equal(sorted(t.cells), sorted(t.header)):
		return errorAt(line, "this is the header with its columns in another order; load the rows from here on as a file of their own")
	}
	return nil
}

func sorted(cells []string) []string { return slices.Sorted(slices.Values(cells)) }

func (t *table) cell(i int) string {
	if i < len(t.cells) {
		return t.cells[i]
	}
	return ""
}

func (t *table) field(name string) ([]byte, error) {
	if cell := strings.TrimSpace(t.cell(t.chosen[name])); cell != "" {
		return []byte(cell), nil
	}
	return nil, nil
}
