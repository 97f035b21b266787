package order

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const sourceRows = 1000

func mixOf(weights []float64, length int64, seed uint64) *Mix {
	var sources []*Source
	for i := range weights {
		sources = append(sources, NewSource(i, int64(i)*sourceRows, Rows{Len: sourceRows}, allOf(Block{Rows: sourceRows}), Shuffle{Seed: seed}))
	}
	return NewMix(sources, make([]int64, len(weights)), Shares(weights), length)
}

func TestAMixKeepsItsRatioInAnyStretchAndRepeatsNoRowEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := append(rapid.SliceOfN(rapid.SampledFrom([]float64{0, 1e-9, 0.01, 0.3, 0.7, 1, 50}), 0, 11).Draw(t, "weights"), 1)
		var sum float64
		for _, w := range weights {
			sum += w
		}
		mix := mixOf(weights, 3000, rapid.Uint64().Draw(t, "seed"))
		taken, times := make([]int64, len(weights)), make(map[int64]int64)
		for draw, row := range sequence(mix.order(), mix.Len) {
			source := row / sourceRows
			if times[row] != taken[source]/sourceRows {
				t.Fatalf("row %d comes again at draw %d", row, draw)
			}
			times[row]++
			taken[source]++
			if !slices.Equal(mix.TakenAfter(int64(draw+1)), taken) {
				t.Fatalf("after draw %d, %v were taken, not %v", draw, taken, mix.TakenAfter(int64(draw+1)))
			}
			for i, w := range weights { // so a stretch is off by twice that at most
				if due := float64(draw+1) * w / sum; math.Abs(float64(taken[i])-due) > 3 || (w == 0 && taken[i] > 0) {
					t.Fatalf("after draw %d, source %d has given %d rows, not %.1f", draw, i, taken[i], due)
				}
			}
		}
	})
}

func TestNoShardIsStuckWithOneSource(t *testing.T) {
	for _, share := range []float64{0.5, 0.25, 0.3, 0.4, 0.01} {
		for _, shards := range []int64{2, 4, 5, 8, 100} {
			const steps = 2000
			order, first := mixOf([]float64{share, 1 - share}, steps*shards, 0).order(), make([]float64, shards)
			for draw := range steps * shards {
				if order(draw) < sourceRows {
					first[draw%shards] += 1.0 / steps
				}
			}
			if slices.Min(first) < share/4 || slices.Max(first) > share+0.07 {
				t.Errorf("of a share of %g, %d shards get from %.3f to %.3f", share, shards, slices.Min(first), slices.Max(first))
			}
		}
	}
}

func TestMarkedRowsAreFoundAtAnyDensity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows, random := rapid.Int64Range(0, 5000).Draw(t, "rows"), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		density, gap := rapid.SampledFrom([]float64{0, 0.01, 0.1, 0.9, 1}).Draw(t, "density"), rapid.Int64Range(0, 2000).Draw(t, "gap")
		marks, want := NewBitset(rows), []int64{}
		for row := range rows {
			if random.Float64() < density && (row < 100 || row >= 100+gap) {
				marks.Set(row)
				want = append(want, row)
			}
		}
		if marked := RowsIn(marks, rows); !slices.Equal(sequence(marked.At, marked.Len), want) || marked.Footprint() > rows/4+16 {
			t.Fatalf("got %v in %d bytes, want %v", sequence(marked.At, marked.Len), marked.Footprint(), want)
		}
	})
}

func counts(drawn Rows, rows int) []int64 {
	times := make([]int64, rows)
	for i := range drawn.Len {
		times[drawn.At(i)]++
	}
	return times
}

func TestBalanceIsEvenToWithinOneAndLeavesNoRowOutForEver(t *testing.T) {
	classes := slices.Concat(make([]uint32, 90), slices.Repeat([]uint32{1}, 9), []uint32{2})
	ever := make([]int64, len(classes))
	for e := range uint64(60) {
		times := counts(Balanced(Rows{Len: 100}, classes, []int64{90, 9, 1}, 101, 0, e), 100)
		for _, class := range [][]int64{times[:90], times[90:99], times[99:]} {
			var sum int64
			for _, n := range class {
				sum += n
			}
			if sum < 33 || sum > 34 || slices.Max(class)-slices.Min(class) > 1 {
				t.Fatalf("epoch %d draws a class %v", e, class)
			}
		}
		for row, n := range times {
			ever[row] += n
		}
	}
	if slices.Min(ever) < 10 {
		t.Errorf("over 60 epochs, rows are drawn %v times", ever)
	}
}

