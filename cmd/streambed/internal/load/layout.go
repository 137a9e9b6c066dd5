package load

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/render"
)

// sampleRows is how many rows a layout is chosen from.
const sampleRows = 200

// A sample is the first rows of a table, as one delimiter splits them. It has no blank ones.
type sample struct {
	delimiter rune
	rows      []row
	// fields is the commonest number of fields above one, and matching is how many rows have it.
	fields, matching int
	// width is the greatest filledWidth among those rows.
	width int
}

type row struct {
	line  int
	cells []string
}

// filledWidth is the number of cells up to the last that is not blank.
func filledWidth(cells []string) int {
	n := len(cells)
	for n > 0 && isBlank(cells[n-1]) {
		n--
	}
	return n
}

func isBlank(cell string) bool {
	return cell == "" || cell[0] <= ' ' && strings.Trim(cell, blanks) == ""
}

func split(h head, delimiter, comment rune, fromLine int) sample {
	s := sample{delimiter: delimiter}
	r := csv.NewReader(bytes.NewReader(h.text))
	r.Comma = delimiter
	r.LazyQuotes = true
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = !unicode.IsSpace(delimiter)
	r.Comment = max(comment, 0)
	counts := map[int]int{}
	for len(s.rows) < sampleRows {
		cells, err := r.Read()
		if err != nil || h.truncated && len(s.rows) > 0 && r.InputOffset() == int64(len(h.text)) {
			break
		}
		line, _ := r.FieldPos(0)
		if line < fromLine || filledWidth(cells) == 0 {
			continue
		}
		s.rows = append(s.rows, row{line, cells})
		n := len(cells)
		counts[n]++
		if n > 1 && (counts[n] > s.matching || counts[n] == s.matching && n > s.fields) {
			s.fields = n
			s.matching = counts[n]
		}
	}
	for _, row := range s.rows {
		if len(row.cells) == s.fields {
			s.width = max(s.width, filledWidth(row.cells))
		}
	}
	return s
}

// header returns the index of the first row that is not part of a title. A title is
// narrower than the table, and than the header that must follow it.
func (s sample) header() int {
	for i, row := range s.rows {
		n := filledWidth(row.cells)
		setApart := i+1 < len(s.rows) && s.rows[i+1].line > row.line+1
		hasTableBelow := i+2 < len(s.rows)
		if n < s.width && (n == 1 || hasTableBelow && (setApart || n <= s.width/2)) {
			continue
		}
		if i > 0 && (slices.ContainsFunc(row.cells, isData) && len(s.rows[0].cells) > 1 || 2*s.matching < len(s.rows)-i) {
			return 0 // the first row is the header after all, and some rows are too long
		}
		return i
	}
	return 0
}

// headerIndex is header, unless the options say where the table begins.
func (s sample) headerIndex(o *Options) int {
	if o.HeaderLine != 0 || len(o.Columns) > 0 {
		return 0
	}
	return s.header()
}

// checkHeader refuses a row that was chosen as the header, but may well be something else.
func (s sample) checkHeader(index int, o *Options) error {
	r := s.rows[index]
	hasNamesBelow := index+1 < len(s.rows) && !hasData(s.rows[index+1])
	if o.Comment == 0 && strings.HasPrefix(r.cells[0], "# ") && hasNamesBelow {
		return mayBeComment(r.line)
	}
	if i := slices.IndexFunc(r.cells, isData); i >= 0 {
		ways := fmt.Sprintf("if it is the header give --header-line %d, and if there is none name the fields with --columns", r.line)
		if index > 0 && len(s.rows[index-1].cells) == 1 {
			ways += fmt.Sprintf("; if %s heads a single column, give a --delimiter that the text lacks",
				render.Excerpt(s.rows[index-1].cells[0]))
		}
		return errorAt(r.line, "this should be the header, but %s looks like data; %s", render.Excerpt(r.cells[i]), ways)
	}
	if index+2 >= len(s.rows) {
		return nil
	}
	second := s.rows[index+1]
	rest := s.rows[index+2:]
	switch {
	case groupsColumns(r, second, rest):
		return errorAt(r.line, "the header seems to take two lines; "+
			"give --header-line %d or --header-line %d for the one with the columns' names", second.line, r.line)
	case hasOnlyUnits(second, rest):
		return errorAt(second.line, "this row seems to give units; to skip it give --header-line %d and name the fields with --columns, "+
			"and to load it give --header-line %d", second.line, r.line)
	}
	return nil
}

// groupsColumns reports whether first has headings over several columns, and second their names.
func groupsColumns(first, second row, rest []row) bool {
	return len(first.cells) == len(second.cells) && slices.Contains(first.cells[1:filledWidth(first.cells)], "") &&
		!slices.Contains(second.cells, "") && !hasData(second) && !slices.ContainsFunc(rest, func(r row) bool { return !hasData(r) })
}

// hasOnlyUnits reports whether a row has nothing but words above columns of numbers, and
// is empty above the other columns, of which there is at least one.
func hasOnlyUnits(units row, rest []row) bool {
	for i, cell := range units.cells {
		lacksNumber := func(r row) bool { return i >= len(r.cells) || !isData(r.cells[i]) }
		if cell != "" && (strings.ContainsFunc(cell, unicode.IsDigit) || slices.ContainsFunc(rest, lacksNumber)) {
			return false
		}
	}
	return slices.Contains(units.cells, "")
}

func hasData(r row) bool { return slices.ContainsFunc(r.cells, isData) }

func mayBeComment(line int) error {
	return errorAt(line, "this may be a comment; give --comment '#' to skip such lines, or --comment none to read them as rows")
}

var dataCell = regexp.MustCompile(`^[-+]?\.?\d[-+\d.,:/ TZ]*$`)

// isData reports whether a cell is a number or a date, which names seldom are.
func isData(cell string) bool { return dataCell.MatchString(strings.TrimSpace(cell)) }

// looksLikeTable tells a table from prose and logs, which have commas too.
func looksLikeTable(h head, comment rune) bool {
	if sepLine.Match(h.text) {
		return true
	}
	s, _ := takeSample(h, &Options{Comment: comment})
	if s.matching < 2 {
		return false
	}
	first := s.header()
	names := s.rows[first].cells
	if len(names) != s.fields || 10*s.matching < 9*(len(s.rows)-first) && s.matching < len(s.rows)-first-1 {
		return false
	}
	line := bytes.SplitN(h.text, []byte("\n"), s.rows[first].line+1)[s.rows[first].line-1]
	isSentence := func(cell string) bool {
		return isData(cell) || utf8.RuneCountInString(cell) > 40 || strings.ContainsAny(cell, "={[")
	}
	if slices.ContainsFunc(names, isSentence) || isData(strings.SplitN(names[0], " ", 2)[0]) {
		return false
	}
	return !bytes.Contains(line, []byte(string(s.delimiter)+" ")) || slices.ContainsFunc(s.rows[first+1:], hasData)
}
