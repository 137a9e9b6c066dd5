package load

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/ground/render"
)

// sepLine is how a file tells Excel its delimiter.
var sepLine = regexp.MustCompile(`^(?i)"?sep=([^"\r\n])"?[,;\t]*\r?\n`)

// takeSample uses the delimiter that is given, or else the one that splits most rows alike.
// tied is another delimiter that does as well, or zero.
func takeSample(h head, o *Options) (_ sample, tied rune) {
	candidates := []rune{'\t', ';', ',', '|'}
	from := max(o.HeaderLine, 1)
	if m := sepLine.FindSubmatch(h.text); m != nil {
		candidates = bytes.Runes(m[1])
		from = max(from, 2)
	} else if o.Format == TSV && bytes.ContainsRune(h.text, '\t') {
		candidates = []rune{'\t'}
	}
	if o.Delimiter != 0 {
		candidates = []rune{o.Delimiter}
	}
	usual := ','
	if o.Format == TSV {
		usual = '\t'
	}
	if len(candidates) == 1 {
		usual = candidates[0]
	}
	if o.Quotes == noQuotes {
		h.text = bytes.ReplaceAll(h.text, []byte(`"`), []byte("'")) // which the parser takes for text
	}
	best := split(h, usual, o.Comment, from)
	all := []sample{best}
	for _, delimiter := range candidates {
		if delimiter == usual {
			continue
		}
		// One column whose values hold a semicolon here and there is still one column.
		s := split(h, delimiter, o.Comment, from)
		all = append(all, s)
		isBetter := s.matching > best.matching || s.matching == best.matching && s.fields > best.fields
		isTable := 2*s.matching > len(s.rows) || s.splitsFirstRow()
		if isBetter && isTable {
			best = s
		}
	}
	return best.breakTie(all, o)
}

func (s sample) splitsFirstRow() bool { return len(s.rows) > 0 && len(s.rows[0].cells) > 1 }

// breakTie compares s with the other samples that make as good a table. One that leaves fewer
// quotes in its cells is right. Where nothing tells two apart, it returns the other's delimiter.
func (s sample) breakTie(all []sample, o *Options) (best sample, tied rune) {
	best = s
	for _, other := range all {
		if other.delimiter == s.delimiter || !other.fitsAsWellAs(s, o) {
			continue
		}
		switch more := other.quotes() - best.quotes(); {
		case more < 0:
			best = other
			tied = 0
		case more == 0:
			tied = other.delimiter
		}
	}
	return best, tied
}

func (s sample) fitsAsWellAs(chosen sample, o *Options) bool {
	if s.matching == 0 || chosen.matching == 0 {
		return false
	}
	rows := s.rows[s.headerIndex(o):]
	theirs := chosen.rows[chosen.headerIndex(o):]
	width := len(rows[0].cells)
	if width == 1 || len(o.Columns) > 0 && width != len(o.Columns) || unevenRows(rows) > unevenRows(theirs) {
		return false
	}
	// If s begins lower, it takes chosen's header for a title. That needs a row of names above rows of data.
	return rows[0].line <= theirs[0].line ||
		len(rows) > 1 && !hasData(rows[0]) && !slices.ContainsFunc(rows[1:], func(r row) bool { return !hasData(r) })
}

// unevenRows counts the rows that are not as wide as the first.
func unevenRows(rows []row) (n int) {
	for _, r := range rows {
		if len(r.cells) != len(rows[0].cells) {
			n++
		}
	}
	return n
}

func (s sample) quotes() (n int) {
	for _, r := range s.rows {
		n += strings.Count(strings.Join(r.cells, ""), `"`)
	}
	return n
}

// delimiterWord returns a delimiter as it is typed after --delimiter.
func delimiterWord(delimiter rune) string {
	if delimiter == '\t' {
		return "tab"
	}
	return render.ShellWord(string(delimiter))
}
