package rowstats_test

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const seeds = 40

// newTable stores rows in small blocks, which a scan reads concurrently.
func newTable(tb testing.TB, rows columntest.Table, blockRows int) *scan.Table {
	p := rows.Write(tb, blockRows, part.None)
	return &scan.Table{
		Rows: p.Info.Rows, Fields: p.Fields, Groups: []scan.Group{p.Group()}, AtOnce: 4,
		Read: func(_ context.Context, _ part.Info, offset, length int64) (io.ReadCloser, error) {
			return p.ReadRange(offset, length)
		},
		Reserve: func(context.Context, int64) (func(), error) { return func() {}, nil },
	}
}

// add appends a column of Go values: nil, int for int64, float64 or string.
func add(t *columntest.Table, name string, dtype schema.DType, values ...any) {
	t.Add(columntest.Field(name, dtype, 0), len(values), func(row int) any {
		switch value := values[row].(type) {
		case int:
			return binary.LittleEndian.AppendUint64(nil, uint64(value))
		case float64:
			return binary.LittleEndian.AppendUint64(nil, math.Float64bits(value))
		case string:
			return []byte(value)
		}
		return nil
	})
}

func oneColumn(tb testing.TB, dtype schema.DType, values ...any) *scan.Table {
	var rows columntest.Table
	add(&rows, "c", dtype, values...)
	return newTable(tb, rows, 7)
}

// random returns n values, of which about a tenth are null.
func random(r *rand.Rand, n int, value func() any) []any {
	return columntest.List(n, func() any {
		if r.IntN(10) == 0 {
			return nil
		}
		return value()
	})
}

func list(rows order.Rows) (all []int64) {
	for i := range rows.Len {
		all = append(all, rows.At(i))
	}
	return all
}

// checkMatches runs a matcher in several goroutines at once.
func checkMatches(t *testing.T, table *scan.Table, matcher rowstats.Matcher, matches func(row int) bool) {
	t.Helper()
	var want []int64
	for row := range table.Rows {
		if matches(int(row)) {
			want = append(want, row)
		}
	}
	var scans sync.WaitGroup
	for range 2 {
		scans.Go(func() {
			set, err := matcher(t.Context(), table)
			if got := list(order.RowsIn(set, table.Rows)); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %v and %v, want %v", got, err, want)
			}
		})
	}
	scans.Wait()
}

func TestFilter(t *testing.T) {
	columntest.Seeds(t, seeds/4, func(t *testing.T, r *rand.Rand) {
		ns, texts := random(r, 150, func() any { return r.IntN(21) - 10 }), random(r, 150, func() any { return strings.Repeat("é", r.IntN(4)) })
		var rows columntest.Table
		add(&rows, "n", "int64", ns...)
		add(&rows, "text", "string", texts...)
		table := newTable(t, rows, 1+r.IntN(70))
		for expression, matches := range map[string]func(n, text any) bool{
			"n != 3":                       func(n, _ any) bool { return n != nil && n != 3 },
			"not n < 0":                    func(n, _ any) bool { return n != nil && n.(int) >= 0 },
			"n % 4 == 1":                   func(n, _ any) bool { return n != nil && (n.(int)+12)%4 == 1 },
			"n in [1, -2] or text == null": func(n, text any) bool { return n == 1 || n == -2 || text == nil },
			"len(text) == 2 and n / 2 > 1": func(n, text any) bool { return text == "éé" && n != nil && n.(int) > 2 },
		} {
			matcher, err := rowstats.Filter(table.Fields, expression)
			columntest.Check(t, err)
			checkMatches(t, table, matcher, func(row int) bool { return matches(ns[row], texts[row]) })
		}
	})
}

// inSplit follows docs/order.md, with big numbers.
func inSplit(key any, s protocol.Split, depth int) bool {
	if key == nil {
		key = "None"
	}
	sum := md5.Sum(fmt.Append(nil, key))
	for range depth {
		sum = md5.Sum(sum[:])
	}
	n := new(big.Int).SetBytes(sum[:])
	bucket, low := new(big.Float).SetInt(n.Mod(n, big.NewInt(math.MaxInt64))), 0.0
	for _, fraction := range s.Fractions[:s.Index] {
		low += fraction
	}
	const scale = float64(math.MaxInt64 - 1)
	return bucket.Cmp(big.NewFloat(low*scale)) >= 0 && bucket.Cmp(big.NewFloat((low+s.Fractions[s.Index])*scale)) < 0
}

