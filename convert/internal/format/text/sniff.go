package text

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	sampleRows  = 200
	sampleCells = 1 << 17
	maxTitles   = 40
)

// separatorLine is how Excel is told the delimiter.
var separatorLine = regexp.MustCompile(`^(?i:"?sep=)([^"\r\n\x00\x{80}-\x{10ffff}])"?[,;\t| ]*(?:\r\n|\r|\n|$)`)

// sample is the first rows of a file, as one delimiter cuts them.
type sample struct {
	dialect
	rows   []sampleRow // those that are not blank
	broken bool        // the next cannot be cut
	width  int         // of most rows that have several cells
	titles int         // rows above the table
}

type sampleRow struct {
	cells      []cell
	start, end int
	filled     int
	afterBlank bool
}

// sniffCSV settles the dialect from the start of a file, and returns where its rows start. The dialect is
// nil for a file of nothing but blanks.
func sniffCSV(c *chunk, delimiters string, quote string, r *reading.Rules) (*dialect, int, error) {
	start := skipLines(c.data, 0, *cmp.Or(r.Skip, new(int)))
	if match := separatorLine.FindStringSubmatch(c.data[start:]); match != nil {
		start, delimiters = start+len(match[0]), match[1]
	}
	if r.Separator != 0 {
		delimiters = string(r.Separator)
	}
	sampleBy := func(delimiter byte) *sample {
		s := takeSample(dialect{Delimiter: delimiter, Quote: quote}, c, start)
		if delimiter == ' ' {
			s = s.orAligned(c, start)
		}
		if r.Skip == nil {
			s.titles = s.countTitles()
		}
		return s
	}
	var samples []*sample
	for _, delimiter := range []byte(delimiters) {
		samples = append(samples, sampleBy(delimiter))
	}
	s, err := choose(samples, r)
	if err == nil && r.Separator == 0 && !slices.ContainsFunc(s.rows, func(row sampleRow) bool { return len(row.cells) > 1 && !row.isComment() }) {
		s, err = chooseSpaces(s, sampleBy(' '))
		for _, other := range []byte(",;|") { // in a TSV file
			if s.width != 1 {
				break
			}
			if table := sampleBy(other); table.width > 1 && len(table.rows) > 1 && table.isRectangle() {
				err = fault.Errorf("it has no tab, but every line has %q; pass %s, or %s for one column", other, fault.Option("delimiter", string(other)), fault.Option("delimiter", "tab"))
			}
		}
	}
	if len(s.rows) == 0 {
		return nil, 0, s.firstProblem(c, start)
	}
	if err == nil {
		err = s.checkTitle(r)
	}
	if err != nil {
		return nil, 0, c.blame(s.rows[0].start, err)
	}
	first := s.rows[s.titles]
	if err := s.name(r); err != nil {
		return nil, 0, c.blame(first.start, err)
	}
	if s.Header {
		return &s.dialect, skipLines(c.data, first.end, r.SkipAfterHeader), nil
	} else if s.titles > 0 && !s.rows[0].isComment() {
		return nil, 0, c.blame(s.rows[0].start, fault.Errorf("it may be a title, or belong to the table; pass %s or %s", fault.Option("skip", c.lineAt(first.start)-1), fault.Option("skip", 0)))
	}
	return &s.dialect, first.start, nil
}

func (s *sample) firstProblem(c *chunk, start int) error {
	for r := (records{dialect: &s.dialect, data: c.data, at: start}); s.broken && r.more(); {
		if err := r.next(); err != nil {
			return c.blame(r.start, err)
		}
	}
	return nil
}

func takeSample(d dialect, c *chunk, start int) *sample {
	s, widths, cells, blank := &sample{dialect: d, width: 1}, make(map[int]int), 0, false
	padded, unpadded := 0, 0
	r := records{dialect: &s.dialect, data: c.data, at: start}
	for r.more() && len(s.rows) < sampleRows && (cells < sampleCells || len(s.rows) < 4) {
		if s.broken = r.next() != nil; s.broken || (!r.more() && !c.last && len(s.rows) > 0) { // the last may be cut short
			s.broken = s.broken && (c.last || len(s.rows) < 2)
			break
		}
		row := sampleRow{cells: slices.Clone(r.cells), start: r.start, end: r.at, afterBlank: blank}
		for i, c := range r.cells {
			if c.quoted || trim(c.text) != "" {
				row.filled++
			}
			switch {
			case i == 0, c.quoted, c.text == "":
			case c.text[0] == ' ':
				padded++
			default:
				unpadded++
			}
		}
		if blank = row.filled == 0; blank {
			continue
		}
		n := len(r.cells)
		if widths[n]++; n > 1 && (s.width == 1 || widths[n] >= widths[s.width]) {
			s.width = n
		}
		s.rows, cells = append(s.rows, row), cells+n
	}
	if padded > 1 && unpadded == 0 && !d.Padded && d.Delimiter != ' ' && len(s.rows) > 1 && widths[1] == 0 {
		d.Padded = true
		return takeSample(d, c, start)
	}
	return s
}

