package scalar

import (
	"encoding/binary"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Locale is how a column writes numbers and dates. Where a field is empty, ambiguous values are refused.
type Locale struct {
	Decimal string `json:",omitzero"` // . or ,
	Dates   string `json:",omitzero"` // dmy or mdy
}

// Ambiguity returns the options that choose between two readings of s, or nil if it has one.
func (l Locale) Ambiguity(s string) fault.Text {
	switch {
	case l.Decimal == "" && Kind(s).Has(kind.MaybeComma):
		return fault.Textf("%s or %s", fault.Option("decimal", "."), fault.Option("decimal", ","))
	case l.Dates == "" && Kind(s).Has(kind.EitherFirst):
		return fault.Textf("%s or %s", fault.Option("dates", "dmy"), fault.Option("dates", "mdy"))
	}
	return nil
}

// Normalize returns a number as programs write it, or "".
func (l Locale) Normalize(s string) string {
	switch isNormal := NumberKind(s) != 0; {
	case l.Decimal == "," && (strings.Contains(s, ".") || !isNormal):
		return normalize(s, ',')
	case isNormal:
		return s
	case l.Decimal == "" && l.Ambiguity(s) != nil:
		return ""
	}
	return normalize(s, '.')
}

func (l Locale) time(s string) (time.Time, kind.Set) {
	if len(s) == len("20240131") && digitsEnd(s, 0) == len(s) { // a date only if the column is declared one
		s = s[:4] + "-" + s[4:6] + "-" + s[6:]
	}
	t, k := parseTime(s, l.Dates == "mdy")
	if l.Dates == "" && k == 0 {
		return parseTime(s, true)
	} else if l.Dates == "" && k.Has(kind.EitherFirst) {
		return t, 0
	}
	return t, k
}

// Encoder appends the bytes of a value. It fails unless the type holds the value exactly, but rounds floats.
type Encoder func(dst []byte, s string) (_ []byte, ok bool)

// Encoder returns nil for a type that cannot be read from text. A bool takes one byte.
func (l Locale) Encoder(t arrow.DataType) Encoder {
	fixed, ok := t.(arrow.FixedWidthDataType)
	if !ok {
		return nil
	}
	var parse parser
	switch id := t.ID(); {
	case id == arrow.BOOL:
		parse = parseBool
	case arrow.IsInteger(id):
		parse = l.integers(fixed.BitWidth(), arrow.IsSignedInteger(id))
	case arrow.IsFloating(id):
		parse = l.floats(fixed.Bytes())
	case arrow.IsDecimal(id):
		return l.decimals(t.(arrow.DecimalType))
	case id == arrow.DATE32:
		parse = l.date
	case id == arrow.TIMESTAMP:
		parse = l.timestamps(t.(*arrow.TimestampType))
	case id == arrow.TIME32, id == arrow.TIME64:
		parse = timesOfDay(t.(arrow.TemporalWithUnit).TimeUnit().Multiplier())
	default:
		return nil
	}
	width := fixed.Bytes()
	return func(dst []byte, s string) ([]byte, bool) {
		value, ok := parse(s)
		return binary.LittleEndian.AppendUint64(dst, value)[:len(dst)+width], ok
	}
}

// parser returns the bits of a value of up to 8 bytes.
type parser func(string) (bits uint64, ok bool)

// parseBool accepts more words than Kind does, for a column that is declared bool.
func parseBool(s string) (uint64, bool) {
	for i, word := range [...]string{"false", "true", "0", "1", "f", "t", "no", "yes", "n", "y"} {
		if len(s) == len(word) && strings.EqualFold(s, word) {
			return uint64(i % 2), true
		}
	}
	return 0, false
}

func (l Locale) integers(bits int, signed bool) parser {
	return func(s string) (uint64, bool) {
		whole, fraction, _ := strings.Cut(l.Normalize(s), ".")
		isWhole := strings.Trim(fraction, "0") == ""
		if !signed {
			n, err := strconv.ParseUint(strings.TrimPrefix(whole, "+"), 10, bits)
			return n, isWhole && (err == nil || whole == "-0")
		}
		n, err := strconv.ParseInt(whole, 10, bits)
		return uint64(n), isWhole && err == nil
	}
}

func (l Locale) floats(width int) parser {
	return func(s string) (uint64, bool) {
		x, ok := ParseFloat(l.Normalize(s))
		var bits [8]byte
		err := cast.PutFloat(bits[:width], x)
		return binary.LittleEndian.Uint64(bits[:]), ok && err == nil
	}
}

func (l Locale) decimals(t arrow.DecimalType) Encoder {
	return func(dst []byte, s string) ([]byte, bool) {
		whole, fraction, _ := strings.Cut(l.Normalize(s), ".")
		digits, negative := strings.CutPrefix(whole, "-")
		digits, decimals := strings.TrimLeft(digits, "+0"), strings.TrimRight(fraction, "0")
		zeros := int(t.GetScale()) - len(decimals)
		if whole+fraction == "" || zeros < 0 || len(digits) > int(t.GetPrecision()-t.GetScale()) {
			return dst, false
		}
		n, ok := new(big.Int).SetString("0"+digits+decimals+strings.Repeat("0", zeros), 10)
		if !ok {
			return dst, false
		} else if negative {
			n.Neg(n)
		}
		value := make([]byte, t.BitWidth()/8)
		cast.PutUnscaled(value, n)
		return append(dst, value...), true
	}
}

func (l Locale) date(s string) (uint64, bool) {
	const day = 24 * 60 * 60
	t, k := l.time(s)
	return uint64(t.Unix() / day), k.Has(kind.Date|kind.LocalTime) && t.Unix()%day == 0 && t.Nanosecond() == 0
}

// timestamps needs an offset if and only if the type has a zone. A type in UTC takes both forms.
func (l Locale) timestamps(to *arrow.TimestampType) parser {
	unit := int64(to.Unit.Multiplier())
	return func(s string) (uint64, bool) {
		t, k := l.time(s)
		nanos := int64(t.Nanosecond())
		fits := k != 0 && nanos%unit == 0 && (unit > 1 || !k.Has(kind.Far))
		zoneFits := to.TimeZone == "UTC" || k.Has(kind.ZonedTime) == (to.TimeZone != "")
		return uint64(t.Unix()*(int64(time.Second)/unit) + nanos/unit), fits && zoneFits
	}
}

func timesOfDay(unit time.Duration) parser {
	return func(s string) (uint64, bool) {
		r := dateReader{rest: s}
		since := r.clock()
		return uint64(since / unit), !r.bad && r.rest == "" && since%unit == 0
	}
}
