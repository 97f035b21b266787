package client

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
)

const (
	precision  = 8 // digits after the point, as in NumPy
	textInRow  = 32
	textAlone  = 160
	bytesShown = 16
)

// formatElement is for all but floats, structs and maps.
func formatElement(elements arrow.Array, slot int, inRow bool) string {
	switch a := elements.(type) {
	case interface{ Value(int) string }:
		text, limit := a.Value(slot), textAlone
		if inRow {
			limit = textInRow
		}
		end := 0
		for ; limit > 0 && end < len(text); limit-- {
			_, size := utf8.DecodeRuneInString(text[end:])
			end += size
		}
		if end < len(text) {
			return strconv.Quote(text[:end]) + "..."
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

// printable keeps a name from moving the cursor.
func printable(name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

// floatAt returns the float64 that has the fewest digits and still stands for the element.
func floatAt(elements arrow.Array, slot int) float64 {
	switch a := elements.(type) {
	case *array.Float32:
		x, _ := strconv.ParseFloat(strconv.FormatFloat(float64(a.Value(slot)), 'g', -1, 32), 64)
		return x
	case *array.Float16:
		return shortestHalf(a.Value(slot))
	}
	return elements.(*array.Float64).Value(slot)
}

func shortestHalf(h float16.Num) float64 {
	exponent, fraction := int(h.Uint16()>>10&0x1f), float64(h.Uint16()&0x3ff)
	if exponent == 0x1f {
		return float64(h.Float32())
	}
	step := math.Ldexp(1, max(exponent, 1)-25) // to the next value up
	exact, below := (fraction+float64(min(exponent, 1)<<10))*step, step
	if fraction == 0 && exponent > 1 {
		below /= 2
	}
	for digits := 0; ; digits++ {
		x, _ := strconv.ParseFloat(strconv.FormatFloat(exact, 'e', digits, 64), 64)
		if x-exact < step/2 && exact-x < below/2 {
			return math.Copysign(x, float64(int16(h.Uint16())))
		}
	}
}

// formatFloats gives the cells one notation, with their points in line.
func formatFloats(elements arrow.Array, cells []*node, inRow bool) {
	values := make([]float64, len(cells))
	least, most := math.Inf(1), 0.0
	for i, c := range cells {
		values[i] = floatAt(elements, c.slot)
		if size := math.Abs(values[i]); size > 0 && !math.IsInf(size, 0) {
			least, most = min(least, size), max(most, size)
		}
	}
	notation := byte('f')
	if most >= 1e8 && inRow || most >= 1e16 || least < 1e-4 || most/least > 1e3 {
		notation = 'e'
	}

	type digits struct{ whole, fraction, exponent string }
	parts, decimals := make([]digits, len(cells)), 0
	for i, x := range values {
		text := strconv.FormatFloat(x, notation, -1, 64)
		if _, fraction, _ := strings.Cut(strings.Split(text, "e")[0], "."); len(fraction) > precision && inRow {
			text = strconv.FormatFloat(x, notation, precision, 64)
		}
		d := &parts[i]
		text, d.exponent, _ = strings.Cut(text, "e")
		d.whole, d.fraction, _ = strings.Cut(text, ".")
		d.fraction = strings.TrimRight(d.fraction, "0")
		decimals = max(decimals, len(d.fraction))
	}
	for i, d := range parts {
		switch x, missing := values[i], decimals-len(d.fraction); {
		case math.IsNaN(x) || math.IsInf(x, 0):
			cells[i].text = strings.ToLower(strings.TrimPrefix(d.whole, "+"))
		case notation == 'e':
			cells[i].text = d.whole + "." + d.fraction + strings.Repeat("0", missing) + "e" + d.exponent
		case inRow:
			cells[i].text = d.whole + "." + d.fraction + strings.Repeat(" ", missing)
		default:
			cells[i].text = d.whole + "." + cmp.Or(d.fraction, "0")
		}
	}
}

// plainText is for elements that are short and need no quotes.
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
		return decimalText(strconv.Itoa(int(a.Value(slot))), a)
	case *array.Decimal64:
		return decimalText(strconv.FormatInt(int64(a.Value(slot)), 10), a)
	case *array.Decimal128:
		return decimalText(a.Value(slot).BigInt().String(), a)
	case *array.Decimal256:
		return decimalText(a.Value(slot).BigInt().String(), a)
	}
	return elements.ValueStr(slot)
}

// decimalText places the point itself. The library goes through a float, and may lose digits.
func decimalText(unscaled string, a arrow.Array) string {
	scale := int(a.DataType().(arrow.DecimalType).GetScale())
	digits := strings.TrimPrefix(unscaled, "-")
	sign := unscaled[:len(unscaled)-len(digits)]
	if scale <= 0 {
		return unscaled + strings.Repeat("0", -scale)
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}
