package text

import (
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// maxMargin is the most lines that are suspected of being units, or a footer.
const maxMargin = 5

// skipLines returns where the nth line after start begins.
func skipLines(data string, start, n int) int {
	for ; n > 0; n-- {
		end := strings.IndexAny(data[start:], "\r\n")
		if end < 0 {
			return len(data)
		}
		if start += end + 1; strings.HasPrefix(data[start-1:], "\r\n") {
			start++
		}
	}
	return start
}

func withoutBlankEnd(data string) string { return strings.TrimRight(data, " \r\n\x1a") }

// footerStart returns where the last n lines begin. Blank lines at the very end do not count.
func footerStart(data string, n int) (start int) {
	for data = withoutBlankEnd(data); n > 0; n-- {
		if start = strings.LastIndexAny(data, "\r\n") + 1; start == 0 {
			break
		}
		data = strings.TrimSuffix(strings.TrimSuffix(data[:start], "\n"), "\r")
	}
	return start
}

// withoutFooter reads all but the last lines of a stream.
type withoutFooter struct {
	from  io.Reader
	lines int
	held  string
	ready int // so many of the held bytes lie above the footer
	err   error
}

func (w *withoutFooter) Read(p []byte) (int, error) {
	for w.ready == 0 {
		if w.err != nil {
			return 0, w.err
		}
		more := chunker{from: w.from}
		if w.err = more.fill(max(chunkBytes, len(w.held))); more.atEOF {
			w.err = io.EOF
		}
		w.held += string(more.buffer)
		if w.ready = footerStart(w.held, w.lines); w.ready == 0 && len(w.held) > reading.MaxRecordBytes {
			w.err = fault.Errorf("its last %d lines are over the limit of %d MiB; give %s fewer", w.lines, reading.MaxRecordBytes>>20, fault.Option("skip_footer"))
		}
	}
	n := copy(p, w.held[:w.ready])
	w.held, w.ready = w.held[n:], w.ready-n
	return n, nil
}

// ending holds the lines at which a table ends.
type ending struct {
	Last      int64 // that is not blank
	LastTyped int64 // where the last row starts that has a cell which is not text
}

func (c *chunk) lastLine() int64 {
	if rows := withoutBlankEnd(c.data); rows != "" {
		return c.lineAt(len(rows))
	}
	return 0
}

// skipAfterHeaderFlag returns the flag that leaves out so many more lines.
func skipAfterHeaderFlag(r *reading.Rules, more int64) fault.Text {
	return fault.Option("skip_after_header", int64(r.SkipAfterHeader)+more)
}

// skipFooterFlag returns the flag that leaves out the lines from one to the last.
func skipFooterFlag(r *reading.Rules, from, last int64) fault.Text {
	given, _ := r.Footer()
	return fault.Option("skip_footer", int64(given)+last-from+1)
}

// footerAdvice returns what to add to an error in a line near the last, or nil.
func footerAdvice(r *reading.Rules, line, last int64) fault.Text {
	if line > last || last-line >= maxMargin {
		return nil
	}
	return fault.Textf("; if the table ends above this line, pass %s", skipFooterFlag(r, line, last))
}

// blameRow is blame for a row of CSV, which may be no part of the table if it is the first or near the last.
func (d *dialect) blameRow(c *chunk, offset int, r *reading.Rules, err error) error {
	var advice fault.Text
	if c.first && offset == 0 && d.Header {
		advice = fault.Textf("; if the line belongs to the header, pass %s", skipAfterHeaderFlag(r, 1))
	} else if c.last {
		advice = footerAdvice(r, c.lineAt(offset), c.lastLine())
	}
	return c.blame(offset, fault.Errorf("%w%s", err, advice))
}

// checkUnits fails if the first rows have only text, and some column has no other.
func (a *attempt) checkUnits() error {
	firstTyped := int64(math.MaxInt64)
	for _, g := range a.Row.Members {
		if e := g.first(typedKinds); e.Line > 0 {
			firstTyped = min(firstTyped, e.Line)
		}
	}
	lines := firstTyped - a.Spans[0].Line
	suspects := slices.DeleteFunc(slices.Clone(a.Row.Members), func(g *Guess) bool {
		return g.Texts == 0 || g.Texts > min(g.Typed, lines) || g.first(kindText).Line >= firstTyped || g.Kinds&kindCode != 0
	})
	if !a.CSV.Header || lines > maxMargin || len(suspects) == 0 || (len(suspects) == 1 && suspects[0].Texts == suspects[0].Typed) {
		return nil
	}
	g, e := suspects[0], suspects[0].first(kindText)
	return fault.Errorf("line %d: column %q: %q stands above values that are not text; if the line holds units, pass %s, and if it is a row, %s",
		e.Line, g.Name, e.Value, skipAfterHeaderFlag(a.Rules, lines), g.strayRemedies())
}

// sum adds up a column, roughly, to compare it with a row of totals.
type sum struct {
	value   float64
	addends int64 // that are not zero
}

func (s *sum) add(x float64) {
	if x != 0 {
		s.value, s.addends = s.value+x, s.addends+1
	}
}

func (s *sum) merge(other sum) { s.value, s.addends = s.value+other.value, s.addends+other.addends }

// endsInTotal reports whether the last addend is the sum of enough others, within a relative tolerance.
func (s *sum) endsInTotal(last float64, others int64, tolerance float64) bool {
	return s.addends > others && math.Abs(s.value-2*last) < tolerance*math.Abs(last)
}

// amount returns the value of a cell before the file's decimal mark is settled, or 0 if it is no number.
// It is 0 also with an exponent, which is slow to parse, and which reports do not have.
func (d *dialect) amount(s string, k kinds) float64 {
	how := style{Decimal: "."}
	if k&numberKinds&^kindNaN == 0 || strings.IndexByte(s, 'e') >= 0 {
		return 0
	} else if k&(kindComma|kindDotted) != 0 || (k&(kindMaybeComma|kindMaybePoint) != 0 && d.Delimiter == ';') {
		how.Decimal = ","
	}
	x, _ := parseFloat(how.exact(trim(s)))
	return x
}

var totalsLabel = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^((grand |sub)?total[es]?|sum|summe|(ins)?gesamt|totaal|итого|合計|合计|总计)( \(.*\))?:?$`)
})

// finalRow is a row that may hold totals.
type finalRow struct {
	cells []cell
	above string // the text before it in its chunk
}

// isLabel reports whether a cell says "Total" or the like. Where rows above do too, that is a category.
func (r *finalRow) isLabel(c cell) bool {
	label := trim(c.text)
	if !totalsLabel().MatchString(label) {
		return false
	}
	above := strings.FieldsFunc(r.above, func(c rune) bool { return strings.ContainsRune(",;|\t\"\r\n", c) })
	return !slices.ContainsFunc(above, func(cell string) bool { return trim(cell) == label })
}

// The relative errors up to which a number counts as a sum: of a report that rounds, and of floats.
const roundedSum, exactSum = 1e-3, 1e-11

// checkTotals fails if the last row of numbers seems to sum up the others. A label is enough to show that,
// though one in lower case needs a large number. A blank in a column that has no other, or pandas's label All, needs sums. Any other row needs exact
// sums of many numbers.
func (a *attempt) checkTotals() error {
	footer, isGiven := a.Rules.Footer()
	row, line := a.lastTyped, a.Ending.LastTyped
	if row == nil || (isGiven && footer == 0) || a.Rows < 2 || a.Ending.Last-line >= maxMargin {
		return nil
	}
	label := slices.IndexFunc(row.cells, row.isLabel)
	hasLabel := label >= 0
	isPlainWord := hasLabel && row.cells[label].text == strings.ToLower(row.cells[label].text) // as in a list of word counts
	gap := slices.IndexFunc(a.Row.Members, func(g *Guess) bool { return g.first(kindEmpty).Line == line })
	isAll := trim(row.cells[0].text) == "All"
	var numbers, sums int
	var isLarge bool
	for i, c := range row.cells {
		g, x := a.Row.Members[i], a.CSV.amount(c.text, scalarKind(trim(c.text)))
		var addsUp bool
		switch {
		case x == 0:
			continue
		case hasLabel, isAll, gap == 0 && x != float64(a.Rows): // 1, 2 and 3 only count the rows
			addsUp = g.sum.endsInTotal(x, 2, roundedSum)
		case gap > 0:
			addsUp = g.sum.endsInTotal(x, 3, roundedSum)
		default: // small numbers of both signs add up by chance
			addsUp = g.sum.endsInTotal(x, 5, exactSum) && g.Kinds&kindNegative == 0
		}
		if numbers++; addsUp {
			sums++
		}
		isLarge = isLarge || 2*math.Abs(x) >= math.Abs(g.sum.value-x) // half the sum of the others, or more
	}
	if numbers == 0 || (2*sums < numbers && (!hasLabel || isGiven || (isPlainWord && !isLarge))) {
		return nil
	}
	return fault.Errorf("line %d: it seems to hold the totals of the rows above; pass %s to leave it out, or %s if it is a row",
		line, skipFooterFlag(a.Rules, line, a.Ending.Last), fault.Option("skip_footer", 0))
}
