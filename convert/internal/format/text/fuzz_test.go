package text

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source/discover"
)

// readsAsScanned demands that a file which its scan accepts is then read whole, with as many rows.
func readsAsScanned(t *testing.T, format discover.Format, data string, excuses ...string) {
	path, rules := filepath.Join(t.TempDir(), "a"), &reading.Rules{}
	if err := os.WriteFile(path, []byte(data), 0o666); err != nil {
		t.Fatal(err)
	}
	survey, err := Scanner{rules, make(chan struct{}, 1)}.Scan(t.Context(), discover.File{Local: path, Format: format}, func(int64) {})
	if err != nil && strings.Contains(err.Error(), "a bug in flightsrv") {
		t.Fatal(err)
	}
	table := &Table{Survey: survey}
	if err != nil || Settle([]*Table{table}, rules) != nil || table.Schema.NumFields() == 0 {
		return
	}
	reader, rows := table.Open(path), int64(0)
	defer reader.Close()
	scratch := func() (*os.File, error) { return os.Create(path + ".scratch") }
	for i := 0; err == nil && i < len(survey.Spans); i++ {
		err = reader.Read(t.Context(), i, scratch, func(columns []arrow.Array, _ float64) (err error) {
			rows += int64(columns[0].Len())
			for _, c := range columns {
				if err = errors.Join(err, array.ValidateFull(c)); c.Len() != columns[0].Len() {
					t.Error("the columns differ in length")
				}
			}
			return err
		})
	}
	for _, excuse := range excuses {
		if err != nil && strings.Contains(err.Error(), excuse) {
			return
		}
	}
	if err != nil || rows != survey.Rows {
		t.Errorf("%d rows were scanned, and %d read: %v", survey.Rows, rows, err)
	}
}

func FuzzCSV(f *testing.F) {
	for _, seed := range []string{"sep=;\nT\n\na;b\n1,5;\"x\"\"\n\"\n;\n", "\xff\xfea\x00\n\x001\x00", "a\tb\r[1. 2.]\t31 Jan 2024 1:05 PM\r", "a,b\n'1',caf\xe9\n", "a,b,\n1'234,\"['x', None]\",\n"} {
		f.Add(seed + strings.Repeat("\n", 50))
	}
	f.Fuzz(func(t *testing.T, data string) { readsAsScanned(t, discover.CSV, data) })
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`[{"a":[1,2.5,null],"b":{"c":"\u00e9"}},{}]`, "{\"a\":NaN}\n{\"b\":[[]],\"a\":-1e5}", `{"a":{},"a\"":true}`} {
		f.Add(seed + strings.Repeat(" ", 50))
	}
	f.Fuzz(func(t *testing.T, data string) {
		readsAsScanned(t, discover.JSON, data, "twice", "not valid JSON", "stands for no character")
	})
}

func FuzzStringsAreTheStandardLibrarys(f *testing.F) {
	for _, seed := range []string{`"a\\"`, `"\ud83d\ude00\/\b"`, `"\ud83d"`, `"\""`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var want string
		if !utf8.ValidString(data) || !strings.HasPrefix(data, `"`) || json.Unmarshal([]byte(data), &want) != nil || strings.ContainsRune(want, utf8.RuneError) {
			return
		}
		p := parser{data: data}
		if got := p.text(); got != want || p.problem != nil {
			t.Errorf("got %q, %v; want %q", got, p.problem, want)
		}
	})
}

// FuzzRecords also demands that a cut at any length falls between two records.
func FuzzRecords(f *testing.F) {
	f.Add("a,\"b\"\"\n\",\n\"\",c\n", 7)
	f.Fuzz(func(t *testing.T, data string, length int) {
		standard := csv.NewReader(strings.NewReader(data))
		standard.FieldsPerRecord = -1
		want, err := standard.ReadAll()
		if err != nil || strings.Contains(data, "\r") {
			return
		}
		var got [][]string
		d, ends := &dialect{Delimiter: ','}, map[int]bool{0: true}
		for r := (records{dialect: d, data: data}); r.more() && err == nil; ends[r.at] = true {
			var texts []string
			err = r.next()
			for _, c := range r.cells {
				texts = append(texts, c.text)
			}
			if data[r.start] != '\n' {
				got = append(got, texts)
			}
		}
		if cut := d.cut(data[:min(max(length, 0), len(data))]); err != nil || !reflect.DeepEqual(got, want) || !ends[cut] {
			t.Errorf("got %q, %v and a cut at %d; want %q", got, err, cut, want)
		}
	})
}

func checkPlain(t interface{ Errorf(string, ...any) }, s string) {
	p, ok := plainAt(s+strings.Repeat(",", 48), 0)
	if !ok {
		return
	}
	s = s[:p.end]
	x, _ := strconv.ParseFloat(s, 64)
	if n, _ := strconv.ParseInt(s, 10, 64); p.float() != math.Float64bits(x) || p.kind() != numberKind(s) || (p.fraction == 0 && p.integer() != uint64(n)) {
		t.Errorf("%s is read as %+v, %v", s, p, math.Float64frombits(p.float()))
	}
}

func FuzzPlainNumbers(f *testing.F) {
	for _, seed := range []string{"0", "-0.0", "1.234", "0.123", "12345678", "9007199254740993", "0.999999999999999944", "4503599627370.4965", "1é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) { checkPlain(t, s) })
}

func TestPlainNumbersRoundAsStrconvDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		digits := strconv.FormatUint(rapid.Uint64Range(1<<53, 1e19-1).Draw(t, "digits"), 10)
		for point := 1; point < len(digits); point++ {
			checkPlain(t, digits[:point]+"."+digits[point:])
		}
	})
}

func FuzzTimes(f *testing.F) {
	for _, seed := range []string{"2024-02-29T23:59:59.123456789-03:30", "2023-02-29T00:00:00Z", "0001-01-01T00:00:00Z", "Sept. 5th, 2024 1:05pm"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got, k := parseTime(s, false)
		if want, err := time.Parse(time.RFC3339Nano, s); err == nil && (k != 0 || s == want.Format(time.RFC3339Nano)) && !got.Equal(want) && !strings.Contains(s, "24:") {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
