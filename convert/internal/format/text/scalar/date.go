package scalar

import (
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
)

// dateReader consumes the parts of a date. It sets bad if any is invalid.
type dateReader struct {
	rest string
	bad  bool
}

// take consumes prefix, in any case, if it comes next. Comparing the first byte is only for speed.
func (r *dateReader) take(prefix string) bool {
	s, n := r.rest, len(prefix)
	found := len(s) >= n && s[0]|0x20 == prefix[0]|0x20 && (n == 1 && s[0] == prefix[0] || strings.EqualFold(s[:n], prefix))
	if found {
		r.rest = s[n:]
	}
	return found
}

func (r *dateReader) need(prefix string) { r.bad = !r.take(prefix) || r.bad }

// number consumes least to most digits, with a value of at most limit.
func (r *dateReader) number(least, most, limit int) (n int) {
	s, digits := r.rest, 0
	for ; digits < min(most, len(s)) && isDigit(s[digits]); digits++ {
		n = 10*n + int(s[digits]-'0')
	}
	r.rest, r.bad = s[digits:], r.bad || digits < least || n > limit
	return n
}

// word consumes the name of a day or month, or its abbreviation.
func (r *dateReader) word(name string) bool {
	if !r.take(name) && (name != "September" || !r.take("Sept")) && !r.take(name[:3]) {
		return false
	}
	r.take(".")
	return true
}

func (r *dateReader) startsWithDigit() bool { return r.rest != "" && isDigit(r.rest[0]) }

func (r *dateReader) monthName() int {
	for m := time.January; m <= time.December; m++ {
		if r.word(m.String()) {
			return int(m)
		}
	}
	r.bad = true
	return 0
}

func (r *dateReader) separator() string {
	for _, s := range []string{"-", "/", ". ", ".", " "} {
		if r.take(s) {
			return s
		}
	}
	r.bad = true
	return " "
}

func (r *dateReader) day() int {
	day := r.number(1, 2, 31)
	if r.rest != "" && r.rest[0] >= 'a' {
		_ = r.take("st") || r.take("nd") || r.take("rd") || r.take("th")
	}
	return day
}

// date also returns the order of day and month, if both are numbers before the year.
func (r *dateReader) date(monthFirst bool) (year, month, day int, order kind.Set) {
	// A fast path for 2024-01-31.
	if s := r.rest; len(s) >= len(time.DateOnly) && s[4] == '-' && s[7] == '-' && isDigit(s[5]) && isDigit(s[6]) && isDigit(s[9]) {
		year, r.rest = r.number(4, 4, 9999), s[8:]
		return year, int(s[5]-'0')*10 + int(s[6]-'0'), r.number(2, 2, 31), 0
	}
	for d := time.Sunday; d <= time.Saturday && !r.startsWithDigit(); d++ {
		if r.word(d.String()) {
			r.take(",")
			r.need(" ")
		}
	}
	switch digitsEnd(r.rest, 0) {
	case 4: // the year is first
		year = r.number(4, 4, 9999)
		separator, least := r.separator(), 1
		if separator[0] == '.' || separator == " " { // 2024.1.5 is a version
			least = 2
		}
		if r.startsWithDigit() {
			month, r.bad = r.number(least, 2, 12), r.bad || separator == " "
		} else {
			month = r.monthName()
		}
		r.need(separator)
		return year, month, r.number(least, 2, 31), 0
	case 0: // the name of the month is first
		month = r.monthName()
		r.separator()
		day = r.day()
	default:
		day = r.day()
		if separator := r.separator(); r.startsWithDigit() {
			month, r.bad = r.number(1, 2, 31), r.bad || separator == " "
			r.need(separator)
			if order = orderOf(day, month); monthFirst {
				day, month = month, day
			}
			return r.number(4, 4, 9999), month, day, order
		}
		month = r.monthName()
	}
	r.take(",")
	r.separator()
	return r.number(4, 4, 9999), month, day, 0
}

func orderOf(first, second int) kind.Set {
	switch {
	case first > 12:
		return kind.DayFirst
	case second > 12:
		return kind.MonthFirst
	case first != second:
		return kind.EitherFirst
	}
	return 0
}

// clock returns the time since midnight.
func (r *dateReader) clock() time.Duration {
	hour := r.number(1, 2, 23)
	r.need(":")
	since := time.Duration(r.number(2, 2, 59)) * time.Minute
	if r.take(":") {
		since += time.Duration(r.number(2, 2, 59)) * time.Second
		if r.take(".") || r.take(",") {
			digits := min(digitsEnd(r.rest, 0), 9)
			since += time.Duration(r.number(1, 9, 1e9)) * time.Duration(tens[min(9-digits, 8)])
		}
	}
	if r.rest != "" {
		before := r.rest
		_ = r.take(" ") || r.take("\u202f")
		if pm := r.take("PM"); pm || r.take("AM") {
			r.bad = r.bad || hour < 1 || hour > 12
			if hour %= 12; pm {
				hour += 12
			}
		} else {
			r.rest = before
		}
	}
	return since + time.Duration(hour)*time.Hour
}

// zone returns how far the clock is ahead of UTC.
func (r *dateReader) zone() (ahead time.Duration) {
	r.take(" ")
	named := r.take("Z") || r.take("UTC") || r.take("GMT")
	behind := r.take("-")
	if !behind && !r.take("+") {
		r.bad = r.bad || !named
		return 0
	}
	ahead = time.Duration(r.number(2, 2, 23)) * time.Hour
	for unit := time.Minute; unit >= time.Second && (r.take(":") || r.startsWithDigit()); unit /= 60 {
		ahead += time.Duration(r.number(2, 2, 59)) * unit
	}
	if behind {
		return -ahead
	}
	return ahead
}

// parseTime reads a date with a four-digit year, and any time after it. The kind is 0 if s is not one.
func parseTime(s string, monthFirst bool) (time.Time, kind.Set) {
	if t, k := parseISO(s); k != 0 {
		return t, k
	}
	return parseAnyTime(s, monthFirst)
}

func parseAnyTime(s string, monthFirst bool) (time.Time, kind.Set) {
	if len(s) < len("1/1/2024") || len(s) > 64 {
		return time.Time{}, 0
	}
	r, k := dateReader{rest: s}, kind.Date
	year, month, day, order := r.date(monthFirst)
	var since time.Duration
	if r.rest != "" && !r.bad {
		if !r.take("T") && !r.take(", ") {
			r.need(" ")
		}
		if since, k = r.clock(), kind.LocalTime; r.rest != "" {
			since, k = since-r.zone(), kind.ZonedTime
		}
	}
	if r.bad || r.rest != "" || month < 1 || month > 12 {
		return time.Time{}, 0
	}
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if (day == 0 || day > 28) && midnight.Day() != day {
		return time.Time{}, 0
	}
	if since%time.Microsecond != 0 {
		k |= kind.Nanos
	}
	if year <= 1677 || year >= 2262 {
		k |= kind.Far
	}
	return midnight.Add(since), k | order
}

// timeKind tries both orders of day and month.
func timeKind(s string) kind.Set {
	_, k := parseTime(s, false)
	if k == 0 && isDigit(s[0]) {
		_, k = parseTime(s, true)
	}
	return k
}
