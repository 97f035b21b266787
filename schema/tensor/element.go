package tensor

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/internal/column/cast"
)

const (
	precision  = 8   // digits after the point, as in NumPy
	textInRow  = 32  // characters shown of a text in an array
	textAlone  = 160 // and of a scalar
	bytesShown = 16
)

// formatElement prints any element but a float, a struct or a map.
func formatElement(elements arrow.Array, slot int, inRow bool) string {
	switch a := elements.(type) {
	case interface{ Value(int) string }:
		text, limit := a.Value(slot), textAlone
		if inRow {
			limit = textInRow
		}
		if start := fmt.Sprintf("%.*s", limit, text); start != text {
			return strconv.Quote(start) + "..."
		}
		return strconv.Quote(text)
	case interface{ Value(int) []byte }:
		data := a.Value(slot)
		if len(data) > bytesShown {
			return fmt.Sprintf("0x%x...(%d bytes)", data[:bytesShown], len(data))
		}
		return fmt.Sprintf("0x%x", data)
	}
	return plainText(elements, slot)
}

// floatAt returns an element, and the float64 with the fewest digits that rounds to it.
func floatAt(elements arrow.Array, slot int) (exact, short float64) {
	switch a := elements.(type) {
	case *array.Float32:
		exact = float64(a.Value(slot))
		short, _ = strconv.ParseFloat(strconv.FormatFloat(exact, 'g', -1, 32), 64)
		return exact, short
	case *array.Float16:
		h := a.Value(slot).Uint16()
		return cast.FromFloat16(h), shortestFloat16(h)
	}
	exact = elements.(*array.Float64).Value(slot)
	return exact, exact
}

// shortestFloat16 returns the number with the fewest digits that is nearer to h than to its neighbours.
func shortestFloat16(h uint16) float64 {
	exact := cast.FromFloat16(h)
	if exact == 0 || math.IsNaN(exact) || math.IsInf(exact, 0) {
		return exact
	}
	inner, outer := cast.FromFloat16(h-1), cast.FromFloat16(h+1)
	if math.IsInf(outer, 0) {
		outer = 2*exact - inner
	}
	for digits := 0; ; digits++ {
		x, _ := strconv.ParseFloat(strconv.FormatFloat(exact, 'e', digits, 64), 64)
		if off := math.Abs(x - exact); off < math.Abs(x-inner) && off < math.Abs(x-outer) {
			return x
		}
	}
}

// formatFloats gives the cells one notation, and aligns their decimal points.
func formatFloats(elements arrow.Array, cells []*node, inRow bool) {
	exact, short := make([]float64, len(cells)), make([]float64, len(cells))
	least, most := math.Inf(1), 0.0
	for i, c := range cells {
		exact[i], short[i] = floatAt(elements, c.slot)
		if size := math.Abs(short[i]); size > 0 && !math.IsInf(size, 0) {
			least, most = min(least, size), max(most, size)
		}
	}
	notation := byte('f')
	if most >= 1e8 && inRow || most >= 1e16 || least < 1e-4 || most/least > 1e3 {
		notation = 'e'
	}

	wholes, fractions, decimals := make([]string, len(cells)), make([]string, len(cells)), 0
	for i := range cells {
		whole, fraction := splitFloat(short[i], notation, -1)
		if len(fraction) > precision && inRow {
			whole, fraction = splitFloat(exact[i], notation, precision)
		}
		wholes[i], fractions[i], decimals = whole, fraction, max(decimals, len(fraction))
	}
	for i, c := range cells {
		switch x := exact[i]; {
		case math.IsNaN(x) || math.IsInf(x, 0):
			c.text = strings.ToLower(strings.TrimPrefix(wholes[i], "+"))
		case notation == 'e':
			c.text = fmt.Sprintf("%#.*e", decimals, x)
		case inRow:
			c.text = fmt.Sprintf("%s.%-*s", wholes[i], decimals, fractions[i])
		default:
			c.text = wholes[i] + "." + cmp.Or(fractions[i], "0")
		}
	}
}

// splitFloat returns the digits on each side of the point, without an exponent or zeros at the end.
func splitFloat(x float64, notation byte, decimals int) (whole, fraction string) {
	text, _, _ := strings.Cut(strconv.FormatFloat(x, notation, decimals, 64), "e")
	whole, fraction, _ = strings.Cut(text, ".")
	return whole, strings.TrimRight(fraction, "0")
}

// plainText prints an element that is short and needs no quotes.
func plainText(elements arrow.Array, slot int) string {
	switch a := elements.(type) {
	case *array.Timestamp:
		kind := a.DataType().(*arrow.TimestampType)
		text := a.Value(slot).ToTime(kind.Unit).Format("2006-01-02T15:04:05.999999999")
		if kind.TimeZone != "" {
			text += "Z"
		}
		return text
	case *array.Decimal32:
		return decimalText(a.Value(slot), a)
	case *array.Decimal64:
		return decimalText(a.Value(slot), a)
	case *array.Decimal128:
		return decimalText(a.Value(slot).BigInt(), a)
	case *array.Decimal256:
		return decimalText(a.Value(slot).BigInt(), a)
	}
	return elements.ValueStr(slot)
}

// decimalText is exact. The library goes through a float, and may lose digits.
func decimalText(unscaled any, a arrow.Array) string {
	scale := int(a.DataType().(arrow.DecimalType).GetScale())
	var x big.Rat
	x.SetString(fmt.Sprintf("%de%d", unscaled, -scale))
	return x.FloatString(scale)
}
