package source

import (
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// isNullWord applies only in a column that is not text, so the country code NA survives.
func isNullWord(s string) bool {
	switch s {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "null", "NULL", "None", `\N`:
		return true
	}
	return false
}

func cellKind(c cell) kinds {
	s := strings.TrimSpace(c.text)
	if k := numberKind(s); k != 0 {
		return k
	}
	switch {
	case c == cell{}:
		return 0
	case isNullWord(s):
		return kindNullWord
	case strings.EqualFold(s, "true"), strings.EqualFold(s, "false"):
		return kindBool
	}
	_, k := parseTime(s)
	return k
}

// parseTime reads ISO 8601 dates and times. Anything else is kindText.
func parseTime(s string) (time.Time, kinds) {
	const date, clock = len(time.DateOnly), len(time.DateTime)
	if len(s) < date || s[4] != '-' {
		return time.Time{}, kindText
	}
	layout, k := time.DateOnly, kindDate
	if len(s) > date {
		layout, k = time.DateOnly+"T15:04", kindLocalTime
		if s[date] == ' ' {
			layout = time.DateOnly + " 15:04"
		}
		if len(s) >= clock && s[clock-3] == ':' {
			layout += ":05"
		}
		if zone := strings.IndexAny(s[date:], "Z+-"); zone >= 0 {
			layout, k = layout+map[int]string{1: "Z07", 3: "Z07", 5: "Z0700", 6: "Z07:00"}[len(s)-date-zone], kindZonedTime
		}
	}
	t, err := time.Parse(layout, s)
	if err != nil {
		return t, kindText
	}
	if t.Nanosecond()%1000 != 0 {
		k |= kindNanos
	}
	return t, k
}

// appendCell reports whether the cell is a value of b's type.
func appendCell(b array.Builder, c cell) bool {
	if text, ok := b.(*array.StringBuilder); ok && c != (cell{}) {
		text.Append(c.text)
		return true
	}
	s := strings.TrimSpace(c.text)
	if isNullWord(s) {
		b.AppendNull()
		return true
	}
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(strings.EqualFold(s, "true"))
		return true
	case *array.Date32Builder:
		t, k := parseTime(s)
		b.Append(arrow.Date32(t.Unix() / (24 * 60 * 60)))
		return k != kindText
	case *array.TimestampBuilder:
		t, k := parseTime(s)
		if b.Type().(*arrow.TimestampType).Unit == arrow.Nanosecond {
			b.Append(arrow.Timestamp(t.UnixNano()))
			return time.Unix(0, t.UnixNano()).Equal(t)
		}
		b.Append(arrow.Timestamp(t.UnixMicro()))
		return k != kindText
	}
	return appendNumber(b, s)
}
