package csvfile

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/stats"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Findings is what a scan learns about the lines that may not be rows.
type Findings struct {
	Ending                  Ending
	EmptyRows               int64
	SuspectQuote            int64 // the first line of a TSV file with a quoted cell that may be several rows, or 0
	wellQuoted, badlyQuoted int64 // cells that start with a quote, if quotes are read as plain text

	sums      []sum         // for each column
	lastTyped []scalar.Cell // the row at Ending.LastTyped
	label     string        // its cell that says "Total" or the like
}

// ShowsQuoting reports whether a file that was read without quotes has quoted cells, of which only a few are broken.
func (f *Findings) ShowsQuoting() bool { return f.wellQuoted > 9*f.badlyQuoted }

// Merge adds the findings of the next chunk.
func (f *Findings) Merge(next *Findings) {
	f.wellQuoted, f.badlyQuoted = f.wellQuoted+next.wellQuoted, f.badlyQuoted+next.badlyQuoted
	f.Ending.Last, f.EmptyRows = max(f.Ending.Last, next.Ending.Last), f.EmptyRows+next.EmptyRows
	f.SuspectQuote = cmp.Or(f.SuspectQuote, next.SuspectQuote)
	if next.lastTyped != nil {
		f.Ending.LastTyped, f.lastTyped, f.label = next.Ending.LastTyped, next.lastTyped, next.label
	}
	for i, s := range f.sums {
		next.sums[i].value += s.value
		next.sums[i].terms += s.terms
	}
	f.sums = next.sums
}

// CheckUnits fails if the first rows have only text, above columns that have no other text.
func (d *Dialect) CheckUnits(columns []*stats.ColumnStats, firstLine int64, r *reading.Rules) error {
	firstTyped := int64(math.MaxInt64)
	for _, c := range columns {
		if line := c.First(kind.Typed).Line; line > 0 {
			firstTyped = min(firstTyped, line)
		}
	}
	lines := firstTyped - firstLine
	suspects := slices.DeleteFunc(slices.Clone(columns), func(c *stats.ColumnStats) bool {
		return c.Texts == 0 || c.Texts > min(c.Typed, lines) || c.First(kind.Text).Line >= firstTyped || c.Kinds.Has(kind.Code)
	})
	if !d.Header || lines > maxExtraLines || len(suspects) == 0 || (len(suspects) == 1 && suspects[0].Texts == suspects[0].Typed) {
		return nil
	}
	c, e := suspects[0], suspects[0].First(kind.Text)
	return fault.Errorf("line %d: column %q: %q stands above values that are not text; if the line holds units, pass %s, and if it is a row, %s",
		e.Line, c.Name, e.Value, fault.Option("skip_after_header", int64(r.SkipAfterHeader)+lines), c.TextRemedies())
}

// sum is the approximate sum of a column.
type sum struct {
	value float64
	terms int64 // that are not zero
}

func (s *sum) add(x float64) {
	var term int64
	if math.Float64bits(x)<<1 != 0 { // unlike x != 0, this compiles to no branch
		term = 1
	}
	s.value, s.terms = s.value+x, s.terms+term
}

// endsInTotal reports whether the last term is the sum of at least n others, within a relative error.
func (s sum) endsInTotal(last float64, n int64, tolerance float64) bool {
	return s.terms > n && math.Abs(s.value-2*last) < tolerance*math.Abs(last)
}

// approximateValue parses a number before the file's decimal mark is known. It returns 0 for other cells,
// and for exponents, which are slow to parse and rare in reports.
func (d *Dialect) approximateValue(s string, k kind.Set) float64 {
	locale := scalar.Locale{Decimal: "."}
	if !k.Has(kind.Numbers&^kind.NaN) || strings.IndexByte(s, 'e') >= 0 {
		return 0
	} else if k.Has(kind.Comma|kind.Dotted) || (k.Has(kind.MaybeComma|kind.MaybePoint) && d.Delimiter == ';') {
		locale.Decimal = ","
	}
	x, _ := scalar.ParseFloat(locale.Normalize(scalar.Trim(s)))
	return x
}

var totalsLabel = lazyRegexp(`(?i)^((grand |sub)?total[es]?|sum|summe|(ins)?gesamt|totaal|итого|合計|合计|总计)( \(.*\))?:?$`)

// setLastTyped copies the last typed row of a chunk, and finds its label.
// A word that the text above has too is a category, and not a label.
func (f *Findings) setLastTyped(cells []scalar.Cell, above string) {
	f.lastTyped = cells
	for i, c := range cells {
		cells[i].Text = strings.Clone(c.Text)
		if word := scalar.Trim(cells[i].Text); f.label == "" && word >= "A" && totalsLabel().MatchString(word) && !hasCell(above, word) {
			f.label = word
		}
	}
}

func hasCell(text, word string) bool {
	if !strings.Contains(text, word) {
		return false
	}
	for cell := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",;|\t\"\r\n", r) }) {
		if scalar.Trim(cell) == word {
			return true
		}
	}
	return false
}

// CheckTotals fails if the last row of numbers has a label such as "Total", or half its numbers are sums.
func (d *Dialect) CheckTotals(columns []*stats.ColumnStats, rows int64, f *Findings, r *reading.Rules) error {
	const rounded, exact = 1e-3, 1e-11 // relative errors
	footer, hasFooter := r.Footer()
	line := f.Ending.LastTyped
	if f.lastTyped == nil || (hasFooter && footer == 0) || rows < 2 || f.Ending.Last-line >= maxExtraLines {
		return nil
	}
	label := f.label
	isMarked := label != "" || scalar.Trim(f.lastTyped[0].Text) == "All" // as pandas writes it
	firstBlank := slices.IndexFunc(columns, func(c *stats.ColumnStats) bool { return c.First(kind.Empty).Line == line })
	numbers, sums, anyLarge := 0, 0, false
	for i, c := range f.lastTyped {
		x, all := d.approximateValue(c.Text, scalar.Kind(scalar.Trim(c.Text))), f.sums[i]
		// The less the row stands out, the more terms a sum needs, so that it is not chance.
		var isSum bool
		switch {
		case x == 0:
			continue
		case isMarked, firstBlank == 0 && x != float64(rows): // 1, 2, 3 only numbers the rows
			isSum = all.endsInTotal(x, 2, rounded)
		case firstBlank > 0:
			isSum = all.endsInTotal(x, 3, rounded)
		default:
			isSum = all.endsInTotal(x, 5, exact) && !columns[i].Kinds.Has(kind.Negative)
		}
		if numbers++; isSum {
			sums++
		}
		anyLarge = anyLarge || 2*math.Abs(x) >= math.Abs(all.value-x) // at least half the sum of the others
	}
	// "total" in lower case may be a row in a table of word counts, so it also needs a large number.
	isLabelled := label != "" && !hasFooter && (label != strings.ToLower(label) || anyLarge)
	if numbers > 0 && (isLabelled || 2*sums >= numbers) {
		return fault.Errorf("line %d: it seems to hold the totals of the rows above; pass %s to leave it out, or %s if it is a row",
			line, skipFooter(r, f.Ending.Last-line+1), fault.Option("skip_footer", 0))
	}
	return nil
}
