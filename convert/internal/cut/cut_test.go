package cut

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func randomItems(random *rand.Rand, n int) (items []Item) {
	for range n {
		items = append(items, Item{random.Uint64(), 1 + random.Int64N(20)})
	}
	return items
}

// plainRuns is the definition, for keys that differ.
func plainRuns(items []Item, start int, limit int64) []int {
	var weight int64
	for _, item := range items {
		weight += item.Weight
	}
	if len(items) == 1 || weight <= limit {
		return []int{start + len(items)}
	}
	at := 1
	for i := 2; i < len(items); i++ {
		if mix(items[i].Key) < mix(items[at].Key) {
			at = i
		}
	}
	return append(plainRuns(items[:at], start, limit), plainRuns(items[at:], start+at, limit)...)
}

func TestRunsFollowTheirDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		items, limit := randomItems(random, 1+random.IntN(200)), random.Int64N(300)
		if got, want := Runs(items, limit), plainRuns(items, 0, limit); !slices.Equal(got, want) {
			t.Fatalf("with a limit of %d, got %v, want %v", limit, got, want)
		}
	}
}

func TestRepeatedItemsMakeFullRuns(t *testing.T) {
	for _, period := range []int{1, 2, 7} {
		items := make([]Item, 10_000)
		for i := range items {
			items[i] = Item{Key(strconv.Itoa(i % period)), 1}
		}
		if runs := len(Runs(items, 100)); runs < 100 || runs > 250 {
			t.Errorf("with a period of %d, there are %d runs", period, runs)
		}
	}
}

// Other cuts would give every folder of samples another id.
func TestCutsStayAsTheyAre(t *testing.T) {
	items := make([]Item, 40)
	for i := range items {
		items[i] = Item{Key(strconv.Itoa(i / 2)), 1}
	}
	if got, want := Runs(items, 10), []int{2, 11, 15, 20, 29, 38, 40}; !slices.Equal(got, want) {
		t.Errorf("got %#v, want %v", got, want)
	}
}
