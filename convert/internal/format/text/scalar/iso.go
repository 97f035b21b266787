package scalar

import (
	"time"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
)

// daysBefore holds the days before each month, in a year without 29 February.
var daysBefore = [...]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// twoDigits returns a number over 99 if the bytes at i are not digits.
func twoDigits(s string, i int) int {
	if !isDigit(s[i]) || !isDigit(s[i+1]) {
		return 100
	}
	return 10*int(s[i]-'0') + int(s[i+1]-'0')
}

// parseISO is the fast path of parseTime, for forms such as 2024-01-31, 2024-01-31 12:00:00 and 2024-01-31T12:00:00.5Z.
// It takes only the years 1901 to 2099, of which every fourth is a leap year. The kind is 0 for anything else.
func parseISO(s string) (time.Time, kind.Set) {
	if len(s) < len(time.DateOnly) || s[4] != '-' || s[7] != '-' {
		return time.Time{}, 0
	}
	inCentury, month, day := twoDigits(s, 2), twoDigits(s, 5), twoDigits(s, 8)
	year := 100*twoDigits(s, 0) + inCentury
	if inCentury > 99 || year < 1901 || year > 2099 || month < 1 || month > 12 || day < 1 || day > daysBefore[month]-daysBefore[month-1] {
		return time.Time{}, 0
	}
	leapDays := (12*year+month-3)/48 - 1970/4 // since 1970; one has passed with every fourth February
	seconds := int64(365*(year-1970)+leapDays+daysBefore[month-1]+day-1) * 24 * 60 * 60
	if len(s) == len(time.DateOnly) {
		return time.Unix(seconds, 0).UTC(), kind.Date
	} else if len(s) < len(time.DateTime) || (s[10] != 'T' && s[10] != ' ') || s[13] != ':' || s[16] != ':' {
		return time.Time{}, 0
	}
	hour, minute, second := twoDigits(s, 11), twoDigits(s, 14), twoDigits(s, 17)
	at, micros, k := len(time.DateTime), 0, kind.LocalTime
	if at+1 < len(s) && s[at] == '.' && isDigit(s[at+1]) {
		at++
		for unit := 100_000; unit > 0 && at < len(s) && isDigit(s[at]); unit, at = unit/10, at+1 {
			micros += unit * int(s[at]-'0')
		}
	}
	if zone := s[at:]; zone == "Z" || zone == "+00:00" {
		k = kind.ZonedTime
	} else if zone != "" {
		return time.Time{}, 0
	}
	if hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, 0
	}
	return time.Unix(seconds+int64(3600*hour+60*minute+second), 1000*int64(micros)).UTC(), k
}
