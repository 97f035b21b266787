package order

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func lanedSources(shuffle Shuffle, sizes ...int64) (sources []*Source, rows int64) {
	for i, n := range sizes {
		sources, rows = append(sources, NewSource(i, rows, Rows{Len: n}, allOf(Block{n, n}), shuffle)), rows+n
	}
	return sources, rows
}

func TestAMixWeightedBySizeGivesEachRowOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.Int64Range(1, 3000), 2, 5).Draw(t, "sizes")
		sources, rows := lanedSources(Shuffle{Lanes: rapid.Int64Range(1, maxLanes2).Draw(t, "lanes"), Seed: rapid.Uint64().Draw(t, "seed")}, sizes...)
		var weights []float64
		for _, n := range sizes {
			weights = append(weights, float64(n))
		}
		mix := NewMix(sources, make([]int64, len(sizes)), Shares(weights), rows)
		if !isPermutation(sequence(mix.order(), rows)) || !slices.Equal(mix.TakenAfter(rows), sizes) {
			t.Fatalf("rows are lost and repeated; the sources gave %v", mix.TakenAfter(rows))
		}
	})
}

func TestUnderNewWeightsASourceGivesTheFirstDrawsThatItHasLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const length = 600
		sources, _ := lanedSources(Shuffle{Lanes: rapid.Int64Range(1, 100).Draw(t, "lanes"), Seed: rapid.Uint64().Draw(t, "seed")}, 500, 500, 500)
		phase := NewMix(sources, make([]int64, 3), Shares([]float64{1, 1, 1}), length).PhaseAfter(0)
		served, taken := make(map[sourceDraw]bool), make([]int64, 3)
		for range 5 {
			weights := []float64{float64(rapid.IntRange(0, 30).Draw(t, "weight")), 1, float64(rapid.IntRange(0, 30).Draw(t, "weight"))}
			mix := NewMix(sources, phase.Taken, Shares(weights), length)
			if !mix.DivideTaken(phase.Lanes) {
				t.Fatalf("%v is refused", phase)
			} else if NewMix(sources, phase.Taken, mix.Shares, length).DivideTaken(append([]byte{1}, phase.Lanes...)) {
				t.Fatalf("%v is taken with another byte", phase)
			}
			due := make(map[sourceDraw]bool)
			for source, count := range mix.divide(mix.Len, 0) {
				for d := (sourceDraw{source, 0}); count > 0; d.draw++ {
					if !served[d] {
						due[d], count = true, count-1
					}
				}
			}
			draws := rapid.Int64Range(0, mix.Len).Draw(t, "draws")
			for position := range mix.Len {
				source, draw := mix.pick(position)
				if !due[sourceDraw{source, draw}] {
					t.Fatalf("position %d is draw %d of source %d, which is not due", position, draw, source)
				}
				if delete(due, sourceDraw{source, draw}); position < draws {
					served[sourceDraw{source, draw}] = true
					taken[source]++
				}
			}
			if phase = mix.PhaseAfter(draws); !slices.Equal(phase.Taken, taken) {
				t.Fatalf("the sources have given %v, not %v", taken, phase.Taken)
			}
		}
	})
}
