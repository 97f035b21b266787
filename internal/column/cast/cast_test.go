package cast_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

var (
	integers = []schema.DType{"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
	floats   = []schema.DType{"float16", "float32", "float64"}
)

func pow2(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }

// edges returns the integers at and beside each power of two up to 2^64, with both signs.
func edges() (all []*big.Int) {
	for bits := range 65 {
		for _, step := range []int64{-1, 0, 1} {
			n := new(big.Int).Add(pow2(bits), big.NewInt(step))
			all = append(all, n, new(big.Int).Neg(n))
		}
	}
	return append(all, big.NewInt(65519), big.NewInt(65520))
}

// twosComplement returns n's little-endian bytes.
func twosComplement(n *big.Int, width int) []byte {
	data := new(big.Int).Mod(n, pow2(8*width)).FillBytes(make([]byte, width))
	slices.Reverse(data)
	return data
}

// integerBytes returns nil if n does not fit the dtype.
func integerBytes(n *big.Int, d schema.DType) []byte {
	lo, hi := new(big.Int), pow2(8*d.Width())
	if d[0] == 'i' {
		hi = pow2(8*d.Width() - 1)
		lo.Neg(hi)
	}
	if n.Cmp(lo) < 0 || n.Cmp(hi) >= 0 {
		return nil
	}
	return twosComplement(n, d.Width())
}

// floatBytes rounds x with math/big, or for float16 with the function that TestFloat16 checks. It returns nil on overflow.
func floatBytes(x *big.Float, d schema.DType) []byte {
	wide, _ := x.Float64()
	narrow, _ := x.Float32()
	switch half := cast.ToFloat16(wide); {
	case d == "float64":
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(wide))
	case d == "float32" && math.IsInf(float64(narrow), 0) == x.IsInf():
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(narrow))
	case d == "float16" && (half&0x7fff == 0x7c00) == x.IsInf():
		return binary.LittleEndian.AppendUint16(nil, half)
	}
	return nil
}

// expect converts a zero and then src, so that the loops have to advance. A nil want means an error.
func expect(t *testing.T, convert cast.Func, from, to schema.DType, src, want []byte) {
	t.Helper()
	dst := bytes.Repeat([]byte{0xaa}, 2*to.Width())
	err := convert(dst, append(make([]byte, len(src)), src...))
	if (err != nil) != (want == nil) || (err == nil && !bytes.Equal(dst, append(make([]byte, to.Width()), want...))) {
		t.Errorf("%s %x as %s: got %x, %v; want %x", from, src, to, dst, err, want)
	}
}

func check(t *testing.T, from, to schema.DType, src, want []byte) {
	t.Helper()
	expect(t, cast.Values(from, to, nil), from, to, src, want)
}

func TestIntegersAtEveryEdge(t *testing.T) {
	for _, from := range integers {
		for _, n := range edges() {
			src := integerBytes(n, from)
			if src == nil {
				continue
			}
			for _, to := range integers {
				check(t, from, to, src, integerBytes(n, to))
			}
			x := new(big.Float).SetInt(n)
			for _, to := range floats {
				want := floatBytes(x, to)
				if _, accuracy := x.Float64(); accuracy != big.Exact { // more than 53 bits are never rounded
					want = nil
				}
				check(t, from, to, src, want)
				if want != nil && big.NewFloat(cast.FloatOf(want)).Cmp(x) != 0 {
					want = nil
				}
				expect(t, cast.RefuseRounding(from, to, cast.Values(from, to, nil)), from, to, src, want)
			}
			check(t, from, schema.Bool, src, map[string][]byte{"0": {0}, "1": {1}}[n.String()])
		}
	}
}

func TestFloatsAtEveryEdge(t *testing.T) {
	values := []float64{0.5, -0.5, 1e-8, 1e-46, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.MaxFloat64, math.MaxFloat32,
		0x1.ffffffp127, math.Nextafter(0x1.ffffffp127, 0), math.Nextafter(65520, 0), 0x1p63 - 1024, 0x1p64 - 2048}
	for _, n := range edges() {
		x, _ := n.Float64()
		values = append(values, x)
	}
	for _, from := range floats {
		for _, value := range values {
			src := floatBytes(big.NewFloat(value), from)
			if src == nil {
				continue
			}
			x := big.NewFloat(cast.FloatOf(src))
			for _, to := range floats {
				check(t, from, to, src, floatBytes(x, to))
			}
			for _, to := range integers {
				var want []byte
				if n, _ := x.Int(nil); x.IsInt() {
					want = integerBytes(n, to)
				}
				check(t, from, to, src, want)
			}
		}
	}
	nan := binary.LittleEndian.AppendUint64(nil, math.Float64bits(math.NaN()))
	check(t, "float64", "float16", nan, []byte{0, 0x7e})
	check(t, "float64", "int64", nan, nil)
	check(t, "float64", "bool", nan, nil)
}