func TestWeightsHoldToWithinTwoDraws(t *testing.T) {
	weights := []float64{0, 0.1, 5, 0, 0, 0.4, 2.5, 2, 0}
	var rare int64
	for e := range uint64(1000) {
		times := counts(Weighted(Rows{Len: 9}, weights, 25, 0, e), 9)
		for row, n := range times {
			if math.Abs(float64(n)-2.5*weights[row]) >= 2 || (weights[row] == 0 && n > 0) {
				t.Fatalf("epoch %d draws %v", e, times)
			}
		}
		rare += times[1]
	}
	if rare < 200 || rare > 300 {
		t.Errorf("a row that is due 250 draws got %d", rare)
	}
}

func TestGroupsWasteLittleAndOnePoolKeepsItsCount(t *testing.T) {
	random, lengths := rand.New(rand.NewPCG(1, 2)), make([]uint32, 50_000)
	var tokens float64
	for i := range lengths {
		lengths[i] = uint32(min(max(math.Exp(5.6+0.68*random.NormFloat64()), 1), 2048))
		tokens += float64(lengths[i])
	}
	costs := func(rows, into []uint32) {
		for i, row := range rows {
			into[i] = lengths[row]
		}
	}
	for _, g := range []Grouping{
		{Rule: Pack, Size: 2048}, {Rule: Pack, Size: 2048, OnePool: true}, {Rule: Cut, Size: 2048},
		{Rule: TokenBudget, Size: 8192}, {Rule: TokenBudget, Size: 8192, OnePool: true},
	} {
		var steps []int64
		for e := range uint64(4) {
			var rows []uint32
			for _, row := range sequence(globalOrder(int64(len(lengths)), 0, e), int64(len(lengths))) {
				rows = append(rows, uint32(row))
			}
			g.Costs, g.Shuffle.Epoch, g.Reserve, g.Err = costs, e, func(int64) error { return nil }, t.Context().Err
			groups, _ := g.Group(Draws{Rows: rows, Laps: NewBitset(int64(len(rows)))}, 0)
			room, falls := groups.Len()*g.Size, 0
			for i, before := int64(0), uint32(0); i < groups.Len(); i++ {
				group, _ := groups.at(i)
				if g.Rule == TokenBudget {
					room += int64(len(group))*int64(lengths[group[0]]) - g.Size
				}
				if lengths[group[0]] <= before {
					falls++
				}
				before = lengths[group[0]]
			}
			if full, sorted := tokens/float64(room), float64(falls)/float64(groups.Len()); full < 0.98 || sorted > 0.6 {
				t.Errorf("rule %d: groups are %.3f full, and %.2f follow a longer one", g.Rule, full, sorted)
			}
			steps = append(steps, groups.Len())
		}
		if (g.OnePool || g.Rule == Cut) && slices.Min(steps) != slices.Max(steps) {
			t.Errorf("rule %d makes %v groups", g.Rule, steps)
		}
	}
}

func TestGroupingGoesNoFurtherOnceItIsStopped(t *testing.T) {
	const rows = 2000
	errStopped := errors.New("stopped")
	for _, g := range []Grouping{{Rule: Pack, Size: 2}, {Rule: TokenBudget, Size: 50, OnePool: true}, {Rule: Cut, Size: 9}} {
		var asked, stopAt int
		g.Reserve = func(int64) error { return nil }
		g.Err = func() error {
			if asked++; asked > stopAt {
				return errStopped
			}
			return nil
		}
		g.Costs = func(_, into []uint32) {
			if asked > stopAt {
				t.Fatalf("rule %d looks at rows after it was stopped", g.Rule)
			}
			copy(into, slices.Repeat([]uint32{1}, len(into)))
		}
		for ; ; stopAt += 1 + stopAt/16 {
			asked = 0
			groups, err := g.Group(Draws{Rows: make([]uint32, rows), Laps: NewBitset(rows)}, 0)
			if asked <= stopAt {
				if err != nil || groups.Len() != (rows+g.Size-1)/g.Size || asked < rows/512 {
					t.Errorf("rule %d asked %d times, and gave %v", g.Rule, asked, err)
				}
				break
			} else if !errors.Is(err, errStopped) {
				t.Fatalf("rule %d, stopped at the %dth asking, gave %v", g.Rule, stopAt, err)
			}
		}
	}
}
