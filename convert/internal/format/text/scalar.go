package text

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// style is how one file writes the values of one column. Where it says nothing, a value that has two readings has none.
type style struct {
	Decimal string `json:",omitzero"` // . or ,
	Dates   string `json:",omitzero"` // dmy or mdy
}

func styleOf(r *reading.Rules) style { return style{r.Decimal, r.Dates} }

// doubt returns the flags that would tell which of two readings s has, or "".
func (how style) doubt(s string) fault.Text {
	switch {
	case how.Decimal == "" && scalarKind(s)&kindMaybeComma != 0:
		return fault.Textf("%s or %s", fault.Option("decimal", "."), fault.Option("decimal", ","))
	case how.Dates == "" && scalarKind(s)&kindEitherFirst != 0:
		return fault.Textf("%s or %s", fault.Option("dates", "dmy"), fault.Option("dates", "mdy"))
	}
	return nil
}

func (how style) time(s string) (time.Time, kinds) {
	t, k := parseTime(withDashes(s), how.Dates == "mdy")
	if how.Dates == "" && k == 0 {
		return parseTime(s, true)
	} else if how.Dates == "" && k&kindEitherFirst != 0 {
		return t, 0
	}
	return t, k
}

// scalar appends the bytes of the value that s spells, if its type holds that exactly. Floats are rounded.
type scalar func(dst []byte, s string) (_ []byte, ok bool)

// newScalar returns nil for a type that has no spelling.
func newScalar(t arrow.DataType, how style) scalar {
	fixed := func(parse func(string) (uint64, bool)) scalar {
		spare := 8 - widthOf(t)
		return func(dst []byte, s string) ([]byte, bool) {
			value, ok := parse(s)
			dst = binary.LittleEndian.AppendUint64(dst, value)
			return dst[:len(dst)-spare], ok
		}
	}
	switch id := t.ID(); {
	case id == arrow.BOOL:
		return fixed(parseBool)
	case arrow.IsInteger(id):
		return fixed(how.integers(8*widthOf(t), arrow.IsSignedInteger(id)))
	case arrow.IsFloating(id):
		return fixed(how.floats(id))
	case arrow.IsDecimal(id):
		return how.decimals(t.(arrow.DecimalType))
	case id == arrow.DATE32:
		return fixed(func(s string) (uint64, bool) {
			const day = 24 * 60 * 60
			moment, k := how.time(s)
			return uint64(moment.Unix() / day), k&(kindDate|kindLocalTime) != 0 && moment.Unix()%day == 0 && moment.Nanosecond() == 0
		})
	case id == arrow.TIMESTAMP:
		return fixed(how.timestamps(t.(*arrow.TimestampType)))
	case id == arrow.TIME32, id == arrow.TIME64:
		unit := t.(arrow.TemporalWithUnit).TimeUnit().Multiplier()
		return fixed(func(s string) (uint64, bool) {
			since, ok := parseClock(s)
			return uint64(since / unit), ok && since%unit == 0
		})
	}
	return nil
}

func widthOf(t arrow.DataType) int {
	if t, ok := t.(arrow.FixedWidthDataType); ok {
		return (t.BitWidth() + 7) / 8
	}
	return 0
}

func fromBase64(dst []byte, s string) ([]byte, bool) {
	dst, err := base64.RawStdEncoding.AppendDecode(dst, []byte(strings.TrimRight(s, "=\n")))
	return dst, err == nil
}

// parseBool takes more words than make a column boolean, for one that is declared so.
func parseBool(s string) (value uint64, ok bool) {
	for i, word := range [...]string{"false", "true", "0", "1", "f", "t", "no", "yes", "n", "y"} {
		if len(s) == len(word) && strings.EqualFold(s, word) {
			return uint64(i % 2), true
		}
	}
	return 0, false
}

// exact returns a number in the form that programs write, or "".
func (how style) exact(s string) string {
	switch isPlain := numberKind(s) != 0; {
	case how.Decimal == "," && (strings.Contains(s, ".") || !isPlain):
		return plainNumber(s, ',')
	case isPlain:
		return s
	case how.Decimal == "" && how.doubt(s) != nil:
		return ""
	}
	return plainNumber(s, '.')
}

func (how style) integers(bits int, signed bool) func(string) (uint64, bool) {
	return func(s string) (uint64, bool) {
		whole, fraction, _ := strings.Cut(how.exact(s), ".")
		isWhole := strings.Trim(fraction, "0") == ""
		if !signed {
			n, err := strconv.ParseUint(strings.TrimPrefix(whole, "+"), 10, bits)
			return n, isWhole && (err == nil || whole == "-0")
		}
		n, err := strconv.ParseInt(whole, 10, bits)
		return uint64(n), isWhole && err == nil
	}
}

func (how style) floats(id arrow.Type) func(string) (uint64, bool) {
	return func(s string) (uint64, bool) {
		x, ok := parseFloat(how.exact(s))
		switch finite := !math.IsInf(x, 0) && !math.IsNaN(x); id {
		case arrow.FLOAT16:
			return uint64(cast.ToFloat16(x)), ok && (!finite || math.Abs(x) < cast.Float16Limit)
		case arrow.FLOAT32:
			return uint64(math.Float32bits(float32(x))), ok && (!finite || math.Abs(x) < cast.Float32Limit)
		}
		return math.Float64bits(x), ok
	}
}

func (how style) decimals(t arrow.DecimalType) scalar {
	span := new(big.Int).Lsh(big.NewInt(1), uint(t.BitWidth())) // of two's complement
	return func(dst []byte, s string) ([]byte, bool) {
		whole, fraction, _ := strings.Cut(how.exact(s), ".")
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
			n.Mod(n.Neg(n), span)
		}
		value := n.FillBytes(make([]byte, widthOf(t)))
		slices.Reverse(value)
		return append(dst, value...), true
	}
}

// timestamps drops no offset, and invents none but UTC's.
func (how style) timestamps(to *arrow.TimestampType) func(string) (uint64, bool) {
	unit := int64(to.Unit.Multiplier())
	return func(s string) (uint64, bool) {
		t, k := how.time(s)
		zoned, nanos := k&kindZonedTime != 0, int64(t.Nanosecond())
		return uint64(t.Unix()*(int64(time.Second)/unit) + nanos/unit),
			k != 0 && nanos%unit == 0 && (unit > 1 || k&kindFar == 0) && (to.TimeZone == "UTC" || zoned == (to.TimeZone != ""))
	}
}
