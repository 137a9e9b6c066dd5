package load

import (
	"math"
	"regexp"
	"slices"
	"unicode"
)

// TotalsChoices lists what can be done with a row of totals.
var TotalsChoices = []string{skipTotals, keepTotals}

const (
	skipTotals = "skip"
	keepTotals = "keep"
)

var totalLabel = regexp.MustCompile(`(?i)^\s*(grand |sub[- ]?|sous-)?` +
	`(totals?|totale|totaal|total général|sum|summe|summa|suma|gesamt(summe|ergebnis)?|итого|всего|合計|合计|总计|합계)\s*:?\s*$`)

// totals recognises the rows in which a spreadsheet adds up those above. A label alone
// would not do, since Total may be a name: a number in the row must also be the sum.
type totals struct {
	// all has each column's sum over the table, and section since the last total.
	all, section []amount
	rows         int
	row          []amount // scratch
}

// An amount is a number read in two ways: with a decimal point, and with a decimal comma.
type amount [2]float64

// isTotal reports whether a row is a total. It adds any other row to the sums.
func (t *totals) isTotal(cells []string) bool {
	for len(t.all) < len(cells) {
		t.all, t.section = append(t.all, amount{}), append(t.section, amount{})
	}
	t.row = t.row[:0]
	for _, cell := range cells {
		t.row = append(t.row, parseAmount(cell))
	}
	label := slices.IndexFunc(cells, func(cell string) bool { return cell != "" })
	if t.rows > 1 && label >= 0 && t.addsUp(t.row) && totalLabel.MatchString(cells[label]) {
		clear(t.section)
		return true
	}
	t.rows++
	for i, cell := range t.row {
		for way, value := range cell {
			t.all[i][way] += value
			t.section[i][way] += value
		}
	}
	return false
}

func (t *totals) addsUp(row []amount) bool {
	const rounding = 0.001 // a spreadsheet adds up more digits than it saves
	for i, cell := range row {
		for way, value := range cell {
			off := min(math.Abs(value-t.all[i][way]), math.Abs(value-t.section[i][way]))
			if value != 0 && off <= rounding*math.Abs(value) {
				return true
			}
		}
	}
	return false
}

// parseAmount reads a number such as -1,234.5 or 1 234,5 €. Any other cell gives zero.
func parseAmount(cell string) amount {
	var (
		digits float64
		scale  amount // of the last digit, once the decimal mark has come
		sign   = 1.0
	)
	for _, r := range cell {
		switch {
		case r >= '0' && r <= '9':
			digits = digits*10 + float64(r-'0')
			scale = amount{scale[0] * 10, scale[1] * 10}
		case r == '.':
			scale[0] = 1
		case r == ',':
			scale[1] = 1
		case digits == 0 && (r == '-' || r == '−' || r == '('):
			sign = -1
		case r == ')' || r == '\'' || r == '%' || r == '$' || unicode.IsSpace(r):
		case r <= unicode.MaxASCII || !unicode.Is(unicode.Sc, r): // not a currency's sign
			return amount{}
		}
	}
	return amount{sign * digits / max(scale[0], 1), sign * digits / max(scale[1], 1)}
}
