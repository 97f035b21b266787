package text

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// orAligned takes a sample that was cut at every space, and returns one that is cut at runs of spaces. It returns
// the first if only that is a table, as where an empty cell is written as nothing.
func (s *sample) orAligned(c *chunk, start int) *sample {
	d := s.dialect
	d.Padded = true
	aligned := takeSample(d, c, start)
	if len(s.rows) > 0 && len(aligned.rows) > 0 && s.isRectangle() && !aligned.isRectangle() {
		return s
	}
	return aligned
}

func (s *sample) isRectangle() bool {
	return !s.broken && len(s.rows[s.titles].cells) == s.width && s.misfits(s.titles) == 0
}

// chooseSpaces decides whether a file without delimiters is one column, or several separated by spaces. It takes a sample
// read each way, and returns the right one. With an error, it returns lines.
func chooseSpaces(lines, spaced *sample) (*sample, error) {
	rows, isAligned := spaced.rows[spaced.titles:], lines.hasRuns()
	switch {
	case len(rows) == 0, len(rows[0].cells) == 1:
		return lines, nil
	case len(lines.rows) == 0: // the first line has quotes that make sense only between spaces
		return spaced, nil
	case !isAligned && 2*spaced.misfits(spaced.titles) >= len(rows):
		return lines, nil
	}
	var typed int
	for i := range spaced.width {
		if columnClass(belowFirst(rows), i) != kindText {
			typed++
		}
	}
	hasTitle := spaced.titles > 0 && !spaced.rows[0].isComment() // which may as well be the first of some sentences
	switch e, whole := weigh(rows), columnClass(belowFirst(lines.rows), 0); {
	case whole == timeKinds, whole == kindList, !isAligned && (typed == 0 || hasTitle) && (len(rows) == 1 || !spaced.isRectangle()):
		return lines, nil
	case whole == numberKinds && !slices.ContainsFunc(belowFirst(lines.rows), func(r sampleRow) bool { return classOf(r.cells[0]) == kindText }):
		// Each line is also one number, as 1 234 is.
	case typed == spaced.width, isAligned && spaced.isRectangle():
		return spaced, nil
	case e.unlike > 0 && e.alike == 0 && !hasTitle && (isAligned || spaced.width > 2): // a header; but "iPhone 12" may be one cell
		return spaced, nil
	}
	return lines, fault.Errorf("it may be one column, or several separated by spaces; pass %s for several, or %s for one", fault.Option("delimiter", "space"), fault.Option("delimiter", ","))
}

// belowFirst leaves out what may be a header, unless that is all.
func belowFirst(rows []sampleRow) []sampleRow { return rows[min(1, len(rows)-1):] }

// hasRuns reports whether most lines have several spaces in a row, as aligned columns do.
func (s *sample) hasRuns() bool {
	runs := 0
	for _, row := range s.rows {
		if strings.Contains(trim(row.cells[0].text), "  ") {
			runs++
		}
	}
	return 2*runs >= len(s.rows)
}
