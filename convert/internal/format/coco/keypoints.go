package coco

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// addCategory also notes the pairs among the category's keypoints, if it names them.
func (f *File) addCategory(element json.RawMessage) error {
	var category struct{ Keypoints []string }
	if json.Unmarshal(element, &category) == nil && len(category.Keypoints) > 0 {
		f.pairs = append(f.pairs, pairsOf(category.Keypoints))
	}
	return f.categories.Add(element)
}

// pairsOf returns the indexes of names that differ only in their side, as left_eye and right_eye, or LEye and REye do.
func pairsOf(given []string) (pairs [][]int) {
	var names []string
	for _, name := range given {
		names = append(names, strings.ToLower(name))
	}
	for left, name := range names {
		mirrored := []string{strings.ReplaceAll(name, "left", "right")}
		for at, letter := range name {
			if letter == 'l' {
				mirrored = append(mirrored, name[:at]+"r"+name[at+1:])
			}
		}
		for _, other := range mirrored {
			if right := slices.Index(names, other); right >= 0 && other != name {
				pairs = append(pairs, []int{min(left, right), max(left, right)})
				names[left], names[right] = "", "" // a point has one partner
				break
			}
		}
	}
	slices.SortFunc(pairs, slices.Compare)
	return pairs
}

// commonPairs returns the pairs among the first n keypoints. All objects share one mark, so all categories must agree.
func commonPairs(files []*File, n int, warn func(fault.Text)) [][]int {
	var all [][][]int
	for _, f := range files {
		all = append(all, f.pairs...)
	}
	all = slices.CompactFunc(all, func(a, b [][]int) bool { return slices.EqualFunc(a, b, slices.Equal) })
	if n == 0 || len(all) == 0 {
		return nil
	} else if len(all) > 1 {
		warn(fault.Textf("the categories of %q differ in which keypoints are left and right, so a flip will not swap them; read this dataset without a flip", files[0].path))
		return nil
	}
	return slices.DeleteFunc(slices.Clone(all[0]), func(pair []int) bool { return pair[1] >= n })
}
