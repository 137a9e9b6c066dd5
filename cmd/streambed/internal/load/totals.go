package load

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// TotalsChoices lists what can be done with a row of totals.
var TotalsChoices = []string{skipTotals, keepTotals}

const (
	skipTotals = "skip"
	keepTotals = "keep"
)

var totalLabel = regexp.MustCompile(`(?i)^\s*(grand |sub[- ]?|sous-)?` +
	`(totals?|totale|totaal|total général|sum|summe|summa|suma|gesamt(summe|ergebnis)?|итого|всего|合計|合计|总计|합계)\s*:?\s*$`)

// isTotalLabel spares most rows the cost of the expression: a label has no digit, and begins
// with one of a few letters.
func isTotalLabel(cell string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimSpace(cell))
	return strings.ContainsRune("gstив合总합", unicode.ToLower(first)) && !strings.ContainsFunc(cell, unicode.IsDigit) &&
		totalLabel.MatchString(cell)
}

// totals recognises the rows in which a spreadsheet adds up those above. A label alone
// would not do, since Total may be a name: a number in the row must also be the sum.
type totals struct {
	// all has each column's sum over the table, and section since the last total.
	all, section []amount
	rows         int
}

// An amount is a number read in two ways: with a decimal point, and with a decimal comma.
type amount [2]float64

func (a *amount) add(point, comma float64) {
	a[0] += point
	a[1] += comma
}

// isTotal reports whether a row is a total. It adds any other row to the sums.
func (t *totals) isTotal(cells []string) bool {
	for len(t.all) < len(cells) {
		t.all = append(t.all, amount{})
		t.section = append(t.section, amount{})
	}
	label := slices.IndexFunc(cells, func(cell string) bool { return cell != "" })
	if t.rows > 1 && label >= 0 && isTotalLabel(cells[label]) && t.addsUp(cells) {
		clear(t.section)
		return true
	}
	t.rows++
	for i, cell := range cells {
		point, comma := parseAmount(cell)
		t.all[i].add(point, comma)
		t.section[i].add(point, comma)
	}
	return false
}

func (t *totals) addsUp(cells []string) bool {
	const rounding = 0.001 // a spreadsheet adds up more digits than it saves
	for i, cell := range cells {
		point, comma := parseAmount(cell)
		for way, value := range (amount{point, comma}) {
			off := min(math.Abs(value-t.all[i][way]), math.Abs(value-t.section[i][way]))
			if value != 0 && off <= rounding*math.Abs(value) {
				return true
			}
		}
	}
	return false
}

// parseAmount reads a number such as -1,234.5 or 1 234,5 €. Any other cell gives zero.
// strconv.ParseFloat reads neither, and fails TestReadings/totals_skipped.
func parseAmount(cell string) (point, comma float64) {
	var (
		digits float64
		// The scales are of the last digit, once that decimal mark has come.
		pointScale, commaScale float64
		sign                   = 1.0
	)
	for _, r := range cell {
		switch {
		case r >= '0' && r <= '9':
			digits = digits*10 + float64(r-'0')
			pointScale *= 10
			commaScale *= 10
		case r == '.':
			pointScale = 1
		case r == ',':
			commaScale = 1
		case digits == 0 && (r == '-' || r == '−' || r == '('):
			sign = -1
		case r == ')' || r == '\'' || r == '%' || r == '$' || unicode.IsSpace(r):
		case r <= unicode.MaxASCII || !unicode.Is(unicode.Sc, r): // not a currency's sign
			return 0, 0
		}
	}
	return sign * digits / max(pointScale, 1), sign * digits / max(commaScale, 1)
}