func TestFloat16(t *testing.T) {
	for h, want := range map[uint16]float64{0: 0, 1: 0x1p-24, 0x3ff: 0x3ffp-24, 0x400: 0x1p-14, 0x3c00: 1, 0xc100: -2.5, 0x7bff: 65504, 0xfc00: math.Inf(-1)} {
		if got := cast.FromFloat16(h); got != want {
			t.Errorf("%#x is %g, want %g", h, got, want)
		}
	}
	if !math.IsNaN(cast.FromFloat16(0x7c01)) {
		t.Error("0x7c01 is a number")
	}
	for h := range uint16(0x7c00) {
		x, next := cast.FromFloat16(h), min(cast.FromFloat16(h+1), 65536)
		middle := (x + next) / 2
		got := []uint16{cast.ToFloat16(x), cast.ToFloat16(-x), cast.ToFloat16(math.Nextafter(middle, 0)), cast.ToFloat16(middle), cast.ToFloat16(math.Nextafter(middle, next))}
		if want := []uint16{h, h | 0x8000, h, h + h&1, h + 1}; !slices.Equal(got, want) {
			t.Fatalf("near %g: got %x, want %x", x, got, want)
		}
	}
}

// stored returns the bytes of a decimal's digits or a time's count, or nil for "".
func stored(text string, d schema.DType) []byte {
	n, ok := new(big.Int).SetString(text, 10)
	if !ok {
		return nil
	}
	return twosComplement(n, d.Width())
}

func TestDecimalsTimesAndBools(t *testing.T) {
	for _, c := range []struct {
		from, to  schema.DType
		src, want string
	}{
		{"decimal32(5, 2)", "decimal256(40, 4)", "-12345", "-1234500"},
		{"decimal128(20, 2)", "decimal32(3, 0)", "-99900", "-999"},
		{"decimal128(20, 2)", "decimal32(3, 0)", "100000", ""},
		{"decimal128(20, 2)", "decimal32(3, 0)", "150", ""},
		{"decimal128(38, 1)", "uint64", "184467440737095516150", "18446744073709551615"},
		{"decimal128(38, 1)", "uint64", "184467440737095516160", ""},
		{"decimal64(9, 1)", "int8", "-1280", "-128"},
		{"decimal64(9, 1)", "int8", "-1290", ""},
		{"decimal64(9, 1)", "int8", "15", ""},
		{"decimal64(9, 1)", "float64", "-1", fmt.Sprint(math.Float64bits(-0.1))},
		{"decimal64(9, 0)", "float16", "70000", ""},
		{"timestamp[s]", "timestamp[ns]", "-9223372036", "-9223372036000000000"},
		{"timestamp[s]", "timestamp[ns]", "9223372037", ""},
		{"duration[us]", "duration[ms]", "-2000", "-2"},
		{"duration[us]", "duration[ms]", "2001", ""},
		{"date32", "int64", "-3", "-3"},
		{"timestamp[us]", "int32", "2147483648", ""},
		{"bool", "int64", "1", "1"},
	} {
		check(t, c.from, c.to, stored(c.src, c.from), stored(c.want, c.to))
	}
	for from, to := range map[schema.DType]schema.DType{"string": "int64", "int64": "string", "int32": "date32", "timestamp[s]": "duration[s]", "float64": "decimal64(9, 1)"} {
		if cast.Values(from, to, nil) != nil {
			t.Errorf("%s converts to %s", from, to)
		}
	}
	if got := []time.Duration{cast.Unit("date32"), cast.Unit("date64"), cast.Unit("time64[us]"), cast.Unit("int64")}; !slices.Equal(got, []time.Duration{24 * time.Hour, 1e6, 1e3, 0}) {
		t.Errorf("the units are %v", got)
	}
}

func TestAnErrorEndsWithTheRemedy(t *testing.T) {
	remedy := fault.Option("filter")
	for from, to := range map[schema.DType]schema.DType{"int64": "int8", "int32": "bool", "decimal32(5, 0)": "int8"} {
		text := fault.TextOf(cast.Values(from, to, remedy)(make([]byte, 1), stored("300", from)))
		if !reflect.DeepEqual(text[len(text)-1:], remedy) {
			t.Errorf("%s as %s: %#v", from, to, text)
		}
	}
}

