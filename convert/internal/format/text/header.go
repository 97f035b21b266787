package text

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// classOf returns all the kinds of a cell's family, or 0 for a null.
func classOf(c cell) kinds {
	k := scalarKind(trim(c.text))
	switch {
	case k == kindNullWord, k == kindNaN:
		return 0
	case k&(numberKinds|kindCode) != 0:
		return numberKinds
	case k&timeKinds != 0:
		return timeKinds
	}
	return k
}

func (r sampleRow) at(column int) cell {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return cell{}
}

// columnClass returns the class of most values in a column: text if there is none such, and 0 if there is no value.
func columnClass(rows []sampleRow, column int) kinds {
	counts, values := make(map[kinds]int), 0
	for _, row := range rows {
		if class := classOf(row.at(column)); class != 0 {
			counts[class]++
			values++
		}
	}
	for class, n := range counts {
		if 2*n > values {
			return class
		}
	}
	return kindText * kinds(min(values, 1))
}

// evidence compares a row with the rows below it.
type evidence struct {
	alike, unlike int // cells above numbers, dates, booleans or arrays
	repeats       int // the most times that one of its texts comes again in its column
}

func weigh(rows []sampleRow) (e evidence) {
	others := slices.DeleteFunc(slices.Clone(rows), func(r sampleRow) bool { return slices.Equal(r.cells, rows[0].cells) })
	for i, c := range rows[0].cells {
		own, below := classOf(c), columnClass(rows[1:], i)
		var repeats, serials int
		if own == kindText {
			repeats, serials = echoes(c.text, others, i)
		}
		switch e.repeats = max(e.repeats, repeats); {
		case 2*serials > len(rows), own == 0 && below&^kindText != 0 && trim(c.text) != "": // img0.jpg above img1.jpg, or NA above numbers
			e.alike++
		case own == 0, below == 0, below == kindText, repeats > 0, strings.Trim(c.text, "?-. ") == "":
		case own == below:
			e.alike++
		default:
			e.unlike++
		}
	}
	return e
}

// echoes counts the cells of a column that are a text again, and those that differ from it only in digits.
func echoes(text string, rows []sampleRow, column int) (repeats, serials int) {
	stem := withoutDigits(text)
	for _, row := range rows {
		if other := row.at(column).text; other == text {
			repeats++
		} else if stem != text && withoutDigits(other) == stem {
			serials++
		}
	}
	return repeats, serials
}

var digits = regexp.MustCompile(`[0-9]+`)

func withoutDigits(s string) string { return digits.ReplaceAllLiteralString(s[:min(len(s), 200)], "#") }

// nameLike matches what a column may well be called.
var nameLike = sync.OnceValue(func() *regexp.Regexp { // compiling it would slow the start of every command
	return regexp.MustCompile(`^[\pL_#][\pL\pN_ ./()%#-]{0,39}$`)
})

var (
	identifier = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\p{Ll}[\pL\pN]*|\pL|[\pL\pN]*_[\pL\pN_]*|)$`) })
	commonName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(\pL+ )?(id|name|label|class|category|type|text|title|description|question|answer|prompt|source|target|city|country)$`)
	})
)

// formOf tells roughly how a text looks.
func formOf(c cell) (form [4]bool) {
	s := trim(c.text)
	first, _ := utf8.DecodeRuneInString(s)
	return [...]bool{nameLike().MatchString(s), unicode.IsUpper(first), strings.Contains(s, " "), strings.ContainsAny(s, "0123456789./")}
}

// standsOut reports whether the first of the rows has a name above values of another form, or is numbers that name columns.
func standsOut(rows []sampleRow) bool {
	first := rows[0]
	if len(first.numbers()) > 0 {
		return true
	}
	for i, c := range first.cells {
		form, alike := formOf(c), 0
		for _, row := range rows[1:] {
			if formOf(row.at(i)) == form {
				alike++
			}
		}
		if form[0] && 20*alike < len(rows)-1 {
			return true
		}
	}
	return false
}

// usualNames reports whether the cells are written as programs name columns, or one has a word that names often do.
func usualNames(cells []cell) bool {
	all := true
	for _, c := range cells {
		name := trim(c.text)
		if commonName().MatchString(name) {
			return true
		}
		all = all && identifier().MatchString(name)
	}
	return all
}

// numbers returns the values of those cells that are plain numbers.
func (r sampleRow) numbers() (values []float64) {
	for _, c := range r.cells {
		if x, ok := parseFloat(trim(c.text)); ok {
			values = append(values, x)
		}
	}
	return values
}

