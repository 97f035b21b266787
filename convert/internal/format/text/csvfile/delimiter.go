package csvfile

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// chooseDelimiter returns the sample that makes the best table. Even with an error, the sample is not nil.
func (f sniffer) chooseDelimiter(candidates string) (*sample, error) {
	if f.rules.Separator != 0 {
		return f.sample(f.rules.Separator), nil
	}
	s, err := f.best(candidates)
	if err != nil || slices.ContainsFunc(s.rows, func(r sampleRow) bool { return len(r.cells) > 1 && !r.isComment() }) {
		return s, err
	}
	s, err = chooseSpaces(s, f.sample(' '))
	if s.width == 1 {
		for _, other := range []byte("|;,") { // a file that is named as TSV has not been tried with these
			if t := f.sample(other); t.width > 1 && len(t.rows) > 1 && t.isRectangle() {
				return s, fault.Errorf("it has no tab, but every line has %q; pass %s for several columns, or %s for one",
					other, fault.Option("delimiter", string(other)), fault.Option("delimiter", "tab"))
			}
		}
	}
	return s, err
}

func (f sniffer) best(candidates string) (*sample, error) {
	var samples, tables []*sample
	for _, delimiter := range []byte(candidates) {
		s := f.sample(delimiter)
		if samples = append(samples, s); len(s.rows) > 0 && len(s.rows[s.titles].cells) > 1 {
			tables = append(tables, s)
		}
	}
	if len(samples) == 1 {
		return samples[0], nil
	} else if len(tables) == 0 {
		return f.bestForOneColumn(samples)
	}
	slices.SortStableFunc(tables, func(a, b *sample) int { return slices.Compare(b.score(), a.score()) })
	if len(tables) > 1 && slices.Equal(tables[0].score(), tables[1].score()) {
		return tables[0], fault.Errorf("the delimiter may be %q or %q; pass %s", tables[0].Delimiter, tables[1].Delimiter, fault.Option("delimiter"))
	}
	return tables[0], nil
}

// score prefers, in this order: rows of one width, few titles, many numbers and dates, and many columns.
func (s *sample) score() []float64 {
	misfits, typed, cells := s.misfits(s.titles), 0, 1
	if s.err != nil {
		misfits += len(s.rows)
	}
	for _, row := range s.rows[s.titles:] {
		typed += count(row.cells, func(c scalar.Cell) bool { return !classOf(c).Only(kind.Text) })
		cells += len(row.cells)
	}
	return []float64{-float64(misfits) / float64(len(s.rows)), -float64(s.titles), float64(typed) / float64(cells), float64(s.width)}
}

// bestForOneColumn handles a first row without any delimiter. The samples start with comma and semicolon.
func (f sniffer) bestForOneColumn(samples []*sample) (*sample, error) {
	for _, s := range samples {
		if r := f.rules; s.width > 1 && len(s.rows) > 2 && s.misfits(0) == 0 && r.Skip == nil && r.Header == nil && r.Decimal != "," {
			other := ","
			if s.Delimiter == ',' {
				other = ";"
			}
			return s, fault.Errorf("it has no %q, but all the lines below have; if it is a title, pass %s, and if it names the only column, %s",
				s.Delimiter, fault.Option("skip", 1), fault.Option("delimiter", other))
		}
	}
	comma, semicolon := samples[0], samples[1]
	if comma.width > 1 && semicolon.width == 1 && len(semicolon.rows) > 1 && columnClass(semicolon.rows[1:], 0) == kind.Numbers {
		return semicolon, nil // the commas are inside numbers
	}
	return comma, nil
}

// chooseSpaces decides whether a file without delimiters has one column, or several separated by spaces.
// It takes a sample of each reading. With an error, it returns lines.
func chooseSpaces(lines, spaced *sample) (*sample, error) {
	rows := spaced.rows[spaced.titles:]
	if len(rows) == 0 || len(rows[0].cells) == 1 {
		return lines, nil
	} else if len(lines.rows) == 0 { // its quotes can be parsed only between spaces
		return spaced, nil
	}
	typedColumns := 0
	for i := range spaced.width {
		if columnClass(belowHeader(rows), i) != kind.Text {
			typedColumns++
		}
	}
	var (
		hasRun    = func(r sampleRow) bool { return strings.Contains(scalar.Trim(r.cells[0].Text), "  ") }
		isAligned = 2*count(lines.rows, hasRun) >= len(lines.rows)
		hasTitle  = spaced.titles > 0 && !spaced.rows[0].isComment()
		isRagged  = 2*spaced.misfits(spaced.titles) >= len(rows)
		isProse   = (typedColumns == 0 || hasTitle) && (len(rows) == 1 || !spaced.isRectangle())
		lineClass = columnClass(belowHeader(lines.rows), 0)
		anyText   = slices.ContainsFunc(belowHeader(lines.rows), func(r sampleRow) bool { return isText(r.cells[0]) })
	)
	switch {
	case lineClass == kind.Times, lineClass == kind.List, !isAligned && (isRagged || isProse):
		return lines, nil
	case lineClass == kind.Numbers && !anyText: // 1 234 may be one number or two
	case typedColumns == spaced.width, isAligned && spaced.isRectangle():
		return spaced, nil
	case compareFirst(rows).showsHeader() && !hasTitle && (isAligned || spaced.width > 2): // "iPhone 12" may be one cell
		return spaced, nil
	}
	return lines, fault.Errorf("it may be one column, or several separated by spaces; pass %s for several, or %s for one",
		fault.Option("delimiter", "space"), fault.Option("delimiter", ","))
}

// belowHeader drops the first row, unless it is the only one.
func belowHeader(rows []sampleRow) []sampleRow { return rows[min(1, len(rows)-1):] }
