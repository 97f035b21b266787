package text

import (
	"math/bits"
	"strconv"
	"strings"
)

func isDigit(c byte) bool { return c-'0' <= 9 }

// digitsFrom returns where the run of digits that starts at i ends.
func digitsFrom(s string, i int) int {
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

// numberKind reads a number as programs write it, and returns 0 for anything else.
func numberKind(s string) kinds {
	start := 0
	if s != "" && (s[0] == '-' || s[0] == '+') {
		start = 1
	}
	end := digitsFrom(s, start)
	whole := end - start
	padded := whole > 1 && s[start] == '0'
	if end == len(s) {
		switch {
		case whole == 0:
			return 0
		case padded || s[0] == '+':
			return kindCode
		}
		return integerKind(s[start:], start > 0)
	}

	k, fraction := kindFloat, 0
	if s[end] == '.' {
		fraction = digitsFrom(s, end+1) - end - 1
		k, end = k|kindPoint, end+1+fraction
	}
	switch {
	case whole+fraction == 0:
		return specialKind(s[start:])
	case end < len(s) && s[end]|0x20 != 'e':
		return 0
	case end < len(s) || whole > 300:
		if !isFinite(s, end) {
			return 0
		}
	case fraction == 3 && 1 <= whole && whole <= 3 && s[start] != '0':
		return kindMaybePoint
	}
	if padded {
		return kindCode
	}
	return k
}

// isFinite checks a number whose exponent, if any, starts at e.
func isFinite(s string, e int) bool {
	if len(s)-e == 4 && e < 100 && (s[e+1] == '-' || s[e+1] == '+') { // the usual form, as in 1e-05
		return digitsFrom(s, e+2) == len(s)
	}
	_, err := strconv.ParseFloat(s, 64)
	return err == nil && !strings.Contains(s, "_")
}

func specialKind(s string) kinds {
	switch {
	case len(s) != 3 && len(s) != 8:
	case strings.EqualFold(s, "nan"):
		return kindNaN
	case strings.EqualFold(s, "inf"), strings.EqualFold(s, "infinity"):
		return kindFloat
	}
	return 0
}

func integerKind(digits string, negative bool) kinds {
	k := kindInteger
	if negative {
		k |= kindNegative
	}
	if len(digits) <= 15 {
		return k
	}
	n, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case err != nil, negative && n > 1<<63:
		return kindFloat | kindInexact
	case !negative && n >= 1<<63:
		k |= kindUnsigned
	}
	if bits.Len64(n)-bits.TrailingZeros64(n) > 53 {
		k |= kindInexact
	}
	return k
}

// writtenKind reads a number as people write it, and returns 0 for anything else.
func writtenKind(s string) kinds {
	withPoint, withComma := plainNumber(s, '.'), plainNumber(s, ',')
	k := numberKind(max(withPoint, withComma))
	if k&kindMaybePoint != 0 {
		k = kindFloat
	}
	switch k &^= kindPoint; {
	case k == 0, k == kindCode:
		return k
	case withPoint == withComma && strings.Contains(s, " "):
		return k | kindSpaced
	case withPoint == withComma:
		return k
	case withComma == "":
		return k | kindPoint
	case withPoint != "" && strings.Contains(s, ","):
		return kindMaybeComma
	case withPoint != "":
		return kindMaybePoint
	case !strings.Contains(s, ","):
		return k | kindDotted
	}
	return k | kindComma
}

// plainNumber drops the separators of thousands, and writes the decimal mark as a point. It returns ""
// unless the digits are grouped in threes.
func plainNumber(s string, mark byte) string {
	var buffer [40]byte
	plain := buffer[:0]
	for _, sign := range []string{"-", "−"} {
		if rest, found := strings.CutPrefix(s, sign); found && len(plain) == 0 {
			plain, s = append(plain, '-'), rest
		}
	}
	lead := digitsFrom(s, 0)
	if lead == 0 {
		return ""
	}
	mayGroup := lead <= 3 && s[0] != '0'
	plain, s = append(plain, s[:lead]...), s[lead:]
	for _, separator := range []string{",", ".", " ", "\u00a0", "\u202f", "'", "’"} {
		for mayGroup && separator[0] != mark && strings.HasPrefix(s, separator) {
			if s = s[len(separator):]; digitsFrom(s, 0) != 3 {
				return ""
			}
			plain, s = append(plain, s[:3]...), s[3:]
			mayGroup = strings.HasPrefix(s, separator) // one number has one kind of separator
		}
	}
	if s != "" {
		if s[0] != mark || digitsFrom(s, 1) == 1 {
			return ""
		}
		plain = append(append(plain, '.'), s[1:]...)
	}
	if numberKind(string(plain)) == 0 {
		return ""
	}
	return string(plain)
}

func parseFloat(s string) (float64, bool) {
	if len(s) == len("-nan") && strings.EqualFold(s[1:], "nan") && (s[0] == '-' || s[0] == '+') { // as C prints it
		s = s[1:]
	}
	x, err := strconv.ParseFloat(s, 64)
	return x, err == nil
}
