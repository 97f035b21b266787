package scalar

import (
	"math/bits"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
)

func isDigit(c byte) bool { return c-'0' <= 9 }

// digitsEnd returns where the run of digits that starts at i ends.
func digitsEnd(s string, i int) int {
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

// NumberKind classifies a number as programs write it. It returns 0 for anything else.
func NumberKind(s string) kind.Set {
	start := 0
	if s != "" && (s[0] == '-' || s[0] == '+') {
		start = 1
	}
	end := digitsEnd(s, start)
	whole := end - start
	padded := whole > 1 && s[start] == '0'
	if end == len(s) {
		switch {
		case whole == 0:
			return 0
		case padded || s[0] == '+':
			return kind.Code
		}
		return integerKind(s[start:], start > 0)
	}

	k, fraction := kind.Float, 0
	if s[end] == '.' {
		fraction = digitsEnd(s, end+1) - end - 1
		k, end = k|kind.Point, end+1+fraction
	}
	switch {
	case whole+fraction == 0:
		return nonFiniteKind(s[start:])
	case end < len(s) && s[end]|0x20 != 'e':
		return 0
	case end < len(s) || whole > 300: // it may overflow
		if !isFinite(s, end) {
			return 0
		}
	case fraction == 3 && 1 <= whole && whole <= 3 && s[start] != '0':
		return kind.MaybePoint
	}
	if padded {
		return kind.Code
	}
	return k
}

// isFinite reports whether s is a finite float64. Its exponent, if any, starts at e.
func isFinite(s string, e int) bool {
	if len(s)-e == 4 && e < 100 && (s[e+1] == '-' || s[e+1] == '+') { // a fast path for exponents such as e-05
		return digitsEnd(s, e+2) == len(s)
	}
	_, err := strconv.ParseFloat(s, 64)
	return err == nil && !strings.Contains(s, "_")
}

func nonFiniteKind(s string) kind.Set {
	switch {
	case len(s) != 3 && len(s) != 8:
	case strings.EqualFold(s, "nan"):
		return kind.NaN
	case strings.EqualFold(s, "inf"), strings.EqualFold(s, "infinity"):
		return kind.Float
	}
	return 0
}

func integerKind(digits string, negative bool) kind.Set {
	k := kind.Integer
	if negative {
		k |= kind.Negative
	}
	if len(digits) <= 15 { // float64 holds all of these
		return k
	}
	n, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case err != nil, negative && n > 1<<63:
		return kind.Float | kind.Inexact
	case !negative && n >= 1<<63:
		k |= kind.Unsigned
	}
	if bits.Len64(n)-bits.TrailingZeros64(n) > 53 {
		k |= kind.Inexact
	}
	return k
}

// localizedKind classifies a number with a decimal comma or grouped digits. It returns 0 for anything else.
func localizedKind(s string) kind.Set {
	withPoint, withComma := normalize(s, '.'), normalize(s, ',')
	k := NumberKind(max(withPoint, withComma))
	if k.Has(kind.MaybePoint) {
		k = kind.Float
	}
	switch k &^= kind.Point; {
	case k == 0, k == kind.Code:
		return k
	case withPoint == withComma && strings.Contains(s, " "):
		return k | kind.Spaced
	case withPoint == withComma:
		return k
	case withComma == "":
		return k | kind.Point
	case withPoint != "" && strings.Contains(s, ","):
		return kind.MaybeComma
	case withPoint != "":
		return kind.MaybePoint
	case !strings.Contains(s, ","):
		return k | kind.Dotted
	}
	return k | kind.Comma
}

// normalize drops the separators of thousands, and writes the decimal mark as a point. It returns ""
// unless the digits are grouped in threes.
func normalize(s string, mark byte) string {
	var buffer [40]byte
	normal := buffer[:0]
	for _, sign := range []string{"-", "−"} {
		if rest, found := strings.CutPrefix(s, sign); found && len(normal) == 0 {
			normal, s = append(normal, '-'), rest
		}
	}
	lead := digitsEnd(s, 0)
	if lead == 0 {
		return ""
	}
	mayGroup := lead <= 3 && s[0] != '0'
	normal, s = append(normal, s[:lead]...), s[lead:]
	for _, separator := range []string{",", ".", " ", "\u00a0", "\u202f", "'", "’"} {
		for mayGroup && separator[0] != mark && strings.HasPrefix(s, separator) {
			if s = s[len(separator):]; digitsEnd(s, 0) != 3 {
				return ""
			}
			normal, s = append(normal, s[:3]...), s[3:]
			mayGroup = strings.HasPrefix(s, separator) // one number has one kind of separator
		}
	}
	if s != "" {
		if s[0] != mark || digitsEnd(s, 1) == 1 {
			return ""
		}
		normal = append(append(normal, '.'), s[1:]...)
	}
	if NumberKind(string(normal)) == 0 {
		return ""
	}
	return string(normal)
}

// ParseFloat is strconv.ParseFloat, but also reads -nan, as C prints it.
func ParseFloat(s string) (float64, bool) {
	if len(s) == len("-nan") && strings.EqualFold(s[1:], "nan") && (s[0] == '-' || s[0] == '+') {
		s = s[1:]
	}
	x, err := strconv.ParseFloat(s, 64)
	return x, err == nil
}