func (r sampleRow) ascends() bool {
	values := r.numbers()
	return len(values) >= 4 && slices.IsSorted(values) && len(slices.Compact(values)) == len(values)
}

func (r sampleRow) years() int {
	values := r.numbers()
	if slices.ContainsFunc(values, func(x float64) bool { return x < 1900 || x > 2100 || x != float64(int(x)) }) {
		return 0
	}
	return len(values)
}

// counts reports whether the cells are 0, 1, 2 and so on, which is how pandas names an array's columns.
func counts(cells []cell) bool {
	for i, c := range cells {
		if trim(c.text) != strconv.Itoa(i) {
			return false
		}
	}
	return len(cells) > 0
}

// isHeader reports whether the first of the rows names the columns, and whether that is sure.
func isHeader(rows []sampleRow, e evidence) (header, sure bool) {
	first, rest := rows[0], rows[1:]
	corner := first.cells[0] == cell{} // above the index of a frame
	cells := first.cells
	if corner {
		cells = cells[1:]
	}
	switch anyBelow := func(f func(sampleRow) bool) bool { return slices.ContainsFunc(rest, f) }; {
	case e.unlike > 0:
		return true, true
	case counts(cells):
		integers := anyBelow(func(r sampleRow) bool { return numberKind(trim(r.at(len(cells)-1).text))&kindInteger != 0 })
		return true, corner || len(cells) >= 5 || !integers
	case len(rest) == 0:
		return slices.ContainsFunc(cells, func(c cell) bool { return classOf(c) == kindText }), true
	case e.alike == 0 && e.repeats == 0:
		return true, standsOut(rows) || usualNames(cells)
	case e.alike == 0:
		return false, e.repeats > 2
	case e.repeats > 0:
		return false, true
	case first.years() > 0 && !anyBelow(func(r sampleRow) bool { return r.years() > 0 }):
		return true, first.years() > 1
	default:
		lonelyCorner := corner && len(rest) > 1 && classOf(rest[0].cells[0]) == kindText && !anyBelow(func(r sampleRow) bool { return r.cells[0] == cell{} })
		return false, !lonelyCorner && (!first.ascends() || anyBelow(sampleRow.ascends))
	}
}

// name settles whether there is a header, the names of the columns, and how many cells a row may have.
func (s *sample) name(r *reading.Rules) error {
	rows := s.rows[s.titles:]
	first := rows[0]
	if r.Header != nil || r.SkipAfterHeader > 0 {
		s.Header = r.SkipAfterHeader > 0 || *r.Header
	} else if header, sure := isHeader(rows, weigh(rows)); sure {
		s.Header = header
	} else {
		return fault.Errorf("it may name the columns, or be the first row; pass %s or %s", fault.Option("header", true), fault.Option("header", false))
	}

	given := make([]string, len(first.cells))
	s.Least, s.Most = len(given), len(given)
	if len(rows) > 1 && len(rows[1].cells) == s.width && len(given) > 1 { // rows may end in a delimiter where the header does not
		s.Most = max(s.Most, s.width)
	}
	if s.Header {
		for i, c := range first.cells {
			given[i] = strings.Clone(trim(c.text))
		}
		for s.Least > 1 && given[s.Least-1] == "" {
			s.Least--
		}
	}
	if n := len(r.ColumnNames); n > 0 {
		if n > s.Most || !isEmpty(first.cells[min(n, len(given)):]) {
			return fault.Errorf("it has %d cells, but %s gives %d names; give one for each", len(given), fault.Option("column_names"), n)
		}
		given, s.Least = r.ColumnNames, n
	}
	s.Names = distinct(given)
	return nil
}

func unnamed(column int) string { return "column_" + strconv.Itoa(column+1) }

// distinct names blank columns by their places, and numbers the later ones of a name from 2.
func distinct(given []string) []string {
	names, taken := make([]string, len(given)), map[string]bool{"": true}
	for i, name := range given {
		if !taken[name] {
			names[i], taken[name] = name, true
		}
	}
	renamed := make(map[string]int)
	for i := range names {
		if names[i] != "" {
			continue
		}
		base := cmp.Or(given[i], unnamed(i))
		for names[i] = base; taken[names[i]]; renamed[base]++ {
			names[i] = base + "_" + strconv.Itoa(renamed[base]+2)
		}
		taken[names[i]] = true
	}
	return names
}