func TestSplit(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		const n = 100
		row := -1
		keys := map[string][]any{
			"id":   random(r, n, func() any { return int(r.Uint64()) >> r.IntN(64) }),
			"user": random(r, n, func() any { return fmt.Sprint("user ", r.IntN(30)) }),
			"_row": columntest.List(n, func() any { row++; return row }),
		}
		var rows columntest.Table
		add(&rows, "id", "int64", keys["id"]...)
		add(&rows, "user", "string", keys["user"]...)
		table, depth := newTable(t, rows, 1+r.IntN(n)), r.IntN(3)
		s := protocol.Split{Fractions: []float64{r.Float64() / 2, 0.3, 0.2}, Index: r.IntN(3)}
		for s.Column = range keys {
			matcher, err := rowstats.Split(table.Fields, s, depth)
			columntest.Check(t, err)
			checkMatches(t, table, matcher, func(row int) bool { return inSplit(keys[s.Column][row], s, depth) })
		}
	})
}

func TestBreaks(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		const n, maxGap = 100, 2
		groups, times := make([]any, n), make([]any, n)
		for row, now := 1, 0; row < n; row++ {
			if groups[row], now = groups[row-1], now+r.IntN(4); r.IntN(8) == 0 {
				groups[row] = []any{nil, "", "a", "b"}[r.IntN(4)]
			}
			if groups[row] != groups[row-1] {
				now = r.IntN(50) - 25
			}
			if r.IntN(10) > 0 {
				times[row] = now
			}
		}
		var rows columntest.Table
		add(&rows, "group", "string", groups...)
		add(&rows, "time", "int64", times...)
		table := newTable(t, rows, 1+r.IntN(n))
		matcher, err := rowstats.Breaks(table.Fields, protocol.NGram{Group: "group", Time: "time", MaxGap: new(float64(maxGap))})
		columntest.Check(t, err)
		checkMatches(t, table, matcher, func(row int) bool {
			return times[row] == nil || times[row-1] == nil || groups[row] != groups[row-1] || times[row].(int)-times[row-1].(int) > maxGap
		})
	})
}

func TestGapsInTime(t *testing.T) {
	for _, c := range []struct {
		dtype  schema.DType
		times  []any
		maxGap float64
		breaks []int
	}{
		{"float64", []any{0.1, 0.2, 0.1 + 0.2, 0.41, math.NaN(), 0.5}, 0.1, []int{0, 3, 4, 5}},
		{"timestamp[ms]", []any{0, 1500, 3001}, 1.5, []int{0, 2}},
		{"int64", []any{math.MinInt64, math.MaxInt64 - 3, math.MaxInt64 - 2, math.MaxInt64}, 1, []int{0, 1, 3}},
	} {
		table := oneColumn(t, c.dtype, c.times...)
		matcher, err := rowstats.Breaks(table.Fields, protocol.NGram{Time: "c", MaxGap: &c.maxGap})
		columntest.Check(t, err)
		checkMatches(t, table, matcher, func(row int) bool { return slices.Contains(c.breaks, row) })
	}
}

func unlimited(int64) error { return nil }

// drawCounts samples from some of the rows but the last, by the value of the row after each.
// It returns the chosen rows, and how often each was drawn.
func drawCounts(t *testing.T, r *rand.Rand, table *scan.Table, build rowstats.SamplerBuilder, draws int64) map[int64]int {
	counts, set := make(map[int64]int), order.NewBitset(table.Rows)
	for row := range table.Rows - 1 {
		if row == 0 || r.IntN(3) > 0 {
			counts[row] = 0
			set.Set(row)
		}
	}
	sampler, err := build(t.Context(), table, order.RowsIn(set, table.Rows), 1, unlimited)
	columntest.Check(t, err)
	drawn := list(sampler.Draw(draws, r.Uint64(), 0))
	for _, row := range drawn {
		if _, chosen := counts[row]; !chosen {
			t.Fatalf("row %d was not chosen", row)
		}
		counts[row]++
	}
	if len(drawn) != int(draws) || !slices.IsSorted(drawn) {
		t.Fatalf("it drew %v", drawn)
	}
	return counts
}

