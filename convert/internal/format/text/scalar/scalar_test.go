package scalar

import (
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	_ "github.com/flightsrv/flightsrv/internal/seeded"
)

func checkShort(t interface{ Errorf(string, ...any) }, s string) {
	short, ok := ShortAt(s+strings.Repeat(",", 48), 0)
	if !ok {
		return
	}
	s = s[:short.End]
	x, _ := strconv.ParseFloat(s, 64)
	n, _ := strconv.ParseInt(s, 10, 64)
	if short.FloatBits() != math.Float64bits(x) || short.Kind() != NumberKind(s) || (short.fraction == 0 && short.IntBits() != uint64(n)) {
		t.Errorf("%s is read as %+v, %v", s, short, math.Float64frombits(short.FloatBits()))
	}
}

func TestShortNumbersRoundAsStrconvDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		digits := strconv.FormatUint(rapid.Uint64Range(1<<53, 1e19-1).Draw(t, "digits"), 10)
		for point := 1; point < len(digits); point++ {
			checkShort(t, digits[:point]+"."+digits[point:])
		}
	})
}

// FuzzNumbers compares with strconv and math/big, and checks that a number fits the type that is inferred for it.
func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{
		"0", "-0.0", "1.234", "0.123", "12345678", "9007199254740993", "0.999999999999999944", "4503599627370.4965", "1é",
		"18446744073709551615", "-9223372036854775808", "1e-05", "-nan", "1.234,5", "−1'234", "+.50",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		checkShort(t, s)
		k, locale := Kind(s), Locale{Decimal: "."}
		if k.Has(kind.Comma | kind.Dotted) {
			locale.Decimal = ","
		}
		if !k.Has(kind.Numbers) {
			return
		}
		normal := locale.Normalize(s)
		if _, ok := ParseFloat(normal); !ok {
			t.Fatalf("%q becomes %q, which is no number", s, normal)
		}
		if inferred := NumberKind(normal).WithPoint().Type(); inferred.ID() != arrow.STRING {
			if _, ok := locale.Encoder(inferred)(nil, s); !ok {
				t.Errorf("%q does not fit %s", s, inferred)
			}
		}
		if data, ok := locale.Encoder(&arrow.Decimal128Type{Precision: 20, Scale: 4})(nil, s); ok {
			got := new(big.Rat).SetFrac(arrow.GetData[decimal128.Num](data)[0].BigInt(), big.NewInt(1e4))
			if want, _ := new(big.Rat).SetString(normal); want == nil || got.Cmp(want) != 0 {
				t.Errorf("%q is read as the decimal %s", s, got.FloatString(4))
			}
		}
	})
}

func FuzzTimes(f *testing.F) {
	for _, seed := range []string{"2024-02-29T23:59:59.123456789-03:30", "2023-02-29T00:00:00Z", "0001-01-01T00:00:00Z", "Sept. 5th, 2024 1:05pm", "Jan 2, 2006"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got, k := parseTime(s, false)
		for _, layout := range []string{time.RFC3339Nano, time.DateTime, time.DateOnly, "2/1/2006 3:04 PM", "Jan 2, 2006", "02.01.2006"} {
			want, err := time.Parse(layout, s)
			if _, offset := want.Zone(); err != nil || max(offset, -offset) >= 24*60*60 {
				continue // package time allows an offset of 24 hours
			}
			if (k != 0 || s == want.Format(layout)) && (k == 0 || !got.Equal(want)) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}

func TestShortNumbersAreThoseOfTheirPattern(t *testing.T) {
	pattern, random := regexp.MustCompile(`^(-?\d+)(\.\d*)?`), rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		text := make([]byte, 1+random.IntN(26))
		for i := range text {
			text[i] = "00123456789"[random.IntN(11)]
		}
		for range random.IntN(3) {
			text[random.IntN(len(text))] = "....-+e,/:\xc3\xff"[random.IntN(12)]
		}
		s := "-"[:random.IntN(2)] + string(text)
		m, want := pattern.FindStringSubmatch(s), false
		if m != nil {
			whole := strings.TrimPrefix(m[1], "-")
			want = len(m[1]) <= 15 && (whole == "0" || whole[0] != '0') && m[2] != "." && len(whole)+len(m[2]) <= 20
		}
		if short, ok := ShortAt(s+strings.Repeat(",", 48), 0); ok != want || (ok && short.End != len(m[0])) {
			t.Fatalf("%q is read as %+v, %t", s, short, ok)
		}
		checkShort(t, s)
	}
}

func TestISOTimesAreReadAsByThePlainPath(t *testing.T) {
	random, fast := rand.New(rand.NewPCG(3, 4)), 0
	layouts := []string{time.DateOnly, time.DateTime, time.RFC3339, "2006-01-02T15:04:05.999Z", "2006-01-02 15:04:05.000000-07:00", time.RFC3339Nano}
	for range 50_000 {
		text := []byte(time.Unix(random.Int64N(7e9)-2.5e9, random.Int64N(1e9)).UTC().Format(layouts[random.IntN(len(layouts))]))
		if random.IntN(2) == 0 {
			text[random.IntN(len(text))] = "0123456789-:. TZ"[random.IntN(16)]
		}
		if got, k := parseISO(string(text)); k != 0 {
			if want, wantKind := parseAnyTime(string(text), false); !got.Equal(want) || k != wantKind {
				t.Fatalf("%s is read as %v of kind %b, want %v of kind %b", text, got, k, want, wantKind)
			}
			fast++
		}
	}
	if fast < 20_000 {
		t.Errorf("only %d took the fast path", fast)
	}
}