func TestIntegersCompareAndPrintLikeBigInts(t *testing.T) {
	read := func(n *big.Int) cast.Integer { return cast.IntegerOf(twosComplement(n, 8), n.Sign() < 0) }
	all := slices.DeleteFunc(edges(), func(n *big.Int) bool { return !n.IsInt64() && !n.IsUint64() })
	for _, a := range all {
		if got := read(a); got.String() != a.String() || (a.IsInt64() && got.Int64() != a.Int64()) {
			t.Errorf("%s is read as %s", a, got)
		}
		for _, b := range all {
			if got := read(a).Compare(read(b)); got != a.Cmp(b) {
				t.Fatalf("%s compared with %s is %d", a, b, got)
			}
		}
	}
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		text  string
		dtype schema.DType
		want  string // empty for an error
	}{
		{"true", "bool", "1"},
		{"2", "bool", ""},
		{"1e3", "int16", "1000"},
		{"1.5", "int16", ""},
		{"-1", "uint8", ""},
		{"18446744073709551615", "uint64", "18446744073709551615"},
		{"1e17", "int64", ""},
		{"9007199254740992.0", "int64", "9007199254740992"},
		{"9007199254740993.0", "int64", ""},
		{"-9007199254740993.0", "timestamp[ns]", ""},
		{"4503599627370496.5", "int64", ""},
		{"1.00000000000000001", "bool", ""},
		{"1e-400", "int8", ""},
		{"1e-999999999", "int8", ""},
		{"-0.0", "uint8", "0"},
		{"nan", "int32", ""},
		{"1.5s", "duration[ms]", "1500"},
		{"1.5s", "duration[s]", ""},
		{"00:01:01.5", "time32[s]", ""},
		{"00:01:01.0005", "time32[ms]", ""},
		{"1970-01-01T00:00:01.5", "timestamp[s]", ""},
		{"1970-01-01T00:00:01.0005", "timestamp[ms]", ""},
		{"3000-01-01", "timestamp[ns]", ""},
		{"1", "float16", "15360"},
		{"1e39", "float32", ""},
		{"nan", "float64", fmt.Sprint(uint64(0x7ff8000000000000))},
		{"-1.25", "decimal128(5, 3)", "-1250"},
		{"1e2", "decimal128(5, 3)", ""},
		{"0.0001", "decimal128(5, 3)", ""},
		{"1/2", "decimal128(5, 3)", ""},
		{"1e999999999", "decimal128(5, 3)", ""},
		{"1970-01-03", "date32", "2"},
		{"-7", "date32", "-7"},
		{"00:01:01", "time32[s]", "61"},
		{"1970-01-01T00:00:01", "timestamp[ms, tz=UTC]", "1000"},
		{"soon", "timestamp[ms]", ""},
		{"(null)", "date32", ""},
		{"1", "fixed_size_binary[1]", ""},
	} {
		if got, err := cast.Parse(c.text, c.dtype); !bytes.Equal(got, stored(c.want, c.dtype)) || (err != nil) != (c.want == "") {
			t.Errorf("%s as %s: got %x, %v; want %s", c.text, c.dtype, got, err, c.want)
		}
	}
}

// FuzzParse checks that a value has its dtype's width, and that a number has exactly the value that was written.
func FuzzParse(f *testing.F) {
	dtypes := slices.Concat(integers, floats, []schema.DType{"bool", "date32", "date64", "time32[s]", "time64[ns]", "duration[ms]", "timestamp[ns]", "decimal64(9, 2)"})
	for i, text := range []string{"1", "-128", "1e3", "9007199254740993", "true", "0x10", "1.50", "2020-01-02T03:04:05Z", "10:11", "1h"} {
		f.Add(text, uint8(i))
		f.Add(text, uint8(i+10))
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		dtype := dtypes[int(choice)%len(dtypes)]
		got, err := cast.Parse(text, dtype)
		if err != nil || got == nil {
			return
		}
		if len(got) != dtype.Width() {
			t.Fatalf("%q as %s has %d bytes", text, dtype, len(got))
		}
		if x, err := strconv.ParseFloat(text, 64); err == nil && dtype.IsFloat() && !math.IsNaN(x) && !bytes.Equal(got, floatBytes(big.NewFloat(x), dtype)) {
			t.Fatalf("%q as %s is %x", text, dtype, got)
		}
		if x, ok := new(big.Rat).SetString(text); ok && dtype.IsInteger() && (!x.IsInt() || !bytes.Equal(got, integerBytes(x.Num(), dtype))) {
			t.Fatalf("%q as %s is %x", text, dtype, got)
		}
	})
}

func BenchmarkValues(b *testing.B) {
	const n = 1 << 16
	for _, pair := range [][2]schema.DType{{"uint8", "float32"}, {"uint16", "int64"}, {"int64", "int32"}, {"float64", "float32"}, {"float32", "float16"}} {
		from, to := pair[0], pair[1]
		small, src, dst := make([]byte, n), make([]byte, n*from.Width()), make([]byte, n*to.Width())
		_, _ = rand.NewChaCha8([32]byte{}).Read(small)
		if err := cast.Values("uint8", from, nil)(src, small); err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(from, " to ", to), func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			convert := cast.Values(from, to, nil)
			for b.Loop() {
				if err := convert(dst, src); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