func TestBalance(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		labels := columntest.List(80, func() any { return []float64{0, math.Copysign(0, -1), 1, 1, 1, 1, 1, 2.5}[r.IntN(8)] })
		table := oneColumn(t, "float64", labels...)
		build, err := rowstats.Balance(table.Fields, "c")
		columntest.Check(t, err)
		byClass := make(map[any]int)
		for row, n := range drawCounts(t, r, table, build, 1+r.Int64N(300)) {
			byClass[labels[row+1]] += n
		}
		if counts := slices.Collect(maps.Values(byClass)); slices.Max(counts)-slices.Min(counts) > 1 {
			t.Errorf("the classes got %v", byClass)
		}
	})
}

func TestWeights(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		const draws = 2000
		weights := columntest.List(80, func() any { return r.IntN(5) })
		table := oneColumn(t, "int64", weights...)
		build, err := rowstats.Weights(table.Fields, "c")
		columntest.Check(t, err)
		counts, total := drawCounts(t, r, table, build, draws), 0
		for row := range counts {
			total += weights[row+1].(int)
		}
		for row, n := range counts {
			if due := float64(draws*weights[row+1].(int)) / float64(total); math.Abs(float64(n)-due) >= 2 || (due == 0 && n > 0) {
				t.Errorf("row %d was drawn %d times, not %.1f", row, n, due)
			}
		}
	})
}

func longest(value any, dim int) (n int) {
	list, _ := value.([]any)
	if dim == 0 {
		return len(list)
	}
	for _, inner := range list {
		n = max(n, longest(inner, dim-1))
	}
	return n
}

func checkLengths(t *testing.T, rows columntest.Table, blockRows int) {
	table := newTable(t, rows, blockRows)
	for i, f := range rows.Fields {
		for dim := range f.Shape {
			scanner, err := rowstats.NewLengthScanner(table.Fields, "key", f.Name, dim)
			columntest.Check(t, err)
			lengths, err := scanner.Scan(t.Context(), table)
			columntest.Check(t, err)
			for row, value := range rows.Columns[i] {
				var gathered [1]uint32
				lengths.Gather([]uint32{uint32(row)}, gathered[:])
				if want := longest(value, dim); int(lengths.At(int64(row))) != want || int(gathered[0]) != want || want > scanner.Max() {
					t.Fatalf("row %d of %s has %d on dimension %d, want %d", row, f.TypeName(), lengths.At(int64(row)), dim, want)
				}
			}
		}
	}
}

func TestLengths(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) { checkLengths(t, columntest.Random(r, 4, 40), 1+r.IntN(40)) })
}

func sequences(lengths ...int) (rows columntest.Table) {
	rows.Add(columntest.Field("c", "int8", 1), len(lengths), func(row int) any { return slices.Repeat([]any{[]byte{1}}, lengths[row]) })
	return rows
}

func TestLengthsAroundTwoBytes(t *testing.T) {
	checkLengths(t, sequences(3, math.MaxUint16), 1)
	checkLengths(t, sequences(3, math.MaxUint16+1), 1)
}

func TestLengthsFromTheManifest(t *testing.T) {
	for want, lengths := range map[string][]int{`"c" 0: 1 4 9`: {0, 3, 9}, `"c" 0: 5 5 5`: {5, 5}} {
		s, err := rowstats.NewLengthScanner(sequences(lengths...).Infer(t), "key", "c", 0)
		if got := fmt.Sprintf("%s: %d %g %d", s, s.Min(), s.Mean(), s.Max()); err != nil || got != want {
			t.Errorf("%v gave %s and %v", lengths, got, err)
		}
	}
}