func (r sampleRow) isComment() bool { return strings.HasPrefix(r.cells[0].text, "#") }

// countTitles takes rows for titles only if what follows them is clearly a table of another form.
func (s *sample) countTitles() int {
	lone, comments := true, true // each row so far has one value; starts with #
	for n := 1; n < min(len(s.rows), maxTitles); n++ {
		above, row := s.rows[n-1], s.rows[n]
		if comments && above.isComment() {
			if row.isComment() {
				continue
			} else if e := weigh(s.rows[n:]); len(row.cells) == s.width && ((e.unlike > 0 && e.alike == 0) || len(row.numbers()) == s.width && len(above.cells) != s.width) {
				return n
			}
		}
		if comments = false; len(above.cells) == s.width && above.filled > min(2, s.width-1) {
			break
		}
		lone = lone && above.filled == 1
		unlike := !slices.ContainsFunc(s.rows[:n], func(r sampleRow) bool { return r.filled == row.filled })
		if len(row.cells) < s.width-1 || row.filled < max(2, s.width-2) || !unlike {
			continue
		}
		if e := weigh(s.rows[n:]); e.unlike > 0 && e.alike == 0 {
			return n
		}
		narrow := len(s.rows[0].cells) == 1 && s.width > 2 && s.Delimiter != '|' && s.Delimiter != ' '
		if lone && (row.afterBlank || narrow) && s.misfits(n) == 0 && n+1 < len(s.rows) {
			return n
		}
	}
	return 0
}

// misfits counts the rows after the nth whose width is not the usual one.
func (s *sample) misfits(n int) (count int) {
	for _, row := range s.rows[n+1:] {
		if len(row.cells) != s.width {
			count++
		}
	}
	return count
}

// typedShare is high where the delimiter cuts numbers and dates out whole.
func (s *sample) typedShare() float64 {
	typed, all := 0, 1
	for _, row := range s.rows[s.titles:] {
		for _, c := range row.cells {
			if all++; classOf(c)&^kindText != 0 {
				typed++
			}
		}
	}
	return float64(typed) / float64(all)
}

func (s *sample) rank() []float64 {
	misfits := s.misfits(s.titles)
	if s.broken {
		misfits += len(s.rows)
	}
	return []float64{-float64(misfits) / float64(len(s.rows)), -float64(s.titles), s.typedShare(), float64(s.width)}
}

// choose returns the sample whose delimiter makes the best table. It returns one also with an error.
func choose(samples []*sample, r *reading.Rules) (*sample, error) {
	if len(samples) == 1 {
		return samples[0], nil
	}
	tables := slices.DeleteFunc(slices.Clone(samples), func(s *sample) bool { return len(s.rows) == 0 || len(s.rows[s.titles].cells) == 1 })
	if len(tables) == 0 {
		return chooseForOneColumn(samples, r)
	}
	if len(tables) > 1 {
		slices.SortStableFunc(tables, func(a, b *sample) int { return slices.Compare(b.rank(), a.rank()) })
		if a, b := tables[0], tables[1]; slices.Equal(a.rank(), b.rank()) {
			return a, fault.Errorf("the delimiter may be %q or %q; pass %s", a.Delimiter, b.Delimiter, fault.Option("delimiter"))
		}
	}
	return tables[0], nil
}

// chooseForOneColumn takes the samples of a comma and a semicolon first.
func chooseForOneColumn(samples []*sample, r *reading.Rules) (*sample, error) {
	for _, s := range samples {
		if s.width > 1 && len(s.rows) > 2 && s.misfits(0) == 0 && r.Skip == nil && r.Header == nil && r.Decimal != "," {
			other := cmp.Or(map[byte]string{',': ";"}[s.Delimiter], ",")
			return s, fault.Errorf("it has no %q, but all the lines below have; if it is a title, pass %s, and if it names the only column, %s", s.Delimiter, fault.Option("skip", 1), fault.Option("delimiter", other))
		}
	}
	if comma, other := samples[0], samples[1]; comma.width > 1 && other.width == 1 && len(other.rows) > 1 && columnClass(other.rows[1:], 0) == numberKinds {
		return other, nil
	}
	return samples[0], nil
}

// checkTitle refuses to choose between a padded title and a header with blank names.
func (s *sample) checkTitle(r *reading.Rules) error {
	if s.titles > 0 || len(s.rows) < 3 || r.Skip != nil || r.Header != nil {
		return nil
	}
	first, second := s.rows[0], s.rows[1]
	allText := !slices.ContainsFunc(second.cells, func(c cell) bool { return classOf(c) != kindText })
	if len(first.cells) > 1 && first.filled == 1 && classOf(first.cells[0]) == kindText && allText {
		return fault.Errorf("%.40q may be a title, or a header with blank names; pass %s or %s", first.cells[0].text, fault.Option("skip", 1), fault.Option("skip", 0))
	}
	return nil
}
