package load

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"strings"
)

// QuotesChoices lists what quotes may mean: they enclose fields as in CSV, or none does and all are text.
var QuotesChoices = []string{"csv", noQuotes}

const noQuotes = "none"

// row reads the next row that is not blank into t.cells, and returns its line.
func (t *table) row() (line int, err error) {
	read := t.quotedRow
	if t.lines != nil {
		read = t.plainRow
	}
	for {
		line, err = read()
		if err != nil {
			return 0, err
		}
		if filledWidth(t.cells) > 0 {
			t.cells[0] = strings.TrimPrefix(t.cells[0], bom)
			return line, nil
		}
	}
}

func (t *table) plainRow() (line int, err error) {
	t.text, line, err = t.lines.next()
	t.cells = strings.Split(string(t.text), string(t.reader.Comma))
	if t.reader.TrimLeadingSpace {
		for i, cell := range t.cells {
			t.cells[i] = strings.TrimSpace(cell)
		}
	}
	return line, err
}

func (t *table) quotedRow() (line int, err error) {
	t.cells, err = t.reader.Read()
	line = t.input.line
	text := t.input.consume(t.reader.InputOffset())
	t.text = skipComments(text, t.opts.Comment)
	line += bytes.Count(text[:len(text)-len(t.text)], []byte("\n"))
	inputFailed := t.input.err != nil && !errors.Is(t.input.err, io.EOF) && t.input.unconsumed.Len() == 0
	switch {
	case errors.Is(err, io.EOF), err != nil && inputFailed:
		return 0, withLine(line, t.input.err)
	case t.reader.TrimLeadingSpace:
		t.cells = splitSpacedOut(string(t.text), string(t.reader.Comma))
	case err != nil:
		t.cells = t.parseStrayQuotes(t.text, err)
	}
	switch {
	case t.cells == nil && t.opts.Comment == 0 && isComment(t.text, '#'):
		return 0, mayBeComment(line)
	case t.cells == nil:
		return 0, errorAt(line, `a quoted field is not closed, or has a quote inside that is not doubled as ""; `+
			"mend it, or give --quotes none if quotes are only text")
	case t.reader.Comma == '\t' && t.opts.Quotes == "" && t.input.line > line && t.quoteMayHideRows():
		return 0, errorAt(line, "a quote opens a field of several lines, but those lines could be rows; "+
			"give --quotes none if quotes are only text, or --quotes csv if they enclose fields")
	}
	return line, nil
}

// quoteMayHideRows reports whether two lines of a row of TSV would each make a row. CSV has a
// standard for quotes, but in much TSV they are text.
func (t *table) quoteMayHideRows() bool {
	text := bytes.TrimRight(t.text, "\r\n")
	if !bytes.Contains(text, []byte("\n")) {
		return false
	}
	least := t.required
	most := len(t.columns)
	rows := 0
	if t.columns == nil { // this is the header
		least = len(t.cells)
		most = len(t.cells)
	} else if t.opts.PadRows {
		least = min(least, 2)
	}
	for line := range strings.Lines(string(text)) {
		cells := strings.Split(line, "\t")
		if n := filledWidth(cells); len(cells) >= least && n > 0 && n <= most {
			rows++
		}
	}
	return rows > 1
}

// parseStrayQuotes reads a row whose stray quotes can only be text, such as 5" disk, or returns nil.
// With LazyQuotes for the whole table, a quote that is never closed would take in the rows
// below, which fails TestReadings/open_quote.
func (t *table) parseStrayQuotes(text []byte, err error) []string {
	text = bytes.TrimRight(text, "\r\n")
	if errors.Is(err, csv.ErrBareQuote) {
		r := csv.NewReader(io.MultiReader(bytes.NewReader(text), strings.NewReader("\nend")))
		r.Comma = t.reader.Comma
		r.LazyQuotes = true
		if cells, err := r.Read(); err == nil && r.InputOffset() == int64(len(text)+1) {
			return cells
		}
	} else if t.reader.Comma == '\t' && !bytes.ContainsRune(text, '\n') && bytes.Count(text, []byte(`"`))%2 == 0 {
		return strings.Split(string(text), "\t") // much TSV has no quoting at all
	}
	return nil
}

var (
	quotedCell = regexp.MustCompile(`^"((?:[^"]|"")*)"`)
	unescape   = strings.NewReplacer(`""`, `"`, "\r\n", "\n")
)

// splitSpacedOut splits a row of a table like "a, b, c", and drops the spaces on both sides
// of each cell. Spaces inside quotes stay. It returns nil if the quotes are broken.
// encoding/csv drops only the spaces before a cell, and refuses one after a closing quote,
// so it fails TestReadings/spaced_out.
func splitSpacedOut(row, delimiter string) (cells []string) {
	for more := true; more; {
		row = strings.TrimSpace(row)
		quoted := quotedCell.FindStringSubmatch(row)
		if quoted != nil {
			row = row[len(quoted[0]):]
		}
		var cell string
		cell, row, more = strings.Cut(row, delimiter)
		cell = strings.TrimSpace(cell)
		switch {
		case quoted != nil && cell == "":
			cell = unescape.Replace(quoted[1])
		case quoted != nil || strings.HasPrefix(cell, `"`):
			return nil
		}
		cells = append(cells, cell)
	}
	return cells
}
