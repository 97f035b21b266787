// Package scalar parses one number, date or boolean. [Kind] classifies it, and an [Encoder] converts it.
package scalar

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
)

// Cell is one value of a CSV record.
type Cell struct {
	Text   string
	Quoted bool
}

// IsEmpty is false for "", which is an empty string and not a null.
func (c Cell) IsEmpty() bool { return c.Text == "" && !c.Quoted }

// Trim is strings.TrimSpace, but faster where there is nothing to trim.
func Trim(s string) string {
	if s != "" && s[0]-'!' < 0x5e && s[len(s)-1]-'!' < 0x5e { // visible ASCII
		return s
	}
	return strings.TrimSpace(s)
}

// IsAmong reports whether s is one of the words, as it is or trimmed.
func IsAmong(words []string, s string) bool {
	return len(words) > 0 && (slices.Contains(words, s) || slices.Contains(words, Trim(s)))
}

// Kind classifies a trimmed cell. It does not look inside an array.
func Kind(s string) kind.Set {
	if k := NumberKind(s); k != 0 {
		return k
	}
	switch s {
	case "", "NA", "na", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaT", "null", "Null", "NULL", "None", "none", "NONE", `\N`:
		return kind.NullWord // a column of text keeps these, such as the country code NA
	}
	switch {
	case s[0] == '[' && s[len(s)-1] == ']':
		return kind.List
	case s[0]|0x20 == 't' && strings.EqualFold(s, "true"), s[0]|0x20 == 'f' && strings.EqualFold(s, "false"):
		return kind.Bool
	case len(s) > 64:
		return kind.Text
	}
	if k := timeKind(s); k != 0 {
		return k
	}
	return cmp.Or(localizedKind(s), kind.Text)
}
