package text

import (
	"encoding/base64"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/flightsrv/flightsrv/internal/half"
)

// style is how one file writes the values of one column.
type style struct {
	Comma      bool `json:",omitzero"` // is the decimal mark
	MonthFirst bool `json:",omitzero"`
	Base64     bool `json:",omitzero"`
}

// scalar appends the value that s spells, if the builder's type holds it exactly. Floats are rounded.
type scalar func(s string) bool

// newScalar returns nil for a builder whose type has no spelling.
func newScalar(b array.Builder, how style) scalar {
	switch b := b.(type) {
	case *array.BooleanBuilder:
		return parsed(parseBool, b.Append)
	case *array.Int8Builder:
		return integers(b.Append, how)
	case *array.Int16Builder:
		return integers(b.Append, how)
	case *array.Int32Builder:
		return integers(b.Append, how)
	case *array.Int64Builder:
		return integers(b.Append, how)
	case *array.Uint8Builder:
		return integers(b.Append, how)
	case *array.Uint16Builder:
		return integers(b.Append, how)
	case *array.Uint32Builder:
		return integers(b.Append, how)
	case *array.Uint64Builder:
		return integers(b.Append, how)
	case *array.Float16Builder:
		return floats(half.Limit, func(x float64) { b.Append(float16.FromBits(half.Encode(x))) }, how)
	case *array.Float32Builder:
		return floats(half.SingleLimit, func(x float64) { b.Append(float32(x)) }, how)
	case *array.Float64Builder:
		return floats(math.Inf(1), b.Append, how)
	case *array.Decimal128Builder:
		return decimals(b, func(n *big.Int) { b.Append(decimal128.FromBigInt(n)) }, how)
	case *array.Decimal256Builder:
		return decimals(b, func(n *big.Int) { b.Append(decimal256.FromBigInt(n)) }, how)
	case *array.Date32Builder:
		return parsed(func(s string) (arrow.Date32, bool) {
			t, k := parseTime(s, how.MonthFirst)
			return arrow.Date32FromTime(t), k&(kindDate|kindLocalTime) != 0 && t.Equal(t.Truncate(24*time.Hour))
		}, b.Append)
	case *array.TimestampBuilder:
		return parsed(timestamps(b.Type().(*arrow.TimestampType), how), b.Append)
	case *array.Time64Builder:
		unit := b.Type().(*arrow.Time64Type).Unit.Multiplier()
		return parsed(func(s string) (arrow.Time64, bool) {
			since, ok := parseClock(s)
			return arrow.Time64(since / unit), ok && since%unit == 0
		}, b.Append)
	case *array.BinaryBuilder:
		return parsed(func(s string) ([]byte, bool) {
			if !how.Base64 {
				return []byte(s), true
			}
			data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "=\n"))
			return data, err == nil
		}, b.Append)
	case *array.NullBuilder:
		return func(string) bool { return false }
	}
	return nil
}

func parsed[T any](parse func(string) (T, bool), add func(T)) scalar {
	return func(s string) bool {
		value, ok := parse(s)
		if ok {
			add(value)
		}
		return ok
	}
}

// parseBool takes more words than make a column boolean, for one that is declared so.
func parseBool(s string) (value, ok bool) {
	switch strings.ToLower(s) {
	case "true", "t", "yes", "y", "1":
		return true, true
	case "false", "f", "no", "n", "0":
		return false, true
	}
	return false, false
}

func (how style) plain(s string) string {
	if !how.Comma {
		return plainNumber(s, '.')
	}
	return plainNumber(s, ',')
}

// exact returns a number in the form that programs write, or "".
func (how style) exact(s string) string {
	if numberKind(s) != 0 && (!how.Comma || !strings.Contains(s, ".")) {
		return s
	}
	return how.plain(s)
}

func integers[T arrow.IntType | arrow.UintType](add func(T), how style) scalar {
	return func(s string) bool {
		n, ok := parseInt(s)
		if !ok {
			whole, fraction, _ := strings.Cut(how.exact(s), ".")
			if strings.Trim(fraction, "0") != "" {
				return false
			}
			if n, ok = parseInt(whole); !ok {
				large, err := strconv.ParseUint(whole, 10, 64)
				if ok = err == nil && T(large) > 0 && uint64(T(large)) == large; ok {
					add(T(large))
				}
				return ok
			}
		}
		if ok = int64(T(n)) == n && (T(n) < 0) == (n < 0); ok {
			add(T(n))
		}
		return ok
	}
}

// floats takes the least magnitude that would round to infinity.
func floats(limit float64, add func(float64), how style) scalar {
	return func(s string) bool {
		x, ok := parseFloat(s)
		if !ok || (how.Comma && strings.Contains(s, ".")) {
			x, ok = parseFloat(how.plain(s))
		}
		if ok = ok && (!(math.Abs(x) >= limit) || math.IsInf(x, 0)); ok {
			add(x)
		}
		return ok
	}
}

func decimals(b array.Builder, add func(*big.Int), how style) scalar {
	t := b.Type().(arrow.DecimalType)
	return parsed(func(s string) (*big.Int, bool) {
		whole, fraction, _ := strings.Cut(how.exact(s), ".")
		zeros := int(t.GetScale()) - len(strings.TrimRight(fraction, "0"))
		if whole+fraction == "" || zeros < 0 || len(strings.TrimLeft(whole, "+-0")) > int(t.GetPrecision()-t.GetScale()) {
			return nil, false
		}
		return new(big.Int).SetString("0"[:1-min(1, len(whole))]+whole+strings.TrimRight(fraction, "0")+strings.Repeat("0", zeros), 10)
	}, add)
}

// timestamps drops no offset, and invents none but UTC's.
func timestamps(to *arrow.TimestampType, how style) func(string) (arrow.Timestamp, bool) {
	unit := int64(to.Unit.Multiplier())
	return func(s string) (arrow.Timestamp, bool) {
		t, k := parseTime(s, how.MonthFirst)
		zoned, nanos := k&kindZonedTime != 0, int64(t.Nanosecond())
		return arrow.Timestamp(t.Unix()*(1e9/unit) + nanos/unit),
			k != 0 && nanos%unit == 0 && (unit > 1 || k&kindFar == 0) && (to.TimeZone == "UTC" || zoned == (to.TimeZone != ""))
	}
}