func TestDistinct(t *testing.T) {
	columntest.Seeds(t, seeds/4, func(t *testing.T, r *rand.Rand) {
		for dtype, values := range map[schema.DType][]any{
			"int64":  random(r, 200, func() any { return r.IntN(99) - 50 }),
			"string": random(r, 200, func() any { return strings.Repeat("ab", r.IntN(40)) }),
		} {
			var got, want []string
			for _, value := range values {
				if value != nil && !slices.Contains(want, fmt.Sprint(value)) {
					want = append(want, fmt.Sprint(value))
				}
			}
			v := vocabulary.New(dtype.IsInteger())
			columntest.Check(t, rowstats.Distinct(t.Context(), oneColumn(t, dtype, values...), "c", v, func() error { return nil }))
			for i := range v.Len() {
				got = append(got, fmt.Sprint(v.Value(i)))
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestErrors(t *testing.T) {
	type stage func(*scan.Table) error
	match := func(build func([]schema.Field) (rowstats.Matcher, error)) stage {
		return func(table *scan.Table) error {
			matcher, err := build(table.Fields)
			if err == nil {
				_, err = matcher(t.Context(), table)
			}
			return err
		}
	}
	filter := func(text string) stage {
		return match(func(f []schema.Field) (rowstats.Matcher, error) { return rowstats.Filter(f, text) })
	}
	breaks := func(n protocol.NGram) stage {
		n.MaxGap = new(1.0)
		return match(func(f []schema.Field) (rowstats.Matcher, error) { return rowstats.Breaks(f, n) })
	}
	split := match(func(f []schema.Field) (rowstats.Matcher, error) {
		return rowstats.Split(f, protocol.Split{Column: "c", Fractions: []float64{1}}, 0)
	})
	sample := func(check func([]schema.Field, string) (rowstats.SamplerBuilder, error), room int64) stage {
		return func(table *scan.Table) error {
			build, err := check(table.Fields, "c")
			if err == nil {
				_, err = build(t.Context(), table, order.Rows{Len: table.Rows}, 0, func(bytes int64) error {
					if room -= bytes; room < 0 {
						return fault.TooLarge
					}
					return nil
				})
			}
			return err
		}
	}
	balance, weights := sample(rowstats.Balance, 1<<20), sample(rowstats.Weights, 1<<20)
	lengths := func(name string) stage {
		return func(table *scan.Table) error {
			_, err := rowstats.NewLengthScanner(table.Fields, "pack.column", name, 0)
			return err
		}
	}
	floats := func(values ...any) *scan.Table { return oneColumn(t, "float64", values...) }
	for _, c := range []struct {
		run   stage
		table *scan.Table
		kind  error
		cause string
	}{
		{filter("d > 1"), floats(1.0), fault.Invalid, `"d"`},
		{filter("c * c > 1"), oneColumn(t, "int64", 1, 1<<40), fault.Invalid, "row 1"},
		{split, floats(1.0), fault.Invalid, "integers or text"},
		{breaks(protocol.NGram{Group: "d"}), floats(1.0), fault.Invalid, "ngram.group"},
		{breaks(protocol.NGram{Time: "c"}), oneColumn(t, "string", "a"), fault.Invalid, "numbers or times"},
		{breaks(protocol.NGram{Time: "c"}), floats(1.0, 2.0, 1.5), fault.Invalid, "row 2"},
		{balance, floats(1.0, nil), fault.Invalid, "`c` == `c`"},
		{balance, floats(1.0, math.NaN()), fault.Invalid, "row 1"},
		{sample(rowstats.Balance, 0), floats(1.0), fault.TooLarge, ""},
		{sample(rowstats.Balance, 400), floats(1.0, 2.0, 3.0), fault.TooLarge, "2 classes"},
		{sample(rowstats.Weights, 0), floats(1.0), fault.TooLarge, ""},
		{weights, floats(1.0, nil), fault.Invalid, "row 1"},
		{weights, floats(1.0, -1.0), fault.Invalid, "row 1"},
		{weights, floats(1.0, math.NaN()), fault.Invalid, "row 1"},
		{weights, floats(math.MaxFloat64, math.MaxFloat64), fault.Invalid, "row 1"},
		{func(*scan.Table) error { return rowstats.CheckTotal(0, "c") }, nil, fault.Invalid, "0 in all"},
		{lengths("c"), floats(1.0), fault.Invalid, "column of sequences"},
		{lengths("d"), floats(1.0), fault.Invalid, "pack.column"},
	} {
		if err := c.run(c.table); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want %v about %q", err, c.kind, c.cause)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	const n = 1 << 17
	r := rand.New(rand.NewPCG(1, 2))
	var rows columntest.Table
	add(&rows, "id", "int64", columntest.List(n, func() any { return r.Int() })...)
	table := newTable(b, rows, n/4)
	filter, filterErr := rowstats.Filter(table.Fields, "id % 10 < 3")
	split, splitErr := rowstats.Split(table.Fields, protocol.Split{Column: "id", Fractions: []float64{0.9, 0.1}}, 0)
	columntest.Check(b, errors.Join(filterErr, splitErr))
	for name, matcher := range map[string]rowstats.Matcher{"filter": filter, "split": split} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := matcher(b.Context(), table)
				columntest.Check(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/row")
		})
	}
}
